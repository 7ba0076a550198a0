package policy

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// requestRules yields the rules that were written, and those of the groups that are allowed.
func (p Policy) requestRules() iter.Seq[RequestRule] {
	return func(yield func(RequestRule) bool) {
		for _, rule := range p.Requests {
			if !yield(rule) {
				return
			}
		}
		for _, allow := range p.Allow {
			for _, rule := range findGroup(allow.group).rules {
				rule.Origin = strings.TrimSuffix(allow.group+", "+allow.Origin, ", ")
				if !p.deniesGroupOf(rule) && !yield(rule) {
					return
				}
			}
		}
	}
}

// deniesGroupOf reports whether rule is a redirect of a group that is denied, though @registries has it too.
func (p Policy) deniesGroupOf(rule RequestRule) bool {
	return rule.redirect && slices.ContainsFunc(p.Deny, func(deny Rule) bool {
		return slices.ContainsFunc(findGroup(deny.group).rules, func(r RequestRule) bool {
			return r.host == rule.host && r.path == rule.path
		})
	})
}

func (p Policy) findRequestRule(match func(RequestRule) bool) *RequestRule {
	for rule := range p.requestRules() {
		if match(rule) {
			return new(rule)
		}
	}
	return nil
}

// limiting returns a rule that limits host to requests, on whichever port.
func (p Policy) limiting(host Host) *RequestRule {
	return p.findRequestRule(func(r RequestRule) bool { return !r.redirect && r.host.covers(host) })
}

// anyLimiting is limiting, for the ceilings too.
func (p Policy) anyLimiting(host Host) *RequestRule {
	limit := p.limiting(host)
	for _, ceiling := range p.Ceilings {
		limit = cmp.Or(limit, ceiling.limiting(host))
	}
	return limit
}

// LimitsRequests reports whether some host gets only the requests that rules allow, however else it is allowed.
func (p Policy) LimitsRequests() bool {
	return p.findRequestRule(func(r RequestRule) bool { return !r.redirect }) != nil
}

// RequestRules returns the rules that host is limited to on port, or none if its requests are not judged there.
func (p Policy) RequestRules(host Host, port uint16) []RequestRule {
	rules := p.ownRules(host, port)
	for _, ceiling := range p.Ceilings {
		rules = append(rules, ceiling.ownRules(host, port)...)
	}
	return rules
}

