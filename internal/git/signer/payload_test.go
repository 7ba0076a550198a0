package signer

import (
	"errors"
	"strings"
	"testing"
)

const (
	id     = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	person = "Zoë O'Neil <z@example.test> 1700000000 +0100\n"
	header = "tree " + id + "\nauthor " + person + "committer " + person
	commit = header + "\nsubject\n"
	tag    = "object " + id + "\ntype commit\ntag v1.0\ntagger " + person + "\nrelease\n"
	sum    = id + "0123456789abcdef01234567"
)

var payloads = []struct {
	name, text, kind string
	// err is for OpenPGP. SSH passes errChecksums.
	err error
}{
	{"a commit", commit, "commit", nil},
	{"a tag", tag, "tag", nil},
	{"no message", header + "\n", "commit", nil},
	{"SHA-256", strings.ReplaceAll(commit, id, sum), "commit", nil},
	{"no name and no address", strings.ReplaceAll(commit, "Zoë O'Neil <z@example.test>", " <>"), "commit", nil},
	{"Latin-1", strings.ReplaceAll(header, "ë", "\xeb") + "encoding ISO-8859-1\n\n\xeb\r\n", "commit", nil},
	{"a merge of a tag", strings.Replace(header, "author", "parent "+id+"\nparent "+id+"\nauthor", 1) +
		"mergetag " + strings.ReplaceAll(strings.TrimSuffix(tag, "\n"), "\n", "\n ") + "\nchange-id zzz\n\nMerge\n", "commit", nil},
	{"commits in a message", commit + "\n" + id + " Fix it\nThis reverts commit " + sum + ".\nimage@sha256:" + sum + "\n", "commit", nil},

	{"nothing", "", "", errNoObject},
	{"text", "I owe you\n\n1000\n", "", errNoObject},
	{"a prefix", "x\n" + commit, "", errNoObject},
	{"no end of the header", header, "", errNoObject},
	{"no committer", "tree " + id + "\nauthor " + person + "\nsubject\n", "", errNoObject},
	{"no tagger", "object " + id + "\ntype commit\ntag v1\n\nrelease\n", "", errNoObject},
	{"a short id", strings.Replace(commit, id, id[1:], 1), "", errNoObject},
	{"a field of a Release", header + "Suite: stable\n\n", "", errNoObject},
	{"an archive", commit + "PK\x03\x04\x14\x00", "", errNoObject},
	{"a push certificate", "certificate version 0.1\npusher " + person + "\n", "", errPush},
	{"too large", commit + strings.Repeat("x", maxPayload), "", errTooLarge},

	{"a Release", commit + "a: b\nSuite: stable\nSHA256:\n " + sum + " 12 main/Packages\n", "commit", errChecksums},
	{"a Release on one line", tag + "MD5Sum:" + id[:32] + "\t12 Packages\n", "tag", errChecksums},
	{"SHA256SUMS", commit + strings.ToUpper(sum) + " *tool.tar.gz\n", "commit", errChecksums},
	{"SHA256SUMS as a header", header + "a" + sum[1:] + "  tool.tar.gz\n\n", "commit", errChecksums},
	{"BSD's sums", commit + "SHA256 (tool.tar.gz) = " + sum + "\n", "commit", errChecksums},
}

func TestOnlyCommitsAndTagsPass(t *testing.T) {
	for _, p := range payloads {
		if kind, err := checkPayload([]byte(p.text), false); kind != p.kind || !errors.Is(err, p.err) {
			t.Errorf("%s, for OpenPGP: %q, %v", p.name, kind, err)
		}
		if errors.Is(p.err, errChecksums) {
			p.err = nil
		}
		if kind, err := checkPayload([]byte(p.text), true); kind != p.kind || !errors.Is(err, p.err) {
			t.Errorf("%s, for SSH: %q, %v", p.name, kind, err)
		}
	}
}

// What passes has the fields that git fsck demands, in their order.
func FuzzCheckPayload(f *testing.F) {
	for _, p := range payloads {
		f.Add(p.text[:min(len(p.text), 1000)], false)
	}
	f.Fuzz(func(t *testing.T, text string, isSSH bool) {
		kind, err := checkPayload([]byte(text), isSSH)
		if err != nil {
			return
		}
		head, _, ends := strings.Cut(text, "\n\n")
		names := ""
		for line := range strings.Lines(head) {
			if name, _, _ := strings.Cut(line, " "); name != "parent" {
				names += name + " "
			}
		}
		want := map[string]string{"commit": "tree author committer ", "tag": "object type tag tagger "}[kind]
		if want == "" || !ends || !strings.HasPrefix(names, want) || strings.Contains(names, ":") || strings.Contains(text, "\x00") {
			t.Errorf("%q passes as %q", text, kind)
		}
	})
}
