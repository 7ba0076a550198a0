package proxy

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/wire"
)

// The companion counts as hung after this many probes in a row with no sign of life. They are counted, not timed,
// because time also passes while this process is stopped.
const maxSilentProbes = 7

// child is the companion's process.
type child interface {
	Kill()
	Wait() error
}

// link is the proxy's end of its exchange with cordon-proxy.
type link struct {
	// start and probeEvery are replaced by tests.
	start      func() (child, wire.Conn, error)
	probeEvery time.Duration

	// sending is held while a message is written, and from the first until process and conn are set.
	sending sync.Mutex
	process child
	conn    wire.Conn

	// ready is closed once pem is set, and gone once err is and every message has been handled.
	ready, gone chan struct{}
	pem         []byte
	err         error

	mu sync.Mutex
	// waiting counts those who depend on the companion now; silent, the probes since its last message.
	waiting, silent int
	clients         map[uint64]*handedOver
	pings           map[uint64]chan struct{}
	lastID          uint64
	draining        bool
}

func newLink(feature string) *link {
	return &link{
		start: func() (child, wire.Conn, error) {
			process, err := companion.Start("http", feature, nil)
			if err != nil {
				return nil, 0, err
			}
			return process, process.Conn, nil
		},
		probeEvery: probeInterval, ready: make(chan struct{}), gone: make(chan struct{}),
		clients: map[uint64]*handedOver{}, pings: map[uint64]chan struct{}{},
	}
}

// runLink starts the companion in the background, and serves it until it or the proxy ends.
func (s *Server) runLink(l *link, setup *handover.Message) {
	l.sending.Lock()
	s.workers.Go(func() {
		defer close(l.gone)
		if l.process, l.conn, l.err = l.start(); l.err != nil {
			l.sending.Unlock()
			return
		}
		killed := make(chan error, 1)
		ended := make(chan struct{})
		go func() { killed <- l.watch(s.running.Done(), ended) }()
		_ = l.conn.Send(setup) // a failure shows in the next Receive
		l.sending.Unlock()

		s.receiveAll(l)
		close(ended)
		cause := <-killed
		if cause == nil {
			cause = l.process.Wait()
		}
		l.sending.Lock()
		defer l.sending.Unlock()
		l.conn.Close()
		l.err = l.explain(cause)
	})
}

func (l *link) explain(cause error) error {
	if l.pem == nil {
		return fault.WithFix(cause, "install cordon-proxy from the same release as cordon")
	}
	return fault.WithFix(fmt.Errorf("%w, so no host with a bound secret or a request rule can be reached", cause),
		"run the command again; a session starts a new cordon-proxy once its jobs have ended")
}

// watch kills the companion in the end. It returns why, or nil if the companion had ended by itself.
// Like init, one that is killed is not waited for: it can run nothing more.
func (l *link) watch(closing, ended <-chan struct{}) error {
	defer l.process.Kill()
	// This ends Receive and Send even if the process cannot die.
	defer func() { _ = unix.Shutdown(int(l.conn), unix.SHUT_RDWR) }()
	for {
		select {
		case <-closing:
			return errors.New("the sandbox has ended")
		case <-ended:
			return nil
		case <-time.After(l.probeEvery):
		}
		l.mu.Lock()
		if l.waiting == 0 {
			l.silent = 0
		} else {
			l.silent++
		}
		silent := l.silent
		l.mu.Unlock()
		if silent > maxSilentProbes {
			return errors.New("cordon-proxy stopped answering")
		} else if silent == 1 {
			go func() { _ = l.send(&handover.Message{Kind: handover.Ping}) }()
		}
	}
}

// depend has the companion watched until done is called.
func (l *link) depend() (done func()) {
	add := func(n int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting += n
	}
	add(1)
	return func() { add(-1) }
}

// receiveAll never sends, so the companion cannot stall it by not reading.
func (s *Server) receiveAll(l *link) {
	for {
		m := new(handover.Message)
		fds, err := l.conn.Receive(m)
		fsat.CloseAll(fds)
		if err != nil {
			return
		}
		l.mu.Lock()
		l.silent = 0
		client, ping := l.clients[m.Client], l.pings[m.Call]
		switch m.Kind {
		case handover.Pong:
			delete(l.pings, m.Call)
		case handover.Done:
			delete(l.clients, m.Client)
		}
		l.mu.Unlock()
		switch {
		case m.Kind == handover.Ready && l.pem == nil && len(m.Data) > 0:
			l.pem = m.Data
			close(l.ready)
		case m.Kind == handover.Pong && ping != nil:
			close(ping)
		case m.Kind == handover.AskLogin:
			s.workers.Go(func() { s.answerLogin(m) })
		case client != nil:
			s.receive(client, m)
		}
	}
}

// send ends the companion if it fails, since one that has missed a message cannot go on. The error says why it ended.
func (l *link) send(m *handover.Message, fds ...int) error {
	defer l.depend()()
	l.sending.Lock()
	if l.err != nil {
		l.sending.Unlock()
		return l.err
	}
	err := l.conn.Send(m, fds...)
	l.sending.Unlock()
	if err != nil {
		l.process.Kill()
		<-l.gone
		return l.err
	}
	return nil
}

// await returns the companion's failure, or nil once it is ready.
func (l *link) await() error {
	defer l.depend()()
	select {
	case <-l.ready:
	case <-l.gone:
	}
	return l.failure()
}

// failure returns nil unless the companion has ended.
func (l *link) failure() error {
	select {
	case <-l.gone:
		return l.err
	default:
		return nil
	}
}

// drain tells the companion that no client will read a response.
func (l *link) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draining = true
	if len(l.clients) > 0 {
		go func() { _ = l.send(&handover.Message{Kind: handover.Drain}) }()
	}
}

// flush returns when the events that the companion has sent so far are recorded.
func (l *link) flush() {
	l.mu.Lock()
	if l.lastID == 0 { // it has had no client
		l.mu.Unlock()
		return
	}
	l.lastID++
	call, answered := l.lastID, make(chan struct{})
	l.pings[call] = answered
	l.mu.Unlock()
	go func() { _ = l.send(&handover.Message{Kind: handover.Ping, Call: call}) }()
	select {
	case <-answered:
	case <-l.gone:
	case <-time.After(drainTimeout):
	}
}
