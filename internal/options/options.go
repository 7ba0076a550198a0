// Package options turns what the caller asked for into a profile, and a description of the host for the planner.
// It runs on the host, and trusts the calling process's folder and variables.
package options

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// IsPerCommand reports whether a flag sets nothing for the rest of a session.
func IsPerCommand(flag profiles.Flag) bool {
	return flag.Name == "env" || flag.Name == "timeout" || isPlainSecret(flag)
}

// NamesPolicy reports whether the options ask for a policy of their own, which a running session must then have.
func (o Options) NamesPolicy() bool {
	return o.Profile != "" || o.NoProject || slices.ContainsFunc(o.Flags, func(f profiles.Flag) bool { return !IsPerCommand(f) && f.Name != "idle" })
}

// Options say which sandbox is wanted.
type Options struct {
	// Profile is a name or a file. Empty is "default".
	Profile string
	// Workspace is the current directory if empty.
	Workspace string
	// NoProject ignores every .cordon.json.
	NoProject bool
	// Flags are the last layer of the profile.
	Flags []profiles.Flag
}

// Request returns what profiles.Load needs to find the files of these options.
func (o Options) Request() (profiles.Request, error) {
	_, request, err := o.Locate()
	return request, err
}

// Load returns the profile, and the host to plan it for.
func (o Options) Load() (*profiles.Profile, plan.Host, error) {
	host, request, err := o.Locate()
	if err != nil {
		return nil, host, err
	}
	profile, err := LoadProfile(request)
	return profile, host, err
}

// Locate finds the workspace and the user's folders, and reads no profile.
func (o Options) Locate() (plan.Host, profiles.Request, error) {
	// Getwd prefers $PWD, which keeps the user's spelling.
	dir, err := os.Getwd()
	if err != nil && !filepath.IsAbs(o.Workspace) {
		return plan.Host{}, profiles.Request{}, fault.WithFix(fmt.Errorf("cannot find the current folder: %w", err),
			"change to a folder that exists")
	}
	return o.LocateFrom(dir)
}

// LocateFrom is Locate for a caller in dir.
func (o Options) LocateFrom(dir string) (plan.Host, profiles.Request, error) {
	host := plan.Host{
		Dir: dir, Attached: o.Workspace != "", Home: UserHome(), Env: os.Environ(),
		UID: os.Geteuid(), GID: os.Getegid(), LandlockABI: landlock.ABI(),
	}
	host.Workspace = cmp.Or(o.Workspace, host.Dir)
	if !filepath.IsAbs(host.Workspace) {
		host.Workspace = host.Dir + "/" + o.Workspace
	}
	resolved, err := filepath.EvalSymlinks(host.Workspace)
	if err != nil {
		return host, profiles.Request{}, fault.WithFix(fmt.Errorf("cannot use the workspace: %w", err),
			"create it, or name another with --workspace")
	}
	// Tidying ".." away is right only if no link comes before it.
	if tidy := filepath.Clean(host.Workspace); tidy != host.Workspace {
		host.Workspace = resolved
		if sameFile(tidy, resolved) {
			host.Workspace = tidy
		}
	}
	host.Dir = cmp.Or(host.Dir, host.Workspace)
	around := survey(resolved, host.Home)
	host.Project, host.Enclosing, host.HoldsHome = around.project, around.enclosing, around.holdsHome
	host.StatePath = state.Path(host.Home)
	host.Programs = companion.All()
	return host, o.InPlaceOf(profiles.Request{
		Workspace: resolved, Home: host.Home, ConfigDir: state.Config(host.Home), StateDir: host.StatePath, Attached: host.Attached,
		Project: around.project, Enclosing: around.enclosing, WorkingTree: around.workingTree, HoldsHome: around.holdsHome,
	}), nil
}

// InPlaceOf returns the request of these options, given that of others with the same workspace and caller's folder.
func (o Options) InPlaceOf(located profiles.Request) profiles.Request {
	located.Profile, located.NoProject, located.Flags = o.Profile, o.NoProject, o.Flags
	return located
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // SameFile is false for a missing one
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// UserHome returns $HOME, or else the account's home.
func UserHome() string {
	if dir := os.Getenv("HOME"); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return cmp.Or(plan.AccountHome(os.Geteuid()), "/nonexistent")
}

// LoadProfile is profiles.Load, with the hosts that stored secrets are bound to, and the kind of its errors set.
func LoadProfile(request profiles.Request) (*profiles.Profile, error) {
	profile, err := profiles.Load(request)
	if err == nil {
		err = bindStored(profile, request)
	}
	return profile, fault.WithKind(err, fault.BadProfile)
}

// OpenState opens the user's state folder, and makes it if need be.
func OpenState() (state.Dir, error) { return state.Open(state.Path(UserHome())) }
