package service

import (
	"errors"
	"fmt"
	"path"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// readyTimeout is how long a mode may take to check its config.
const readyTimeout = 30 * time.Second

// Spec describes a service.
type Spec struct {
	// Mode is cordon-proxy's, and names the socket. Feature is the flag that asks for it, for messages.
	Mode, Feature string
	// Kind is that of its decisions, in denials and in the log.
	Kind string
	// Env is all the variables that the mode gets.
	Env    []string
	Config wire.Message
	// Path is where Start is to bind the socket. If it is empty, init does that.
	Path string
}

// Decision is what a mode made of one request. The client may have chosen its texts.
type Decision struct {
	Outcome audit.Outcome
	// Target completes "refused to" and "could not", as in "log in to example.com".
	Target string
	// Rule is the reason.
	Rule string
	// Flag and Value lift a refusal. Where no flag would, Advice says what to do.
	Flag, Value, Advice string
}

// Fields implements wire.Message.
func (d *Decision) Fields(c *wire.Codec) {
	wire.Bytes(c, &d.Outcome)
	for _, text := range []*string{&d.Target, &d.Rule, &d.Flag, &d.Value, &d.Advice} {
		wire.Bytes(c, text)
	}
}

// status has no cause if the mode can serve.
type status struct{ cause, fix string }

func (s *status) Fields(c *wire.Codec) {
	wire.Bytes(c, &s.cause)
	wire.Bytes(c, &s.fix)
}

type ack struct{}

func (ack) Fields(*wire.Codec) {}

// Service is a running mode.
type Service struct {
	Spec
	// Socket is for init to bind, before Attach.
	Socket  int
	process *companion.Process
	// done is made by Attach, and closed when the last decision has been passed on.
	done chan struct{}
	// closing tells an end that Close has caused from one that is lost.
	closing, lost atomic.Bool
}

// Start starts the mode, and does not wait for it. Close must follow.
func Start(spec Spec) (*Service, error) {
	process, err := companion.Start(spec.Mode, spec.Feature, spec.Env)
	if err != nil {
		return nil, err
	}
	s := &Service{Spec: spec, process: process}
	s.Socket, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil && spec.Path != "" {
		err = listenAt(s.Socket, spec.Path)
	}
	if err == nil {
		err = process.Conn.Send(spec.Config)
	}
	if err != nil && !errors.Is(err, unix.EPIPE) { // Attach says why it has ended
		s.Close()
		return nil, fmt.Errorf("prepare %s: %w", spec.Feature, err)
	}
	return s, nil
}

// listenAt takes a path that may be too long for a socket's address.
func listenAt(socket int, file string) error {
	fd, err := fsat.Host.Open(path.Dir(file), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	dir := fsat.Dir(fd)
	defer dir.Close()
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: dir.ProcPath() + "/" + path.Base(file)}); err != nil {
		return err
	}
	return unix.Listen(socket, unix.SOMAXCONN)
}

// Attach returns the mode's reason not to run, or lets it accept clients. From then on record gets each decision
// before the client has its answer, on one goroutine. If record fails, the mode is ended.
func (s *Service) Attach(record func(Decision) error) error {
	conn := s.process.Conn
	var answer status
	err := conn.SetTimeout(readyTimeout)
	if err == nil {
		_, err = conn.Receive(&answer)
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%s: cordon-proxy was not ready after %s", s.Feature, readyTimeout)
	case err != nil:
		s.process.Kill()
		return fault.WithFix(fmt.Errorf("%s: %w", s.Feature, s.process.Wait()), "install it from the same release as cordon")
	case answer.cause != "":
		return fault.New(s.Feature+": "+answer.cause, answer.fix)
	}
	if err := errors.Join(conn.SetTimeout(0), conn.Send(ack{}, s.Socket)); err != nil {
		return fmt.Errorf("%s: hand the socket to cordon-proxy: %w", s.Feature, err)
	}
	s.closeSocket() // so that clients are refused, and do not hang, if the mode dies
	s.done = make(chan struct{})
	go s.passOn(record)
	return nil
}

func (s *Service) passOn(record func(Decision) error) {
	defer close(s.done)
	defer s.process.Kill()
	for conn := s.process.Conn; ; {
		var decision Decision
		if _, err := conn.Receive(&decision); err != nil || record(decision) != nil || conn.Send(ack{}) != nil {
			s.lost.Store(!s.closing.Load())
			return
		}
	}
}

// Lost says how the mode has ended, if it did so before Close.
func (s *Service) Lost() error {
	if !s.lost.Load() {
		return nil
	}
	return s.process.Wait()
}

// Close ends the mode.
func (s *Service) Close() {
	s.closing.Store(true)
	s.process.Stop()
	if s.done != nil {
		<-s.done
	}
	s.process.Conn.Close()
	s.closeSocket()
}

func (s *Service) closeSocket() {
	if s.Socket >= 0 {
		_ = unix.Close(s.Socket)
		s.Socket = -1
	}
}
