package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/seccomp"
)

// allowedCalls are what it takes to run Go and to use the sockets that are open or are handed over.
var allowedCalls = []uint32{
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_RECVMSG, unix.SYS_SENDMSG, unix.SYS_CLOSE, unix.SYS_FCNTL,
	unix.SYS_SHUTDOWN, unix.SYS_GETSOCKOPT, unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_ACCEPT4,
	unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_GETRANDOM,
	unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_SCHED_YIELD, unix.SYS_RESTART_SYSCALL,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
	// The runtime follows the limits on its processors.
	unix.SYS_SCHED_GETAFFINITY, unix.SYS_PREAD64,
	// The C library's threads, in a build with cgo.
	unix.SYS_MPROTECT, unix.SYS_BRK, unix.SYS_RSEQ, unix.SYS_SET_ROBUST_LIST, unix.SYS_CLOCK_NANOSLEEP,
}

// confine leaves the process no way to open a file, make or connect a socket, start a program or signal another.
func confine() error {
	program, err := confinement(uint32(os.Getpid()))
	if err != nil {
		return err
	}
	// The filter passes this thread's no_new_privs on to the others.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	return spawn.FilterProcess(program)
}

// confinement fails other calls with ENOSYS, which makes the C library fall back from clone3.
func confinement(pid uint32) (seccomp.Program, error) {
	// These are offsets in struct seccomp_data, on a little-endian machine.
	const number, arch, firstArgument = 0, 4, 16
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	unless := func(test uint16, value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: skip}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	refuse := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}

	calls := []unix.SockFilter{load(number)}
	for _, call := range allowedCalls {
		calls = append(calls, unless(unix.BPF_JEQ, call, 1), allow)
	}
	calls = append(calls,
		unless(unix.BPF_JEQ, unix.SYS_CLONE, 4), load(firstArgument), unless(unix.BPF_JSET, unix.CLONE_THREAD, 1), allow, refuse,
		unless(unix.BPF_JEQ, unix.SYS_TGKILL, 3), load(firstArgument), unless(unix.BPF_JEQ, pid, 1), allow)
	native := []unix.SockFilter{load(arch), unless(unix.BPF_JEQ, policy.ABIs[runtime.GOARCH][0].Audit, uint8(len(calls)))}
	return binary.Append(nil, binary.NativeEndian, append(append(native, calls...), refuse))
}
