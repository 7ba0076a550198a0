package seccomp

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Load puts every thread of the process, and all that it starts, under p for
// good. The calling thread must have set no_new_privs; the kernel passes that
// on to the other threads with the filter.
func (p Program) Load() error {
	// The kernel's length field has 16 bits: unchecked, a long program would
	// wrap round and load in part.
	if err := p.Validate(); err != nil {
		return err
	}
	prog := unix.SockFprog{
		Len:    uint16(len(p) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0])),
	}
	// Without SPEC_ALLOW, kernels before 5.16 turn on speculation mitigations
	// that slow every filtered process.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return fmt.Errorf("load seccomp filter: %w", errno)
	}
	if thread != 0 {
		return fmt.Errorf("load seccomp filter: thread %d has a filter of its own", thread)
	}
	return nil
}
