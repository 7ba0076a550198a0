// Package scrub takes secrets out of a command's output. It runs on the host
// and trusts nothing that it reads. It stops accidents: a command that means to
// leak a secret can always find a spelling that is not known here.
package scrub

import (
	"io"
	"slices"
)

// The bounds of a secret, in bytes. A shorter one would match ordinary output,
// and be given away by where it was scrubbed. The store enforces both.
const (
	MinLength = 8
	MaxLength = 32 << 10
)

// Secret is a value, and the name that is shown in its place as [secret:NAME].
type Secret struct {
	Name, Value string
}

// Set is some secrets, ready to be looked for. It never changes, so streams
// may share it. A nil Set scrubs nothing.
type Set struct {
	secrets []Secret
	// beginning lists the forms that each byte can begin.
	beginning [256][]*form
	// units is the number of units in all forms.
	units int
}

// New returns the Set of secrets, which is nil if there are none.
func New(secrets []Secret) *Set { return (*Set)(nil).with(secrets) }

// with returns a Set with more secrets, in which the forms of s keep their numbers.
func (s *Set) with(secrets []Secret) *Set {
	var grown Set
	if s != nil {
		grown = *s
	}
	for _, secret := range secrets {
		if !slices.Contains(grown.secrets, secret) {
			grown.secrets = append(slices.Clip(grown.secrets), secret)
			for _, f := range formsOf(secret) {
				grown.add(f)
			}
		}
	}
	if grown.units == 0 || s != nil && grown.units == s.units {
		return s
	}
	return &grown
}

func (s *Set) add(f *form) {
	f.base = s.units
	s.units += len(f.units)
	for _, spelling := range f.units[0] {
		if list := s.beginning[spelling[0]]; !slices.Contains(list, f) {
			s.beginning[spelling[0]] = append(slices.Clip(list), f)
		}
	}
}

// Writer returns a writer for one stream, which passes on to target all that is
// no secret. Close passes on what is still held, and does not close target.
//
// Bytes that may begin a secret wait for the next write. If none comes, a timer
// passes on a short beginning, so two Writers that share a target need it to be
// safe for concurrent use. Nothing is written once Close has returned.
func (s *Set) Writer(target io.Writer) io.WriteCloser {
	if s == nil {
		return unscrubbed{target}
	}
	return &writer{target: target, stream: s.stream()}
}

// String returns text without its secrets.
func (s *Set) String(text string) string {
	if s == nil {
		return text
	}
	whole := s.stream()
	whole.add([]byte(text))
	return string(whole.take(whole.search.offset))
}

type unscrubbed struct{ io.Writer }

func (unscrubbed) Close() error { return nil }
