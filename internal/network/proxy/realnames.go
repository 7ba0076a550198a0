package proxy

import (
	"context"
	"net/netip"
	"time"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/network/dns"
	"github.com/cordon/cordon/internal/network/policy"
)

const (
	// lookupTimeout is below the five seconds that C libraries wait for an answer.
	lookupTimeout = 4 * time.Second
	// proxiedLookupTimeout is for a host behind an upstream proxy, whose queries may all be dropped.
	proxiedLookupTimeout = time.Second
)

// lookupForSandbox finds the real addresses that a query may be answered with. Where there are none the name gets a
// synthetic one, and a connection to that resolves it again, so the cause is reported with the port and the fix.
func (s *Server) lookupForSandbox(host policy.Host) (found dns.Lookup) {
	current := *s.policy.Load()
	if s.log != nil {
		entry := audit.Entry{Kind: string(Resolve), Target: host.String(), Outcome: audit.Allowed, Rule: current.CheckLookup(host).String()}
		if s.log.Add(entry) != nil {
			return found
		}
	}
	if !current.RevealsName(host) || s.hostCannotResolve.Load() {
		return found
	}
	timeout := lookupTimeout
	if s.upstream.isSet() {
		timeout, found.Exclusive = proxiedLookupTimeout, true
	}
	ctx, cancel := context.WithTimeout(s.running, timeout)
	defer cancel()
	addrs, err := s.lookup(ctx, host.Name)
	if err != nil {
		// Go's resolver can give up at the deadline just before the context does.
		if deadline, _ := ctx.Deadline(); found.Exclusive && !time.Now().Before(deadline) {
			s.hostCannotResolve.Store(true)
		}
		return found
	}
	if current.Own, err = HostAddresses(); err != nil {
		return found
	}
	for _, addr := range addrs[:min(len(addrs), maxAddresses)] {
		addr = policy.AddrHost(addr).Addr
		found.All = append(found.All, addr)
		if current.RevealsAddress(addr) {
			found.Public = append(found.Public, addr)
		}
	}
	return found
}

// maxAddresses bounds what is remembered of one name.
const maxAddresses = 2 * maxAttempts

// destinationOf turns an address that the command dialled back into the name that it looked up, if it did.
// addrs are then the addresses to try, or nil if the name is still to be resolved.
func (s *Server) destinationOf(dialled netip.AddrPort) (to target, addrs []netip.Addr) {
	to = target{policy.AddrHost(dialled.Addr()), dialled.Port()}
	known, ok := s.names.Destination(to.host.Addr)
	// The rules may have changed since, and an address that they now refuse must not pass as a name.
	if ok && (known.Addrs == nil || s.policy.Load().CheckHost(to.host, to.port).Allowed) {
		return target{policy.Host{Name: known.Name}, to.port}, known.Addrs
	}
	return to, nil
}
