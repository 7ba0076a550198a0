// Package nsjail runs commands in a sandbox, much as os/exec runs them outside one.
//
// It runs on the host with the user's rights, and trusts nothing that a command
// writes. A sandbox's init and a session's supervisor are the calling program,
// executed again: this package takes such a process over while packages are
// initialised, before main. So nothing needs installing; but the packages that
// come earlier are initialised in them too, and should do no work there.
package nsjail

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// The exit statuses that are cordon's own.
const (
	ExitTimedOut      = 124
	ExitFailed        = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// Options say which sandbox is wanted.
type Options struct {
	// Profile is a name or a file. Empty is "default".
	Profile string
	// Workspace is the current directory if empty.
	Workspace string
	// NoProject ignores the workspace's .cordon.json.
	NoProject bool
	// Flags are the last layer of the profile.
	Flags []profiles.Flag
}

// Request returns what profiles.Load needs to find the files of these options.
func (o Options) Request() (profiles.Request, error) {
	_, request, err := o.locate()
	return request, err
}

func (o Options) load() (*profiles.Profile, plan.Host, error) {
	host, request, err := o.locate()
	if err != nil {
		return nil, host, err
	}
	profile, err := profiles.Load(request)
	return profile, host, err
}

func (o Options) locate() (plan.Host, profiles.Request, error) {
	// Getwd prefers $PWD, which keeps the user's spelling.
	dir, err := os.Getwd()
	if err != nil && !filepath.IsAbs(o.Workspace) {
		return plan.Host{}, profiles.Request{}, fault.WithFix(fmt.Errorf("cannot find the current folder: %w", err), "change to a folder that exists")
	}
	return o.locateFrom(dir)
}

// locateFrom is locate for a caller in dir.
func (o Options) locateFrom(dir string) (plan.Host, profiles.Request, error) {
	host := plan.Host{Dir: dir, Attached: o.Workspace != "", Env: os.Environ(), UID: os.Geteuid(), LandlockABI: landlock.ABI(), Home: home()}
	host.Workspace = cmp.Or(o.Workspace, host.Dir)
	if !filepath.IsAbs(host.Workspace) {
		host.Workspace = host.Dir + "/" + o.Workspace
	}
	resolved, err := filepath.EvalSymlinks(host.Workspace)
	if err != nil {
		return host, profiles.Request{}, fault.WithFix(fmt.Errorf("cannot use the workspace: %w", err), "create it, or name another with --workspace")
	}
	// Tidying ".." away is right only if no link comes before it.
	if tidy := filepath.Clean(host.Workspace); tidy != host.Workspace {
		host.Workspace = resolved
		if sameFile(tidy, resolved) {
			host.Workspace = tidy
		}
	}
	host.Dir = cmp.Or(host.Dir, host.Workspace)
	host.StatePath = state.Path(host.Home)
	host.Programs = companion.All()
	return host, profiles.Request{
		Profile: o.Profile, Workspace: resolved, Home: host.Home, ConfigDir: state.Config(host.Home),
		StateDir: host.StatePath, NoProject: o.NoProject, Attached: host.Attached, Flags: o.Flags,
	}, nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // SameFile is false for a missing one
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func home() string {
	if dir := os.Getenv("HOME"); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return cmp.Or(plan.AccountHome(os.Geteuid()), "/nonexistent")
}
