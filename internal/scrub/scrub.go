// Package scrub takes secrets out of a command's output. It runs on the host
// and trusts nothing that it reads. It stops accidents: a command that means to
// leak a secret can always find a spelling that is not known here.
package scrub

import "io"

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
	// beginning lists the forms that each byte can begin.
	beginning [256][]*form
	// units is the number of units in all forms.
	units int
}

// New returns the Set of secrets, which is nil if there are none.
func New(secrets []Secret) *Set {
	var forms []*form
	for _, secret := range secrets {
		forms = append(forms, formsOf(secret)...)
	}
	if len(forms) == 0 {
		return nil
	}
	s := &Set{}
	for _, f := range forms {
		f.base = s.units
		s.units += len(f.units)
		for _, spelling := range f.units[0] {
			if list := s.beginning[spelling[0]]; len(list) == 0 || list[len(list)-1] != f {
				s.beginning[spelling[0]] = append(list, f)
			}
		}
	}
	return s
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
