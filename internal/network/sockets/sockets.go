// Package sockets makes the socket calls of a sandbox that has no network namespace. It runs on the host, in the broker.
//
// It trusts nothing of the command's: another thread can change an address or a descriptor at any moment, so bind
// and connect never continue. They are made here, on a copy of the socket. A container forbids pidfd_getfd, so there is
// a copy only because the socket was made here too.
package sockets

import (
	"context"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/udp"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/seccomp"
)

// Proxy is the way out of a sandbox.
type Proxy interface {
	// Takes reports whether the proxy serves an address at which the sandbox has no server of its own.
	Takes(to netip.AddrPort) bool
	// ServeConn takes over the far end of a connection that the command believes to lead to that address.
	ServeConn(conn *net.TCPConn, to netip.AddrPort)
}

// Config describes a sandbox's network.
type Config struct {
	// Init is the pid of the sandbox's init.
	Init int
	// Shared is the host's own network: only unix sockets are restricted.
	Shared bool
	// Proxy is nil if nothing leaves.
	Proxy Proxy
	// Answer replies to a DNS query. It is nil if the network is off.
	Answer func(unsafeQuery []byte) []byte
}

// Network has the sockets of one sandbox, which its commands share. Any number of threads may use it at once.
type Network struct {
	Config
	// UDP is nil on a Shared network.
	UDP *udp.Network
}

// New makes no system call. Close must follow the last Serve.
func New(config Config) *Network {
	n := &Network{Config: config}
	if !config.Shared {
		n.UDP = udp.New(config.Answer)
	}
	return n
}

// Close releases the sockets that are held.
func (n *Network) Close() {
	if n.UDP != nil {
		n.UDP.Close()
	}
}

// Traps selects the calls that Serve is to get.
func (n *Network) Traps() (traps []seccomp.Trap) {
	if n.UDP != nil {
		traps = udp.Traps()
	}
	return traps
}

// Call is a trapped call, and what the broker does for it.
type Call struct {
	*notify.Call
}

// Serve answers a call, unless it is none of those that Traps selects.
func (n *Network) Serve(call Call) (answered bool) { return n.UDP != nil && n.UDP.Serve(call.Call) }

// Dial connects to the server that the command has at an address, as the command sees it.
func (n *Network) Dial(context.Context, netip.AddrPort) (*net.TCPConn, error) {
	return nil, unix.ECONNREFUSED
}
