package policy

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
)

// Source is a variable or a file of the user's that names mirrors.
type Source struct {
	Origin string
	URLs   []string
}

// HasRegistries reports whether allow holds @registries, which stands for the user's mirrors too.
func HasRegistries(allow []Rule) bool {
	return slices.ContainsFunc(allow, func(r Rule) bool { return r.group == registries })
}

// Mirrors returns what @registries stands for beyond the public registries: each mirror, on the one port of its URL.
//
// A company's mirror is usually on its own network, so these names may resolve
// to private addresses, though not to loopback, link-local, metadata or the
// host's own. A mirror written as localhost is returned as a host port.
func Mirrors(sources []Source) (rules []Rule, hostPorts []uint16) {
	var found mirrors
	for _, source := range sources {
		found.add(source.URLs, source.Origin)
	}
	return found.rules, found.hostPorts
}

type mirrors struct {
	rules     []Rule
	hostPorts []uint16
}

// add keeps only the host and port of each URL, never its credentials.
func (m *mirrors) add(urls []string, origin string) {
	for _, text := range urls {
		host, port, ok := endpoint(text)
		switch {
		case !ok:
		case host.IsLoopback():
			if !slices.Contains(m.hostPorts, port) {
				m.hostPorts = append(m.hostPorts, port)
			}
		case isWebPort(port) && Rule{group: registries}.covers(host):
			// A public registry has no business on a private address.
		default:
			rule, err := ParseRule(host.WithPort(port))
			if err == nil && !slices.ContainsFunc(m.rules, func(r Rule) bool { return r.String() == rule.String() }) {
				rule.Origin, rule.mirror = registries+", from "+origin, true
				m.rules = append(m.rules, rule)
			}
		}
	}
}

func endpoint(text string) (Host, uint16, bool) {
	u, err := url.Parse(text)
	if err != nil {
		return Host{}, 0, false
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), usualPort(u.Scheme)), 10, 16)
	host, err := ParseHost(u.Hostname())
	return host, uint16(port), err == nil && portErr == nil && port != 0
}
