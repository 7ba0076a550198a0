package profiles

import (
	"fmt"
	"strings"
	"testing"
)

func networkOutline(p *Profile) string {
	words := []string{string(p.Network)}
	for _, r := range p.Allow {
		words = append(words, "+"+r.Text)
	}
	for _, r := range p.Deny {
		words = append(words, "-"+r.Text)
	}
	for _, n := range p.HostPorts {
		words = append(words, fmt.Sprint("host:", n))
	}
	for _, n := range p.Publish {
		words = append(words, fmt.Sprint("publish:", n))
	}
	if p.Route != RouteAuto {
		words = append(words, string(p.Route))
	}
	return strings.Join(words, " ")
}

func networkFile(members string) string { return `{"network": {` + members + `}}` }

// networkFlags reads NAME=VALUE words.
func networkFlags(text string) (flags []Flag) {
	for word := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(word, "=")
		flags = append(flags, Flag{name, value})
	}
	return flags
}

func TestNetworkLayers(t *testing.T) {
	for _, c := range []struct{ profile, settings, project, flags, want string }{
		{flags: "allow-host=a.test", want: "allow +a.test"},
		{flags: "allow-host=a.test net=open", want: "open +a.test"},
		{flags: "deny-host=a.test host-port=1 host-port=1 publish=2", want: "none -a.test host:1 publish:2"},
		{profile: "contained", flags: "allow-host=a.test", want: "allow +a.test"},
		{profile: "ci", flags: "allow-host=a.test net-route=loopback", want: "allow +@registries +a.test loopback"},
		{profile: "ci", flags: "net=none", want: "none +@registries"},
		{settings: `"allow": ["a.test"], "hostPorts": [1]`, flags: "allow-host=b.test allow-host=a.test host-port=2", want: "allow +a.test +b.test host:1 host:2"},
		{settings: `"mode": "none", "allow": ["a.test"]`, want: "none +a.test"},
		{settings: `"mode": "none", "allow": ["a.test"]`, flags: "net=allow", want: "allow +a.test"},

		// Another profile takes only restrictions from the two files.
		{profile: "read-only", settings: `"allow": ["a.test"], "deny": ["b.test"], "hostPorts": [1], "publish": [2]`, want: "none -b.test"},
		{profile: "ci", settings: `"mode": "open", "allow": ["a.test"]`, want: "allow +@registries"},
		{profile: "contained", settings: `"mode": "allow", "allow": ["a.test", "10.0.0.0/8", "@registries"]`, want: "allow +a.test"},
		{profile: "contained", project: `"mode": "allow", "allow": ["a.test"]`, want: "allow"},

		// A project needs no trust to restrict, or to repeat.
		{settings: `"mode": "open"`, project: `"mode": "none", "deny": ["a.test"], "route": "veth"`, want: "none -a.test veth"},
		{settings: `"allow": ["a.test"], "publish": [2]`, project: `"allow": ["a.test"], "publish": [2]`, want: "allow +a.test publish:2"},
		{settings: `"mode": "none", "allow": ["a.test"]`, project: `"allow": ["a.test"]`, want: "none +a.test"},
	} {
		w := newWorld(t, files{settingsPath: networkFile(c.settings), projectPath: networkFile(c.project)})
		p := w.load(c.profile, networkFlags(c.flags)...)
		if got := networkOutline(p); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
		w.write(files{minePath: string(p.Show()), settingsPath: "{}", projectPath: "{}"})
		if got := networkOutline(w.load("mine")); got != c.want {
			t.Errorf("%+v: shown and loaded again, got %q", c, got)
		}
	}
}

func TestShowLeavesOutAListThatTheHostsNetworkIgnores(t *testing.T) {
	w := newWorld(t, nil)
	w.write(files{minePath: string(w.load("ci", Flag{"net", "host"}).Show())})
	if got := networkOutline(w.load("mine")); got != "host" {
		t.Errorf("got %q", got)
	}
}

func TestAProjectNeedsTrustForTheNetwork(t *testing.T) {
	for _, c := range []struct{ settings, project, widens, trusted string }{
		{``, `"allow": ["a.test"]`, "network.allow a.test", "allow +a.test"},
		{`"mode": "open"`, `"mode": "open", "allow": ["10.0.0.1"]`, "network.allow 10.0.0.1", "open +10.0.0.1"},
		{`"mode": "allow"`, `"mode": "open"`, "network.mode open", "open"},
		{``, `"hostPorts": [5432]`, "network.hostPorts 5432", "none host:5432"},
		{`"hostPorts": [80]`, `"publish": [3000]`, "network.publish 3000", "none host:80 publish:3000"},
	} {
		w := newWorld(t, files{settingsPath: networkFile(c.settings), projectPath: networkFile(c.project)})
		w.refuses(w.request(""), "is not trusted", c.widens)
		w.trust()
		if got := networkOutline(w.load("")); got != c.trusted {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestNetworkMistakes(t *testing.T) {
	w := newWorld(t, nil)
	for flags, want := range map[string]string{
		"net=host allow-host=a.test": "has no allow list", "net=none allow-host=a.test": "has no allow list",
		"deny-host=a.test/x": "write a.test", "host-port=65536": "is not a port", "net-route=tun": "loopback",
	} {
		w.refuses(w.request("", networkFlags(flags)...), want)
	}
	w.write(files{minePath: networkFile(`"mode": "host",` + "\n" + `"allow": ["a.test"]`)})
	w.refuses(w.request("mine"), "mine.json:2", "has no allow list")
}
