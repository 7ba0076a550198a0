// Package policy decides which hosts, ports and HTTP requests a sandbox may reach. It runs on
// the host. It trusts the rules and the user's own configuration files, and no
// host name or address that it is asked about. It never uses the network, and
// only Mirrors and MirrorSettings read files.
//
// A deny rule always wins. A bare allow rule means ports 80 and 443, and a bare
// deny rule means every port. A range that is allowed admits addresses, not the
// names that resolve into it; a range that is denied refuses both.
//
// In every mode, loopback, private, link-local, multicast, reserved and the
// host's own addresses are refused, also inside a NAT64, 6to4 or Teredo
// address, unless an allow rule names the address or a range around it no wider
// than /7. Allowing a name does not name its addresses.
package policy

import (
	"cmp"
	"net/netip"
	"slices"
)

// Mode says what happens to a public host that no rule names.
type Mode string

// The modes. Any other value, the zero one included, acts as None.
const (
	// None leaves only HostPorts.
	None Mode = "none"
	// Allow refuses the host.
	Allow Mode = "allow"
	// Open allows it on every port.
	Open Mode = "open"
)

// Policy is the network section of a profile.
type Policy struct {
	Mode        Mode
	Allow, Deny []Rule
	// Requests allow their hosts, and limit them to those requests however else they are allowed.
	Requests []RequestRule
	// Ceilings only restrict: a request to a host that one of them limits must pass that one too. Each is in mode Open.
	Ceilings []Policy
	// Keyed are the hosts of bound secrets. They are allowed by this.
	Keyed []Rule
	// HostPorts are the ports of the host's loopback that appear on the sandbox's.
	HostPorts []uint16
	// Own holds the addresses of the host's interfaces.
	Own []netip.Addr
}

// Verdict is a decision and the grounds for it.
type Verdict struct {
	Allowed bool
	Reason  string
	// Rule is nil where no rule decided.
	Rule *Rule
	// Fix is zero where no flag can lift a refusal, as for a deny rule.
	Fix Fix
}

// String returns the reason, with the deciding rule and its origin.
func (v Verdict) String() string {
	switch {
	case v.Rule == nil:
		return v.Reason
	case v.Rule.Origin == "":
		return v.Reason + " " + v.Rule.String()
	}
	return v.Reason + " " + v.Rule.String() + " (" + v.Rule.Origin + ")"
}

// Check decides a connection to host, in any spelling, without resolving it.
// A name that passes must still pass CheckResolved.
func (p Policy) Check(host string, port uint16) Verdict {
	parsed, err := ParseHost(host)
	if err != nil {
		return Verdict{Reason: err.Error()}
	}
	return p.CheckHost(parsed, port)
}

// CheckHost is Check for a host that has been parsed.
func (p Policy) CheckHost(host Host, port uint16) Verdict {
	if port == 0 {
		return Verdict{Reason: "0 is not a port"}
	}
	if rule := p.denying(host, port); rule != nil {
		return deniedBy(rule)
	}
	if host.IsLoopback() {
		return p.checkHostPort(host, port)
	}
	if host.Name == "" {
		if verdict := p.guard(host.Addr, port, false); !verdict.Allowed {
			return verdict
		}
	}
	verdict := p.admit(p.allowing(host, port, nil), host, port)
	if !p.isOn() {
		return verdict
	}
	if rules := p.RequestRules(host, port); len(rules) > 0 && (verdict.Allowed || len(p.ownRules(host, port)) > 0) {
		return Verdict{Allowed: true, Reason: limitedTo(host, rules)}
	}
	// The same site may answer on another port, so only a rule for that very port opens it.
	if limit := p.anyLimiting(host); limit != nil && !p.Intercepts(host, port) && !p.namesPort(host, port) {
		fix := Fix{AllowHost: host.WithPort(port), StayOpen: p.Mode == Open}
		return Verdict{Reason: limitedTo(host, []RequestRule{*limit}), Fix: fix}
	}
	return verdict
}

func (p Policy) namesPort(host Host, port uint16) bool {
	return p.allowing(host, port, func(r Rule) bool { return r.port == port }) != nil
}

// CheckLookup decides whether a name may be resolved: whether some port of it
// could be allowed.
func (p Policy) CheckLookup(host Host) Verdict {
	if rule := p.denying(host, 0); rule != nil {
		return deniedBy(rule)
	}
	// The port is not known yet, so the fix is the bare host.
	return p.admit(p.naming(host), host, 443)
}

// RevealsName reports whether the sandbox may learn a name's real addresses. A connection to such an address does not
// say which name it is for, so no rule may depend on that.
func (p Policy) RevealsName(host Host) bool {
	covers := func(r Rule) bool { return r.covers(host) }
	return p.Mode == Open && find(p.Deny, covers) == nil && find(p.Keyed, covers) == nil && p.anyLimiting(host) == nil
}

