// Package nsjail runs a command in a sandbox. It is the supervisor: it runs on
// the host with the user's rights, re-executes the program as the sandbox's
// init, and trusts nothing that the command writes.
package nsjail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/changes"
	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/state"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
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

// Cmd is a command to run. It gets the calling process's standard streams,
// environment and signals.
type Cmd struct {
	Options
	Args []string
	// Warn, if set, hears of what the user should know though the run went on.
	Warn func(error)
	// Observe says how much to watch. It changes nothing of what is allowed.
	Observe Observation
	Stage   Staging
	// Turn makes one turn, for undo, of consecutive Undoable runs that share it.
	Turn string
}

// Result is how a run ended.
type Result struct {
	// ExitCode is the command's, 128+N for signal N, or one of cordon's own.
	ExitCode int
	// Signal is the one that ended the command, or zero.
	Signal   syscall.Signal
	TimedOut bool
	// Interrupted says that Ctrl-C ended the command. A shell leaves a loop or
	// a script only if its own child then dies of SIGINT too.
	Interrupted bool
	// Denials, Enforced and Usage are filled in if the run was observed.
	Denials  []Denial
	Enforced Enforced
	Usage    Usage
	// Changes are those of a staged run.
	Changes []Change

	// fallbacks names the mounts that had to be made another way.
	fallbacks string
	route     netns.Sockets
	live      *plan.Live
}

// Run runs the command and waits until every process that it started has
// ended. An error is cordon's own; the Result has an ExitCode all the same.
func (c *Cmd) Run() (Result, error) {
	result, err := c.run()
	if err != nil && result.ExitCode == 0 {
		result.ExitCode = ExitFailed
	}
	return result, err
}

func (c *Cmd) run() (Result, error) {
	if len(c.Args) == 0 {
		return Result{}, fault.New("no command to run", "cordon -- COMMAND [ARG…]")
	}
	if err := errors.Join(refuseBorrowedPrivilege(), refuseDirectoryStreams()); err != nil {
		return Result{}, err
	}
	// Whatever the caller left open, a directory above all, must not reach even init.
	if err := unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return Result{}, fault.WithFix(fmt.Errorf("cannot close inherited descriptors: %w", err), "use Linux 5.15 or later")
	}
	host, request, err := c.locate()
	if err != nil {
		return Result{}, err
	}
	store, err := state.Open(host.StatePath)
	if err != nil {
		return Result{}, err
	}
	defer store.Close()
	host.State, host.StatePath = &store, store.Path
	// Before the profile is read: a killed run may have left one.
	c.warn(guard.Recover(store)...)
	c.warn(changes.Recover(store)...)
	profile, err := profiles.Load(request)
	if err != nil {
		return Result{}, err
	}
	stage, err := c.openStage(profile, &host, request.Workspace)
	if err != nil {
		return Result{}, err
	}
	result, ran, err := c.launch(profile, host, stage)
	if stage != nil {
		var stageErr error
		if result.Changes, stageErr = c.closeStage(stage, request.Workspace, ran); stageErr != nil {
			result.ExitCode, err = ExitFailed, errors.Join(err, stageErr)
		}
	}
	return result, err
}

// launch tries again where a path changed between the planning and the mounting.
func (c *Cmd) launch(profile *profiles.Profile, host plan.Host, stage *changes.Store) (result Result, ran bool, err error) {
	// Init gets its parent-death signal when the thread that forked it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const attempts = 4
	for attempt := 1; ; attempt++ {
		l := launch{Cmd: c, profile: profile, host: host, stage: stage}
		if result, err = l.run(); l.started || attempt == attempts || !errors.Is(err, mounts.ErrChanged) {
			return result, l.started, err
		}
	}
}

func (c *Cmd) warn(notes ...error) {
	for _, note := range notes {
		if c.Warn != nil && note != nil {
			c.Warn(note)
		}
	}
}

// Request returns what profiles.Load needs to find the files of these options.
func (o Options) Request() (profiles.Request, error) {
	_, request, err := o.locate()
	return request, err
}

func (o Options) locate() (plan.Host, profiles.Request, error) {
	host := plan.Host{Env: os.Environ(), UID: os.Geteuid(), LandlockABI: landlock.ABI(), Home: home(), Attached: o.Workspace != ""}
	var err error
	// Getwd prefers $PWD, which keeps the user's spelling.
	if host.Dir, err = os.Getwd(); err != nil && !filepath.IsAbs(o.Workspace) {
		return host, profiles.Request{}, fault.WithFix(fmt.Errorf("cannot find the current folder: %w", err), "change to a folder that exists")
	}
	if host.Workspace = cmp.Or(o.Workspace, host.Dir); !filepath.IsAbs(host.Workspace) {
		host.Workspace = host.Dir + "/" + o.Workspace
	}
	resolved, err := filepath.EvalSymlinks(host.Workspace)
	if err != nil {
		return host, profiles.Request{}, fault.WithFix(fmt.Errorf("cannot use the workspace: %w", err), "create it, or name another with --workspace")
	}
	// Tidying ".." away is right only if no link comes before it.
	if tidy := filepath.Clean(host.Workspace); tidy != host.Workspace {
		if host.Workspace = resolved; sameFile(tidy, resolved) {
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
