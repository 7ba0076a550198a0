package nsjail

import (
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// Saved works on the flags that every later run in a project gets, below its own. They are kept in the state folder,
// where no sandbox can write. profiles.SavableFlags names those that can be saved.
type Saved struct {
	// Workspace is any folder of the project, and where relative paths start. It is the current directory if empty.
	Workspace string
	// Warn, if set, hears of what the user should know though a method succeeded.
	Warn func(error)
}

func (s Saved) locate(flags []profiles.Flag) (plan.Host, profiles.Request, error) {
	// A sandbox has a state folder of its own, which no run outside reads.
	if supervisor.InSandbox() {
		return plan.Host{}, profiles.Request{}, fault.New("cordon allow does not work inside a sandbox, which cannot widen itself",
			"run it outside, in the project's folder")
	}
	host, request, err := options.Options{Workspace: s.Workspace, Flags: flags}.Locate()
	if err == nil {
		err = withState(func(state.Dir) error { return nil }) // refuses a folder that is open to another user
	}
	return host, request, err
}

// List returns the project's folder and its flags, oldest first.
func (s Saved) List() (project string, flags []profiles.Flag, err error) {
	_, request, err := s.locate(nil)
	if err == nil {
		flags, err = profiles.Saved(request)
	}
	return request.Project, flags, err
}

// Add saves flags, if a run could start with them. It returns those that were not saved yet, with their paths absolute.
// It refuses a variable's value that looks like a secret.
func (s Saved) Add(flags ...profiles.Flag) (added []profiles.Flag, err error) {
	host, request, err := s.locate(flags)
	if err != nil {
		return nil, err
	}
	flags, warnings, err := options.CheckSavable(host, request)
	if err != nil {
		return nil, err
	}
	fault.Tell(s.Warn, warnings...)
	return profiles.Save(request, flags)
}

// Remove takes flags out, and returns them as they were saved. If one is not saved, it takes out none.
func (s Saved) Remove(flags ...profiles.Flag) (removed []profiles.Flag, err error) {
	_, request, err := s.locate(flags)
	if err == nil {
		flags, err = profiles.ToSave(request)
	}
	if err != nil {
		return nil, err
	}
	return profiles.Forget(request, flags)
}

// Clear takes all of them out, also if their file is damaged.
func (s Saved) Clear() error {
	_, request, err := s.locate(nil)
	if err != nil {
		return err
	}
	return profiles.ForgetAll(request)
}
