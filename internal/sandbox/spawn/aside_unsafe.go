package spawn

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Aside runs f as a process of its own, which has one thread and so may enter
// and create user namespaces. The kernel lets no Go program do that otherwise.
//
// That process is a vfork child: it shares the caller's memory and descriptors,
// and borrows the calling thread's place in the runtime while that thread
// sleeps. So f is ordinary Go. Its namespaces, credentials and folder end with
// it. As for any locked thread, the runtime starts no thread from it.
//
// Nothing untrusted may run before f returns, if it could trace f. If f's
// process is killed, the program exits 1. f should call DieWithParent again
// after it changes credentials. Only one Aside may run at a time.
func Aside(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// The thread wakes with a stale stack pointer, on which no handler may run.
	defer setMask(setMask(^uint64(0)))
	clear(aside[:])
	if errno := depart(unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_FILES | uintptr(unix.SIGCHLD)); errno != 0 {
		return errno
	}
	DieWithParent()
	pid := unix.Getpid()
	err := f()
	rejoin()
	_, _ = syscall.Wait4(pid, nil, 0, nil) // no signal can interrupt it
	return err
}

// DieWithParent has the calling thread's process killed when the thread that forked it ends.
func DieWithParent() {
	_, _ = call(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0) // it fails only for a bad signal
}

// aside holds the stack pointer, frame pointer and link register of the call of rejoin. The stack may have moved since depart.
var aside [3]uintptr

// depart clones, and returns in the child alone.
func depart(flags uintptr) syscall.Errno

// rejoin ends that child, and returns in the thread that called depart.
func rejoin()

func setMask(mask uint64) (old uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&mask)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	return old
}

// Blocked returns the signals that the calling thread blocks. Bit N-1 is signal N.
func Blocked() (mask uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, 0, uintptr(unsafe.Pointer(&mask)), 8, 0, 0)
	return mask
}
