package fault

import "errors"

// Kind is a class of error that a program may want to tell from the others, with errors.Is.
// It is a number, so that it can cross from a session's supervisor to its client.
type Kind uint8

// The kinds. Package nsjail describes each. The zero Kind is any other error.
const (
	Refused Kind = iota + 1
	TimedOut
	NotFound
	NotExecutable
	BadProfile
	Unavailable
	Conflict
	Busy
	NoSession
	NoJob
)

func (k Kind) Error() string {
	names := [...]string{
		Refused: "command refused", TimedOut: "timed out",
		NotFound: "command not found", NotExecutable: "command not executable",
		BadProfile: "bad profile or flag", Unavailable: "sandbox unavailable", Conflict: "conflict with the host's files",
		Busy: "workspace busy", NoSession: "no such session", NoJob: "no such job",
	}
	if k == 0 || int(k) >= len(names) {
		return "error"
	}
	return names[k]
}

type classified struct {
	error
	kind Kind
}

func (e classified) Unwrap() error        { return e.error }
func (e classified) Is(target error) bool { return target == e.kind }

// WithKind gives err a kind, and keeps its text and its fix. Joined errors each get it, and nil stays nil.
func WithKind(err error, kind Kind) error {
	if err == nil || kind == 0 {
		return err
	}
	all := Flatten(err)
	for i := range all {
		all[i] = classified{all[i], kind}
	}
	if len(all) == 1 {
		return all[0]
	}
	return errors.Join(all...)
}

// KindOf returns the outermost kind of err.
func KindOf(err error) Kind {
	e, _ := errors.AsType[classified](err)
	return e.kind
}
