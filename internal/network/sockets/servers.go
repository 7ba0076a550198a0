package sockets

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
	"github.com/cordon/cordon/internal/network/tcptable"
)

// The sandbox has TCP ports of its own. bind only records the address, listen takes any free port of the host's loopback,
// and connect leads from the one to the other. So no program of the host's is reached, or kept from its port.

// claim is an address that a socket is bound to, as the command sees it.
type claim struct {
	inode uint64
	addr  netip.AddrPort
	// isDual says that the wildcard of IPv6 takes IPv4 too.
	isDual, reusesAddress, reusesPort bool
	// real is the socket's address on the host, once it listens. It is set with the Network's lock.
	real netip.AddrPort
	// wasReached says that something has connected to it.
	wasReached bool
}

func (c *claim) listens() bool { return c.real.IsValid() }

func (c *claim) covers(ip netip.Addr) bool {
	own := c.addr.Addr()
	return own == ip || own.IsUnspecified() && (own.Is4() == ip.Is4() || c.isDual)
}

func (c *claim) conflictsWith(other *claim) bool {
	shares := c.reusesPort && other.reusesPort || c.reusesAddress && other.reusesAddress && !other.listens()
	return c != other && !shares && (c.covers(other.addr.Addr()) || other.covers(c.addr.Addr()))
}

// realFor returns where the server is to be found by a client that has dialled ip.
func (c *claim) realFor(ip netip.Addr) netip.AddrPort {
	if !ip.IsLoopback() {
		ip = inet.Loopback(ip.Is6())
	}
	return netip.AddrPortFrom(ip, c.real.Port())
}

// stillListens needs the lock. No close is trapped, and the host may give a closed server's port to any program.
func (n *Network) stillListens(c *claim, ip netip.Addr) bool {
	if !n.diag.works() {
		// /proc does not say which of several sockets on a port would get a connection, so there must be no other.
		return slices.Equal(tcptable.ListeningOn("/proc/self/net", c.real.Port()), []string{strconv.FormatUint(c.inode, 10)})
	}
	at := c.realFor(ip)
	found := n.diag.find(at, netip.AddrPortFrom(at.Addr(), 0))
	return found.state == unix.BPF_TCP_LISTEN && found.inode == c.inode
}

func (n *Network) isServing(c *claim, ip netip.Addr) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stillListens(c, ip)
}

// hasEnded needs the lock.
func (n *Network) hasEnded(c *claim) bool {
	ip := c.addr.Addr()
	if c.isDual {
		ip = netip.IPv4Unspecified()
	}
	return c.listens() && !n.stillListens(c, ip)
}

// dropClaims needs the lock.
func (n *Network) dropClaims(port uint16, drops func(*claim) bool) {
	n.claims[port] = slices.DeleteFunc(n.claims[port], drops)
	if len(n.claims[port]) == 0 {
		delete(n.claims, port)
	}
}

// isOfHost reports whether the host has an address, such as the one that its own name stands for.
func isOfHost(ip netip.Addr) bool {
	if ip.Is4() && ip.IsLoopback() {
		return true
	}
	own, _ := net.InterfaceAddrs() // then it has none
	return slices.ContainsFunc(own, func(addr net.Addr) bool {
		prefix, ok := addr.(*net.IPNet)
		return ok && prefix.IP.Equal(ip.AsSlice())
	})
}

func (n *Network) bindTCP(s *socket, a address) error {
	addr, err := inet.Decode(s.family, a)
	switch {
	case err != nil:
		return err
	case s.claim != nil:
		return unix.EINVAL
	case !addr.Addr().IsUnspecified() && !isOfHost(addr.Addr()):
		return unix.EADDRNOTAVAIL
	}
	return n.bindReclaiming(func() error { return n.addClaim(s, addr) }, func(other *socket) bool {
		return other.claim != nil && other.claim.addr.Port() == addr.Port()
	})
}

