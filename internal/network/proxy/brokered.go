package proxy

import (
	"net"
	"net/netip"
)

// This file serves a sandbox that has no network namespace, whose socket calls the broker makes.

// ServeConn takes over the far end of a connection that the broker has made for the command, which dialled to.
// It does not wait, and must not be called once Close has been.
func (s *Server) ServeConn(conn *net.TCPConn, to netip.AddrPort) {
	s.serveAccepted(conn, func(accepted *connection) { s.serveDialled(accepted, to) })
}

// Answer returns the reply to a DNS query, or nil if it is none. It may take some seconds.
func (s *Server) Answer(unsafeQuery []byte) []byte { return s.names.Answer(unsafeQuery) }
