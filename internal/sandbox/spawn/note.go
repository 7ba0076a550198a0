package spawn

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Kind is what a Note tells.
type Kind uint32

// The notes.
const (
	// Failed says that Call failed with Errno, and the process is exiting.
	Failed Kind = iota + 1
	// Passed carries FD.
	Passed
	// Waiting says that the child has come to AwaitRelease.
	Waiting
	// Started gives the command's Pid.
	Started
	// Stopped says that a signal stopped the command.
	Stopped
	// Exited gives its Status, and says whether it has Left processes running.
	Exited
)

// ExecCall stands in a Note for the exec.
const ExecCall = -1

// Note is news of a command. The child writes it as it lies in memory.
type Note struct {
	Kind Kind
	// Call is for Child.FailedCall.
	Call   int32
	Errno  syscall.Errno
	Pid    int32
	FD     int32
	Status syscall.WaitStatus
	Left   bool
	// Usage is that of the processes which have ended.
	Usage unix.Rusage
}

// Send is for a program that was started with KeepsNotes.
func (n *Note) Send(fd int) {
	_ = unix.Sendmsg(fd, n.bytes(), nil, nil, unix.MSG_NOSIGNAL) // if init is gone there is nobody to tell
}
