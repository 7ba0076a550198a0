package importer

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// splitHost takes HOST or HOST:PORT. An IPv6 address has a port only after brackets, and is returned in them.
func splitHost(rule string) (host, port string) {
	host = rule
	i := strings.LastIndexByte(rule, ':')
	if i > strings.LastIndexByte(rule, ']') && (strings.Count(rule, ":") == 1 || rule[0] == '[') {
		host, port = rule[:i], rule[i+1:]
	}
	if addr, _ := netip.ParseAddr(host); addr.Is6() {
		host = "[" + host + "]"
	}
	return host, port
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || addr.IsLoopback()
}

// allowHost allows every port of a host that names none.
func (d *draft) allowHost(rule, from string) {
	from += " " + rule
	host, port := splitHost(rule)
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case rule == "*":
		d.Network.Mode = profiles.NetworkOpen
	case isLoopback(host) && err == nil && number > 0:
		d.Network.HostPorts = append(d.Network.HostPorts, uint16(number))
	case isLoopback(host):
		d.note(from, "the host's loopback is reached port by port; list them in network.hostPorts")
	case port == "":
		d.addGrant(&d.Network.Allow, "allow-host", host+":*", from)
	default:
		d.addGrant(&d.Network.Allow, "allow-host", rule, from)
	}
}

func (d *draft) denyHost(rule, from string) {
	from += " " + rule
	host, port := splitHost(rule)
	switch {
	case d.overLimit(1):
	case host == "*" && (port == "" || port == "*"):
		d.deniesAllHosts = true
	case host == "*":
		d.deniedPorts, d.deniedLoopback = append(d.deniedPorts, source{port, from}), append(d.deniedLoopback, port)
	case isLoopback(host):
		d.deniedLoopback = append(d.deniedLoopback, port)
	default:
		d.rules-- // addRestriction counts it
		d.addRestriction(&d.Network.Deny, "deny-host", rule, from)
	}
}

// applyNetworkDenials applies the denials that network.deny cannot hold: of every host,
// of a port on every host, and of the host's loopback.
func (d *draft) applyNetworkDenials() {
	network := &d.Network
	if d.deniesAllHosts {
		network.Mode, network.Allow, network.HostPorts = profiles.NetworkNone, nil, nil
	}
	network.HostPorts = slices.DeleteFunc(network.HostPorts, func(port uint16) bool {
		return slices.ContainsFunc(d.deniedLoopback, func(denied string) bool {
			return denied == "" || denied == "*" || denied == strconv.Itoa(int(port))
		})
	})
	for _, port := range d.deniedPorts {
		if network.Mode == profiles.NetworkOpen {
			d.cannotImport(port.from, "an open network cannot close one port")
		}
		for _, rule := range network.Allow {
			if d.overLimit(0) {
				return
			}
			host, _ := splitHost(rule)
			d.addRestriction(&network.Deny, "deny-host", host+":"+port.value, port.from)
		}
	}
	// Its own network is open, and only a list of hosts narrows that unasked.
	if d.Extends == "contained" && network.Mode == "" && len(network.Allow) == 0 {
		network.Mode = profiles.NetworkNone
	}
}
