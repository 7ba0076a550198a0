package proxy

import (
	"net"
	"net/netip"
	"slices"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

// This file serves a sandbox that has no network namespace, whose socket calls the broker makes.

// Takes reports whether a connection would come here if the sandbox had a namespace, and no server at that address.
func (s *Server) Takes(to netip.AddrPort) bool {
	mode := s.policy.Load().Mode
	return s.isHostPort(to) ||
		(mode == policy.Allow || mode == policy.Open) && (!policy.AddrHost(to.Addr()).IsLoopback() || to.Port() == netns.DNSPort)
}

func (s *Server) isHostPort(to netip.AddrPort) bool {
	host := policy.AddrHost(to.Addr())
	return host.IsLoopback() && s.policy.Load().CheckHost(host, to.Port()).Allowed
}

// ServeConn takes over the far end of a connection that the broker has made for the command, which dialled to.
// It does not wait, and must not be called once Close has been.
func (s *Server) ServeConn(conn *net.TCPConn, to netip.AddrPort) {
	s.serveAccepted(conn, func(accepted *connection) {
		if s.isHostPort(to) {
			s.relayToHostPort(accepted, target{policy.AddrHost(to.Addr()), to.Port()})
		} else {
			s.serveDialled(accepted, to)
		}
	})
}

// Answer returns the reply to a DNS query, or nil if it is none. It may take some seconds.
func (s *Server) Answer(unsafeQuery []byte) []byte { return s.names.Answer(unsafeQuery) }

// hostHasOnlyIPv6 reports whether getaddrinfo, which sees the host's addresses, would drop IPv4 under AI_ADDRCONFIG.
func hostHasOnlyIPv6() bool {
	own, _ := HostAddresses() // then getaddrinfo cannot see them either
	own = slices.DeleteFunc(own, netip.Addr.IsLoopback)
	return len(own) > 0 && !slices.ContainsFunc(own, netip.Addr.Is4)
}
