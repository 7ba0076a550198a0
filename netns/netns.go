// Package netns sets up a sandbox's network namespace. Setup runs in init,
// with capabilities in the sandbox's user namespace. It trusts its Config,
// reads no file, and decides nothing: every way out ends at a socket that it
// hands to the supervisor, where package proxy applies the policy.
//
//	command ─ eth0 ══ veth ══ gateway namespace ─ redirect ─▶ Redirected, DNS
//	        └ lo ───────────────────────────────────────────▶ Proxy, HostPort, DNS
//
// The gateway namespace has no other interface and no process. Its sockets keep
// it alive.
//
// Only TCP and DNS leave the sandbox. Sending anything else fails with EPERM.
// The sandbox's loopback is not filtered.
package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

// Route is how connections get from the sandbox to the supervisor.
type Route string

// The routes.
const (
	// RouteNone is loopback alone.
	RouteNone Route = ""
	// RouteVeth redirects all TCP and DNS, so programs need no settings.
	RouteVeth Route = "veth"
	// RouteLoopback is an HTTP and SOCKS5 proxy on loopback; see Config.ProxyEnv.
	RouteLoopback Route = "loopback"
	// RouteAuto is RouteVeth, or RouteLoopback where that cannot be set up.
	RouteAuto Route = "auto"
)

// Config is plain data, to be sent to init.
type Config struct {
	Route Route
	// HostPorts are ports of the host's loopback that appear on the sandbox's.
	HostPorts []uint16
	// Publish are ports of the sandbox's loopback that appear on the host's.
	Publish []uint16
}

// maxHostPorts keeps the sockets within one SCM_RIGHTS message, of 253 at most.
const maxHostPorts = 100

// Validate finds the mistakes that Setup would, before there is a sandbox.
func (c Config) Validate() error {
	if !slices.Contains([]Route{RouteNone, RouteVeth, RouteLoopback, RouteAuto}, c.Route) {
		return fault.New(fmt.Sprintf("unknown network route %q", c.Route), "use auto, veth or loopback")
	}
	if slices.Contains(c.HostPorts, 0) || slices.Contains(c.Publish, 0) {
		return fault.New("0 is not a port", "use a number from 1 to 65535")
	}
	if len(c.hostPorts()) > maxHostPorts {
		return fmt.Errorf("more than %d host ports", maxHostPorts)
	}
	for _, port := range c.Publish {
		if slices.Contains(c.HostPorts, port) {
			return fault.New(fmt.Sprintf("port %d is both a host port and published, so it would connect to itself", port),
				"use --host-port for a server on the host, or --publish for one inside")
		}
	}
	return nil
}

// IsLoopbackAlone reports whether Setup has nothing to do.
func (c Config) IsLoopbackAlone() bool {
	return c.Route == RouteNone && len(c.HostPorts)+len(c.Publish) == 0
}

func (c Config) hostPorts() []uint16 {
	return slices.Compact(slices.Sorted(slices.Values(c.HostPorts)))
}

// Kind says what a socket is for.
type Kind string

// The kinds of socket.
const (
	// Redirected listens for every TCP connection that leaves by the veth.
	Redirected Kind = "redirected"
	// DNS receives every UDP query that leaves by the veth, or that is sent to loopback.
	DNS Kind = "dns"
	// Proxy listens for the clients of RouteLoopback.
	Proxy Kind = "proxy"
	// HostPort listens on one of Config.HostPorts.
	HostPort Kind = "hostPort"
	// Publisher is the supervisor's end of the pair that NewDialer takes.
	Publisher Kind = "publisher"
)

// Sockets is what init hands to the supervisor: FDs by SCM_RIGHTS, in order,
// and the other fields as plain data.
type Sockets struct {
	// Route is the route in use, never RouteAuto.
	Route Route
	// Fallback says why RouteAuto could not use the veth.
	Fallback string
	// Kinds describes FDs, index by index.
	Kinds []Kind
	FDs   []int
}

