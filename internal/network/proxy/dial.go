package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/network/policy"
)

const (
	// attemptDelay is how long an address has before the next is tried too (RFC 8305).
	attemptDelay = 250 * time.Millisecond
	maxAttempts  = 16
)

// lookup resolves exactly name. The final dot keeps the host's search list from
// turning it into a name that nobody allowed.
func lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	if !strings.Contains(name, ".") {
		// Go matches a one-label entry of /etc/hosts only without that dot.
		hostsFile := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.ErrUnsupported
		}}
		if addrs, err := hostsFile.LookupNetIP(ctx, "ip", name); err == nil {
			return addrs, nil
		}
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name+".")
}

// dialAllowed connects to one of the addresses that check allows.
func dialAllowed(ctx context.Context, to target, addrs []netip.Addr, check func(netip.Addr) policy.Verdict) (*peer, error) {
	var allowed []netip.AddrPort
	var refused error
	for _, addr := range addrs {
		if err := require(to, check(addr)); err != nil {
			refused = cmp.Or(refused, err)
		} else {
			allowed = append(allowed, netip.AddrPortFrom(policy.AddrHost(addr).Addr, to.port))
		}
	}
	if len(allowed) == 0 {
		return nil, cmp.Or(refused, errors.New("the name has no address"))
	}
	allowed = alternateFamilies(allowed)
	return dialFirst(ctx, allowed[:min(len(allowed), maxAttempts)],
		func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
			return dialTCP(ctx, addr.String())
		})
}

// dialTCP avoids Dialer.DialTCP, which binds first even with no local address.
// A bound port cannot be shared, so a busy sandbox would use up the host's.
func dialTCP(ctx context.Context, address string) (*net.TCPConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// alternateFamilies keeps a broken family from costing one delay per address.
func alternateFamilies(addrs []netip.AddrPort) []netip.AddrPort {
	for i := 1; i < len(addrs); i++ {
		j := slices.IndexFunc(addrs[i:], func(a netip.AddrPort) bool { return a.Addr().Is4() != addrs[i-1].Addr().Is4() })
		if j > 0 {
			other := addrs[i+j]
			addrs = slices.Insert(slices.Delete(addrs, i+j, i+j+1), i, other)
		}
	}
	return addrs
}

// dialFirst returns the first connection that is made, or else the first error.
// net.Dialer races only addresses that it has resolved itself, unchecked.
func dialFirst(ctx context.Context, addrs []netip.AddrPort, dial func(context.Context, netip.AddrPort) (*net.TCPConn, error)) (*peer, error) {
	type outcome struct {
		conn *net.TCPConn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, returned := make(chan outcome), make(chan struct{})
	defer close(returned)
	attempt := func(addr netip.AddrPort) {
		conn, err := dial(ctx, addr)
		select {
		case outcomes <- outcome{conn, err}:
		case <-returned:
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	var firstErr error
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go attempt(addrs[started])
			started++
			next = time.After(attemptDelay)
		}
		select {
		case <-next:
		case result := <-outcomes:
			if result.err == nil {
				return newPeer(result.conn), nil
			}
			firstErr = cmp.Or(firstErr, result.err)
			failed++
		}
	}
	return nil, firstErr
}
