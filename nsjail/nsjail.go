// Package nsjail runs commands in a sandbox, much as os/exec runs them outside one.
//
// It runs on the host with the user's rights, and trusts nothing that a command
// writes. A sandbox's init and a session's supervisor are the calling program,
// executed again: this package takes such a process over while packages are
// initialised, before main. So nothing needs installing; but the packages that
// come earlier are initialised in them too, and should do no work there.
package nsjail

import (
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/profiles"
)

// Options say which sandbox is wanted.
type Options struct {
	// Profile is a name or a file. Empty is "default".
	Profile string
	// Workspace is the current directory if empty.
	Workspace string
	// NoProject ignores every .cordon.json.
	NoProject bool
	// Flags are the last layer of the profile. Write, AllowHost, Timeout and the like make them.
	Flags []profiles.Flag
}

// Request returns what profiles.Load needs to find the files of these options.
func (o Options) Request() (profiles.Request, error) { return options.Options(o).Request() }

// convertAll converts a list between a public type and its internal twin. nil stays nil.
func convertAll[From, To any](list []From, convert func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
