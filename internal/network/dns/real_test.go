package dns

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cordon/cordon/internal/network/policy"
)

func lookupOf(list string) (found Lookup) {
	for text := range strings.FieldsSeq(list) {
		found.All = append(found.All, netip.MustParseAddr(text))
	}
	found.Public = found.All
	return found
}

func TestNamesThatShareAnAddressFallBackOnlyToWhatAllHave(t *testing.T) {
	var r realAddresses
	for _, step := range []struct{ name, has, given, destination string }{
		{"a", "192.0.2.2 192.0.2.1 2001:db8::1", "[192.0.2.2 192.0.2.1]", "{a [192.0.2.1 192.0.2.2 2001:db8::1]}"},
		{"a", "192.0.2.1 192.0.2.3 2001:db8::1", "[192.0.2.1 192.0.2.3]", "{a [192.0.2.1 192.0.2.3 2001:db8::1]}"},
		{"b", "192.0.2.1 192.0.2.9 2001:db8::1", "[192.0.2.1 192.0.2.9]", "{b [192.0.2.1 2001:db8::1]}"},
		{"b", "192.0.2.1 192.0.2.9", "[192.0.2.1 192.0.2.9]", "{b [192.0.2.1]}"},
	} {
		given := r.handOut(step.name, lookupOf(step.has))
		to, _ := r.destination(netip.MustParseAddr("192.0.2.1"))
		if fmt.Sprint(given) != step.given || fmt.Sprint(to) != step.destination {
			t.Errorf("%+v: got %v and %v", step, given, to)
		}
	}
	exclusive := lookupOf("192.0.2.1 192.0.2.4")
	exclusive.Exclusive = true
	if given := r.handOut("c", exclusive); fmt.Sprint(given) != "[192.0.2.4]" {
		t.Errorf("c got %v", given)
	}
}

func TestRealAddressesAreBounded(t *testing.T) {
	r, _ := newResponder(t)
	next := netip.MustParseAddr("2001:db8::")
	r.lookup = func(policy.Host) (found Lookup) {
		for range 2 * maxRecords {
			next = next.Next()
			found.Public = append(found.Public, next)
		}
		return found
	}
	longest := strings.Repeat(strings.Repeat("a", 60)+".", 4) + "a.ok.test."
	for range MaxNames / maxRecords {
		var reply dnsmessage.Message
		packed := r.Answer(query(t, longest, dnsmessage.TypeAAAA))
		if err := reply.Unpack(packed); err != nil || len(packed) > 512 || len(reply.Answers) != maxRecords {
			t.Fatalf("%d bytes, %d answers, %v", len(packed), len(reply.Answers), err)
		}
	}
	if addr, _ := ask(t, r, "more.ok.test.", dnsmessage.TypeA); addr.String() != "198.18.0.1" {
		t.Errorf("one more: %s", addr)
	}
}

func TestASlowLookupHoldsUpNoOther(t *testing.T) {
	r, _ := newResponder(t)
	release := make(chan struct{})
	defer close(release)
	r.lookup = func(host policy.Host) Lookup {
		if host.Name == "slow.ok.test" {
			<-release
		}
		return Lookup{}
	}
	server, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	go r.ServeUDP(server)
	client, err := net.Dial("udp", server.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	for _, name := range []string{"slow.ok.test.", "quick.ok.test."} {
		if _, err := client.Write(query(t, name, dnsmessage.TypeA)); err != nil {
			t.Fatal(err)
		}
	}
	reply := make([]byte, 512)
	if _, err := client.Read(reply); err != nil || !strings.Contains(string(reply), "quick") {
		t.Errorf("%q, %v", reply, err)
	}
}