// RevealsAddress reports whether an address of such a name may be given out: it is public, and no rule depends on it.
func (p Policy) RevealsAddress(addr netip.Addr) bool {
	return !slices.ContainsFunc(reached(addr), func(a netip.Addr) bool {
		return p.classify(a) != public || find(p.Deny, func(r Rule) bool { return r.covers(Host{Addr: a}) }) != nil ||
			p.anyLimiting(Host{Addr: a}) != nil
	})
}

// CheckResolved decides one of the addresses of a name that passed CheckHost.
func (p Policy) CheckResolved(host Host, addr netip.Addr, port uint16) Verdict {
	resolved := AddrHost(addr)
	if rule := p.denying(resolved, port); rule != nil {
		return deniedBy(rule)
	}
	// A name must not be a way round the request rules of its address.
	if limit := p.anyLimiting(resolved); limit != nil && host != resolved && len(p.RequestRules(host, port)) == 0 &&
		(p.Intercepts(resolved, port) || !p.namesPort(resolved, port)) {
		return Verdict{Reason: "its address " + limitedTo(resolved, []RequestRule{*limit})}
	}
	isMirror := p.allowing(host, port, func(r Rule) bool { return r.mirror }) != nil
	return p.guard(resolved.Addr, port, isMirror)
}

// CheckClaim decides the host that a client names in a TLS hello or an HTTP
// request, on an allowed connection to port that is not intercepted. A name can select another site on
// a shared server and must be allowed itself. An address selects none, and may
// well be a synthetic one, so only deny rules apply to it.
func (p Policy) CheckClaim(host Host, port uint16) Verdict {
	if p.Intercepts(host, port) && p.denying(host, port) == nil {
		return Verdict{Reason: "it has a secret or request rules, and was named on a connection to another host or address"}
	}
	if host.Name != "" && !host.IsLoopback() {
		return p.CheckHost(host, port)
	}
	if rule := p.denying(host, port); rule != nil {
		return deniedBy(rule)
	}
	return Verdict{Allowed: true, Reason: "it names no other site"}
}

// checkHostPort ignores allow rules: a connection to loopback stays inside the
// sandbox unless a host port is listening there.
func (p Policy) checkHostPort(host Host, port uint16) Verdict {
	if host.Addr.Is4() && host.Addr != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		return Verdict{Reason: "of the host's loopback, only 127.0.0.1 and ::1 can be reached"}
	}
	if slices.Contains(p.HostPorts, port) {
		return Verdict{Allowed: true, Reason: "it is a host port"}
	}
	return Verdict{Reason: "the sandbox has its own loopback", Fix: Fix{HostPort: port}}
}

func (p Policy) admit(rule *Rule, host Host, port uint16) Verdict {
	switch {
	case !p.isOn():
		return Verdict{Reason: "the network is off", Fix: p.fix(host, port)}
	case rule != nil:
		return Verdict{Allowed: true, Reason: "allowed by", Rule: rule}
	case p.Mode == Open:
		return Verdict{Allowed: true, Reason: "the network is open"}
	}
	return Verdict{Reason: "not on the allow list", Fix: p.fix(host, port)}
}

func (p Policy) guard(addr netip.Addr, port uint16, isMirror bool) Verdict {
	named := func(a netip.Addr) bool {
		return p.allowing(Host{Addr: a}, port, func(r Rule) bool { return r.prefix.Bits() >= widestNamingRange }) != nil ||
			len(p.ownRules(Host{Addr: a}, port)) > 0
	}
	for _, target := range reached(addr) {
		class := p.classify(target)
		if class == public || class == private && isMirror || named(addr) || named(target) {
			continue
		}
		return Verdict{Reason: target.String() + " is " + string(class), Fix: p.fix(Host{Addr: addr}, port)}
	}
	return Verdict{Allowed: true, Reason: "the address is public or named by a rule"}
}

func (p Policy) allowing(host Host, port uint16, also func(Rule) bool) *Rule {
	match := func(r Rule) bool { return r.Matches(host, port) && (also == nil || also(r)) }
	return cmp.Or(find(p.Allow, match), find(p.Keyed, match))
}

// naming returns a rule that allows something on some port of host.
func (p Policy) naming(host Host) *Rule {
	covers := func(r Rule) bool { return r.covers(host) }
	if rule := cmp.Or(find(p.Allow, covers), find(p.Keyed, covers)); rule != nil {
		return rule
	}
	if rule := p.findRequestRule(func(r RequestRule) bool { return covers(r.host) }); rule != nil {
		return new(rule.Host())
	}
	return nil
}

func (p Policy) isOn() bool { return p.Mode == Allow || p.Mode == Open }

func (p Policy) denying(host Host, port uint16) *Rule {
	return find(p.Deny, func(r Rule) bool {
		if host.Name != "" {
			return r.deniesPort(port) && r.covers(host)
		}
		return r.deniesPort(port) && slices.ContainsFunc(reached(host.Addr), r.prefix.Contains)
	})
}

func deniedBy(rule *Rule) Verdict { return Verdict{Reason: "denied by", Rule: rule} }

func find(rules []Rule, match func(Rule) bool) *Rule {
	if i := slices.IndexFunc(rules, match); i >= 0 {
		return &rules[i]
	}
	return nil
}
