package seccomptest

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listen puts every thread under a valid program that notifies, and returns the listener. The
// kernel allows a process one, so this fails with EBUSY under another's.
func Listen(p []byte) (listener int, err error) {
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	prog := &unix.SockFprog{Len: uint16(len(p) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0]))}
	// From Linux 5.19, a call that the listener has taken up is safe from EINTR.
	for _, extra := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|extra, uintptr(unsafe.Pointer(prog)))
		if errno == 0 {
			return int(fd), nil
		}
		err = errno
	}
	return -1, err
}
