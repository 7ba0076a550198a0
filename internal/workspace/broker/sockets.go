package broker

import (
	"crypto/rand"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/sockets"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/seccomp"
)

// maxWaitingSockets bounds the socket calls that block. None of them takes a thread.
const maxWaitingSockets = 1024

// socketTraps returns the traps for the socket calls, if the broker makes them.
func (s *Server) socketTraps(base seccomp.Program) (_ []seccomp.Trap, err error) {
	if s.Sockets == nil {
		return nil, nil
	}
	if len(base) > 0 {
		s.base = new(seccomp.Simulator)
		*s.base, err = base.Simulator()
	}
	return s.Sockets.Traps(), err
}

// answerSocket reports whether it has dealt with the call.
func (c *call) answerSocket() bool {
	thread := c.thread
	if c.Sockets == nil || !sockets.Serves(thread.Number) {
		return false
	}
	// A trap comes before the rest of its filter, which may refuse the call.
	if c.base != nil {
		if errno := c.base.Refusal(thread.Arch, thread.Number, thread.Args); errno != 0 {
			thread.Fail(errno)
			return true
		}
	}
	if c.Observer.Level() > observe.Nothing {
		c.enterObserver()
		c.Observer.Look(thread)
	}
	c.Sockets.Serve(sockets.Call{Call: thread, Broker: socketCall{c}})
	return true
}

// socketCall is a call as package sockets sees it.
type socketCall struct{ *call }

func (c socketCall) begin(socket int, unsafePath string) error {
	c.request = request{kind: bind, socket: int32(socket), at: operand{dir: unix.AT_FDCWD, unsafePath: unsafePath}}
	c.result, c.area = openedFile{}, plan.ReadOnly
	return c.Broker.open()
}

func (c socketCall) BindPath(socket int, unsafePath string) (fsat.Dir, error) {
	c.Observer.NoteSocket()
	err := c.begin(socket, unsafePath)
	if err == nil {
		err = c.perform()
	}
	c.report(err)
	if err != nil || !c.result.given {
		return -1, errnoOf(err)
	}
	return fsat.Dir(c.result.fd), nil
}

// bindHeld is bind for a socket of the broker's own, which cannot be left to the kernel anywhere. Its result is the new file.
func (c *call) bindHeld() error {
	f, at, err := c.findFree(unix.EADDRINUSE)
	if errors.Is(err, errKernel) {
		if _, absent := f.dir.Stat(f.name); absent == nil {
			err = unix.EADDRINUSE
		} else if at.rule.Area == plan.Direct {
			err = nil
		}
	}
	if err != nil {
		return err
	} else if f.slash {
		return unix.ENOENT
	}
	socket := int(c.socket)
	var status unix.Stat_t
	if err := unix.Fstat(socket, &status); err != nil {
		return err
	}
	change := &writes.Change{Op: writes.Special, Mode: status.Mode & 0o777}
	return c.change(change, &at, nil, func() error {
		// The file gets the socket's own mode. Unlike other calls, bind applies the umask beside a default ACL.
		mode := status.Mode & 0o1777 &^ c.caller.Umask()
		err := unix.Fchmod(socket, mode|justBound)
		if err == nil {
			err = bindAt(socket, at.Dir, at.Name)
			_ = unix.Fchmod(socket, mode) // as it just did
		}
		if err == nil {
			c.result.fd, err = openJustBound(&at, mode&c.umask&inheritedMode(at.Dir))
		}
		c.result.given = err == nil
		return err
	})
}

// justBound marks a socket's file from its bind until the broker has opened it. Meanwhile another sandbox could rename
// one of the host's sockets to that name, which would then count as the command's. No broker lets a command set this bit.
const justBound = unix.S_ISUID

// openJustBound returns an O_PATH descriptor of a marked file. It clears the mark, and adds the bits that the
// supervisor's own umask has taken.
func openJustBound(at *place, lost uint32) (int, error) {
	fd, err := at.Dir.Open(at.Name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return -1, err
	}
	file := fsat.Dir(fd)
	info, _ := file.Stat("") // then it has no mark
	err = unix.EADDRINUSE
	if info.Type() == unix.S_IFSOCK && info.Mode&justBound != 0 {
		err = unix.Chmod(file.ProcPath(), info.Perm()&^justBound|lost)
	}
	if err != nil {
		file.Close()
		return -1, err
	}
	return fd, nil
}

// bindAt goes through /proc. A thread with a current folder of its own would take unshare, which a container forbids.
func bindAt(socket int, dir fsat.Dir, name string) error {
	// A datagram's sender is known only by the path with which it was bound, so no two may have the same.
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE) // it is a socket
	prefix := dir.ProcPath() + "/"
	if kind != unix.SOCK_DGRAM && len(prefix+name) < len(unix.RawSockaddrUnix{}.Path) {
		return unix.Bind(socket, &unix.SockaddrUnix{Name: prefix + name})
	}
	short := ".cordon-" + rand.Text()
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: prefix + short}); err != nil {
		return err
	}
	defer func() { _ = unix.Unlinkat(int(dir), short, 0) }()
	if err := unix.Linkat(int(dir), short, int(dir), name, 0); err != unix.EEXIST {
		return err
	}
	return unix.EADDRINUSE
}

func (c socketCall) FindSocket(unsafePath string) (_ fsat.Dir, isGranted bool, err error) {
	if service, isServed := c.plan.ServedSocket(unsafePath); isServed {
		fd, err := unix.Open(service, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return fsat.Dir(fd), true, err
	}
	if err := c.begin(-1, unsafePath); err != nil {
		return -1, false, errnoOf(err)
	}
	defer c.release()
	f, err := c.findFile(c.at, follow)
	if err != nil {
		return -1, false, errnoOf(err)
	}
	path, err := c.readPath(f.file)
	isGranted = err == nil && !strings.HasSuffix(path, removedSuffix) && c.plan.GrantsSocket(path)
	own, err := unix.FcntlInt(uintptr(f.file), unix.F_DUPFD_CLOEXEC, 0)
	return fsat.Dir(own), isGranted, err
}

func (c socketCall) InBackground(wait func(*notify.Call, <-chan struct{})) bool {
	s := c.Server
	if !s.beginWait(maxWaitingSockets) {
		return false
	}
	detached := c.thread.Detach()
	go func() {
		defer s.endWait()
		defer detached.Close()
		wait(detached, s.stopping)
	}()
	return true
}

func (socketCall) Unprivileged(act func() error) error {
	p, err := dropPrivilege()
	if err != nil {
		return err
	}
	defer p.restore()
	return act()
}
