package forkinit

import "syscall"

// extraSlack, in nanoseconds, is added to the timer slack of an init with namespaces. The Go runtime's monitor thread
// would otherwise wake ten times a millisecond, and take the processor from init or from the planner each time.
const extraSlack = 500_000

// addSlack changes the calling thread's timer slack, which its children inherit.
func addSlack(nanoseconds int) {
	slack, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
	// A real-time thread has none, and gets none.
	if errno == 0 && int(slack)+nanoseconds > 0 {
		_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, slack+uintptr(nanoseconds), 0) // only speed depends on it
	}
}

// RestoreSlack is for the thread of such an init that forks commands. It gives them the timer slack of cordon's caller.
func RestoreSlack() { addSlack(-extraSlack) }
