package client

import (
	"slices"
	"syscall"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// oneShot runs a command in a sandbox of its own. The calling process is its supervisor.
type oneShot struct {
	cmd       *Cmd
	config    supervisor.Config
	workspace string
	sandbox   *supervisor.Sandbox
	task      *supervisor.Task
	// unfollow, if set, ends the messages about files that go to quarantine.
	unfollow func()
}

func (b *oneShot) loadPolicy(c *Cmd) (runPolicy, error) {
	if c.Profile != "danger-full-access" && !slices.ContainsFunc(c.Flags, func(f profiles.Flag) bool { return f.Name == "engine" }) {
		b.config.Early, _ = supervisor.ForkEarly() // the launch tries again
	}
	host, request, err := c.Locate()
	if err != nil {
		return runPolicy{}, err
	}
	store, err := state.Open(host.StatePath)
	if err != nil {
		return runPolicy{}, err
	}
	host.State, host.StatePath = &store, store.Path
	b.cmd, b.config.Host, b.workspace = c, host, request.Workspace
	// Before the profile is read: a killed run may have left one.
	c.warn(supervisor.RecoverKilled(store)...)
	b.config.Profile, err = options.LoadProfile(request)
	return runPolicy{profile: b.config.Profile, host: host}, err
}

func (b *oneShot) open(o *supervisor.RunRequest, fds []int, planned func()) (err error) {
	var failed supervisor.Result
	b.config.Streams = slices.DeleteFunc(fds, func(fd int) bool { return fd < 0 })
	b.config.Gateway = b.cmd.learning || o.Gateway
	b.config.Unwatched = o.Observe == observe.Nothing && b.cmd.Stage == supervisor.Direct
	if b.config.Stage, failed.Notes, err = supervisor.OpenStage(b.cmd.Stage, b.config.Profile, &b.config.Host, b.workspace, session.OpenChanges); err == nil {
		b.sandbox, err = b.config.Launch(&failed, planned)
		b.config.Early = nil
	}
	b.cmd.warn(failed.Notes...)
	if err == nil {
		b.cmd.warn(b.sandbox.Plan.Warnings...)
		return nil
	}
	failed.Errors = append(fault.Flatten(err), failed.Errors...)
	return failed.Err()
}

func (b *oneShot) terminal(*supervisor.RunRequest) ([]int, error) { return b.sandbox.Terminal() }

func (b *oneShot) start(o *supervisor.RunRequest, streams []int) (err error) {
	secrets := func() *scrub.Set { return scrub.New(o.Secrets) }
	b.unfollow = b.sandbox.FollowGuard(true, secrets, func(note error) { b.cmd.warn(note) })
	b.task, err = b.sandbox.Start(o, streams)
	return err
}

func (b *oneShot) signal(verb protocol.Verb, s syscall.Signal) { b.task.Signal(verb, s) }

func (b *oneShot) next() (supervisor.Result, bool) {
	event, heard := b.task.Next()
	if event.Kind == protocol.Stopped {
		return supervisor.Result{}, false
	}
	b.sandbox.Emptied = heard && event.Kind == protocol.Exited
	return b.task.Outcome(event, heard), true
}

func (b *oneShot) close(result *supervisor.Result, _ []int) {
	b.config.Early.Release(false)
	title := ""
	if b.task != nil {
		b.sandbox.Kill()
		b.task.Close()
	}
	if b.task != nil && b.cmd.Stage == supervisor.Undoable { // only the history needs it
		title = scrub.New(b.task.Secrets).String(commands.Quote(b.task.Args))
	}
	if b.sandbox != nil {
		b.sandbox.Close(result)
	}
	// After the clean-up, which must not wait for a reader of the messages.
	if b.unfollow != nil {
		b.unfollow()
	}
	if b.task != nil {
		b.task.AddObserved(result)
	}
	if store := b.config.Host.State; store != nil {
		b.config.Stage.Close(result, b.cmd.Turn, title)
		store.Close()
	}
}
