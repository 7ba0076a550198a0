package dns

import (
	"net/netip"
	"slices"
	"sync"
)

// maxRecords keeps a reply within the 512 bytes of plain UDP, with the longest name and IPv6 addresses.
const maxRecords = 8

// Lookup is what the host knows of a name.
type Lookup struct {
	// Public are the addresses that the sandbox may be told, and All those that a connection may try.
	Public, All []netip.Addr
	// Exclusive says that connections go by name, so that an address must stand for one name only.
	Exclusive bool
}

// Destination is what an address that the sandbox was given stands for.
type Destination struct {
	// Name is the last that resolved to the address.
	Name string
	// Addrs starts with the address itself, and goes on with those to try if it fails.
	// It is empty for a synthetic address.
	Addrs []netip.Addr
}

// realAddresses remembers the real addresses that were handed out, MaxNames at most.
type realAddresses struct {
	mu    sync.Mutex
	given map[netip.Addr]realAddress
}

type realAddress struct {
	name string
	// shared is set once a second name has had the address.
	shared bool
	// common are the addresses that all those names have.
	common []netip.Addr
}

// handOut returns the addresses to answer with. They are IPv4 if the name has any, since that works in every sandbox,
// and a connection tries the others too.
func (r *realAddresses) handOut(name string, found Lookup) (addrs []netip.Addr) {
	wantIPv4 := slices.ContainsFunc(found.Public, netip.Addr.Is4)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.given == nil {
		r.given = map[netip.Addr]realAddress{}
	}
	for _, addr := range found.Public {
		old, known := r.given[addr]
		isTaken := known && old.name != name
		if addr.Is4() != wantIPv4 || len(addrs) == maxRecords || isTaken && found.Exclusive || !known && len(r.given) == MaxNames {
			continue
		}
		entry := realAddress{name: name, shared: old.shared || isTaken, common: found.All}
		if entry.shared {
			// Otherwise a name that lists another's address could draw that one's connections to a server of its own.
			entry.common = slices.DeleteFunc(slices.Clone(found.All), func(a netip.Addr) bool { return !slices.Contains(old.common, a) })
		}
		r.given[addr] = entry
		addrs = append(addrs, addr)
	}
	return addrs
}

func (r *realAddresses) destination(addr netip.Addr) (Destination, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, known := r.given[addr]
	if !known {
		return Destination{}, false
	}
	others := slices.DeleteFunc(slices.Clone(entry.common), func(a netip.Addr) bool { return a == addr })
	return Destination{entry.name, slices.Insert(others, 0, addr)}, true
}
