package importer

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/profiles"
)

// codexNetwork narrows an open network by the permissions' table t, and by the feature network_proxy, which Codex lays over it.
func (d *draft) codexNetwork(t, features *table) {
	unconfined := d.Extends == "danger-full-access"
	if d.Network.Mode != profiles.NetworkOpen && !unconfined {
		return
	}
	const key = "network_proxy"
	tables, filtered := []*table{t}, t.has("domains")
	if !features.holdsTable(key) {
		filtered = features.bool(key) || filtered
	} else if proxy := features.table(key); proxy.boolOr("enabled", true) {
		tables, filtered = append(tables, proxy), true
	}
	if unconfined {
		if filtered {
			d.cannotImport(features.path+key, "danger-full-access has no sandbox to filter the network of")
		}
		return
	}
	if filtered {
		d.Network.Mode = profiles.NetworkAllow
	}
	// The later table has the last word on a mode, a domain or a socket.
	domains, sockets := t.table("domains"), t.table("unix_sockets")
	for _, layer := range tables {
		layer.strictExcept("proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp", "allow_upstream_proxy",
			"allow_local_binding",
			"dangerously_allow_non_loopback_proxy", "dangerously_allow_all_unix_sockets")
		switch layer.choice("mode", "limited", "full") {
		case "limited":
			d.readOnlyNetwork = layer.path + `mode = "limited"`
		case "full":
			d.readOnlyNetwork = ""
		}
		if layer != t {
			domains, sockets = domains.overlaidBy(layer.table("domains")), sockets.overlaidBy(layer.table("unix_sockets"))
		}
	}
	if t.holdsTable("mitm") && len(t.table("mitm").keys()) > 0 {
		d.cannotImport(t.path+"mitm", "its hooks are not converted; write them as network.requests and secrets with hosts")
	}
	t.strictExcept("mitm") // as true or false, it only serves the mode
	d.codexDomains(domains)
	d.codexSockets(sockets)
	if d.Network.Mode == profiles.NetworkAllow && len(d.Network.Allow) == 0 {
		d.Network.Mode = profiles.NetworkNone
	}
}

// limitToReading turns each allowed host into a rule for the methods of Codex's limited mode: GET, HEAD and OPTIONS.
func (d *draft) limitToReading() {
	network, from := &d.Network, d.readOnlyNetwork
	switch {
	case from == "":
		return
	case network.Mode == profiles.NetworkOpen:
		d.cannotImport(from, "a request rule names its hosts, so it cannot cover an open network; list the domains")
	case len(network.Allow) > policy.MaxRequestRules:
		d.cannotImport(from, fmt.Sprintf("a profile takes %d request rules", policy.MaxRequestRules))
		return
	case len(network.HostPorts) > 0:
		d.note(from, "requests to the host's loopback cannot be limited, so its ports are left out")
	}
	for _, host := range network.Allow {
		d.addGrant(&network.Requests, "allow-request", "GET,OPTIONS "+host+"/*", from)
	}
	network.Allow, network.HostPorts = nil, nil
}

func (d *draft) codexDomains(t *table) {
	from := strings.TrimSuffix(t.path, ".")
	for _, pattern := range t.keys() {
		add, rules := d.denyHost, []string{pattern}
		if t.choice(pattern, "allow", "deny") == "allow" {
			add = d.allowHost
		}
		if apex, ok := strings.CutPrefix(pattern, "**."); ok {
			rules = []string{apex, "*." + apex}
		}
		for _, rule := range rules {
			add(rule, from)
		}
	}
}

func (d *draft) codexSockets(t *table) {
	var allowed, denied []source
	for _, key := range t.keys() {
		path := source{d.normalizePath(key), strings.TrimSuffix(t.path, ".") + " " + key}
		if t.choice(key, "allow", "deny", "none") == "allow" {
			allowed = append(allowed, path)
		} else {
			denied = append(denied, path)
		}
	}
	for _, path := range allowed {
		d.grant(&d.Filesystem.Sockets, "socket", path)
	}
	for _, path := range denied {
		if !d.overLimit(1) && d.withinAny(path.value, allowed) {
			d.cannotImport(path.from, "a profile allows all the sockets in a folder or none")
		}
	}
}
