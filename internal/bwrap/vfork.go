package bwrap

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
)

// runInVfork runs f as a process of its own, which has one thread and so may enter
// and create user namespaces. The kernel lets no Go program do that otherwise.
//
// That process is a vfork child: it shares the caller's memory and descriptors,
// and borrows the calling thread's place in the runtime while that thread
// sleeps. So f is ordinary Go. Its namespaces, credentials and folder end with
// it. As for any locked thread, the runtime starts no thread from it.
//
// Nothing untrusted may run before f returns, if it could trace f. If f's
// process is killed, the program exits 1. f should call dieWithParent again
// after it changes credentials. Only one runInVfork may run at a time.
func runInVfork(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// The thread wakes with a stale stack pointer, on which no handler may run.
	restore := spawn.BlockSignals()
	defer restore()
	clear(vforkFrame[:])
	if errno := vforkEnter(unix.CLONE_VM | unix.CLONE_VFORK | unix.CLONE_FILES | uintptr(unix.SIGCHLD)); errno != 0 {
		return errno
	}
	dieWithParent()
	pid := unix.Getpid()
	err := f()
	vforkExit()
	_, _ = syscall.Wait4(pid, nil, 0, nil) // no signal can interrupt it
	return err
}

// dieWithParent has the calling thread's process killed when the thread that forked it ends.
func dieWithParent() {
	_ = spawn.Run(spawn.DieWithParent("")) // it fails only for a bad signal
}

// vforkFrame holds the stack pointer, frame pointer and link register of the call of vforkExit.
// The stack may have moved since vforkEnter.
var vforkFrame [3]uintptr

// vforkEnter clones, and returns in the child alone.
func vforkEnter(flags uintptr) syscall.Errno

// vforkExit ends that child, and returns in the thread that called vforkEnter.
func vforkExit()
