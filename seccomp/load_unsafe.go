package seccomp

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Load puts every thread of the process, and all that it starts, under p for
// good. The calling thread must have set no_new_privs; the kernel passes that
// on to the other threads with the filter.
func (p Program) Load() error {
	thread, err := p.load(0)
	if err == nil && thread != 0 {
		return fmt.Errorf("load seccomp filter: thread %d has a filter of its own", thread)
	}
	return err
}

// Listen is Load for a program that notifies, and returns the listener. The
// kernel allows a process one, so this fails with EBUSY under another's.
func (p Program) Listen() (listener int, err error) {
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	// From Linux 5.19, a call that the listener has taken up is safe from EINTR.
	if listener, err = p.load(flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV); errors.Is(err, unix.EINVAL) {
		return p.load(flags)
	}
	return listener, err
}

func (p Program) load(flags uintptr) (int, error) {
	// The kernel's length field has 16 bits: unchecked, a long program would
	// wrap round and load in part.
	if err := p.Validate(); err != nil {
		return 0, err
	}
	prog := unix.SockFprog{
		Len:    uint16(len(p) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0])),
	}
	// Without SPEC_ALLOW, kernels before 5.16 turn on speculation mitigations
	// that slow every filtered process.
	flags |= unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return 0, fmt.Errorf("load seccomp filter: %w", errno)
	}
	return int(result), nil
}
