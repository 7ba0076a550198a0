package policy

import (
	"net/netip"
	"strings"
	"testing"
)

func rules(t *testing.T, texts string) []Rule {
	t.Helper()
	var list []Rule
	for text := range strings.FieldsSeq(texts) {
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		rule.Origin = "flags"
		list = append(list, rule)
	}
	return list
}

// pasted returns p as it would be with the flags of a fix.
func pasted(t *testing.T, p Policy, fix string) Policy {
	t.Helper()
	fix, open := strings.CutPrefix(fix, "--net open ")
	text, ok := strings.CutPrefix(fix, "--allow-host ")
	if !ok || open != (p.Mode == Open) {
		t.Fatalf("fix %q in mode %s", fix, p.Mode)
	}
	if !open {
		p.Mode = Allow
	}
	p.Allow = append(rules(t, strings.Trim(text, "'")), p.Allow...)
	return p
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		mode        Mode
		allow, deny string
		host        string
		port        uint16
		want        bool
	}{
		{Allow, "a.test", "", "A.test.", 443, true},
		{Allow, "a.test", "", "a.test", 80, true},
		{Allow, "a.test", "", "a.test", 22, false},
		{Allow, "a.test", "", "b.a.test", 443, false},
		{Allow, "a.test:22", "", "a.test", 22, true},
		{Allow, "a.test:22", "", "a.test", 443, false},
		{Allow, "a.test:*", "", "a.test", 9, true},
		{Allow, "*.a.test", "", "c.b.a.test", 443, true},
		{Allow, "*.a.test", "", "a.test", 443, false},
		{Allow, "*.a.test", "", "ba.test", 443, false},
		{Allow, "bücher.test", "", "xn--bcher-kva.test", 443, true},
		{Allow, "@npm", "", "registry.npmjs.org", 443, true},
		{Allow, "@npm", "", "pypi.org", 443, false},
		{Allow, "@registries", "", "pypi.org", 443, true},
		{Allow, "@registries", "", "gitlab.com", 443, false},
		{Allow, "@github", "", "raw.githubusercontent.com", 443, true},
		{Allow, "10.2.0.0/16", "", "10.2.3.4", 80, true},
		{Allow, "10.2.0.0/16", "", "10.2.3.4", 22, false},
		{Allow, "a.test", "", "203.0.113.1", 443, false},
		{Allow, "0.0.0.0/0:22", "", "203.0.113.1", 22, true},
		{Allow, "0.0.0.0/0:22", "", "10.0.0.1", 22, false},
		{Allow, "fc00::/7", "", "fd00::1", 443, true},
		{Allow, "b.a.test:22", "*.a.test", "b.a.test", 22, false},
		{Allow, "10.0.0.1", "10.0.0.0/8", "10.0.0.1", 80, false},
		{Open, "", "", "a.test", 22, true},
		{Open, "", "a.test", "a.test", 22, false},
		{Open, "", "a.test:22", "a.test", 443, true},
		{Open, "", "@pypi", "pypi.org", 8443, false},
		{Open, "", "203.0.113.0/24", "64:ff9b::203.0.113.9", 443, false},
		{None, "a.test", "", "a.test", 443, false},
		{"", "", "", "a.test", 443, false},
	} {
		p := Policy{Mode: c.mode, Allow: rules(t, c.allow), Deny: rules(t, c.deny)}
		verdict := p.Check(c.host, c.port)
		switch {
		case verdict.Allowed != c.want:
			t.Errorf("%+v: %s", c, verdict)
		case c.want:
		case c.deny != "":
			if verdict.Fix != (Fix{}) || verdict.String() != "denied by "+c.deny+" (flags)" {
				t.Errorf("%+v: %s, fix %q", c, verdict, verdict.Fix)
			}
		case !pasted(t, p, verdict.Fix.String()).Check(c.host, c.port).Allowed:
			t.Errorf("%+v: %q does not help", c, verdict.Fix)
		}
	}
}

func TestGuard(t *testing.T) {
	p := Policy{Mode: Open, Own: []netip.Addr{netip.MustParseAddr("203.0.113.7")}}
	name := Host{Name: "a.test"}
	for text := range strings.FieldsSeq(`0.0.0.0 0 127.0.0.1 127.9.9.9 0x7f.1 0177.0.0.1 2130706433 １２７.０.０.１ 10.0.0.1 0xa000001
		172.31.255.255 192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16 192.0.0.192 198.19.0.1 224.0.0.1 255.255.255.255
		203.0.113.7 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::ffff:203.0.113.7 ::10.0.0.1 ::ffff:0:10.0.0.1
		64:ff9b::127.0.0.1 64:ff9b::203.0.113.7 64:ff9b:1::1 2002:a00:1::1 2001:0:c000:201::f5ff:fffe 2001:0:a00:1::3fff:fdfe`) {
		host, err := ParseHost(text)
		if err != nil || host.Name != "" {
			t.Fatalf("%s reads as %q, %v", text, host, err)
		}
		verdict := p.CheckResolved(name, host.Addr, 443)
		if verdict.Allowed || p.Check(text, 443).Allowed {
			t.Errorf("%s is allowed", text)
		} else if fixed := pasted(t, p, verdict.Fix.String()); !fixed.CheckResolved(name, host.Addr, 443).Allowed ||
			fixed.CheckResolved(name, host.Addr, 22).Allowed {
			t.Errorf("%s: %q does not open exactly that port", text, verdict.Fix)
		}
	}
	for text := range strings.FieldsSeq(`192.0.2.1 198.51.100.1 203.0.113.8 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:192.0.2.1
		64:ff9b::192.0.2.1 2002:c000:201::1 2001:0:c000:201::3fff:fdfe`) {
		if !p.Check(text, 443).Allowed || !p.CheckResolved(name, netip.MustParseAddr(text), 443).Allowed {
			t.Errorf("%s is refused", text)
		}
	}
}

func TestDeniedRangeCoversResolvedAddresses(t *testing.T) {
	p := Policy{Mode: Allow, Allow: rules(t, "a.test"), Deny: rules(t, "192.0.2.0/24")}
	for addr, want := range map[string]bool{"192.0.2.1": false, "::ffff:192.0.2.1": false, "198.51.100.1": true} {
		if got := p.CheckResolved(Host{Name: "a.test"}, netip.MustParseAddr(addr), 443); got.Allowed != want {
			t.Errorf("%s: %s", addr, got)
		}
	}
}

func TestLookupNeedsOneOpenPort(t *testing.T) {
	p := Policy{Mode: Allow, Allow: rules(t, "db.test:5432 *.a.test"), Deny: rules(t, "x.a.test y.a.test:80")}
	for name, want := range map[string]bool{"db.test": true, "y.a.test": true, "x.a.test": false, "other.test": false} {
		if got := p.CheckLookup(Host{Name: name}); got.Allowed != want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestLoopbackNeedsAHostPort(t *testing.T) {
	p := Policy{Mode: Open, Allow: rules(t, "127.0.0.1:*"), HostPorts: []uint16{5432}}
	for _, host := range []string{"localhost", "127.0.0.1", "::1"} {
		if got := p.Check(host, 5432); !got.Allowed {
			t.Errorf("%s: %s", host, got)
		}
		if got := p.Check(host, 6379); got.Allowed || got.Fix.String() != "--host-port 6379" {
			t.Errorf("%s: %+v", host, got)
		}
	}
}
