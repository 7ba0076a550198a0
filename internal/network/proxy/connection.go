package proxy

import (
	"bufio"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// flushTimeout bounds the wait for one peer once the other has failed.
const (
	flushTimeout = 5 * time.Second
	flushPause   = 2 * time.Millisecond
)

// connection is one accepted connection. Its peers are closed when ctx ends.
type connection struct {
	ctx            context.Context
	cancel         context.CancelFunc
	client, server *peer
	// delivered tells Close that nothing the command wrote is waiting here.
	delivered func()
	// flow is set once the connection has been allowed.
	flow *flow
	// intercepted says that the companion judges its requests.
	intercepted bool
}

// stream is a TCP socket, or a unix one that leads to the companion.
type stream interface {
	net.Conn
	syscall.Conn
	CloseRead() error
	CloseWrite() error
}

// peer is one end of a connection.
type peer struct {
	conn stream
	// in may hold bytes that were read ahead; pump sends those first.
	in *bufio.Reader
	// finished is set once everything that was meant for the peer is written.
	finished atomic.Bool
	// beforeClose, if set, may be called more than once.
	beforeClose atomic.Pointer[func()]
}

func newPeer(conn stream) *peer { return &peer{conn: conn, in: bufio.NewReader(conn)} }

func (p *peer) finish() {
	p.finished.Store(true)
	_ = p.conn.CloseWrite()
}

// close resets an unfinished peer, so that a refusal never looks like an empty
// reply, nor a broken transfer like a whole one.
func (p *peer) close() {
	if before := p.beforeClose.Load(); before != nil {
		(*before)()
	}
	if tcp, ok := p.conn.(*net.TCPConn); ok && !p.finished.Load() {
		_ = tcp.SetLinger(0)
	}
	_ = p.conn.Close()
}

func newConnection(ctx context.Context, client stream, delivered func()) *connection {
	s := &connection{client: newPeer(client), delivered: sync.OnceFunc(delivered)}
	s.ctx, s.cancel = context.WithCancel(ctx)
	context.AfterFunc(s.ctx, s.client.close)
	return s
}

func (s *connection) connectTo(server *peer) {
	s.server = server
	context.AfterFunc(s.ctx, server.close)
}

func (s *connection) close() {
	s.client.close()
	if s.server != nil {
		s.server.close()
	}
	s.cancel()
	s.delivered()
}

// answer ends the connection with a message of the proxy's own.
func (s *connection) answer(message []byte) {
	_ = s.client.conn.SetDeadline(time.Now().Add(flushTimeout))
	_, _ = s.client.conn.Write(message)
	s.client.finish()
	s.delivered()
	// Closing with input unread would reset the connection and lose the message.
	_, _ = s.client.in.Discard(maxHead)
}

// direction moves one half of a conversation, and returns nil at its end.
type direction func(to, from *peer) error

// relay runs both directions to their ends, passing on a half-close as a
// half-close and a failure as a reset. inside is the end in the sandbox.
func (s *connection) relay(inside *peer, request, response direction) {
	var failed atomic.Bool
	run := func(move direction, to, from *peer) {
		if err := move(to, from); err != nil {
			failed.Store(true)
			// The other direction still passes on what has arrived: a server
			// often says why before it hangs up.
			_ = to.conn.CloseRead()
			_ = from.conn.SetWriteDeadline(time.Now().Add(flushTimeout))
		} else if !failed.Load() {
			to.finish()
			from.probe()
		}
		if from == inside {
			flush(to.conn, drainTimeout)
			s.delivered()
		}
	}
	go s.endIfAbandoned()
	var other sync.WaitGroup
	other.Go(func() { run(response, s.client, s.server) })
	run(request, s.server, s.client)
	other.Wait()
	if failed.Load() {
		flush(s.client.conn, flushTimeout)
		flush(s.server.conn, flushTimeout)
	}
}

// flush waits until the kernel has sent what was written. A reset would discard
// it, and so would a close while input is unread.
func flush(conn stream, timeout time.Duration) {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(flushPause) {
		unsent := false
		withFD(conn, func(fd int) {
			info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
			unsent = err == nil && info.State != unix.BPF_TCP_CLOSE && info.Notsent_bytes > 0
		})
		if !unsent {
			return
		}
	}
}

// withFD does not call use if the socket is closed.
func withFD(socket syscall.Conn, use func(fd int)) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
