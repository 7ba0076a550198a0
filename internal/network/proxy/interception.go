package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/policy"
)

// MaxSecrets is how many values of bound secrets a sandbox can be given, over all its commands.
const MaxSecrets = 1024

// Secret is a value that the companion sends to Hosts in place of StandIn.
type Secret = handover.Secret

// interception is what the proxy keeps for the hosts whose connections it hands over.
type interception struct {
	// link is nil if the first policy intercepted nothing.
	link *link
	// covered are the hosts that the CA is made for. required is as in policy.Intercepted.
	covered  []policy.Rule
	required bool
	// keepers has one for each of the logins.
	keepers []*logins.Keeper

	// mu guards the rest, and orders changes of policy.
	mu      sync.Mutex
	secrets []Secret
	// direct has the connections that the proxy relays itself.
	direct map[*connection]*relayed
}

// relayed is where such a connection leads. addr is valid once the proxy has resolved the target and connected by itself.
type relayed struct {
	target
	addr netip.Addr
}

func (r *relayed) isAllowedBy(p policy.Policy, own []netip.Addr) bool {
	p.Own = own
	return p.CheckHost(r.host, r.port).Allowed && (!r.addr.IsValid() || p.CheckResolved(r.host, r.addr, r.port).Allowed)
}

func (s *Server) startInterception(config Config) {
	i := &s.interception
	i.direct = map[*connection]*relayed{}
	i.covered, i.required = config.Policy.Intercepted()
	if len(i.covered) == 0 {
		return
	}
	feature := "a registry's redirect to its storage"
	if slices.ContainsFunc(config.Logins, func(l logins.Login) bool { return l.Lent() }) {
		feature = "an agent's login"
	} else if i.required {
		feature = "a bound secret or a request rule"
	}
	i.link = newLink(feature)
	if config.adjustLink != nil {
		config.adjustLink(i.link)
	}
	s.keepLogins(config)
	s.runLink(i.link, &handover.Message{Kind: handover.Setup, Policy: config.Policy, Roots: config.Roots, Logins: config.Logins})
}

// Authority waits for the companion, and returns the certificate of the sandbox's CA. It returns nil if nothing is
// intercepted, and also if the companion has failed but only redirect rules need it: their hosts are then refused.
func (s *Server) Authority() (pem []byte, err error) {
	i := &s.interception
	if i.link == nil {
		return nil, nil
	}
	if err := i.link.await(); err != nil && i.required {
		return nil, err
	}
	return i.link.pem, nil
}

// AddSecrets gives the companion these secrets besides those that it has. One with a known stand-in replaces that one.
func (s *Server) AddSecrets(secrets []Secret) error {
	i := &s.interception
	if len(secrets) == 0 {
		return nil
	} else if i.link == nil {
		return errNotCovered
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	all := append(slices.DeleteFunc(slices.Clone(i.secrets), func(old Secret) bool {
		return slices.ContainsFunc(secrets, func(added Secret) bool { return added.StandIn == old.StandIn })
	}), secrets...)
	if len(all) > MaxSecrets {
		return fault.New(fmt.Sprintf("a sandbox can hold %d values of bound secrets, and this one would have more", MaxSecrets),
			"stop the session, and run the command again")
	}
	i.secrets = all
	return i.link.send(&handover.Message{Kind: handover.SetSecrets, Secrets: all})
}

// CompanionFailed reports whether the companion has died, so that only a new sandbox would reach its hosts.
func (s *Server) CompanionFailed() bool {
	l := s.interception.link
	return l != nil && l.failure() != nil && l.pem != nil
}

var errNotCovered = fault.New("the sandbox's CA was made before this host had a bound secret or a request rule",
	"stop the session, and run the command again with that flag")

// SetPolicy replaces the rules, and resets the connections to a host that is no longer allowed whole. It opens no further
// host port. If one more host gets a secret or request rules, the connections that are not intercepted are reset,
// since any of them may lead there unseen; and the host is refused unless the CA covers it.
func (s *Server) SetPolicy(p policy.Policy) {
	i := &s.interception
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.link != nil {
		_ = i.link.send(&handover.Message{Kind: handover.SetPolicy, Policy: p}) // its hosts are then unreachable
	}
	former := s.policy.Swap(&p)
	s.names.SetPolicy(p)
	before := former.Guarded()
	guardsMore := slices.ContainsFunc(p.Guarded(), func(rule policy.Rule) bool { return !slices.Contains(before, rule) })
	own, _ := HostAddresses() // then both policies go without
	for conn, to := range i.direct {
		isRevoked := to.isAllowedBy(*former, own) && !to.isAllowedBy(p, own)
		if isRevoked || p.Intercepts(to.host, to.port) || guardsMore && !to.host.IsLoopback() {
			conn.cancel()
		}
	}
}

// route reports whether a connection is to be handed over. If not, SetPolicy may reset it.
func (s *Server) route(accepted *connection, to target) (intercepted bool) {
	i := &s.interception
	i.mu.Lock()
	defer i.mu.Unlock()
	if s.policy.Load().Intercepts(to.host, to.port) {
		return true
	}
	i.direct[accepted] = &relayed{target: to}
	context.AfterFunc(accepted.ctx, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		delete(i.direct, accepted)
	})
	return false
}

// noteAddress follows the connection to a server, whose address a later policy may refuse although it allows the name.
func (s *Server) noteAddress(accepted *connection, addr netip.Addr) {
	i := &s.interception
	i.mu.Lock()
	defer i.mu.Unlock()
	if to := i.direct[accepted]; to != nil {
		to.addr = addr
	}
}

// admit decides an intercepted connection as far as it can without a lookup. The companion may never need a server.
func (s *Server) admit(to target) error {
	if _, err := s.checkHost(to); err != nil {
		return err
	}
	i := &s.interception
	if !slices.ContainsFunc(i.covered, func(rule policy.Rule) bool { return rule.MatchesOnAnyPort(to.host) }) {
		return errNotCovered
	}
	return i.link.await()
}
