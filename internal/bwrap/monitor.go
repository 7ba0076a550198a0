package bwrap

import (
	"errors"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
)

// awaitChild returns when the first child waits to be released, with the descriptors that it has passed. It sets l.pid.
func (l *launch) awaitChild() (passed []int, err error) {
	for {
		switch note, ok := l.child.Next(); {
		case !ok:
			return nil, errors.New("the sandbox's process has died")
		case note.Kind == spawn.Failed:
			return nil, l.childFailure(note)
		case note.Kind == spawn.Passed:
			passed = append(passed, int(note.FD))
		default:
			l.pid, err = unix.FcntlInt(uintptr(l.child.Socket), unix.F_GETOWN, 0)
			return passed, err
		}
	}
}

// abandonChild makes it exit, and waits until it has.
func (l *launch) abandonChild() {
	l.child.Close()
	if l.pid != 0 {
		_, _ = syscall.Wait4(l.pid, nil, 0, nil) // how it ended is no news
	}
}

func (l *launch) childFailure(note spawn.Note) *spawn.Failure {
	if failure := l.child.FailedCall(note); failure != nil {
		return failure
	}
	return &spawn.Failure{What: "execvp " + l.command[0], Errno: note.Errno}
}

// monitor holds no descriptor that it does not need, since a reader may be waiting for the end of one.
func (l *launch) monitor() int {
	_ = spawn.Run(spawn.CloseAllBut(append(l.runtime, l.state, l.child.Socket)...)...) // all are a Try
	status, executed := l.awaitCommand()
	code := status.ExitStatus()
	if status.Signaled() {
		code = 128 + int(status.Signal())
	}
	if executed && l.state != none {
		_ = write(l.state, `{ "exit-code": `+strconv.Itoa(code)+" }\n") // the exit status says the same
	}
	return code
}

// awaitCommand returns when the command ends, which can be long before its reaper does.
func (l *launch) awaitCommand() (status syscall.WaitStatus, executed bool) {
	if l.forksTwice() {
		_, _ = syscall.Wait4(l.child.Pid, nil, 0, nil) // it only forked again
	}
	started, failed := false, false
	for {
		switch note, ok := l.child.Next(); {
		case !ok:
			for err := error(unix.EINTR); err == unix.EINTR; {
				_, err = syscall.Wait4(l.pid, &status, 0, nil)
			}
			return status, started && !failed
		case note.Kind == spawn.Exited:
			return note.Status, started && !failed
		case note.Kind == spawn.Started:
			started = true
		case note.Kind == spawn.Failed:
			failed = true
			l.log.fail(l.childFailure(note))
		}
	}
}
