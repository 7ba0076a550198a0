package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

// serveHostPort handles a connection to the sandbox's loopback that is meant for
// the same port of the host's.
func (s *Server) serveHostPort(session *session) {
	to := localTarget(session)
	if _, err := s.connect(session, to, false); err == nil {
		s.carry(session, to, nil)
	}
}

func (s *Server) publish(ports []uint16) error {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		for _, addr := range netns.Loopbacks() {
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			switch {
			case err == nil:
				s.published = append(s.published, listener)
			case addr.Is6() && netns.LacksIPv6(err):
			case errors.Is(err, syscall.EADDRINUSE):
				return fault.New(fmt.Sprintf("cannot publish port %d: it is in use on the host", port), "stop what listens there, or use another port")
			case errors.Is(err, syscall.EACCES):
				return fault.New(fmt.Sprintf("cannot publish port %d: it needs privilege", port), "use a port from 1024 up")
			default:
				return fmt.Errorf("cannot publish port %d: %w", port, err)
			}
		}
	}
	return nil
}

// servePublished handles a connection from the host to a server in the sandbox.
func (s *Server) servePublished(session *session) {
	to := localTarget(session)
	var addrs []netip.AddrPort
	for _, addr := range netns.Loopbacks() {
		addrs = append(addrs, netip.AddrPortFrom(addr, to.port))
	}
	ctx, cancel := context.WithTimeout(session.ctx, connectTimeout)
	defer cancel()
	// A failure is not recorded: it is usual to poll a port until its server is up.
	if server, err := dialFirst(ctx, addrs, s.inside.Dial); err == nil {
		session.connectTo(server)
		session.relay(server, pump, pump)
	}
}

func localTarget(session *session) target {
	local, _ := session.client.conn.LocalAddr().(*net.TCPAddr)
	return target{policy.AddrHost(local.AddrPort().Addr()), local.AddrPort().Port()}
}
