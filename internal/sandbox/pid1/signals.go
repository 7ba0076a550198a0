package pid1

import (
	"errors"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/internal/wire"
)

// serveRequests carries out the requests on a command's connection.
// all signals every process that the command has started.
func serveRequests(conn wire.Conn, command int, onTerminal bool, all func(syscall.Signal)) {
	for {
		var request protocol.Request
		fds, err := conn.Receive(&request)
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
		case protocol.Bind:
			go bindSocket(&request, fds)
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

// killAll returns when init is the only process left, and no folder is half moved.
func (s *sandbox) killAll() {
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

// ignoreSignals keeps init alive to end the others.
func (s *sandbox) ignoreSignals() error {
	if !s.Isolated {
		// As the session's leader, init gets SIGHUP when the terminal's master closes.
		signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
		return nil
	}
	// Anywhere else, kill(-1) would reach all of the user's processes.
	if unix.Getpid() != 1 {
		return errors.New("init is not pid 1")
	}
	// The kernel drops a signal to pid 1 that has no handler.
	signals.DropHandlers()
	return nil
}
