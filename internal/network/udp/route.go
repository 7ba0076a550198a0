package udp

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/netns"
)

// This file plays the part of the sandbox's own loopback and of its gateway, with their errors.

// port is a port of one family. All the sandbox's addresses count as one.
type port struct {
	is6    bool
	number uint16
}

func (s *socket) port() port { return port{s.is6, s.local.Port()} }

func isLocal(addr netip.Addr) bool { return addr.IsLoopback() || addr.IsUnspecified() }

// bind needs the lock.
func (s *socket) bind(to netip.AddrPort) error {
	switch {
	case s.local.IsValid():
		return unix.EINVAL
	case !isLocal(to.Addr()) && !to.Addr().IsMulticast():
		return unix.EADDRNOTAVAIL
	case to.Port() == 0:
		to = netip.AddrPortFrom(to.Addr(), s.freePort())
	default:
		s.isServer = true
	}
	wanted := port{s.is6, to.Port()}
	if other := s.ports[wanted]; other != nil && !s.releaseIfClosed(other, s.newSearch()) {
		return unix.EADDRINUSE
	}
	s.local, s.ports[wanted] = to, s
	return nil
}

// freePort needs the lock. There are more ports than sockets.
func (n *Network) freePort() uint16 {
	for {
		n.lastPort++
		if n.lastPort < inet.FirstFreePort || n.lastPort > inet.LastFreePort {
			n.lastPort = inet.FirstFreePort
		}
		if n.ports[port{false, n.lastPort}] == nil && n.ports[port{true, n.lastPort}] == nil {
			return n.lastPort
		}
	}
}

// route returns the stand-in that a datagram reaches, or nil for the resolver. It needs the lock.
func (s *socket) route(to netip.AddrPort) (*socket, error) {
	if !s.local.IsValid() {
		_ = s.bind(netip.AddrPortFrom(inet.Wildcard(s.is6), 0)) // which is free
	}
	if isLocal(to.Addr()) {
		for _, is6 := range []bool{to.Addr().Is6(), true} {
			if server := s.ports[port{is6, to.Port()}]; server != nil {
				return server, nil
			}
		}
	}
	isQuery := to.Port() == netns.DNSPort
	switch {
	case s.answer != nil && isQuery:
		return nil, nil
	case isLocal(to.Addr()) && !isQuery:
		return nil, unix.ECONNREFUSED
	case s.answer == nil:
		s.unrouted = true
		return nil, unix.ENETUNREACH
	}
	return nil, unix.EPERM
}

// connect needs the lock. It succeeds for an address that is out of reach too: programs learn their own that way.
func (s *socket) connect(to netip.AddrPort) error {
	switch _, err := s.route(to); err {
	case unix.ENETUNREACH:
		return err
	case unix.EPERM:
		// So that a write, which is not trapped, fails too.
		withFD(s.ours, func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RD) })
	}
	s.peer, s.queued = to, nil
	return nil
}

// send passes a datagram on, to the peer unless to is valid.
func (s *socket) send(data []byte, to netip.AddrPort) error {
	s.mu.Lock()
	if !to.IsValid() {
		to = s.peer
	}
	isQuery, err := s.sendLocally(data, to)
	s.mu.Unlock()
	if !isQuery {
		return err
	}
	select {
	case s.queries <- struct{}{}:
		go s.resolve(data, to)
	case <-s.closed:
	}
	return nil
}

// sendLocally needs the lock. It leaves a query to its caller.
func (s *socket) sendLocally(data []byte, to netip.AddrPort) (isQuery bool, err error) {
	if !to.IsValid() {
		return false, unix.EDESTADDRREQ
	}
	server, err := s.route(to)
	switch {
	case err == unix.ECONNREFUSED && !s.peer.IsValid(): // only a connected socket hears of a closed port
		return false, nil
	case server != nil:
		server.deliver(data, netip.AddrPortFrom(inet.Loopback(to.Addr().Is6()), s.local.Port()))
	}
	return server == nil && err == nil, err
}

func (s *socket) resolve(query []byte, server netip.AddrPort) {
	reply := s.answer(query)
	<-s.queries
	if reply != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.deliver(reply, server)
	}
}
