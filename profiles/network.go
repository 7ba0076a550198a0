package profiles

import (
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

func checkHost(text string) error {
	_, err := policy.ParseRule(text)
	return err
}

func port(text string) uint16 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return uint16(n)
}

func checkPort(text string) error {
	if port(text) == 0 {
		return fault.New(quote(text)+" is not a port", "give one whole number from 1 to 65535")
	}
	return nil
}

func (p *Profile) hostList(k *key) *[]HostRule {
	if k.name == "deny" {
		return &p.Deny
	}
	return &p.Allow
}

func (p *Profile) hasHost(s setting) bool {
	return slices.ContainsFunc(*p.hostList(s.key), func(r HostRule) bool { return r.Text == s.text })
}

func addHost(p *Profile, s setting) {
	if !p.hasHost(s) {
		*p.hostList(s.key) = append(*p.hostList(s.key), HostRule{s.text, s.origin})
	}
}

func addPort(p *Profile, s setting) {
	if !slices.Contains(p.HostPorts, port(s.text)) {
		p.HostPorts = append(p.HostPorts, port(s.text))
	}
}

func hostEntries(p *Profile, k *key) (entries []setting) {
	if k.name == "allow" && p.Network == NetworkHost {
		return nil // an earlier layer's list, which means nothing now
	}
	for _, r := range *p.hostList(k) {
		entries = append(entries, setting{key: k, text: r.Text})
	}
	return entries
}

func portEntries(p *Profile, k *key) (entries []setting) {
	for _, n := range p.HostPorts {
		entries = append(entries, setting{key: k, text: strconv.Itoa(int(n))})
	}
	return entries
}

// classifyAllow lets the user's own list of names come along with the mode that
// narrows an open network to it. An address or a mirror could lift the guard.
func classifyAllow(b *baseline, s setting) effect {
	if rule, _ := policy.ParseRule(s.text); b.ownOpenNetwork && rule.PublicOnly() {
		return restricts
	}
	return widensUnless(b.hasHost(s))
}

func classifyPort(b *baseline, s setting) effect {
	return widensUnless(slices.Contains(b.HostPorts, port(s.text)))
}

// findAllowance returns a setting of the layer that allows a host, or requests to one.
func (l *layer) findAllowance() (setting, bool) {
	if allow, found := l.find("network", "allow"); found {
		return allow, true
	}
	return l.find("network", "requests")
}

// selectMode makes a layer that allows hosts or requests, and names no mode, mean the
// allow list. One that names a mode which takes no list contradicts itself.
func (ld *loader) selectMode(l *layer) error {
	allow, listed := l.findAllowance()
	mode, named := l.find("network", "mode")
	switch {
	case !listed:
	case !named:
		ld.profile.Network = NetworkAllow
	case ld.profile.Network == NetworkHost, ld.profile.Network == NetworkNone && l.id == flagsSource:
		return withOrigin(allow.origin, allow.key,
			fault.New("the network mode "+quote(mode.text)+" has no allow list", "leave one of the two out"))
	}
	return nil
}
