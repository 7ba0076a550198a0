package oci

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// loadFilter falls back to the oldest way to load one, as gVisor knows few of the flags.
func loadFilter(p seccomp.Program) error {
	if err := p.Load(); !errors.Is(err, unix.EINVAL) {
		return err
	}
	prog := unix.SockFprog{Len: uint16(len(p) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&prog))); errno != 0 {
		return errno
	}
	return nil
}
