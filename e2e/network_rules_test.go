//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/network/policy"
)

func TestNetworkModes(t *testing.T) {
	online(t, func(w *netWorld) {
		const both = webGet + "https://api.test http://second.test:8080"
		const reached = publicIPv4 + ":443\n" + secondIPv4 + ":8080\n"
		for _, flags := range [][]string{nil, {"--net", "none"}, {"--net", "allow"}, {"-p", "ci", "--net", "none"}} {
			w.inside(webGet+"http://api.test || "+webGet+publicIPv4, flags...).fails()
		}
		w.expect(&w.queries, "", false)
		w.expect(&w.requests, "", false)
		w.inside(both, netHostFlags()...).succeeds().prints(reached)
		w.onEachRoute(func() {
			w.inside(both, "--net", "open").succeeds().prints(reached)
			w.inside(both, allowHosts("api.test", "second.test:8080")...).succeeds().prints(reached)
			w.inside(both, "-p", "contained").succeeds().prints(reached)
			w.inside(both, "-p", "contained", "--allow-host", "api.test").fails().prints(publicIPv4 + ":443\n")
		})
		w.inside("env | grep -ci _proxy=", "--net", "open").prints("0\n")
	})
}

func TestNetworkRules(t *testing.T) {
	online(t, func(w *netWorld) {
		w.setName("xn--bcher-kva.test", publicIPv4)
		w.setName("notwild.test", publicIPv4)
		w.onEachRoute(func() {
			for _, c := range []struct{ flags, reaches, refuses string }{
				{
					"--allow-host api.test", "api.test https://api.test API.Test api.test.",
					"api.test:8080 other.test " + publicIPv4,
				},
				{"--allow-host api.test:8080", "api.test:8080", "api.test https://api.test"},
				{"--allow-host api.test:*", "api.test api.test:8080", "other.test:8080"},
				{"--allow-host *.wild.test", "a.wild.test b.a.wild.test", "wild.test notwild.test a.wild.test:8080"},
				{
					"--allow-host API.TEST. --allow-host BÜCHER.test",
					"api.test bücher.test xn--bcher-kva.test", "other.test",
				},
				{
					"--allow-host https://me@api.test/a/b?c --allow-host http://other.test:8080/",
					"https://api.test other.test:8080", "other.test",
				},
				{"--allow-host 192.0.2.0/24", publicIPv4, "api.test " + secondIPv4 + " " + publicIPv4 + ":8080"},
				{
					"--allow-host v6.test --allow-host [2001:db8::/64]:8080", "https://v6.test [" + publicIPv6 + "]:8080",
					"[" + publicIPv6 + "]",
				},
				{
					"--allow-host *.wild.test --allow-host a.wild.test --deny-host A.wild.test.", "b.a.wild.test",
					"a.wild.test",
				},
				{
					"--net open --deny-host api.test:8080 --deny-host 198.51.100.0/24", "api.test v6.test",
					"api.test:8080 second.test " + secondIPv4,
				},
			} {
				flags := strings.Fields(c.flags)
				script := `set -f; for url in ` + c.reaches + " " + c.refuses + `; do ` + webGet +
					`-o /dev/null $url && printf '%s ' $url; done; true`
				w.inside(script, flags...).succeeds().prints(c.reaches + " ")
			}
		})
		// What was refused above is there to be reached.
		w.host(webGet + "wild.test notwild.test other.test:8080 second.test [" + publicIPv6 + "]")
	})
}

func TestNetworkRuleMistakesGetTheRightSpelling(t *testing.T) {
	asEach(t, func(w *world) {
		for rule, fix := range map[string]string{
			"api.test/v1": "write api.test", "git@git.test:r": "write git.test:22", ".wild.test": "write *.wild.test",
			"*": "--net open", "localhost:5432": "--host-port 5432", "@nmp": "@npm",
			"10.9.0.1/16": "write 10.9.0.0/16", "api.test:0": "port",
		} {
			w.inside("touch ran", "--allow-host", rule).refuses(fix)
		}
		w.inside("touch ran", "--net", "none", "--allow-host", "api.test").refuses("has no allow list")
		w.inside("touch ran", append(netHostFlags(), "--allow-host", "api.test")...).refuses("has no allow list")
		w.inside("touch ran", append(netHostFlags(), "--deny-host", "api.test")...).refuses("cannot deny api.test")
		w.host("test ! -e ran")
	})
}

