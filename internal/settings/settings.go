// Package settings makes copies of tools' settings files with the secrets taken out. It runs on the host, opens no
// file, and trusts no text: each copy is written anew from what was parsed, so nothing passes unexamined.
package settings

import (
	"errors"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cordon/cordon/internal/sensitive"
)

const (
	// MaxSize bounds a settings file, and a file that a setting names.
	MaxSize = 1 << 20
	// maxDepth bounds the nesting within a file.
	maxDepth = 32
)

var errTooDeep = errors.New("it is nested more than 32 levels deep")

// Use is what a tool does with a path that a setting names.
type Use uint8

// The uses.
const (
	// Include is a file with more settings of the same tool.
	Include Use = iota
	// Read is a file or a folder that may be shown for the setting's sake, if it is Harmless.
	Read
	// Authorities is one of those that holds the certificate authorities that the tool trusts.
	Authorities
	// Need is one without which the tool would fail, and which a setting does not bring into sight.
	Need
	// Write is a folder that the tool writes to.
	Write
)

// Sandbox says what the tool will find where it reads the copy. No function may be nil.
type Sandbox struct {
	// Variable returns the value of a variable, or "" if that must not be put in a copy. passed says that the command has it.
	Variable func(name string) (value string, passed bool)
	// Path is asked about each path that a setting names, as it is written. It returns what to write in its place,
	// or "" to leave the setting out.
	Path func(use Use, path string) string
	// Reaches reports whether the command can use a proxy.
	Reaches func(proxy string) bool
	// Dir is the folder that really holds the file.
	Dir string
	// Home is the user's, if ~ is another folder for the command.
	Home string
	// CanSign says that the command may have the user's signing keys.
	CanSign bool
	// MirrorsOnly leaves out all but the registries.
	MirrorsOnly bool
}

// Copy is a settings file as a sandbox gets it.
type Copy struct {
	Text string
	// HadSecret says that the original must not be read. Adapted says that it would not work in the sandbox.
	HadSecret, Adapted bool
	// LostSigning says that a setting which turns signing on is left out.
	LostSigning bool
	// LostMirror says that a registry is left out, since its URL cannot be told from its login.
	LostMirror bool
	// Mirrors are the URLs of the registries that it names, with no credentials.
	Mirrors []string
}

// Clean returns the copy of one of the tool's files. With an error, which quotes nothing of the file, that is a copy with no settings.
func (t *Tool) Clean(data []byte, s Sandbox) (Copy, error) {
	text, err := decode(data)
	if err != nil {
		return t.Empty(), err
	}
	f := &filter{tool: t, sandbox: s}
	f.Text, err = t.rewrite(text, f)
	if err == nil && f.demandsLogin && f.HadSecret {
		f = &filter{tool: t, sandbox: s, lostLogin: true}
		f.Text, err = t.rewrite(text, f)
	}
	if err != nil {
		return t.Empty(), err
	}
	return f.Copy, nil
}

// Join makes one file of the copies of several, the weakest first. It is for a tool with a Variable.
func (t *Tool) Join(texts []string) string {
	joined := strings.Join(texts, "\n")
	if len(texts) > 1 && t != Git { // pip refuses a section that comes twice
		joined, _ = t.rewrite(joined, unadapted(t)) // what it has written, it can read
	}
	return joined
}

// Empty returns what stands in for a file that cannot be examined.
func (t *Tool) Empty() Copy { return Copy{Text: t.empty, HadSecret: true} }

// decode returns a file's text, without a byte order mark. It takes UTF-16 that has one.
func decode(data []byte) (string, error) {
	if len(data) > MaxSize {
		return "", errors.New("it is larger than 1 MiB")
	}
	if len(data) > 0 && data[0] >= 0xef {
		var err error
		if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
			return "", err
		}
	}
	text := string(data)
	if strings.Contains(text, "\x00") {
		return "", errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	return text, nil
}

// Harmless reports whether a file that a setting names, such as a list of patterns or certificates, holds no secret.
func Harmless(data []byte) bool {
	text, err := decode(data)
	if err != nil {
		return false
	}
	// A key may be spread over the lines of a script.
	if strings.Contains(text, "PRIVATE KEY") && sensitive.Redact(text) != text {
		return false
	}
	inCertificate := false
	for line := range strings.Lines(text) {
		switch {
		case strings.HasPrefix(line, "-----") && strings.Contains(line, "PRIVATE KEY"):
			return false
		case strings.HasPrefix(line, "-----"):
			inCertificate = strings.HasPrefix(line, "-----BEGIN") && strings.Contains(line, "CERTIFICATE")
		case !inCertificate && sensitive.InScript(line):
			return false
		}
	}
	return true
}
