// Package signals gives signals their default action back, which the Go runtime does not offer,
// and catches those that are meant for a command. It runs on the host and in init, and reads no input.
package signals

import (
	"runtime"
	"syscall"
	"unsafe"
)

// action is the kernel's struct sigaction on amd64 and arm64. Its zero value is SIG_DFL.
type action struct{ handler, flags, restorer, mask uint64 }

const ignored = 1 // SIG_IGN

// swap cannot fail for a signal that can be caught.
func swap(signal syscall.Signal, next *action) (old action) {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	return old
}

// DropHandlers removes every handler. A signal that was ignored, as under nohup, stays so.
func DropHandlers() {
	for signal := syscall.Signal(1); signal <= 64; signal++ {
		if old := swap(signal, &action{}); old.handler == ignored {
			swap(signal, &old)
		}
	}
}

// Raise takes the default action of signal. After one that stops the
// process, it returns when the process is continued.
func Raise(signal syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	old := swap(signal, &action{})
	// Sent to this thread, it is delivered before the call returns.
	_ = syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), signal)
	swap(signal, &old)
}

// SendToGroup signals the other members of the caller's process group.
func SendToGroup(signal syscall.Signal) {
	old := swap(signal, &action{handler: ignored})
	_ = syscall.Kill(0, signal) // the group has at least the caller
	swap(signal, &old)
}

// Ignored has bit N-1 set if this process ignores signal N.
func Ignored() (mask uint64) {
	for signal := syscall.Signal(1); signal <= 31; signal++ {
		if swap(signal, nil).handler == ignored {
			mask |= 1 << (signal - 1)
		}
	}
	return mask
}
