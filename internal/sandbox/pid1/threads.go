//go:build !cgo

package pid1

import "syscall"

// onAllThreads makes a call that changes only its own thread on each of the Go runtime's.
//
//go:uintptrescapes
func onAllThreads(number, a, b uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall(number, a, b, 0); errno != 0 {
		return errno
	}
	return nil
}

// pinProc has nothing to do: the runtime knows its threads.
func pinProc() (unpin func()) { return func() {} }
