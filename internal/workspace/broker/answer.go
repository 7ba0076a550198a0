package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan"
	rules "github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/seccomp"
)

// errLandlock answers a command that would confine itself. Its rules would not bind the calls that the
// broker makes for it, so it is told that there is no Landlock, and does not think itself confined.
var errLandlock = errors.New("the broker cannot follow a command's own Landlock rules")

// answer deals with the call that the worker has received.
func (c *call) answer() {
	thread := c.thread
	if errno := c.Observer.Screen(thread); errno != 0 {
		thread.Fail(errno)
		return
	}
	abi := abiOf(thread.Arch)
	// In place the filter refuses the other ABIs, whose socket calls nobody serves. In a session its traps come before that.
	if c.plan.Writes.InPlace && (abi != ownABI() || thread.Number&seccomp.X32Bit != 0) {
		thread.Fail(unix.ENOSYS)
		return
	}
	if c.answerSocket() || c.answerPeer() || c.answerSignal() {
		return
	}
	f := findForm(abi, thread.Number)
	if f == nil {
		c.enterObserver()
		c.Observer.Look(thread)
		thread.Continue()
		return
	}
	c.result, c.area = openedFile{}, plan.ReadOnly
	err := decode(f, abi, thread.Args, thread, &c.request)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) { // the host forbids looking into this caller
		c.Observer.NoteMissed()
		err = errKernel
	}
	switch {
	case !c.plan.Writes.Brokered():
		c.watch(err == nil)
	case c.kind == landlock && thread.Args[2] == unix.LANDLOCK_CREATE_RULESET_VERSION && thread.Args[3] == rules.OwnQuery:
		thread.Continue()
	case c.flagsInMemory && (c.plan.Writes.TruncateUnchecked || c.plan.Writes.IoctlUnchecked || c.plan.Reads.Unchecked()):
		thread.Fail(unix.ENOSYS) // even one that only reads could not continue; its callers fall back to openat
	case err != nil:
		c.reply(err)
	default:
		if err = c.Broker.open(); err == nil {
			err = c.perform()
		}
		c.report(err)
		c.reply(err)
	}
}

// watch lets a call of a run with no broker continue, once the Observer and the hook have seen it.
func (c *call) watch(decoded bool) {
	if decoded && c.kind == bind {
		c.Observer.NoteSocket()
	}
	if decoded && c.Observer.Level() > observe.Nothing {
		c.reportAttempt()
	}
	if decoded && c.kind == rename && c.BeforeRename != nil && c.Broker.open() == nil {
		c.beforeRename(c.from)
		if c.flags&unix.RENAME_EXCHANGE != 0 {
			c.beforeRename(c.at)
		}
	}
	c.thread.Continue()
}

func (c *call) beforeRename(op operand) {
	defer c.release()
	f, err := c.find(op, entry)
	if err != nil || f.isDots() {
		return
	}
	if info, _ := f.dir.Stat(f.name); !info.IsDir() || !c.isWaiting() {
		return
	}
	if above, err := c.readPath(f.dir); err == nil {
		c.privilege.raise()
		defer c.privilege.lower()
		c.BeforeRename(int(f.dir), f.name, above+"/"+f.name)
	}
}

func (c *call) reply(err error) {
	switch {
	case err == nil && c.result.fifo:
		c.waitForReader()
	case err == nil && c.result.given && c.kind == open:
		c.give()
	case err == nil:
		if c.result.given { // a Gate has made the file for mknod
			_ = unix.Close(c.result.fd)
		}
		c.thread.Return(0)
	case (errors.Is(err, errKernel) || errors.Is(err, errElsewhere)) && c.mayContinue():
		c.thread.Continue()
	default:
		c.thread.Fail(errnoOf(err))
	}
}

func errnoOf(err error) unix.Errno {
	if refusal, ok := errors.AsType[*writes.Refusal](err); ok && refusal.Errno != 0 {
		return refusal.Errno
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	if errors.Is(err, errLandlock) {
		return unix.EOPNOTSUPP
	}
	return unix.EACCES
}

// report tells the Observer of an outcome that may be the sandbox's doing.
func (c *call) report(err error) {
	if err == nil || c.Observer == nil {
		return
	}
	refusal, isRefusal := errors.AsType[*writes.Refusal](err)
	switch {
	case isRefusal:
		c.enterObserver()
		c.Observer.Refused(c.thread, c.asAttempt(), refusal)
	case errors.Is(err, errLandlock):
		c.Observer.RefusedLandlock()
	case c.act() == plan.Read && c.Observer.Level() < observe.Everything:
	case c.area == plan.InRoot, c.area == plan.Shared: // it would have failed so outside
	case c.area == plan.ReadOnly && c.at.unsafePath != "/dev/null", c.Observer.Level() > observe.Nothing:
		c.reportAttempt()
	}
}

func (c *call) enterObserver() {
	if c.Broker.open() == nil {
		c.Observer.Enter(c.root)
	} else {
		c.Observer.NoteMissed()
	}
}

// reportAttempt has the Observer work out whether the kernel refuses the call for the sandbox's sake.
func (c *call) reportAttempt() {
	if c.at.byFD {
		return
	}
	c.enterObserver()
	if c.kind == rename {
		c.Observer.Attempt(c.thread, c.from.dir, plan.Attempt{Act: plan.Remove, UnsafePath: c.from.unsafePath})
	}
	c.Observer.Attempt(c.thread, c.at.dir, c.asAttempt())
}

// asAttempt describes the call for a report.
func (r *request) asAttempt() plan.Attempt {
	attempt := plan.Attempt{Act: r.act(), UnsafePath: r.at.unsafePath}
	attempt.NoFollow = r.kind >= chmod && r.flags&unix.AT_SYMLINK_NOFOLLOW != 0 || r.kind == open && r.flags&unix.O_NOFOLLOW != 0
	switch {
	case r.kind == open && r.flags&unix.O_PATH != 0:
		attempt.Act, attempt.Probe = plan.Read, plan.ProbeName
	case r.kind == open:
		attempt.Makes = plan.FileEntry
	case r.kind == mkdir:
		attempt.Makes = plan.FolderEntry
	}
	return attempt
}

// act says what the call does to its own operand.
func (r *request) act() plan.Act {
	creates := r.flags&unix.O_CREAT != 0
	switch {
	case r.kind == unlink:
		return plan.Remove
	case r.kind == rename:
		return plan.Replace
	case r.kind >= truncate:
		return plan.Modify
	case r.kind != open, creates && r.flags&unix.O_EXCL != 0:
		return plan.Create
	case creates:
		return plan.Write
	case r.flags&writeFlags != 0:
		return plan.Modify
	}
	return plan.Read
}
