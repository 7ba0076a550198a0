// Package pid1 is the sandbox's init. It starts with a few capabilities in a
// fresh set of namespaces, applies a Spec, gives the capabilities up, and then
// runs commands and reaps. It decides nothing. It trusts the supervisor,
// and no process that it starts.
package pid1

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/netns"
)

const control = wire.Conn(protocol.ControlFD)

// ReportFailure tells the supervisor why Init or Watchdog failed.
func ReportFailure(err error) {
	_ = control.Send(failed(err)) // if the supervisor is gone there is nobody to tell
}

// sandbox is init's state.
type sandbox struct {
	protocol.Spec
	resources
	subreapers subreapers
	// reserved is a terminal that nobody has asked for yet.
	reserved []int
	// runtimeNamespaces are those in which a runtime's shim starts.
	runtimeNamespaces []int
}

// Init is init's main function. Commands inherit the credentials, Landlock domain and keyring of the calling thread.
func Init() error {
	s := &sandbox{resources: resources{network: new(netns.Namespace)}}
	unpinProc := threads.PinProc()
	fds, err := s.receiveSpec()
	if err != nil {
		return err
	}
	streams, trees := fds[:s.Streams], fds[s.Streams:]
	if s.Isolated {
		if s.resources, err = enter(&s.Spec, trees); err != nil {
			return err
		}
	} else if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	if s.Runtime != protocol.NoRuntime {
		err = s.confineForRuntime()
	} else if s.Confined {
		s.reserveTerminal()
		err = confine(&s.Spec, streams)
	}
	unpinProc()
	if err != nil {
		return err
	}
	ready := protocol.Event{Kind: protocol.Ready, Fallbacks: s.fallbacks, Sockets: s.network.Sockets}
	if err := control.Send(&ready, slices.Concat(ready.Sockets.FDs, s.persistent)...); err != nil {
		return err
	}
	s.network.Sockets.Close()
	closeAll(slices.Concat(s.persistent, streams))
	if s.FilterFirst { // while the supervisor answers
		if err := s.loadFilter(); err != nil {
			return err
		}
	}
	if s.OwnNetwork && len(s.Network.Publish) > 0 {
		go s.network.ServePublished()
	}
	if err := s.ignoreSignals(); err != nil {
		return err
	}
	return s.serve()
}

// receiveSpec first does what needs none, while the supervisor is still planning.
func (s *sandbox) receiveSpec() (fds []int, err error) {
	if unix.Getpid() == 1 {
		forkinit.RestoreSlack()
		randomizePids()
	}
	spawn.FileLimit()
	var begin protocol.Begin
	if _, err := control.Receive(&begin); err != nil {
		return nil, fmt.Errorf("read the plan: %w", err)
	}
	var networkErr error
	if begin.OwnNetwork {
		networkErr = unshareNetwork()
	}
	if fds, err = control.Receive(&s.Spec); err != nil {
		return nil, fmt.Errorf("read the plan: %w", err)
	}
	if s.OwnNetwork != begin.OwnNetwork {
		return nil, errors.New("the plan has another network namespace than was announced")
	}
	return fds, networkErr
}

// loadFilter puts init under the filter, and whatever it forks from then on.
func (s *sandbox) loadFilter() error {
	filter := s.Filter
	s.Filter = nil
	return spawn.FilterProcess(filter)
}

// serve answers requests, on the confined thread. Hearing from the supervisor
// also proves that it outlived the arming of the parent-death signal.
func (s *sandbox) serve() error {
	if s.Session {
		s.subreapers.start()
	}
	for {
		var request protocol.Request
		fds, err := control.Receive(&request)
		if err != nil {
			s.killAll()
			return nil
		}
		switch {
		case request.Verb == protocol.Run && s.Session:
			s.runInSession(&request.Command, fds[:len(fds)-1], wire.Conn(fds[len(fds)-1]))
			continue
		case request.Verb == protocol.Run:
			return s.runOneShot(&request.Command, fds)
		case request.Verb == protocol.Terminal:
			fds, err = s.nextTerminal()
		case request.Verb == protocol.Publish:
			fds, err = startPublisher()
		case slices.Contains([]protocol.Verb{protocol.Mkdir, protocol.Symlink, protocol.Rename, protocol.Remove}, request.Verb):
			err = changeEntry(&request)
		default:
			fds, err = openInRoots(&request)
		}
		answer := &protocol.Event{Kind: protocol.Ready}
		if err != nil {
			answer = failed(err)
		}
		_ = control.Send(answer, fds...) // the next Receive learns of a lost supervisor
		closeAll(fds)
	}
}

func startPublisher() ([]int, error) {
	fd, err := netns.StartPublisher()
	if err != nil {
		return nil, err
	}
	return []int{fd}, nil
}

type stepError struct {
	step protocol.Step
	error
}

func (e *stepError) Unwrap() error { return e.error }

func failed(err error) *protocol.Event {
	event := &protocol.Event{Kind: protocol.Failed, Text: err.Error()}
	if failure, ok := errors.AsType[*stepError](err); ok {
		event.Step = failure.step
	}
	if outside, ok := errors.AsType[*outsideRootsError](err); ok {
		event.Step, event.Path = protocol.StepOutsideRoots, outside.path
	}
	event.Errno, _ = errors.AsType[syscall.Errno](err)
	return event
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // whoever needs one has a copy
	}
}
