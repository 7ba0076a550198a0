package broker

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// call is one system call, while a worker carries it out.
type call struct {
	*Server
	request
	privilege *privilege
	// thread is nil for a call of the supervisor's own, which names no descriptor and follows no link.
	thread *notify.Call
	caller writes.Caller

	// links counts those that a path has led through. visit, if set, sees each folder in which a name is looked up.
	links int
	visit func(dir fsat.Dir)
	// opened are closed, and held is unlocked, by release.
	opened []int
	held   *mount
	// area is that of the last place.
	area plan.Area

	// result is what an open gives the caller.
	result openedFile
}

// maxAttempts bounds how often a call begins again because the files changed under it.
const maxAttempts = 1000

// errLeased is a file on which some process has a lease, and has been told to give it up.
var errLeased = errors.New("the file is leased")

// perform carries the request out. It returns nil, errKernel, a *writes.Refusal, or an error with an errno.
func (c *call) perform() error {
	c.single.late.update()
	c.publish()
	for attempts := 1; ; attempts++ {
		err := c.attempt()
		c.release()
		if err != nil {
			err = c.attemptBesideFile(err)
		}
		switch {
		case errors.Is(err, errLeased) && c.thread != nil && c.thread.Interruption() == notify.ErrRestart:
			return notify.ErrRestart
		case errors.Is(err, errLeased) && c.isWaiting():
			attempts = 0
			time.Sleep(5 * time.Millisecond) // the kernel ends the lease after fs.lease-break-time
		case !errors.Is(err, errMoved):
			return err
		case attempts == maxAttempts:
			return unix.EAGAIN
		}
	}
}

func (c *call) publish() {
	for _, gate := range c.Gates {
		if publisher, ok := gate.(writes.Publisher); ok && publisher.Unpublished() {
			c.privilege.raise()
			publisher.Publish()
			c.privilege.lower()
		}
	}
}

func (c *call) attempt() error {
	switch c.kind {
	case open:
		if c.plan.Reads.Brokered {
			return c.openOrRead()
		}
		return c.open()
	case mkdir, mknod, symlink:
		return c.makeEntry()
	case link:
		return c.link()
	case unlink:
		return c.unlink()
	case rename:
		return c.rename()
	case bind:
		return c.bind()
	case landlock:
		return errLandlock
	}
	return c.changeFile()
}

func (c *call) release() {
	fsat.CloseAll(c.opened)
	c.opened = c.opened[:0]
	if c.held != nil {
		c.held.Unlock()
		c.held = nil
	}
}

// isWaiting also proves that what was read by the caller's pid was its own.
func (c *call) isWaiting() bool { return c.thread == nil || c.thread.Waiting() }

// mayContinue reports whether Landlock would refuse the call in a root, whatever its memory then holds.
func (c *call) mayContinue() bool {
	if c.plan.Writes.IoctlUnchecked && c.opensForIoctl() || c.plan.Reads.Unchecked() && c.readsExisting() {
		return false
	}
	truncates := c.kind == truncate || c.kind == open && c.flags&unix.O_TRUNC != 0 && !writesData(c.flags)
	return c.kind < landlock && (!truncates || !c.plan.Writes.TruncateUnchecked)
}

func writesData(flags uint32) bool {
	return flags&unix.O_ACCMODE == unix.O_WRONLY || flags&unix.O_ACCMODE == unix.O_RDWR
}

// refuse returns the refusal of a change at a path that the plan closes.
func refuse(inside string) error { return &writes.Refusal{Path: inside} }

// change makes a change at a place by calling act, if the gates and the plan allow it. from is set if it has a source.
func (c *call) change(change *writes.Change, at, from *place, act func() error) error {
	c.changing.Add(1)
	defer c.changing.Add(-1)
	if c.hasStopped() || !c.isWaiting() {
		return unix.ESRCH
	}
	if at.rule.OnlyFolder && !leavesFolder(change.Op, at, from) {
		return refuse(at.inside)
	}
	if from != nil && from.rule.OnlyFolder && change.Op == writes.Exchange && !at.Info.IsDir() {
		return refuse(from.inside)
	}
	if at.rule.Area == plan.Shared {
		return c.changeShared(change.Op, at, from, act)
	}
	if at.rule.Area != plan.InRoot {
		return act()
	}
	change.Place, change.Caller = at.Place, c.caller
	if from != nil {
		change.From = from.Place
	}
	if len(c.Gates)+len(c.Recorders) > 0 {
		c.privilege.raise()
		defer c.privilege.lower()
	}
	var decision writes.Decision
	for _, gate := range c.Gates {
		decision = gate.Check(change)
		if decision.Refusal != nil || decision.Allow || decision.Instead != nil || decision.Deferred != nil {
			break
		}
	}
	switch {
	case decision.Refusal != nil:
		return decision.Refusal
	case decision.Instead != nil:
		return c.Recorders.Record(change, func() error { return c.callGate(decision.Instead) })
	case decision.Deferred != nil:
		return c.callGate(decision.Deferred)
	case decision.Allow:
	case at.Protected:
		return refuse(at.inside)
	case change.From.Protected:
		return refuse(from.inside)
	}
	return c.Recorders.Record(change, func() error {
		if c.privilege.lower() {
			defer c.privilege.raise()
		}
		return c.asOwner(*at, act)
	})
}

// leavesFolder reports whether a change leaves a folder at its place, or nothing.
func leavesFolder(op writes.Op, at, from *place) bool {
	switch op {
	case writes.Mkdir, writes.Rmdir:
		return true
	case writes.Rename, writes.Exchange:
		return from.Info.IsDir()
	}
	// A file here is the mount point of another run's.
	return op < writes.Create && at.Info.IsDir()
}

// callGate has a Gate's function take the place of the call.
func (c *call) callGate(instead func() (fd int, err error)) error {
	fd, err := instead()
	if err == nil && fd >= 0 {
		c.result = openedFile{fd: fd, given: true}
	}
	return err
}

// isTaken reports whether something is at a place, other than a file whose removal a Gate has deferred.
func (c *call) isTaken(at *place) bool {
	if !at.Protected || !at.Info.Exists() {
		return at.Info.Exists()
	}
	for _, gate := range c.Gates {
		if deferrer, ok := gate.(writes.Deferrer); ok && deferrer.Removed(at.Path) {
			at.Info = fsat.Info{}
		}
	}
	return at.Info.Exists()
}
