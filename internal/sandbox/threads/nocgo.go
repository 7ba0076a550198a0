//go:build !cgo

package threads

import "syscall"

// onAllThreads makes a call that changes only its own thread on each of the Go runtime's.
func onAllThreads(number, a, b uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall(number, a, b, 0); errno != 0 {
		return errno
	}
	return nil
}

// PinProc has nothing to do: the runtime knows its threads.
func PinProc() (unpin func()) { return func() {} }
