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

// runAlone runs a sandbox's only command, and returns when it and all else have ended.
func (s *sandbox) runAlone(command *protocol.Command, fds []int) error {
	child, err := s.start(command, fds)
	if err != nil {
		return err
	}
	// Nothing more is forked, so init can go under the filter too, while the command starts.
	if err := s.loadFilter(); err != nil {
		s.endAll()
		return err
	}
	go obey(control, child.Pid, command.Terminals != 0, s.throughShim(child.Pid, s.signalAll))
	// The notes end at the exec, or with a runtime's shim.
	for note, ok := child.Next(); ok; note, ok = child.Next() {
		switch note.Kind {
		case spawn.Failed:
			s.endAll()
			return startError(child, note)
		case spawn.Stopped:
			_ = control.Send(&protocol.Event{Kind: protocol.Stopped}) // obey deals with a lost supervisor
		default:
			passListener(control, note)
		}
	}
	status, err := waitFor(child.Pid)
	if err != nil {
		return fmt.Errorf("wait for the command: %w", err)
	}
	// The supervisor cleans up next, which is sound only with nothing running.
	s.endAll()
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // it has no way to fail
	event := exited(status, &usage)
	event.Offline = status != 0 && s.OwnNetwork && s.Network.Route == netns.RouteNone && netns.TriedToLeave()
	return control.Send(event)
}

func passListener(line wire.Conn, note spawn.Note) {
	_ = line.Send(&protocol.Event{Kind: protocol.Listening}, int(note.FD)) // obey deals with a lost supervisor
	_ = unix.Close(int(note.FD))
}

func exited(status syscall.WaitStatus, usage *unix.Rusage) *protocol.Event {
	return &protocol.Event{Kind: protocol.Exited, Status: status, CPUMs: uint64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6, PeakKiB: uint64(usage.Maxrss)}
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
			_ = control.Send(&protocol.Event{Kind: protocol.Stopped}) // obey deals with a lost supervisor
		case pid == command:
			return status, nil
		}
	}
}

// obey carries out what comes on a command's line. all signals every process that the command has started.
func obey(line wire.Conn, command int, onTerminal bool, all func(syscall.Signal)) {
	for {
		var request protocol.Request
		fds, err := line.Receive(&request)
		if err != nil {
			all(unix.SIGKILL)
			return
		}
		// Signalling fails only if the command has just ended.
		switch request.Verb {
		case protocol.SignalCommand:
			_ = unix.Kill(command, request.Signal)
		case protocol.SignalGroup:
			group := command
			if onTerminal { // the command may be a shell that is running a job
				group = foregroundGroup(command)
			}
			if unix.Kill(-group, request.Signal) != nil {
				_ = unix.Kill(command, request.Signal)
			}
		case protocol.SignalAll:
			all(request.Signal)
		case protocol.CopyUp:
			go copyUp(request.Name, fds)
		}
	}
}

// signalAll signals every process of the sandbox.
func (s *sandbox) signalAll(signal syscall.Signal) {
	if s.Isolated {
		_ = unix.Kill(-1, signal)
	} else {
		signalDescendants(unix.Getpid(), signal, nil)
	}
}

// endAll returns when init is the only process left, and no folder is half moved.
func (s *sandbox) endAll() {
	for options := unix.WNOHANG; ; options = 0 {
		if options == 0 {
			s.signalAll(unix.SIGKILL)
		}
		if _, err := unix.Wait4(-1, nil, options|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			copying.Lock() // for good
			return
		}
	}
}
