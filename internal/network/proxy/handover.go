package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/policy"
)

// maxReportedPath bounds what is kept of a request's path.
const maxReportedPath = 1 << 10

// handedOver is a connection that the companion serves. The proxy keeps the socket too, to count its bytes and to
// reset it if the companion dies.
type handedOver struct {
	accepted *connection
	to       target
	// isHTTP is as for connect.
	isHTTP bool
	// done ends when the companion has finished with the connection.
	done   context.Context
	finish context.CancelFunc
	// dials counts those under way, and the requests that are still to be passed to a company proxy.
	dials sync.WaitGroup

	// mu guards servers, the number of sockets that the companion has or has asked for. All but one take a slot each.
	mu      sync.Mutex
	servers int
}

// handOver returns when the connection has ended. The companion reads first before what the client has sent.
func (s *Server) handOver(accepted *connection, to target, isHTTP bool, first []byte) {
	l, client := s.interception.link, accepted.client
	defer l.depend()()
	h := &handedOver{accepted: accepted, to: to, isHTTP: isHTTP}
	h.done, h.finish = context.WithCancel(context.Background())
	l.mu.Lock()
	l.lastID++
	id := l.lastID
	l.clients[id] = h
	draining := l.draining
	l.mu.Unlock()
	if draining { // the command ended before this was accepted
		l.drain()
	}

	m := &handover.Message{Kind: handover.Serve, Client: id, Host: to.host.String(), Port: to.port}
	// Once the proxy closes, the companion is killed.
	if l.sendSocket(m, client, first) == nil {
		select {
		case <-h.done.Done():
		case <-l.gone:
		}
	}
	if h.done.Err() != nil {
		client.finished.Store(true)
	} else {
		_ = s.record(to, l.failure())
	}
	l.mu.Lock()
	delete(l.clients, id)
	l.mu.Unlock()
	h.finish()
	h.dials.Wait()
	for s.releaseServer(h) {
	}
}

// handOverRequest hands over a request to the proxy itself, as the server would get it. It is the connection's last,
// since the next could be for another host.
func (s *Server) handOverRequest(accepted *connection, to target, r request) {
	r.header.Del("Host") // the URL counts
	if err := r.addressTo(to, nil); err != nil {
		accepted.answer(errorResponse(err))
		return
	}
	s.handOver(accepted, to, true, r.appendFields([]byte(r.first+"\r\n")))
}

// sendSocket sends a copy of a peer's descriptor, with first and what has been read ahead.
func (l *link) sendSocket(m *handover.Message, p *peer, first []byte) error {
	ahead, _ := p.in.Peek(p.in.Buffered())
	m.Data = slices.Concat(first, ahead)
	err := net.ErrClosed
	withFD(p.conn, func(fd int) { err = l.send(m, fd) })
	return err
}

// receive acts on a message about one connection.
func (s *Server) receive(h *handedOver, m *handover.Message) {
	switch m.Kind {
	case handover.Dial:
		room := s.reserveServer(h)
		h.dials.Go(func() { s.answerDial(h, m, room) })
	case handover.Release:
		s.releaseServer(h)
	case handover.Event:
		s.recordEvent(h, m)
	case handover.Done:
		h.finish()
	}
}

// requestHost leaves a usual port out, as a request rule does.
func requestHost(to target) string {
	text := to.String()
	if to.port == httpsPort || to.port == httpPort {
		return text[:strings.LastIndexByte(text, ':')]
	}
	return text
}

func (s *Server) recordEvent(h *handedOver, m *handover.Message) {
	kind, subject := Connect, h.to.String()
	if m.Method != "" {
		kind, subject = Request, m.Method+" "+requestHost(h.to)+m.Path
		subject = subject[:min(len(subject), maxReportedPath)]
	}
	switch {
	case kind == Request && m.Verdict.Allowed:
		s.recordRequest(h.accepted, subject, m.Verdict, m.Used)
	case m.Failure == "":
		s.denials.addAdvised(kind, subject, m.Verdict, m.Fix)
	}
	if m.Failure != "" {
		s.failures.addAdvised(kind, subject, policy.Verdict{Reason: m.Failure}, m.Fix)
	}
}

func (s *Server) reserveServer(h *handedOver) (room bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.servers > 0 && !s.takeSlot() {
		return false
	}
	h.servers++
	return true
}

// releaseServer reports whether there was one to release.
func (s *Server) releaseServer(h *handedOver) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.servers == 0 {
		return false
	}
	h.servers--
	if h.servers > 0 {
		<-s.slots
	}
	return true
}

// answerDial tells the companion no more of a failure than the command may know.
func (s *Server) answerDial(h *handedOver, dial *handover.Message, room bool) {
	l := s.interception.link
	answer := &handover.Message{Kind: handover.Dialed, Client: dial.Client, Call: dial.Call}
	if !room {
		answer.Failure = "the sandbox has too many connections"
		_ = l.send(answer)
		return
	}
	server, err := s.dialFor(h)
	if err == nil {
		_ = l.sendSocket(answer, server, nil)
		_ = server.conn.Close()
		return
	}
	s.releaseServer(h)
	answer.Failure = "cannot connect"
	if _, refused := errors.AsType[*refusal](err); refused {
		answer.Failure = "the sandbox may not connect to " + h.to.String()
	}
	if h.done.Err() == nil {
		_ = s.record(h.to, err)
	}
	_ = l.send(answer)
}

func (s *Server) dialFor(h *handedOver) (*peer, error) {
	ctx, cancel := context.WithTimeout(h.done, connectTimeout)
	defer cancel()
	server, via, err := s.open(ctx, h.to, nil, h.isHTTP)
	if err != nil || via == nil {
		return server, err
	}
	// The company proxy takes only plain requests. They pass through here once more, so its password stays here.
	ours, theirs, err := socketPair()
	if err != nil {
		server.close()
		return nil, err
	}
	h.dials.Add(1)
	bridge := newConnection(h.accepted.ctx, ours, h.dials.Done)
	bridge.intercepted = true
	bridge.connectTo(server)
	s.workers.Go(func() {
		s.forwardNext(bridge, h.to, via)
		bridge.close()
	})
	return newPeer(theirs), nil
}

func socketPair() (a, b stream, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	var ends []stream
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, connErr := net.FileConn(file)
		err = errors.Join(err, connErr, file.Close())
		if connErr == nil {
			ends = append(ends, conn.(*net.UnixConn))
		}
	}
	if err != nil {
		for _, end := range ends {
			_ = end.Close()
		}
		return nil, nil, err
	}
	return ends[0], ends[1], nil
}