func TestNetworkGroups(t *testing.T) {
	online(t, func(w *netWorld) {
		hosts := map[string][]string{}
		var all []string
		for _, group := range policy.Groups() {
			for _, pattern := range group.Hosts {
				name := strings.Replace(pattern, "*", "sub", 1)
				w.setName(name, publicIPv4)
				hosts[group.Name] = append(hosts[group.Name], name)
				if !slices.Contains(all, name) {
					all = append(all, name)
				}
			}
		}
		script := `curl -s -w '%{stderr}%{http_code} %{url}\n' ` +
			strings.Join(all, " ") + ` other.test 2>&1 >/dev/null | sed -n 's/^200 //p'`
		for name, want := range hosts {
			w.inside(script, "--allow-host", name).succeeds().prints(strings.Join(want, "\n") + "\n")
		}
		w.inside(script, "-p", "ci").succeeds().prints(strings.Join(hosts["@registries"], "\n") + "\n")
		w.inside(script, "-p", "contained", "--deny-host", "@registries").succeeds().
			prints(strings.Join(slices.Concat(hosts["@github:read"], hosts["@opencode"]), "\n") + "\nother.test\n")

		w.env = append(w.env, "GOPROXY=http://other.test")
		w.inside(webGet+"other.test", "-p", "ci").succeeds()
		w.inside(webGet+"other.test", "-p", "contained", "--deny-host", "@registries").fails().says("from $GOPROXY")
	})
}

func TestNetworkRefusalsAreExplained(t *testing.T) {
	online(t, func(w *netWorld) {
		flags := allowHosts("api.test")
		w.refusedUntilFixed(webGet+"https://other.test",
			"cordon: refused to resolve other.test: not on the allow list", flags...)
		w.refusedUntilFixed(webGet+"other.test", "other.test", "-p", "ci")
		w.onEachRoute(func() {
			w.refusedUntilFixed(webGet+"api.test:8080", "cordon: refused to connect to api.test:8080", flags...)
			w.refusedUntilFixed(webGet+"["+publicIPv6+"]", "["+publicIPv6+"]:80", flags...)
			w.inside(webGet+"other.test; true", flags...).succeeds()
			w.inside("exit 3", flags...).exits(3).lacks("cordon:")
			w.inside(webGet+"api.test", "--net", "open", "--deny-host", "api.test").
				fails().says("denied by api.test (flags)").lacks("fix:")
			w.inside(webGet+"gone.test", "--net", "open").fails().
				says("cordon: could not connect to gone.test:80").says("no such host")
			w.inside(webGet+"api.test:81", "--net", "open").fails().
				says("cordon: could not connect to api.test:81").says("connection refused")
		})
	})
}

func TestCheckConnect(t *testing.T) {
	online(t, func(w *netWorld) {
		for _, c := range []struct {
			args string
			code int
			says string
		}{
			{"connect api.test", 1, "denied: connect api.test:443\nrule: the network is off\nfix: --allow-host api.test\n"},
			{
				"--allow-host api.test connect http://API.test/x", 0,
				"allowed: connect api.test:80\nrule: allowed by api.test (flags)\n",
			},
			{"--allow-host api.test connect api.test:22", 1, "fix: --allow-host api.test:22\n"},
			{"-p contained connect other.test:22", 0, "the network is open"},
			{"-p contained --deny-host *.test connect other.test", 1, "denied by *.test"},
			{"-p contained connect " + lanIPv4, 1, "fix: --net open --allow-host " + lanIPv4 + ":443\n"},
			{"-p contained connect " + ownIPv4, 1, "this host's own address"},
			{"connect http://localhost:5432/", 1, "fix: --host-port 5432\n"},
			{"--host-port 5432 connect [::1]:5432", 0, "it is a host port"},
			{strings.Join(netHostFlags(), " ") + " connect " + lanIPv4, 0, "the network mode is host"},
		} {
			w.cordon(append([]string{"check"}, strings.Fields(c.args)...)...).exits(c.code).shows(c.says)
		}
		w.cordon("check", "connect", "*.wild.test").refuses("more than one destination")
		w.expect(&w.queries, "", false)
	})
}
