package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Rule is one entry of an allow or deny list. The zero Rule matches nothing.
type Rule struct {
	// Origin says where the rule was written. The caller sets it.
	Origin string

	// One of these three is set. pattern is a name, or "*." and a name.
	pattern string
	prefix  netip.Prefix
	group   string

	// With neither of these the rule is bare, and the list it is in decides.
	port      uint16
	everyPort bool

	// mirror lets the name resolve to an address on a private network.
	mirror bool
}

const ruleForms = "write HOST, HOST:PORT, HOST:*, *.DOMAIN, an address, a CIDR range or an @group"

// ParseRule reads HOST, *.DOMAIN, an address or a CIDR range, each with an
// optional :PORT or :*, or an @group, or a URL, which stands for its host and
// port. An error carries the right spelling where there is one; see fault.Fix.
func ParseRule(text string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		// What stands before an @ may be a password.
		if at := strings.LastIndexByte(text, '@'); at > 0 {
			text = "…" + text[at:]
		}
		return Rule{}, fmt.Errorf("network rule %q: %w", text, err)
	}
	return rule, nil
}

// ParseTarget reads one destination: HOST, HOST:PORT or a URL. Without a port
// it means 443, or the URL's usual one. Unlike a rule, it may be localhost or
// an odd spelling of an address.
func ParseTarget(text string) (Host, uint16, error) {
	text = strings.TrimSpace(text)
	name, port, hasPort := cutPort(text)
	if u, err := url.Parse(text); err == nil && strings.Contains(text, "://") {
		name, port = u.Hostname(), cmp.Or(u.Port(), usualPort(u.Scheme))
	} else if !hasPort {
		port = "443"
	}
	host, err := ParseHost(name)
	if number, portErr := strconv.ParseUint(port, 10, 16); err == nil && portErr == nil && number > 0 {
		return host, uint16(number), nil
	}
	rule, err := ParseRule(text)
	if err != nil {
		return Host{}, 0, err
	}
	if rule.prefix.IsSingleIP() && !rule.everyPort {
		return Host{Addr: rule.prefix.Addr()}, cmp.Or(rule.port, 443), nil
	}
	return Host{}, 0, fault.New(rule.String()+" is more than one destination", "write HOST or HOST:PORT")
}

// PublicOnly reports whether allowing r can never lift the guard on an address.
func (r Rule) PublicOnly() bool { return !r.prefix.IsValid() && r.group != registries }

func parseRule(text string) (Rule, error) {
	switch {
	case strings.HasPrefix(text, "@"):
		return parseGroup(strings.ToLower(text))
	case strings.Contains(text, "://"):
		return parseURL(text)
	case strings.Contains(text, "@"):
		host, _, _ := strings.Cut(text[strings.LastIndexByte(text, '@')+1:], ":")
		return Rule{}, misspelt("a rule has no user name", host+":22")
	}
	host, port, hasPort := cutPort(text)
	var rule Rule
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		rule.everyPort = port == "*"
		if !rule.everyPort && (err != nil || number == 0) {
			if before, _, ok := strings.Cut(text, "/"); ok && !strings.Contains(host, "/") {
				return Rule{}, misspelt("a rule has no path", before)
			}
			return Rule{}, fault.New("the port is not * or a number from 1 to 65535", "write one rule for each port")
		}
		rule.port = uint16(number)
	}
	if strings.Contains(host, "/") {
		return rule.withRange(unbracket(host))
	}
	return rule.withHost(host)
}

// cutPort leaves the colons of an IPv6 address alone.
func cutPort(text string) (host, port string, found bool) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 || strings.Contains(text[colon:], "]") {
		return text, "", false
	}
	host = text[:colon]
	if strings.Contains(host, ":") && !strings.ContainsAny(host, "]/") && text[colon+1:] != "*" {
		return text, "", false
	}
	return host, text[colon+1:], true
}

func (r Rule) withHost(text string) (Rule, error) {
	if text == "*" {
		return Rule{}, fault.New("* alone is not a host", `use --net open, or "mode": "open", to allow every public host`)
	}
	if strings.HasPrefix(text, ".") {
		r.pattern = "*" + text
		return Rule{}, misspelt("a name does not start with a dot", r.String())
	}
	text, wildcard := strings.CutPrefix(text, "*.")
	host, err := ParseHost(text)
	switch {
	case err != nil:
		return Rule{}, fault.WithFix(err, ruleForms)
	case host.Name != "" && host.IsLoopback():
		port := "PORT"
		if r.port != 0 {
			port = strconv.Itoa(int(r.port))
		}
		return Rule{}, fault.New("localhost is the sandbox's own; no rule applies to it", "--host-port "+port)
	case wildcard && host.Name == "":
		return Rule{}, fault.New("an address takes no wildcard", "write a range, such as 10.2.0.0/16")
	case wildcard:
		r.pattern = "*." + host.Name
	case host.Name != "":
		r.pattern = host.Name
	default:
		r.prefix = netip.PrefixFrom(host.Addr, host.Addr.BitLen())
		// Few who write 010.0.0.1 or 10.2 mean 8.0.0.1 or 10.0.0.2.
		if _, err := netip.ParseAddr(unbracket(text)); err != nil {
			return Rule{}, misspelt("an unusual spelling of an address", r.String())
		}
	}
	return r, nil
}

