package profiles

import (
	"slices"

	"github.com/cordon/cordon/internal/network/policy"
)

func checkRequest(text string) error {
	_, err := policy.ParseRequestRule(text)
	return err
}

// canonicalRequest spells a rule that has passed checkRequest in the one way, so that two spellings compare equal.
func canonicalRequest(text string) string {
	rule, _ := policy.ParseRequestRule(text)
	return rule.String()
}

func (p *Profile) hasRequest(text string) bool {
	return slices.ContainsFunc(p.Requests, func(r HostRule) bool { return r.Text == text })
}

func addRequest(p *Profile, s setting) {
	if text := canonicalRequest(s.text); !p.hasRequest(text) {
		p.Requests = append(p.Requests, HostRule{text, s.origin})
	}
}

func requestEntries(p *Profile, k *key) (entries []setting) {
	for _, r := range p.Requests {
		entries = append(entries, setting{key: k, text: r.Text})
	}
	return entries
}

// classifyRequest is classifyAllow for a request rule.
func classifyRequest(b *baseline, s setting) effect {
	rule, _ := policy.ParseRequestRule(s.text)
	if b.ownOpenNetwork && rule.Host().PublicOnly() {
		return restricts
	}
	return widensUnless(b.hasRequest(rule.String()))
}

// Ceiling holds the request rules of a file whose grants are not taken. They allow nothing, yet still limit
// their hosts, which a flag or a secret may allow.
type Ceiling struct {
	// Groups are those of network.allow that stand for request rules.
	Groups, Requests []HostRule
}

// addCeiling keeps a chain's request rules as a Ceiling, if any of them is among the widenings that were left out.
func (p *Profile) addCeiling(layers []*layer, widenings []setting) {
	if !slices.ContainsFunc(widenings, setting.limitsRequests) {
		return
	}
	var ceiling Ceiling
	for _, l := range layers {
		for _, s := range l.settings {
			switch {
			case !s.limitsRequests():
			case s.key.name == "requests":
				ceiling.Requests = append(ceiling.Requests, HostRule{canonicalRequest(s.text), s.origin})
			default:
				ceiling.Groups = append(ceiling.Groups, HostRule{s.text, s.origin})
			}
		}
	}
	p.Ceilings = append(p.Ceilings, ceiling)
}

func (s setting) limitsRequests() bool {
	return s.key.flag == "allow-request" || s.key.flag == "allow-host" && isLimitingGroup(s.text)
}

func isLimitingGroup(text string) bool {
	rule, _ := policy.ParseRule(text)
	return policy.Policy{Allow: []policy.Rule{rule}}.LimitsRequests()
}

// RequestLimit returns a rule that limits a host to some requests, if there is one. What cordon allow has saved
// does not count: it lifted a refusal, and does not keep a run from the host's own network.
func (p *Profile) RequestLimit() (HostRule, bool) {
	rules := slices.Concat(p.Requests, slices.DeleteFunc(slices.Clone(p.Allow), func(r HostRule) bool {
		return !isLimitingGroup(r.Text)
	}))
	for _, ceiling := range p.Ceilings {
		rules = slices.Concat(rules, ceiling.Groups, ceiling.Requests)
	}
	if i := slices.IndexFunc(rules, func(r HostRule) bool { return !r.Origin.IsSaved() }); i >= 0 {
		return rules[i], true
	}
	return HostRule{}, false
}

// ceilingLines returns the ceilings' part of Policy.
func (p *Profile) ceilingLines() (lines []string) {
	for _, ceiling := range p.Ceilings {
		for _, r := range slices.Concat(ceiling.Groups, ceiling.Requests) {
			lines = append(lines, "network.requests, as a limit: "+r.Text)
		}
	}
	return lines
}
