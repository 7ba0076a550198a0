package oci

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// loadFilter puts every thread under p. It falls back to the one flag that gVisor knows.
func loadFilter(p seccomp.Program) error {
	if err := p.Load(); !errors.Is(err, unix.EINVAL) {
		return err
	}
	prog := unix.SockFprog{Len: uint16(len(p) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&prog))); errno != 0 {
		return errno
	}
	return nil
}
