// Package notify receives and answers seccomp notifications. It runs on the host. A Call's number and arguments
// come from the kernel. What they point to is the command's, and can change at any time: it may decide a call
// that the listener makes itself from its own copy, and never one that continues.
package notify

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener is the supervisor's end of a filter.
type Listener struct {
	fd, wake int
	// polls is set where a wait in the ioctl might never end.
	polls bool
}

// Call is a system call that waits for an answer. The zero Call is ready for Receive. Close must follow the last.
type Call struct {
	notification
	// ByLink has Descriptor go through /proc, which needs no pidfd_getfd but a caller that is dumpable.
	ByLink   bool
	listener int
	threads  map[uint32]*thread
	// buffer serves each read of a path or a status in turn.
	buffer []byte
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id           uint64
	tid, _       uint32
	Number, Arch uint32
	_            uint64
	Args         [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	error int32
	flags uint32
}

// addFD is the kernel's struct seccomp_notif_addfd.
type addFD struct {
	id                              uint64
	flags, source, number, newFlags uint32
}

// Adopt takes over the descriptor of a listener. endsWithCallers says that Stop is not needed to end a Receive:
// the callers all end first, and the kernel is Linux 6.11 or later, which then wakes the listener.
func Adopt(fd int, endsWithCallers bool) (*Listener, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	// From Linux 6.6, caller and listener take turns on one CPU, which is several times faster.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Listener{fd, wake, !endsWithCallers}, nil
}

// Receive waits for a call. It reports false after Stop, or when no process is left.
// A signal can fail a call with EINTR until it is received, so the poll is left out where it can be.
func (l *Listener) Receive(call *Call) (bool, error) {
	for polls := l.polls; ; polls = true {
		if polls {
			if more, err := l.poll(); !more {
				return false, err
			}
		}
		call.notification, call.listener = notification{}, l.fd
		switch _, errno := ioctl(l.fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call.notification)); errno {
		case 0:
			return true, nil
		case unix.ENOENT: // a signal took the caller away, or the last process has ended
		default:
			return false, errno
		}
	}
}

func (l *Listener) poll() (more bool, err error) {
	for {
		fds := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(l.wake), Events: unix.POLLIN}}
		switch _, err := unix.Poll(fds, -1); {
		case err == unix.EINTR:
		case err != nil:
			return false, err
		case fds[1].Revents != 0 || fds[0].Revents&unix.POLLHUP != 0:
			return false, nil
		case fds[0].Revents&unix.POLLIN != 0: // and not POLLERR, for a signal that came while the kernel took its lock
			return true, nil
		}
	}
}

// Stop makes Receive return.
func (l *Listener) Stop() {
	_, _ = unix.Write(l.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // an eventfd always takes this
}

// Abandon makes every call that would notify fail with ENOSYS, where it would
// otherwise wait for ever. The descriptor's number stays taken until Close.
func (l *Listener) Abandon() {
	_ = unix.Dup3(l.wake, l.fd, unix.O_CLOEXEC) // both are open
}

// Close releases the listener.
func (l *Listener) Close() {
	_ = unix.Close(l.fd)
	_ = unix.Close(l.wake)
}

// Detach returns the call for another goroutine to answer and Close, so that c can receive the next.
func (c *Call) Detach() *Call {
	return &Call{notification: c.notification, ByLink: c.ByLink, listener: c.listener}
}

// Waiting reports whether the caller still waits. Only then was all that has
// been read by its pid really its own, and not that of a successor.
func (c *Call) Waiting() bool {
	_, errno := ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return errno == 0
}

// Continue lets the kernel carry the call out.
func (c *Call) Continue() { c.answer(response{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// Fail ends the call with errno.
func (c *Call) Fail(errno unix.Errno) { c.answer(response{id: c.id, error: -int32(errno)}) }

// Return ends the call with a result.
func (c *Call) Return(value int) { c.answer(response{id: c.id, value: int64(value)}) }

// Install gives the caller a copy of a descriptor, and returns its number there. The call still waits.
// SECCOMP_ADDFD_FLAG_SEND would end it too, but with the result 0 if a signal or a suspend interrupts this thread meanwhile.
func (c *Call) Install(fd int, closeOnExec bool) (int, error) {
	return c.install(addFD{id: c.id, source: uint32(fd)}, closeOnExec)
}

// InstallAt is Install at a given number. It closes what the caller has there.
func (c *Call) InstallAt(fd, number int, closeOnExec bool) error {
	_, err := c.install(addFD{c.id, unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(fd), uint32(number), 0}, closeOnExec)
	return err
}

func (c *Call) install(request addFD, closeOnExec bool) (int, error) {
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	number, errno := ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
	if errno != 0 {
		return -1, errno
	}
	return number, nil
}

func (c *Call) answer(r response) {
	_, _ = ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // fails only if the caller has gone
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) (int, unix.Errno) {
	for {
		if result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != unix.EINTR {
			return int(result), errno
		}
	}
}