// ownRules leaves the ceilings out, which allow nothing.
func (p Policy) ownRules(host Host, port uint16) (rules []RequestRule) {
	if host.IsLoopback() || p.limiting(host) == nil && (p.Mode == Open || p.allowing(host, port, nil) != nil) {
		return nil
	}
	for rule := range p.requestRules() {
		if rule.host.Matches(host, port) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Intercepts reports whether cordon must read the requests to host and port, for a secret or for request rules.
// It does not say that the connection is allowed.
func (p Policy) Intercepts(host Host, port uint16) bool {
	if !p.isOn() || host.IsLoopback() {
		return false
	}
	return find(p.Keyed, func(r Rule) bool { return r.Matches(host, port) }) != nil || len(p.RequestRules(host, port)) > 0
}

// Intercepted returns rules that cover all that Intercepts reports, with no group among them.
// required is false if they all come from redirect rules, which a run can do without.
func (p Policy) Intercepted() (rules []Rule, required bool) { return p.intercepted(true) }

// Guarded is Intercepted without the redirect rules, which only open a host that was closed.
func (p Policy) Guarded() []Rule {
	rules, _ := p.intercepted(false)
	return rules
}

func (p Policy) intercepted(withRedirects bool) (rules []Rule, required bool) {
	if !p.isOn() {
		return nil, false
	}
	add := func(rule Rule) {
		for _, member := range rule.Members() {
			member.Origin = ""
			if !slices.Contains(rules, member) {
				rules = append(rules, member)
			}
		}
	}
	for _, rule := range p.Keyed {
		add(rule)
	}
	for rule := range p.requestRules() {
		// A redirect rule names one host and one port.
		host, port := Host{Name: rule.host.pattern}, rule.host.port
		if !rule.redirect || withRedirects && p.Intercepts(host, port) && p.denying(host, port) == nil {
			add(rule.host)
		}
	}
	required = len(p.Keyed) > 0 || p.LimitsRequests()
	reachable := slices.Concat(p.Allow, rules)
	for _, ceiling := range p.Ceilings {
		for rule := range ceiling.requestRules() {
			if !rule.redirect && (p.Mode == Open || slices.ContainsFunc(reachable, rule.host.overlaps)) {
				add(rule.host)
				required = true
			}
		}
	}
	return rules, required
}

// InterceptsAllOf reports whether the hosts of other.Intercepted are among those of p, whatever the ports.
func (p Policy) InterceptsAllOf(other Policy) bool {
	have, _ := p.Intercepted()
	want, _ := other.Intercepted()
	return !slices.ContainsFunc(want, func(w Rule) bool {
		return !slices.ContainsFunc(have, func(h Rule) bool { return h.covers(w.sample()) })
	})
}

// ChecksClaims reports whether CheckClaim could refuse a name, so that a connection has to be inspected.
func (p Policy) ChecksClaims() bool {
	return p.Mode != Open || len(p.Deny)+len(p.Keyed)+len(p.Ceilings) > 0 || p.LimitsRequests()
}

// CheckRequest decides one request to host and port, and the connection that carries it.
func (p Policy) CheckRequest(host Host, port uint16, r Request) Verdict {
	verdict := p.CheckHost(host, port)
	mayPass := verdict.Allowed || verdict.Fix.AllowHost != ""
	if !mayPass || verdict.Allowed && !p.Intercepts(host, port) {
		return verdict
	}
	for _, ceiling := range p.Ceilings {
		if within := ceiling.checkLimits(host, port, r); within != nil && !within.Allowed {
			return Verdict{Reason: within.Reason + "; no flag lifts a limit from a file whose grants are not taken"}
		}
	}
	if !verdict.Allowed {
		verdict.Fix = cmp.Or(p.judgeWithPush(host, port, nil, r).Fix, verdict.Fix)
		return verdict
	}
	return *cmp.Or(p.checkLimits(host, port, r), &verdict)
}

// checkLimits returns nil if p's own rules do not limit the host.
func (p Policy) checkLimits(host Host, port uint16, r Request) *Verdict {
	rules, limit := p.ownRules(host, port), p.limiting(host)
	if len(rules) == 0 && limit == nil {
		return nil
	}
	verdict := p.judgeWithPush(host, port, rules, r)
	if len(rules) == 0 {
		rules = []RequestRule{*limit}
	}
	if !verdict.Allowed {
		verdict.Reason = strings.TrimPrefix(verdict.Reason+"; "+limitedTo(host, rules), "; ")
	}
	return &verdict
}

func (p Policy) judgeWithPush(host Host, port uint16, rules []RequestRule, r Request) Verdict {
	verdict := p.judge(host, port, rules, r)
	push, isPush := pushOf(r)
	switch {
	case isPush && verdict.Allowed:
		verdict = p.judge(host, port, rules, push)
	case isPush && verdict.Fix != Fix{}:
		repository := literalPattern(strings.TrimSuffix(push.Target, "git-receive-pack"))
		verdict.Fix = p.requestFix([]string{"GET", "POST"}, host, port, repository.andBelow())
	}
	if isPush && !verdict.Allowed {
		verdict.Reason = cmp.Or(verdict.Reason, "it starts a push")
	}
	return verdict
}

// judge leaves Reason empty where there is no more to say than that no rule matches.
func (p Policy) judge(host Host, port uint16, rules []RequestRule, r Request) Verdict {
	d, refusal := demandOf(r)
	if refusal != "" {
		return Verdict{Reason: refusal}
	}
	methods, by := d.unmet(rules)
	switch {
	case len(methods) == 0:
		return Verdict{Allowed: true, Reason: "allowed by " + by.cited()}
	case d.flaw != "":
		return Verdict{Reason: d.flaw + ", which only the path /* allows"}
	case slices.ContainsFunc(methods, func(m string) bool { return !slices.Contains(knownMethods, m) }):
		return Verdict{Reason: cmp.Or(d.why, "its method is unknown") + ", which only the method * allows"}
	case p.githubReadAllows(host, port, d):
		return Verdict{Reason: d.why, Fix: Fix{AllowHost: githubRead}}
	}
	return Verdict{Reason: d.why, Fix: p.requestFix(methods, host, port, literalPattern(d.path))}
}

// githubReadAllows reports whether @github:read is the fix to offer: it allows the request, takes nothing away, and
// overrides no limit of the user's. A clone or a download is several requests, which would each need a rule.
func (p Policy) githubReadAllows(host Host, port uint16, d demand) bool {
	read := Policy{Mode: Allow, Allow: []Rule{{group: githubRead}}}
	if methods, _ := d.unmet(read.RequestRules(host, port)); len(methods) > 0 || p.limiting(host) != nil {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(p.Allow, p.Keyed), read.Allow[0].overlaps)
}

func (p Policy) requestFix(methods []string, host Host, port uint16, path pathPattern) Fix {
	rule := RequestRule{host: ruleFor(host), path: path}
	rule.methods, _ = parseMethods(methods)
	if !isWebPort(port) {
		rule.host.port = port
	}
	return Fix{AllowRequest: rule.String(), StayOpen: p.Mode == Open}
}

// limitedTo names the first few rules of a host.
func limitedTo(host Host, rules []RequestRule) string {
	const most = 3
	var texts []string
	for _, rule := range rules[:min(len(rules), most)] {
		texts = append(texts, rule.cited())
	}
	if len(rules) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(rules)-most))
	}
	return host.String() + " is limited to " + strings.Join(texts, ", ")
}

func (r RequestRule) cited() string {
	if r.Origin == "" {
		return r.String()
	}
	return r.String() + " (" + r.Origin + ")"
}
