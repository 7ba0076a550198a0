package nsjail

import (
	"github.com/cordon/cordon/internal/fault"
)

// The kinds of error that errors.Is tells apart, also in a session. The error's own text says more.
var (
	// ErrRefused means that the command policy forbids the command, or that it needed an approval and got none.
	ErrRefused error = fault.Refused
	// ErrTimedOut means that the profile's timeout ended the command. The end of a context gives that context's error.
	ErrTimedOut error = fault.TimedOut
	// ErrNotFound means that the sandbox has no such command, and ErrNotExecutable that it cannot run it.
	ErrNotFound      error = fault.NotFound
	ErrNotExecutable error = fault.NotExecutable
	// ErrBadProfile means that a profile, a settings file or a flag is missing, wrong or not trusted.
	ErrBadProfile error = fault.BadProfile
	// ErrUnavailable means that this host has no user namespaces, or that the engine cannot keep a promise of the profile.
	ErrUnavailable error = fault.Unavailable
	// ErrConflict means that the host has changed, or has open, a file that an apply, undo or redo would change.
	ErrConflict error = fault.Conflict
	// ErrBusy means that another staged run, or a session's command or job, must end first.
	ErrBusy error = fault.Busy
	// ErrNoSession means that the session does not run, and ErrNoJob that no session knows the job.
	ErrNoSession error = fault.NoSession
	ErrNoJob     error = fault.NoJob
)

// Fix returns the flag or the step that would mend an error of this package, or "".
func Fix(err error) string { return fault.Fix(err) }
