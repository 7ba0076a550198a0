package nsjail

import (
	"slices"
	"syscall"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/profiles"
)

// alone is the venue of a command that has a sandbox to itself. The calling process is its supervisor.
type alone struct {
	cmd       *Cmd
	wish      wish
	workspace string
	box       *launch
	task      *task
	// unfollow, if set, ends the messages about files that go to quarantine.
	unfollow func()
}

func (a *alone) find(c *Cmd) (terms, error) {
	if c.Profile != "danger-full-access" && !slices.ContainsFunc(c.Flags, func(f profiles.Flag) bool { return f.Name == "engine" }) {
		a.wish.birth, _ = usual.begin() // the launch tries again
	}
	host, request, err := c.locate()
	if err != nil {
		return terms{}, err
	}
	store, err := state.Open(host.StatePath)
	if err != nil {
		return terms{}, err
	}
	host.State, host.StatePath = &store, store.Path
	a.cmd, a.wish.host, a.workspace = c, host, request.Workspace
	// Before the profile is read: a killed run may have left one.
	c.warn(recoverKilled(store)...)
	a.wish.profile, err = profiles.Load(request)
	return terms{profile: a.wish.profile, host: host}, err
}

// recoverKilled finishes the clean-up of runs that were killed.
func recoverKilled(store state.Dir) []error {
	return append(guard.Recover(store), changes.Recover(store)...)
}

func (a *alone) open(o *order, fds []int, planned func()) (err error) {
	var failed Result
	a.wish.streams = slices.DeleteFunc(fds, func(fd int) bool { return fd < 0 })
	a.wish.gateway = a.cmd.learning || o.gateway
	a.wish.unwatched = o.Observe == ObserveNothing && a.cmd.Stage == Direct
	if a.wish.stage, failed.notes, err = openStage(a.cmd.Stage, a.wish.profile, &a.wish.host, a.workspace, openChanges); err == nil {
		a.box, err = a.wish.launch(&failed, planned)
		a.wish.birth = nil
	}
	a.cmd.warn(failed.notes...)
	if err == nil {
		a.cmd.warn(a.box.plan.Warnings...)
		return nil
	}
	failed.errs = append(flatten(err), failed.errs...)
	return failed.err()
}

func (a *alone) terminal(*order) ([]int, error) { return a.box.terminal() }

func (a *alone) start(o *order, streams []int) (err error) {
	secrets := func() *scrub.Set { return scrub.New(o.Secrets) }
	a.unfollow = a.box.followGuard(true, secrets, func(note error) { a.cmd.warn(note) })
	a.task, err = a.box.start(o, streams)
	return err
}

func (a *alone) signal(verb pid1.Verb, s syscall.Signal) { a.task.signal(verb, s) }

func (a *alone) next() (Result, bool) {
	event, heard := a.task.next()
	if event.Kind == pid1.Stopped {
		return Result{}, false
	}
	a.box.emptied = heard && event.Kind == pid1.Exited
	return a.task.conclude(event, heard), true
}

func (a *alone) close(result *Result, _ []int) {
	a.wish.birth.end(false)
	title := ""
	if a.task != nil {
		a.box.kill()
		a.task.close()
	}
	if a.task != nil && a.cmd.Stage == Undoable { // only the history needs it
		title = scrub.New(a.task.Secrets).String(commands.Spell(a.task.Args))
	}
	if a.box != nil {
		a.box.close(result)
	}
	// After the clean-up, which must not wait for a reader of the messages.
	if a.unfollow != nil {
		a.unfollow()
	}
	if a.task != nil {
		a.task.account(result)
	}
	if store := a.wish.host.State; store != nil {
		a.wish.stage.close(result, a.cmd.Turn, title)
		store.Close()
	}
}
