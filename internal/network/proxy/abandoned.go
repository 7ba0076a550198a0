package proxy

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A peer that has closed its socket, and one that has only shut down its writing
// and awaits an answer, both send a FIN. They differ later: the kernel forgets a
// closed socket after net.ipv4.tcp_fin_timeout, a minute by default, and then
// answers a keep-alive probe with a reset.

const (
	probeInterval = 3 * time.Second
	// stallTimeout is about how long Linux offers a closed socket's data to a peer that does not read.
	stallTimeout = 5 * time.Minute
)

// probe shortens the pause between keep-alive probes. It leaves the limit on unanswered ones as it is.
func (p *peer) probe() {
	if tcp, ok := p.conn.(*net.TCPConn); ok {
		// This fails only on a closed socket.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: probeInterval})
	}
}

// isGone reports whether the connection is over for the kernel, which no read reports after the end of input.
func (p *peer) isGone() (gone bool) {
	withFD(p.conn, func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		gone = err == nil && info.State == unix.BPF_TCP_CLOSE
	})
	return gone
}

// endIfAbandoned makes relay return when one peer is gone, even if the other never closes. It ends with the connection.
func (s *connection) endIfAbandoned() {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	var remaining *peer
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if remaining == nil {
			switch {
			case s.client.isGone():
				remaining = s.server
			case s.server.isGone():
				remaining = s.client
			default:
				continue
			}
			// What the other wrote before it went is still delivered.
			_ = remaining.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
		}
		if remaining.finished.Load() {
			_ = remaining.conn.SetReadDeadline(time.Now())
			return
		}
	}
}
