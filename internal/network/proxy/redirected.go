package proxy

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

// serveRedirected handles a connection that the command made unaware.
func (s *Server) serveRedirected(accepted *connection) {
	original, err := originalDestination(accepted.client.conn)
	if err != nil {
		s.failures.add(Connect, "*", policy.Verdict{Reason: "cannot read a connection's destination: " + err.Error()})
		return
	}
	s.serveDialled(accepted, original)
}

// serveDialled handles a connection that the command believes to lead to original.
func (s *Server) serveDialled(accepted *connection, original netip.AddrPort) {
	if original.Port() == netns.DNSPort {
		accepted.delivered()
		s.names.ServeTCP(accepted.client.conn)
		accepted.client.finish()
		return
	}
	to, addrs := s.destinationOf(original)
	if via, err := s.connect(accepted, to, addrs, to.port == httpPort); err == nil {
		s.relayOpaque(accepted, to, via)
	}
}

// originalDestination asks conntrack what the redirect replaced. x/sys has no
// getter for a socket address, so this borrows two whose results start with one.
func originalDestination(conn stream) (original netip.AddrPort, err error) {
	client, ok := conn.RemoteAddr().(*net.TCPAddr)
	if !ok {
		return original, errors.New("it has no peer")
	}
	err = net.ErrClosed
	withFD(conn, func(fd int) {
		if client.IP.To4() != nil {
			var raw *unix.IPv6Mreq
			if raw, err = unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				original = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw.Multiaddr[4:])),
					binary.BigEndian.Uint16(raw.Multiaddr[2:]))
			}
			return
		}
		var raw *unix.IPv6MTUInfo
		if raw, err = unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST); err == nil {
			port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, raw.Addr.Port))
			original = netip.AddrPortFrom(netip.AddrFrom16(raw.Addr.Addr), port)
		}
	})
	return original, err
}