func (s *Sockets) add(kind Kind, fd int) {
	s.Kinds, s.FDs = append(s.Kinds, kind), append(s.FDs, fd)
}

// Close closes this process's copies of the sockets.
func (s *Sockets) Close() {
	for _, fd := range s.FDs {
		closeFD(fd)
	}
	s.Kinds, s.FDs = nil, nil
}

// Namespace is init's handle on a namespace that has been set up. init keeps it
// until it exits.
type Namespace struct {
	Sockets Sockets

	publisher *net.UnixConn
	// writeProc is nil once Setup has returned.
	writeProc WriteProc
	// Closing a netfilter socket soon after a commit waits for an RCU grace
	// period, so they stay open. They are close-on-exec, and the kernel checks
	// the sender's capabilities on every message.
	netfilter []*nftables.Conn
}

// WriteProc writes a file below /proc, on the calling thread, whatever has become of that path.
type WriteProc func(name, text string) error

// Setup configures the process's network namespace, which must be new but for RaiseLoopback.
// It may run while other threads mount and pivot. It must have returned before
// the capabilities are dropped, and after an error the process should exit.
func Setup(config Config, writeProc WriteProc) (*Namespace, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	ns := &Namespace{writeProc: writeProc}
	defer func() { ns.writeProc = nil }()
	if err := ns.addRouteAndPorts(config); err != nil {
		ns.Sockets.Close()
		return nil, err
	}
	return ns, nil
}

func (ns *Namespace) addRouteAndPorts(config Config) error {
	if err := ns.addRoute(config); err != nil {
		return err
	}
	for _, port := range config.hostPorts() {
		for _, addr := range Loopbacks() {
			fd, err := listen(unix.SOCK_STREAM, netip.AddrPortFrom(addr, port))
			if addr.Is6() && LacksIPv6(err) {
				continue
			}
			if err != nil {
				return fmt.Errorf("cannot listen on host port %d in the sandbox: %w", port, err)
			}
			ns.Sockets.add(HostPort, fd)
		}
	}
	if len(config.Publish) > 0 {
		return ns.addPublisher(config.Publish)
	}
	return nil
}

// addLocalDNS answers on loopback too. Programs ask there if the host has no
// resolv.conf, or renames a new one over it, which removes the sandbox's own.
func (ns *Namespace) addLocalDNS(config Config) error {
	if slices.Contains(config.Publish, DNSPort) {
		return nil // the command is a name server
	}
	level, option := unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO
	fd, err := listen(unix.SOCK_DGRAM, netip.AddrPortFrom(netip.IPv6Unspecified(), DNSPort))
	if LacksIPv6(err) {
		level, option = unix.IPPROTO_IP, unix.IP_PKTINFO
		fd, err = listen(unix.SOCK_DGRAM, netip.AddrPortFrom(netip.IPv4Unspecified(), DNSPort))
	}
	if err == nil {
		ns.Sockets.add(DNS, fd)
		err = unix.SetsockoptInt(fd, level, option, 1)
	}
	if err != nil {
		return fmt.Errorf("cannot listen for DNS queries in the sandbox: %w", err)
	}
	return nil
}

func (ns *Namespace) addRoute(config Config) error {
	if config.Route == RouteNone {
		return nil
	}
	if config.Route != RouteLoopback {
		err := ns.addVeth()
		if err == nil {
			ns.Sockets.Route = RouteVeth
			return ns.addLocalDNS(config)
		}
		if config.Route == RouteVeth || errors.Is(err, errStuckInGateway) {
			return err
		}
		// The loopback route is as strict, so any failure may fall back to it.
		ns.Sockets.Close()
		ns.Sockets.Fallback = err.Error()
	}
	fd, err := listen(unix.SOCK_STREAM, config.ProxyAddr())
	if err != nil {
		return fmt.Errorf("cannot listen for proxy clients in the sandbox: %w", err)
	}
	ns.Sockets.Route = RouteLoopback
	ns.Sockets.add(Proxy, fd)
	return nil
}
