package intercept

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// After the last response, a client may go on sending for lingerLimit, with pauses of up to lingerPause.
const lingerLimit, lingerPause = 2 * time.Minute, 5 * time.Second

// clientConn is the client's connection as net/http sees it. Closing it leaves the socket open, for linger.
type clientConn struct {
	net.Conn
	// unread is the byte that told TLS from HTTP.
	unread   []byte
	closed   chan struct{}
	once     sync.Once
	timedOut atomic.Bool
}

func (c *clientConn) Read(data []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(data, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	select {
	case <-c.closed:
		return 0, net.ErrClosed
	default:
	}
	n, err := c.Conn.Read(data)
	c.timedOut.Store(errors.Is(err, os.ErrDeadlineExceeded))
	return n, err
}

// hungUp reports whether the client ended the connection, and no time limit did.
func (c *clientConn) hungUp() bool { return !c.timedOut.Load() }

func (c *clientConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return c.Conn.Close()
}

func (c *clientConn) Close() error {
	c.once.Do(func() {
		_ = c.SetDeadline(time.Now())
		close(c.closed)
	})
	return nil
}

// linger discards what the client still sends. Closing a socket with unread data resets it, and a client that writes
// its whole upload before it reads would see that and not the response.
func (c *clientConn) linger() {
	_ = c.CloseWrite()
	buffer := make([]byte, 32<<10)
	for start := time.Now(); time.Since(start) < lingerLimit; {
		_ = c.SetReadDeadline(time.Now().Add(lingerPause))
		if _, err := c.Conn.Read(buffer); err != nil {
			return
		}
	}
}

// oneConn is a listener that accepts one connection and then fails. http.Server goes on serving that connection.
type oneConn struct {
	conn    net.Conn
	address net.Addr
}

func (l *oneConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.address }
