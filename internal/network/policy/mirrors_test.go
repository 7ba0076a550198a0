package policy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func spelt(list []Rule) string {
	var texts []string
	for _, rule := range list {
		texts = append(texts, rule.String())
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

func TestMirrors(t *testing.T) {
	found, ports := Mirrors([]Source{
		{"a variable", []string{"http://10.0.0.5:4873", "https://i.test", "https://a.test", "http://localhost:3000"}},
		{"a file", []string{"https://a.test/", "https://me:pw@f.test", "https://pypi.org/simple"}},
	})
	const want = "10.0.0.5:4873 a.test:443 f.test:443 i.test:443"
	if got := spelt(found); got != want || !slices.Equal(ports, []uint16{3000}) {
		t.Errorf("got %s and %v\nwant %s", got, ports, want)
	}
	if !HasRegistries(rules(t, "@registries")) || HasRegistries(rules(t, "@npm")) {
		t.Error("only @registries stands for the mirrors")
	}
}

func TestMirrorMayBePrivate(t *testing.T) {
	p := Policy{Mode: Allow, Allow: rules(t, "@registries other.test"), Own: []netip.Addr{netip.MustParseAddr("10.0.0.2")}}
	found, _ := Mirrors([]Source{{"$GOPROXY", []string{"https://m.test", "https://proxy.golang.org"}}})
	p.Allow = append(p.Allow, found...)
	for pair, want := range map[string]bool{
		"m.test 10.0.0.1": true, "other.test 10.0.0.1": false, "proxy.golang.org 10.0.0.1": false,
		"m.test 10.0.0.2": false, "m.test 127.0.0.1": false, "m.test 169.254.169.254": false, "m.test 100.100.100.200": false,
	} {
		name, addr, _ := strings.Cut(pair, " ")
		if got := p.CheckResolved(Host{Name: name}, netip.MustParseAddr(addr), 443); got.Allowed != want {
			t.Errorf("%s: %s", pair, got)
		}
	}
}
