package client

import (
	"path"
	"slices"
	"sync"
	"syscall"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/forkinit"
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
	cmd     *Cmd
	config  supervisor.Config
	sandbox *supervisor.Sandbox
	task    *supervisor.Task
	// unfollow, if set, ends the messages that come while the command runs.
	unfollow func()
}

func (b *oneShot) loadPolicy(c *Cmd) (runPolicy, error) {
	if c.Profile != "danger-full-access" && !slices.ContainsFunc(c.Flags, func(f profiles.Flag) bool { return f.Name == "engine" }) {
		b.config.Early, _ = forkinit.StartUsual() // the launch tries again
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
	// A relative name would start at Dir, which the plan does not know.
	if len(c.Args) > 0 && (c.Dir == "" || path.IsAbs(c.Args[0])) {
		host.Command = c.Args[0]
	}
	b.cmd, b.config.Host, b.config.Workspace = c, host, request.Workspace
	// Before the profile is read: a killed run may have left one.
	c.warn(supervisor.RecoverKilled(store)...)
	b.config.Profile, err = options.LoadProfile(request)
	return runPolicy{profile: b.config.Profile, host: host}, err
}

func (b *oneShot) open(o *supervisor.RunRequest, fds []int, planned func()) (err error) {
	var failed supervisor.Result
	b.config.Streams = slices.DeleteFunc(fds, func(fd int) bool { return fd < 0 })
	b.config.Gateway = b.cmd.learning || o.Gateway
	b.config.Unobserved = o.Observe == observe.Nothing
	b.config.Staging, b.config.OpenChanges = b.cmd.Stage, session.OpenChanges
	b.sandbox, err = b.config.Launch(&failed, planned)
	b.config.Early = nil
	b.cmd.warn(failed.Notes...)
	if err == nil {
		b.cmd.warn(slices.Concat(b.sandbox.Plan.Warnings, b.sandbox.PortNotes)...)
		return nil
	}
	failed.Errors = append(fault.Flatten(err), failed.Errors...)
	return failed.Err()
}

func (b *oneShot) ports(*supervisor.RunRequest) ([]profiles.Port, error) {
	return b.sandbox.Ports(), nil
}

func (b *oneShot) terminal(*supervisor.RunRequest) ([]int, error) { return b.sandbox.Terminal() }

func (b *oneShot) start(o *supervisor.RunRequest, streams []int) (err error) {
	var warning sync.Mutex // Warn gets one note at a time
	warn := func(note error) {
		warning.Lock()
		defer warning.Unlock()
		b.cmd.warn(note)
	}
	secrets := func() *scrub.Set { return scrub.New(o.Secrets) }
	b.unfollow = b.sandbox.FollowGuard(true, secrets, warn)
	o.Recorder = b.sandbox.NewRecorder(o.ListChanges, o.Turn, func() string { return historyTitle(o) })
	if b.task, err = b.sandbox.Start(o, streams); err == nil {
		b.unfollow = b.task.FollowServers(warn, b.unfollow)
	}
	return err
}

func historyTitle(o *supervisor.RunRequest) string {
	return scrub.New(o.Secrets).String(commands.Quote(o.Args))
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
		b.task.Recorder.NoteOthersChanges()
	}
	if b.task != nil && b.sandbox.Stage != nil { // only the history needs it
		title = historyTitle(b.task.RunRequest)
	}
	if b.sandbox != nil {
		b.sandbox.Close(result)
	}
	if b.task != nil {
		b.task.Recorder.Close(result)
	}
	// After the clean-up, which must not wait for a reader of the messages.
	if b.unfollow != nil {
		b.unfollow()
	}
	if b.task != nil {
		b.task.AddObserved(result)
	}
	if b.sandbox != nil {
		b.sandbox.Stage.Close(result, b.cmd.Turn, title)
	}
	if store := b.config.Host.State; store != nil {
		store.Close()
	}
}
