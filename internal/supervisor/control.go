package supervisor

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

var errInitDied = fault.New("init died before the command could run", "run cordon doctor")

// send gives init a message. If init has gone, the error is the reason that it left behind.
func (s *Sandbox) send(m wire.Message, fds ...int) error {
	switch err := s.control.Send(m, fds...); {
	case err == nil:
		return nil
	case len(s.guardFailure) > 0:
		return s.awaitGuardError()
	case !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET):
		return fmt.Errorf("send to init: %w", err)
	}
	event, _, err := s.receive()
	s.unresponsive = true
	if err != nil {
		return err
	}
	return explainSetup(event)
}

// receive returns what init has to say on its own socket.
func (s *Sandbox) receive() (event protocol.Event, fds []int, err error) {
	fds, err = s.control.Receive(&event)
	s.unresponsive = err != nil
	if errors.Is(err, io.EOF) {
		err = errInitDied
	}
	return event, fds, err
}

// Ask sends init a request, and returns its answer.
func (s *Sandbox) Ask(request *protocol.Request) (protocol.Event, []int, error) {
	if err := s.send(request); err != nil {
		return protocol.Event{}, nil, err
	}
	return s.receive()
}

// Terminal returns the master and the peer of a new terminal of the sandbox's.
func (s *Sandbox) Terminal() ([]int, error) {
	event, fds, err := s.Ask(&protocol.Request{Verb: protocol.Terminal})
	if err == nil && len(fds) != 2 {
		err = fmt.Errorf("open a private terminal: %w", explainSetup(event))
	}
	return fds, err
}

// SetInitTimeout bounds each wait for init's answer.
func (s *Sandbox) SetInitTimeout(timeout time.Duration) error { return s.control.SetTimeout(timeout) }

// Alive is false once init has gone, or has been told to.
func (s *Sandbox) Alive() bool {
	gone := []unix.PollFd{{Fd: int32(s.control), Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(gone, 0)
	return n <= 0 && len(s.guardFailure) == 0 && !s.unresponsive
}
