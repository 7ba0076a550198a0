package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

// serveHostPort handles a connection to the sandbox's loopback that is meant for
// the same port of the host's.
func (s *Server) serveHostPort(accepted *connection) {
	s.relayToHostPort(accepted, localTarget(accepted))
}

func (s *Server) relayToHostPort(accepted *connection, to target) {
	if _, err := s.connect(accepted, to, nil, false); err == nil {
		s.relayOpaque(accepted, to, nil)
	}
}

// maxPortChoices bounds the search for a port that is free on both loopback addresses.
const maxPortChoices = 16

// Publish offers a port of the sandbox's loopback on the host's, and returns the host's port. For 0 it takes a free one.
// A connection waits until Attach has had the Publisher socket. Publish, Unpublish and Close are called one at a time.
func (s *Server) Publish(host, inside uint16) (uint16, error) {
	listeners, port, err := listenOnLoopbacks(host)
	for tries := 1; host == 0 && errors.Is(err, syscall.EADDRINUSE) && tries < maxPortChoices; tries++ {
		listeners, port, err = listenOnLoopbacks(host)
	}
	choose := fmt.Sprintf("have cordon choose another: --publish 0:%d", inside)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return 0, fault.WithFix(portInUse(host), "stop what listens there, or "+choose)
	case errors.Is(err, syscall.EACCES):
		return 0, fault.New(fmt.Sprintf("cannot publish port %d: it needs privilege", host), "use a host port from 1024 up, or "+choose)
	case err != nil:
		return 0, fmt.Errorf("cannot publish port %d: %w", inside, err)
	}
	if s.published == nil {
		s.published = map[uint16][]*net.TCPListener{}
	}
	s.published[port] = listeners
	for _, listener := range listeners {
		s.serve(listener, func(accepted *connection) { s.servePublished(accepted, inside) })
	}
	return port, nil
}

// portInUse is EADDRINUSE to errors.Is.
type portInUse uint16

func (p portInUse) Error() string {
	return fmt.Sprintf("cannot publish port %d: it is in use on the host", uint16(p))
}

func (portInUse) Unwrap() error { return syscall.EADDRINUSE }

// Unpublish gives a port of the host's up. Connections that are open stay so.
func (s *Server) Unpublish(host uint16) {
	closeListeners(s.published[host])
	delete(s.published, host)
}

// Dial connects to an address as the sandbox sees it.
type Dial func(context.Context, netip.AddrPort) (*net.TCPConn, error)

// ReachInsideBy stands for the Publisher socket where there is no network namespace. Call it once at most.
func (s *Server) ReachInsideBy(dial Dial) {
	s.dialInside = dial
	close(s.insideReady)
}

// ReachesInside reports whether published ports lead anywhere yet.
func (s *Server) ReachesInside() bool { return s.dialInside != nil }

// listenOnLoopbacks takes one port on every loopback address, or on none.
func listenOnLoopbacks(port uint16) (listeners []*net.TCPListener, taken uint16, err error) {
	for _, addr := range netns.Loopbacks() {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
		if addr.Is6() && netns.LacksIPv6(err) {
			continue
		} else if err != nil {
			closeListeners(listeners)
			return nil, 0, err
		}
		listeners, port = append(listeners, listener), listener.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	return listeners, port, nil
}

func closeListeners(listeners []*net.TCPListener) {
	for _, listener := range listeners {
		_ = listener.Close() // a listener has nothing to flush
	}
}

// servePublished handles a connection from the host to a server in the sandbox.
func (s *Server) servePublished(accepted *connection, port uint16) {
	select {
	case <-s.insideReady:
	case <-s.draining.Done():
		return
	}
	var addrs []netip.AddrPort
	for _, addr := range netns.Loopbacks() {
		addrs = append(addrs, netip.AddrPortFrom(addr, port))
	}
	ctx, cancel := context.WithTimeout(accepted.ctx, connectTimeout)
	defer cancel()
	// A failure is not recorded: it is usual to poll a port until its server is up.
	if server, err := dialFirst(ctx, addrs, s.dialInside); err == nil {
		accepted.connectTo(server)
		accepted.relay(server, pump, pump)
	}
}

func localTarget(accepted *connection) target {
	local, _ := accepted.client.conn.LocalAddr().(*net.TCPAddr)
	return target{policy.AddrHost(local.AddrPort().Addr()), local.AddrPort().Port()}
}
