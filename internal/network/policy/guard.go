package policy

import (
	"net/netip"
	"slices"
)

// class says why an address is guarded. It reads as the end of a sentence.
type class string

const (
	public      class = ""
	metadata    class = "a cloud metadata address"
	unspecified class = "the unspecified address"
	loopback    class = "a loopback address"
	private     class = "a private address"
	linkLocal   class = "a link-local address"
	multicast   class = "a multicast address"
	reserved    class = "a reserved address"
	own         class = "this host's own address"
)

// The first match decides. The documentation ranges are absent, and so public.
var ranges = []struct {
	prefix string
	class  class
}{
	{"169.254.169.254/32", metadata},
	{"100.100.100.200/32", metadata}, // Alibaba
	{"168.63.129.16/32", metadata},   // Azure, in public space
	{"fd00:ec2::/32", metadata},      // AWS
	{"fd20:ce::254/128", metadata},   // Google
	{"0.0.0.0/8", unspecified},       // Linux connects 0.0.0.0 to loopback
	{"127.0.0.0/8", loopback},
	{"10.0.0.0/8", private},
	{"172.16.0.0/12", private},
	{"192.168.0.0/16", private},
	{"100.64.0.0/10", private}, // CGNAT, and mesh VPNs
	{"169.254.0.0/16", linkLocal},
	{"192.0.0.0/24", reserved},
	{"198.18.0.0/15", reserved}, // the gateway's synthetic addresses
	{"224.0.0.0/4", multicast},
	{"240.0.0.0/4", reserved},
	{"0.0.0.0/0", public},

	{"::/128", unspecified},
	{"::1/128", loopback},
	{"fc00::/7", private},
	{"fec0::/10", private},
	{"fe80::/10", linkLocal},
	{"ff00::/8", multicast},
	{"2001:2::/48", reserved},
	{nat64, public}, // the IPv4 address in it decides
	{"2000::/3", public},
}

const (
	nat64     = "64:ff9b::/96"
	sixToFour = "2002::/16"
	teredo    = "2001::/32"
)

// widestNamingRange keeps 0.0.0.0/0 and ::/0, which people write for "the
// internet", from opening the LAN. fc00::/7 is the widest that may.
const widestNamingRange = 7

func within(prefix string, addr netip.Addr) bool {
	return netip.MustParsePrefix(prefix).Contains(addr)
}

func (p Policy) classify(addr netip.Addr) class {
	found := reserved
	for _, r := range ranges {
		if within(r.prefix, addr) {
			found = r.class
			break
		}
	}
	isAddr := func(a netip.Addr) bool { return AddrHost(a).Addr == addr }
	if (found == public || found == private) && slices.ContainsFunc(p.Own, isAddr) {
		return own
	}
	return found
}

// MayServeCredentials reports whether h is, or leads to, a metadata or link-local
// address. Cloud machines hand out their credentials there.
func (h Host) MayServeCredentials() bool {
	return h.Name == "" && slices.ContainsFunc(reached(h.Addr), func(addr netip.Addr) bool {
		found := Policy{}.classify(addr)
		return found == metadata || found == linkLocal
	})
}

// reached returns addr and the IPv4 addresses that a translator or a tunnel
// would deliver its packets to.
func reached(addr netip.Addr) []netip.Addr {
	b := addr.As16()
	v4 := func(at int) netip.Addr { return netip.AddrFrom4([4]byte(b[at:])) }
	switch {
	case within(nat64, addr):
		return []netip.Addr{addr, v4(12)}
	case within(sixToFour, addr):
		return []netip.Addr{addr, v4(2)}
	case within(teredo, addr):
		return []netip.Addr{addr, v4(4), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})}
	}
	return []netip.Addr{addr}
}
