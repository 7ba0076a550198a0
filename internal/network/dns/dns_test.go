package dns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cordon/cordon/internal/network/policy"
)

func newResponder(t testing.TB) (*Responder, *[]string) {
	t.Helper()
	rule, err := policy.ParseRule("*.ok.test")
	if err != nil {
		t.Fatal(err)
	}
	var refused []string
	return NewResponder(policy.Policy{Mode: policy.Allow, Allow: []policy.Rule{rule}},
		func(name string, verdict policy.Verdict) {
			refused = append(refused, name+" "+verdict.Fix.String())
		}, func(policy.Host) Lookup { return Lookup{} }), &refused
}

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	t.Helper()
	message := dnsmessage.Message{
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}
	packed, err := message.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func ask(t *testing.T, r *Responder, name string, kind dnsmessage.Type) (addr netip.Addr, code dnsmessage.RCode) {
	t.Helper()
	var reply dnsmessage.Message
	if err := reply.Unpack(r.Answer(query(t, name, kind))); err != nil {
		t.Fatal(err)
	}
	for _, answer := range reply.Answers {
		addr = netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A)
	}
	return addr, reply.RCode
}

func TestAnswers(t *testing.T) {
	r, refused := newResponder(t)
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		addr string
		code dnsmessage.RCode
	}{
		{"a.ok.test.", dnsmessage.TypeA, "198.18.0.1", dnsmessage.RCodeSuccess},
		{"b.ok.test.", dnsmessage.TypeA, "198.18.0.2", dnsmessage.RCodeSuccess},
		{"A.oK.test.", dnsmessage.TypeA, "198.18.0.1", dnsmessage.RCodeSuccess},
		{"app.localhost.", dnsmessage.TypeA, "127.0.0.1", dnsmessage.RCodeSuccess},
		{"a.ok.test.", dnsmessage.TypeAAAA, "", dnsmessage.RCodeSuccess},
		{"a.ok.test.", dnsmessage.TypeTXT, "", dnsmessage.RCodeSuccess},
		{"no.test.", dnsmessage.TypeA, "", dnsmessage.RCodeNameError},
		{"no.test.", dnsmessage.TypeTXT, "", dnsmessage.RCodeNameError},
		{"a\r\n.ok.test.", dnsmessage.TypeA, "", dnsmessage.RCodeNameError},
		{"2130706433.", dnsmessage.TypeA, "", dnsmessage.RCodeNameError},
	} {
		want, _ := netip.ParseAddr(c.addr)
		if addr, code := ask(t, r, c.name, c.kind); addr != want || code != c.code {
			t.Errorf("%+v: got %s, %s", c, addr, code)
		}
	}
	if !slices.Equal(*refused, []string{"no.test --allow-host no.test"}) {
		t.Errorf("refused %q", *refused)
	}
	for addr, want := range map[string]string{"198.18.0.2": "b.ok.test", "198.18.0.3": "", "198.18.0.0": "", "::1": ""} {
		if got, ok := r.Destination(netip.MustParseAddr(addr)); got.Name != want || got.Addrs != nil || ok != (want != "") {
			t.Errorf("%s is %v", addr, got)
		}
	}
}

func TestNamesAreBounded(t *testing.T) {
	r, refused := newResponder(t)
	for i := range MaxNames {
		if addr, _ := ask(t, r, fmt.Sprintf("n%d.ok.test.", i), dnsmessage.TypeA); !addr.IsValid() {
			t.Fatalf("name %d has no address", i)
		}
	}
	if _, code := ask(t, r, "more.ok.test.", dnsmessage.TypeA); code != dnsmessage.RCodeRefused || len(*refused) != 1 {
		t.Errorf("one more: %s, %q", code, *refused)
	}
	if addr, _ := ask(t, r, "n0.ok.test.", dnsmessage.TypeA); addr.String() != "198.18.0.1" {
		t.Errorf("the first name moved to %s", addr)
	}
}

func TestResolverOverTCP(t *testing.T) {
	r, _ := newResponder(t)
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go r.ServeTCP(server)
		return client, nil
	}}
	if addrs, err := resolver.LookupHost(t.Context(), "a.ok.test."); !slices.Equal(addrs, []string{"198.18.0.1"}) {
		t.Errorf("got %v, %v", addrs, err)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(query(f, "a.ok.test.", dnsmessage.TypeA))
	f.Add(query(f, "no.test.", dnsmessage.TypeAAAA))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, _ := newResponder(t)
		packed := r.Answer(data)
		if packed == nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(packed); err != nil || len(packed) > 512 || r.Answer(packed) != nil {
			t.Errorf("bad reply %x: %v", packed, err)
		}
		for _, name := range r.names {
			if !r.policy.Load().Check(name, 443).Allowed {
				t.Errorf("%q got an address", name)
			}
		}
	})
}

func TestIPv4AddressesAreMappedForProgramsThatAskOnlyForIPv6(t *testing.T) {
	r, _ := newResponder(t)
	r.MapsIPv4 = func() bool { return true }
	var reply dnsmessage.Message
	if err := reply.Unpack(r.Answer(query(t, "a.ok.test.", dnsmessage.TypeAAAA))); err != nil || len(reply.Answers) != 1 {
		t.Fatal(reply, err)
	}
	mapped := netip.AddrFrom16(reply.Answers[0].Body.(*dnsmessage.AAAAResource).AAAA)
	if plain, _ := ask(t, r, "a.ok.test.", dnsmessage.TypeA); !mapped.Is4In6() || mapped.Unmap() != plain {
		t.Errorf("got %v and %v", mapped, plain)
	}
}
