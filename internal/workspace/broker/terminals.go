package broker

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/seccomp"
)

// Under the landlock engine /dev/pts is the host's. It holds the user's own terminals, so Landlock closes it.
// The broker opens /dev/ptmx for the command, and then the slave of each terminal that it has made so.

// terminals are those that the sandbox has made.
type terminals struct {
	mu     sync.Mutex
	slaves []slave
}

// slave is an O_PATH descriptor, which does not keep its terminal open. The number goes to a new terminal once the
// master is closed, but this inode does not: it loses its link, and opening it fails with EIO.
type slave struct {
	file   fsat.Dir
	number uint32
	info   fsat.Info
}

// maxTerminals bounds what one sandbox takes from the host's pool, which is 4096 by default.
const maxTerminals = 256

// peerTrap catches TIOCGPTPEER, which Landlock would refuse. Not every library then falls back on the name.
var peerTrap = seccomp.Trap{Number: unix.SYS_IOCTL, Arg: 1, Is: unix.TIOCGPTPEER}

func isMultiplexer(info fsat.Info) bool {
	return info.Type() == unix.S_IFCHR && info.Device == unix.Mkdev(5, 2)
}

func (s slave) hasEnded() bool {
	info, err := s.file.Stat("")
	return err != nil || info.Links == 0
}

// add remembers the terminal of a new master.
func (t *terminals) add(master int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slaves = slices.DeleteFunc(t.slaves, func(s slave) bool {
		ended := s.hasEnded()
		if ended {
			s.file.Close()
		}
		return ended
	})
	if len(t.slaves) >= maxTerminals {
		return unix.ENOSPC // as the kernel answers at its own limit
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	s := slave{file: fsat.Dir(fd), number: number}
	if s.info, err = s.file.Stat(""); err != nil {
		s.file.Close()
		return err
	}
	t.slaves = append(t.slaves, s)
	return nil
}

func (t *terminals) close() {
	for _, s := range t.slaves {
		s.file.Close()
	}
	t.slaves = nil
}

// withSlave calls use on the sandbox's own live terminal that matches. If there is none, the kernel is to decide.
func (t *terminals) withSlave(matches func(slave) bool, use func(file fsat.Dir) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.slaves {
		if matches(s) && !s.hasEnded() {
			return use(s.file)
		}
	}
	return errKernel
}

// isSlave matches the terminal that a lookup has found.
func isSlave(info fsat.Info) func(slave) bool {
	return func(s slave) bool { return s.info.MountID == info.MountID && s.info.Inode == info.Inode }
}

// isOwnTerminal reports whether a file is the slave of a terminal that the sandbox has made.
func (c *call) isOwnTerminal(f found) bool {
	// The numbers could be those of an earlier terminal, which has ended.
	return c.terminals.withSlave(isSlave(f.info), func(fsat.Dir) error { return nil }) == nil && !(slave{file: f.file}).hasEnded()
}

// openDevice serves an open of a terminal in place. Opening any other device is an act of the caller's own.
func (c *call) openDevice(f found) error {
	c.area = plan.Direct
	switch {
	case !c.plan.Writes.InPlace:
		return errKernel
	case isMultiplexer(f.info):
		return c.openMaster(f.file)
	case isOn(f.file, unix.DEVPTS_SUPER_MAGIC) && c.flagsOf(f)&unix.O_ACCMODE == unix.O_RDWR:
		// As /dev/stderr, on a terminal that a session has given to one of its commands.
		return c.reopen(f.file, c.flags)
	}
	return c.terminals.withSlave(isSlave(f.info), func(file fsat.Dir) error { return c.reopen(file, c.flags) })
}

func (c *call) openMaster(multiplexer fsat.Dir) error {
	if err := c.reopen(multiplexer, c.flags); err != nil {
		return err
	}
	err := c.terminals.add(c.result.fd)
	if err != nil {
		c.dropResult()
	}
	return err
}

// answerPeer serves TIOCGPTPEER, and reports whether the call was that. Whatever another thread makes of the
// descriptor, the caller gets one of the sandbox's own terminals, or Landlock's answer.
func (c *call) answerPeer() bool {
	thread := c.thread
	if thread.Number != peerTrap.Number || abiOf(thread.Arch) != ownABI() || uint32(thread.Args[1]) != peerTrap.Is {
		return false
	}
	c.request, c.result = request{kind: open, flags: uint32(thread.Args[2])}, openedFile{}
	number, isMaster := thread.TerminalNumber(int32(thread.Args[0]))
	err := errKernel
	if isMaster && c.flags&unix.O_PATH == 0 && c.Broker.open() == nil {
		err = c.terminals.withSlave(func(s slave) bool { return s.number == number },
			func(file fsat.Dir) error { return c.reopen(file, c.flags) })
	}
	c.reply(err)
	return true
}
