package pid1

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/netns"
)

// runOneShot runs a sandbox's only command, and returns when it and all else have ended.
func (s *sandbox) runOneShot(command *protocol.Command, fds []int) error {
	child, err := s.start(command, fds)
	if err != nil {
		return err
	}
	// Nothing more is forked, so init can go under the filter too, while the command starts.
	if err := s.loadFilter(); err != nil {
		s.killAll()
		return err
	}
	go serveRequests(control, child.Pid, command.Terminals != 0, s.throughShim(child.Pid, s.signalAll))
	// The notes end at the exec, or with a runtime's shim.
	for note, ok := child.Next(); ok; note, ok = child.Next() {
		switch note.Kind {
		case spawn.Failed:
			s.killAll()
			return startError(child, note)
		case spawn.Stopped:
			_ = control.Send(&protocol.Event{Kind: protocol.Stopped}) // serveRequests deals with a lost supervisor
		default:
			passListener(control, note)
		}
	}
	status, err := waitFor(child.Pid)
	if err != nil {
		return fmt.Errorf("wait for the command: %w", err)
	}
	var daemons []protocol.Daemon
	if s.Runtime == protocol.NoRuntime && hasChildren() {
		daemons = findDaemons(unix.Getpid(), child.Pid)
	}
	// The supervisor cleans up next, which is sound only with nothing running.
	s.killAll()
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // it has no way to fail
	event := exited(status, &usage)
	event.Daemons = daemons
	event.Offline = status != 0 && s.OwnNetwork && s.Network.Route == netns.RouteNone && netns.TriedToLeave()
	return control.Send(event)
}

func passListener(conn wire.Conn, note spawn.Note) {
	_ = conn.Send(&protocol.Event{Kind: protocol.Listening}, int(note.FD)) // serveRequests deals with a lost supervisor
	_ = unix.Close(int(note.FD))
}

func exited(status syscall.WaitStatus, usage *unix.Rusage) *protocol.Event {
	cpuMs := uint64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	return &protocol.Event{Kind: protocol.Exited, Status: status, CPUMs: cpuMs, PeakKiB: uint64(usage.Maxrss)}
}

// waitFor reaps until the command ends, and reports when it stops.
func waitFor(command int) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case pid == command && status.Stopped():
			_ = control.Send(&protocol.Event{Kind: protocol.Stopped}) // serveRequests deals with a lost supervisor
		case pid == command:
			return status, nil
		}
	}
}