func (s *socket) isDualAt(addr netip.AddrPort) bool {
	return addr.Addr() == netip.IPv6Unspecified() && !hasOption(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
}

// addClaim chooses a port if addr has none.
func (n *Network) addClaim(s *socket, addr netip.AddrPort) error {
	c := &claim{
		inode: s.inode, addr: addr,
		isDual:        s.isDualAt(addr),
		reusesAddress: hasOption(s.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR),
		reusesPort:    hasOption(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT),
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.claims) >= n.sweepClaimsAt {
		for port := range n.claims {
			n.dropClaims(port, n.hasEnded)
		}
		n.sweepClaimsAt = nextSweep(len(n.claims))
	}
	if addr.Port() == 0 {
		c.addr = netip.AddrPortFrom(addr.Addr(), n.freePort())
	}
	if port := c.addr.Port(); port == 0 || n.isHostPort(port) || n.isInUse(c) {
		return unix.EADDRINUSE
	}
	n.claims[c.addr.Port()] = append(n.claims[c.addr.Port()], c)
	n.bound.put(s.inode, inet.Encode(s.family, c.addr))
	s.claim = c
	return nil
}

func (n *Network) isHostPort(port uint16) bool {
	return n.Proxy != nil && n.Proxy.Takes(netip.AddrPortFrom(inet.Loopback(false), port))
}

// freePort needs the lock. It returns 0 if there is none.
func (n *Network) freePort() uint16 {
	const count = inet.LastFreePort - inet.FirstFreePort + 1
	start := rand.N(count)
	for i := range count {
		if port := uint16(inet.FirstFreePort + (start+i)%count); n.claims[port] == nil && !n.isHostPort(port) {
			return port
		}
	}
	return 0
}

// isInUse needs the lock.
func (n *Network) isInUse(c *claim) bool {
	n.dropClaims(c.addr.Port(), n.hasEnded)
	return slices.ContainsFunc(n.claims[c.addr.Port()], c.conflictsWith)
}

func (n *Network) listenTCP(s *socket, backlog int) error {
	if s.claim == nil {
		wildcard := inet.Wildcard(s.family == unix.AF_INET6)
		if err := n.addClaim(s, netip.AddrPortFrom(wildcard, 0)); err != nil {
			return err
		}
	}
	c := s.claim
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.ContainsFunc(n.claims[c.addr.Port()], func(other *claim) bool {
		return other.listens() && c.conflictsWith(other) && !n.hasEnded(other)
	}) {
		return unix.EADDRINUSE
	}
	if err := bindToAnyPort(s); err != nil && err != unix.EINVAL { // a connect that failed has bound it
		return err
	}
	if err := unix.Listen(s.fd, backlog); err != nil {
		return err
	}
	c.real = realAddress(unix.Getsockname, s.fd)
	c.isDual = s.isDualAt(c.addr) // the option could change until the real bind
	return nil
}

// bindToAnyPort gives a socket that has a claim its real address. A wildcard covers only the loopback device.
func bindToAnyPort(s *socket) error {
	ip := s.claim.addr.Addr()
	if !ip.IsLoopback() && !ip.IsUnspecified() {
		ip = inet.Loopback(ip.Is6())
	}
	return bind(s.fd, inet.Encode(s.family, netip.AddrPortFrom(ip, 0)))
}

// serverAt returns the sandbox's own server at an address, or nil.
func (n *Network) serverAt(to netip.AddrPort) *claim {
	n.mu.Lock()
	defer n.mu.Unlock()
	// The order spreads the clients of servers that share a port.
	candidates := slices.Clone(n.claims[to.Port()])
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	for _, c := range candidates {
		if c.listens() && c.covers(to.Addr()) && (to.Addr().IsLoopback() || isOfHost(to.Addr())) && n.stillListens(c, to.Addr()) {
			c.wasReached = true
			return c
		}
	}
	return nil
}

// Listens reports whether the sandbox has a server on a port.
func (n *Network) Listens(port uint16) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dropClaims(port, n.hasEnded)
	return slices.ContainsFunc(n.claims[port], (*claim).listens)
}

// Ports returns what /proc would say of the servers in a network namespace of the sandbox's own.
func (n *Network) Ports() tcptable.Ports {
	n.mu.Lock()
	defer n.mu.Unlock()
	ports := tcptable.Ports{Listening: map[uint16]string{}, Connected: map[uint16]bool{}}
	for port := range n.claims {
		n.dropClaims(port, n.hasEnded)
		for _, c := range n.claims[port] {
			if c.listens() {
				ports.Listening[port] = strconv.FormatUint(c.inode, 10)
				ports.Connected[port] = ports.Connected[port] || c.wasReached
			}
		}
	}
	return ports
}

// Dial connects to the server that the command has at an address, as the command sees it.
func (n *Network) Dial(ctx context.Context, to netip.AddrPort) (*net.TCPConn, error) {
	server := n.serverAt(to)
	if server == nil {
		return nil, unix.ECONNREFUSED
	}
	var expected *arrival
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { expected = n.expect(int(fd), server, to) })
	}}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, server.realFor(to.Addr()))
	if expected != nil {
		n.noteSource(expected)
	}
	return conn, err
}
