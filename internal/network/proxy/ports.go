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
func (s *Server) serveHostPort(accepted *connection) {
	to := localTarget(accepted)
	if _, err := s.connect(accepted, to, nil, false); err == nil {
		s.relayOpaque(accepted, to, nil)
	}
}

func (s *Server) publish(ports, ifFree []uint16) error {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		before := len(s.published)
	addresses:
		for _, addr := range netns.Loopbacks() {
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			switch {
			case err == nil:
				s.published = append(s.published, listener)
			case addr.Is6() && netns.LacksIPv6(err):
			case errors.Is(err, syscall.EADDRINUSE) && slices.Contains(ifFree, port):
				for _, half := range s.published[before:] {
					_ = half.Close() // nothing has been accepted
				}
				s.published, s.Unpublished = s.published[:before], append(s.Unpublished, port)
				break addresses
			case errors.Is(err, syscall.EADDRINUSE):
				return fault.New(fmt.Sprintf("cannot publish port %d: it is in use on the host", port),
					"stop what listens there, or use another port")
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
func (s *Server) servePublished(accepted *connection) {
	to := localTarget(accepted)
	var addrs []netip.AddrPort
	for _, addr := range netns.Loopbacks() {
		addrs = append(addrs, netip.AddrPortFrom(addr, to.port))
	}
	ctx, cancel := context.WithTimeout(accepted.ctx, connectTimeout)
	defer cancel()
	// A failure is not recorded: it is usual to poll a port until its server is up.
	if server, err := dialFirst(ctx, addrs, s.inside.Dial); err == nil {
		accepted.connectTo(server)
		accepted.relay(server, pump, pump)
	}
}

func localTarget(accepted *connection) target {
	local, _ := accepted.client.conn.LocalAddr().(*net.TCPAddr)
	return target{policy.AddrHost(local.AddrPort().Addr()), local.AddrPort().Port()}
}
