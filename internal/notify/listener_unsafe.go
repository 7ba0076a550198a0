// Package notify receives and answers seccomp notifications. It runs on the
// host. A Call's number and arguments come from the kernel. What they point to
// is the command's, and can change before the call goes on, so it must never
// decide whether a call is allowed.
package notify

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener is the supervisor's end of a filter.
type Listener struct{ fd, wake int }

// Call is a system call that waits for an answer.
type Call struct {
	notification
	listener int
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id           uint64
	thread, _    uint32
	Number, Arch uint32
	_            uint64
	Args         [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	error int32
	flags uint32
}

// Adopt takes over the descriptor of a listener.
func Adopt(fd int) (*Listener, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	// From Linux 6.6, caller and listener take turns on one CPU, which is several times faster.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Listener{fd, wake}, nil
}

// Next waits for a call. It returns nil after Stop, or when no process is left.
func (l *Listener) Next() (*Call, error) {
	for {
		// On older kernels nothing would end a wait in the ioctl.
		fds := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(l.wake), Events: unix.POLLIN}}
		switch _, err := unix.Poll(fds, -1); {
		case err == unix.EINTR:
			continue
		case err != nil:
			return nil, err
		case fds[1].Revents != 0 || fds[0].Revents&unix.POLLHUP != 0:
			return nil, nil
		case fds[0].Revents&unix.POLLIN == 0: // POLLERR: a signal came while the kernel took its lock
			continue
		}
		call := &Call{listener: l.fd}
		switch errno := ioctl(l.fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call.notification)); errno {
		case 0:
			return call, nil
		case unix.ENOENT: // a signal took the caller away
		default:
			return nil, errno
		}
	}
}

// Stop makes Next return.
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

// Waiting reports whether the caller still waits. Only then was all that has
// been read by its pid really its own, and not that of a successor.
func (c *Call) Waiting() bool {
	return ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == 0
}

// Continue lets the kernel carry the call out.
func (c *Call) Continue() { c.answer(response{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }

// Fail ends the call with errno.
func (c *Call) Fail(errno unix.Errno) { c.answer(response{id: c.id, error: -int32(errno)}) }

func (c *Call) answer(r response) {
	_ = ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // fails only if the caller has gone
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) unix.Errno {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != unix.EINTR {
			return errno
		}
	}
}
