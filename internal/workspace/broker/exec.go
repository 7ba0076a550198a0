package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/seccomp"
)

// execTraps are for where reads are brokered. The landlock engine runs no 32-bit program.
func execTraps() []seccomp.Trap {
	return []seccomp.Trap{{Number: unix.SYS_EXECVE}, {Number: unix.SYS_EXECVEAT}}
}

// answerExec reports whether it has dealt with the call. The broker cannot make an exec, so it only says why Landlock
// will refuse one, and refuses that of a hidden file. A second thread can get round that; see plan.Reads.
func (c *call) answerExec() bool {
	thread := c.thread
	if !c.plan.Reads.Brokered || thread.Number != unix.SYS_EXECVE && thread.Number != unix.SYS_EXECVEAT {
		return false
	}
	c.request = request{kind: open, at: operand{dir: unix.AT_FDCWD}}
	address := thread.Args[0]
	if thread.Number == unix.SYS_EXECVEAT {
		c.at.dir, address = int32(thread.Args[0]), thread.Args[1]
	}
	var err error
	if c.at.unsafePath, err = thread.String(address); err != nil || c.Broker.open() != nil {
		return false
	}
	c.at.byFD = c.at.unsafePath == ""
	defer c.release()
	f, path, err := c.findToRead()
	if err != nil || !f.info.IsRegular() || f.info.Perm()&0o111 == 0 {
		return false
	}
	switch rule := c.decideRead(path, f.info); {
	case rule.NeedsBroker && !rule.IsCopy():
		if why, fix := c.plan.CannotExecute(path); why != "" {
			c.Observer.RefusedProgram(path, why, fix)
		}
		thread.Continue()
		return true
	case !rule.Allowed && c.plan.Reads.Unchecked() && c.mountOf(f.file, f.info.MountID).ours:
		if c.Observer.Level() == observe.Everything {
			c.reportAttempt()
		}
		thread.Fail(unix.EACCES)
		return true
	}
	return false
}