func (r Rule) withRange(text string) (Rule, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		before, _, _ := strings.Cut(text, "/")
		if host, err := ParseHost(before); err == nil && host.Name != "" {
			return Rule{}, misspelt("a rule has no path", before)
		}
		return Rule{}, fault.New("not a CIDR range", "write a range, such as 10.2.0.0/16")
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	r.prefix = prefix.Masked()
	if r.prefix != prefix {
		return Rule{}, misspelt("the address is not the start of its range", r.String())
	}
	return r, nil
}

func parseURL(text string) (Rule, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return Rule{}, fault.New("not a URL with a host", ruleForms)
	}
	host := strings.TrimSuffix(u.Host, ":")
	if u.Port() != "" {
		return parseRule(host)
	}
	switch port := usualPort(u.Scheme); port {
	case "":
		return Rule{}, fault.New("the URL does not say which port", "write "+fault.Printable(host)+":PORT")
	case "80", "443":
		return parseRule(host)
	default:
		return parseRule(host + ":" + port)
	}
}

func usualPort(scheme string) string {
	switch scheme[strings.LastIndexByte(scheme, '+')+1:] {
	case "http", "ws":
		return "80"
	case "https", "wss":
		return "443"
	case "ssh":
		return "22"
	case "git":
		return "9418"
	case "postgres", "postgresql":
		return "5432"
	}
	return ""
}

// misspelt suggests a spelling only if that one would be accepted.
func misspelt(cause, spelling string) error {
	rule, err := parseRule(spelling)
	if err != nil {
		return fault.WithFix(errors.New(cause), fault.Fix(err))
	}
	return fault.New(cause, "write "+rule.String())
}

// String returns the rule's canonical spelling, which ParseRule accepts.
func (r Rule) String() string {
	text := r.pattern + r.group
	if r.prefix.IsSingleIP() {
		text = r.prefix.Addr().String()
	} else if r.prefix.IsValid() {
		text = r.prefix.String()
	}
	if r.bare() {
		return text
	}
	if r.prefix.Addr().Is6() {
		text = "[" + text + "]"
	}
	if r.everyPort {
		return text + ":*"
	}
	return text + ":" + strconv.Itoa(int(r.port))
}

// Matches reports whether r, as an allow rule, names host and port.
func (r Rule) Matches(host Host, port uint16) bool { return r.allowsPort(port) && r.covers(host) }

// MatchesOnAnyPort is Matches for what knows no ports, such as a certificate.
func (r Rule) MatchesOnAnyPort(host Host) bool { return r.covers(host) }

// Pattern returns the rule's name or *.DOMAIN, or "" for an address, a range or a group.
func (r Rule) Pattern() string { return r.pattern }

// Prefix returns the rule's address or range. It is not valid for a name or a group.
func (r Rule) Prefix() netip.Prefix { return r.prefix }

// Members returns a rule for each host of a group, and any other rule as it is.
func (r Rule) Members() (rules []Rule) {
	if r.group == "" {
		return []Rule{r}
	}
	for _, pattern := range findGroup(r.group).Hosts {
		rules = append(rules, Rule{Origin: r.Origin, pattern: pattern})
	}
	return rules
}

func ruleFor(host Host) Rule {
	if host.Name != "" {
		return Rule{pattern: host.Name}
	}
	return Rule{prefix: netip.PrefixFrom(host.Addr, host.Addr.BitLen())}
}

// sample returns a host that only a rule at least as wide as r covers. r is no group.
func (r Rule) sample() Host { return Host{Name: r.pattern, Addr: r.prefix.Addr()} }

// overlaps reports whether some host is covered by both rules.
func (r Rule) overlaps(other Rule) bool {
	includes := func(a, b Rule) bool {
		return slices.ContainsFunc(b.Members(), func(m Rule) bool { return a.covers(m.sample()) })
	}
	return includes(r, other) || includes(other, r)
}

func (r Rule) bare() bool { return r.port == 0 && !r.everyPort }

func (r Rule) allowsPort(port uint16) bool {
	if r.bare() {
		return isWebPort(port)
	}
	return r.everyPort || r.port == port
}

// deniesPort with port 0 asks whether every port is denied.
func (r Rule) deniesPort(port uint16) bool { return r.port == 0 || r.port == port }

func isWebPort(port uint16) bool { return port == 80 || port == 443 }

func (r Rule) covers(host Host) bool {
	if host.Name == "" {
		return r.prefix.Contains(host.Addr)
	}
	matches := func(pattern string) bool {
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.HasSuffix(host.Name, suffix)
		}
		return pattern == host.Name
	}
	return matches(r.pattern) || slices.ContainsFunc(findGroup(r.group).Hosts, matches)
}
