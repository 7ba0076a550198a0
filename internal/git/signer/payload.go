package signer

import (
	"bytes"
	"errors"
	"regexp"
	"sync"
)

// maxPayload bounds a commit or a tag, with its message.
const maxPayload = 1 << 20

const (
	objectID = `(?:[0-9a-f]{40}|[0-9a-f]{64})`
	identity = `[^<>\n]* <[^<>\n]*> -?[0-9]{1,20} [+-][0-9]{4}\n`
	// Git keeps the headers that it does not know, such as jj's change-id, when it amends a commit.
	otherHeaders = `(?:[A-Za-z][A-Za-z0-9-]* [^\n]*\n(?: [^\n]*\n)*)*`
)

// The patterns are compiled on first use, since the other modes and the client need none.
var (
	commitHeader = pattern(`\Atree ` + objectID + `\n(?:parent ` + objectID + `\n)*` +
		`author ` + identity + `committer ` + identity + otherHeaders + `\z`)
	tagHeader = pattern(`\Aobject ` + objectID + `\ntype (?:commit|tag|tree|blob)\ntag [^\x00-\x20\x7f]+\n` +
		`tagger ` + identity + otherHeaders + `\z`)

	// checksum finds a line by which a signed text vouches for a file. Their readers pass over what else the text holds.
	checksum = pattern(`(?im)` +
		`(?:^|:)\s*[0-9a-f]{32,}\s+[0-9]+\s+\S` + // apt's Release, .dsc and .changes
		`|^[ \t]*\\?[0-9a-f]{56,}[ \t]+\S` + // sha256sum and its like
		`|\)[ \t]*=[ \t]*[0-9a-f]{32,}`) // the same with --tag
)

func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

var (
	errTooLarge  = errors.New("it is larger than 1 MiB")
	errNoObject  = errors.New("it is not a git commit or tag")
	errPush      = errors.New("it is a push certificate, and only commits and tags are signed")
	errChecksums = errors.New("it lists a file's checksum, and an OpenPGP signature would vouch for that file too")
)

// checkPayload returns "commit" or "tag", or why the payload is not to be signed.
// An SSH signature names its purpose, which is git. An OpenPGP one holds for whatever else the bytes can pass for.
func checkPayload(unsafePayload []byte, isSSH bool) (kind string, err error) {
	end := bytes.Index(unsafePayload, []byte("\n\n"))
	header := unsafePayload[:end+1]
	switch {
	case len(unsafePayload) > maxPayload:
		return "", errTooLarge
	case bytes.HasPrefix(unsafePayload, []byte("certificate version ")):
		return "", errPush
	case bytes.IndexByte(unsafePayload, 0) >= 0: // an archive can have any prefix
		return "", errNoObject
	case commitHeader().Match(header):
		kind = "commit"
	case tagHeader().Match(header):
		kind = "tag"
	default:
		return "", errNoObject
	}
	if !isSSH && checksum().Match(unsafePayload) {
		return kind, errChecksums
	}
	return kind, nil
}
