package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

const (
	httpPort  = 80
	httpsPort = 443
)

type target struct {
	host policy.Host
	port uint16
}

func (t target) String() string { return t.host.WithPort(t.port) }

// refusal is the error for what the policy does not allow.
type refusal struct {
	target  target
	verdict policy.Verdict
}

func (r *refusal) Error() string { return r.target.String() + ": " + r.verdict.String() }

// require turns a verdict into an error.
func require(to target, verdict policy.Verdict) error {
	if verdict.Allowed {
		return nil
	}
	return &refusal{to, verdict}
}

// record notes why a connection to the target went no further, and returns err.
func (s *Server) record(to target, err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok {
		s.denials.add(Connect, refused.target.String(), refused.verdict)
	} else if err != nil && s.running.Err() == nil {
		// The ports in a socket error would make each occurrence an entry of its own.
		cause := err.Error()
		if op, ok := errors.AsType[*net.OpError](err); ok {
			cause = strings.Replace(cause, op.Error(), op.Err.Error(), 1)
		}
		s.failures.addAdvised(Connect, to.String(), policy.Verdict{Reason: cause}, fault.Fix(err))
	}
	return err
}

// connect is the one way from a sandbox's request to a socket on the host. It
// gives the connection its server. If that is an upstream proxy that would not open a
// tunnel, which only a plain HTTP client can do without, via is that proxy.
// addrs are those of the name, if it has been resolved already.
// An intercepted connection gets no server yet: the companion asks for those.
func (s *Server) connect(accepted *connection, to target, addrs []netip.Addr, isHTTP bool) (via *upstreamProxy, err error) {
	accepted.intercepted = s.route(accepted, to)
	if accepted.intercepted {
		if err := s.admit(to); err != nil {
			return nil, s.record(to, err)
		}
		return nil, s.beginFlow(accepted, to)
	}
	ctx, cancel := context.WithTimeout(accepted.ctx, connectTimeout)
	defer cancel()
	server, via, err := s.open(ctx, to, addrs, isHTTP)
	if err != nil {
		return nil, s.record(to, err)
	}
	if !to.host.IsLoopback() && s.upstream.proxyFor(to) == nil {
		s.noteAddress(accepted, server.conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
	}
	accepted.connectTo(server)
	return via, s.beginFlow(accepted, to)
}

func (s *Server) open(ctx context.Context, to target, addrs []netip.Addr, isHTTP bool) (*peer, *upstreamProxy, error) {
	if to.host.IsLoopback() {
		server, err := s.openHostPort(ctx, to)
		return server, nil, err
	}
	current, err := s.checkHost(to)
	if err != nil {
		return nil, nil, err
	}
	if company := s.upstream.proxyFor(to); company != nil {
		return company.open(ctx, to, isHTTP)
	}
	if to.host.Name == "" {
		addrs = []netip.Addr{to.host.Addr}
	} else if addrs == nil {
		if addrs, err = s.lookup(ctx, to.host.Name); err != nil {
			return nil, nil, err
		}
	}
	server, err := dialAllowed(ctx, to, addrs, func(addr netip.Addr) policy.Verdict {
		return current.CheckResolved(to.host, addr, to.port)
	})
	return server, nil, err
}

// checkHost returns the policy that allows the target, with the host's addresses in it.
func (s *Server) checkHost(to target) (current policy.Policy, err error) {
	current = *s.policy.Load()
	if current.Own, err = HostAddresses(); err != nil {
		return current, err
	}
	return current, require(to, current.CheckHost(to.host, to.port))
}

// openHostPort tries both loopback addresses, whichever one the client used,
// because a server on the host often listens on only one.
func (s *Server) openHostPort(ctx context.Context, to target) (*peer, error) {
	if err := require(to, s.policy.Load().CheckHost(to.host, to.port)); err != nil {
		return nil, err
	}
	return dialAllowed(ctx, to, netns.Loopbacks(), func(addr netip.Addr) policy.Verdict {
		return s.policy.Load().CheckHost(policy.AddrHost(addr), to.port)
	})
}

// relayOpaque relays an allowed connection whose protocol is not known.
func (s *Server) relayOpaque(accepted *connection, to target, via *upstreamProxy) {
	switch {
	case accepted.intercepted:
		s.handOver(accepted, to, to.port == httpPort, nil)
	case via != nil:
		s.forwardNext(accepted, to, via)
	case to.host.IsLoopback(), !s.policy.Load().ChecksClaims():
		accepted.relay(accepted.client, pump, pump) // no name could be refused
	default:
		s.relayInspected(accepted, to)
	}
}

func (s *Server) relayInspected(accepted *connection, to target) {
	inspector := newInspector(func(claim string) error { return s.checkNamedHost(to, claim) })
	accepted.relay(accepted.client, func(server, client *peer) error {
		err := inspector.client(tapBetween(server, client))
		if err == errUnreadable || err == errAmbiguous {
			err = require(to, policy.Verdict{Reason: err.Error()})
		}
		if _, refused := errors.AsType[*refusal](err); refused {
			_ = s.record(to, err)
			// Nothing is owed to either peer, and the server may keep talking.
			accepted.close()
		}
		if err != nil {
			return err
		}
		return pump(server, client)
	}, func(client, server *peer) error {
		if err := inspector.server(tapBetween(client, server)); err != nil {
			return err
		}
		return pump(client, server)
	})
}

func (s *Server) checkNamedHost(to target, claim string) error {
	host, err := policy.ParseHost(claim)
	if err != nil {
		return require(to, policy.Verdict{Reason: errUnreadable.Error()})
	}
	return require(target{host, to.port}, s.policy.Load().CheckClaim(host, to.port))
}

// HostAddresses returns the value for policy.Policy.Own.
func HostAddresses() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("cannot list the host's own addresses: %w", err)
	}
	var addrs []netip.Addr
	for _, entry := range found {
		if network, ok := entry.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs, nil
}
