//go:build e2e

package e2e

import (
	"net/http"
	"testing"
)

func TestNetworkGuardsAddresses(t *testing.T) {
	online(t, func(w *netWorld) {
		w.serveHTTP(w.listen(":80"), http.HandlerFunc(replyWithLocalAddress))
		w.setName("alias.test", "evil.test")
		w.onEachRoute(func() {
			for addr, cause := range map[string]string{
				lanIPv4: "a private address", lanIPv6: "a private address",
				sharedIPv4: "a private address", linkLocalIPv4: "a link-local address",
				ownIPv4: "this host's own address", ownIPv6: "this host's own address",
				"127.0.0.1": "a loopback address", "::1": "a loopback address",
				nat64IPv6: lanIPv4 + " is a private", sixToFourIPv6: lanIPv4 + " is a private",
				"::ffff:" + lanIPv4: lanIPv4 + " is a private",
			} {
				w.setName("evil.test", addr)
				w.refusedUntilFixed(webGet+"evil.test", cause, "--allow-host", "evil.test")
			}
			w.setName("evil.test", lanIPv4)
			w.refusedUntilFixed(webGet+"alias.test", "a private address", "--net", "open").prints(lanIPv4 + ":80\n")
			for _, literal := range []string{
				lanIPv4, "0x0a090001", "[::ffff:" + lanIPv4 + "]", "[" + nat64IPv6 + "]", "[" + lanIPv6 + "]", ownIPv4,
			} {
				w.refusedUntilFixed(webGet+literal, "cordon: refused to connect", "--net", "open")
			}
			w.refusedUntilFixed(webGet+lanIPv4, "a private address", allowHosts("0.0.0.0/0")...)
			w.inside(webGet+"lan.test", allowHosts("lan.test", "10.9.0.0/16")...).succeeds()
			w.inside(webGet+"localhost", "--net", "open").fails()
		})
	})
}

func TestNetworkGuardsAgainstRebinding(t *testing.T) {
	online(t, func(w *netWorld) {
		w.onEachRoute(func() {
			w.setName("api.test", lanIPv4, publicIPv4)
			p, resume := w.startWaiting(webGet+"api.test; read _; "+webGet+"api.test", "--allow-host", "api.test")
			p.await("\n")
			w.setName("api.test", lanIPv4)
			resume()
			p.wait().fails().prints(publicIPv4 + ":80\n").says(lanIPv4 + " is a private address")
		})
	})
}

func TestNetworkSendsNoQueryForADeniedName(t *testing.T) {
	online(t, func(w *netWorld) {
		w.replace("/etc/resolv.conf", "nameserver "+nameServer+"\nsearch secret.test\noptions ndots:5\n")
		const script = "getent hosts secret.wild.test; " + webGet + "secret.wild.test gone.test api.test"
		w.onEachRoute(func() {
			w.inside(script, allowHosts("api.test", "gone.test")...).succeeds()
			w.inside(script, "--net", "open", "--deny-host", "*.wild.test").succeeds()
			w.expect(&w.queries, "secret", false)
			w.inside(script, allowHosts("api.test", "*.wild.test")...).succeeds()
			w.expect(&w.queries, "secret.wild.test.", true)
		})
		// A query that is addressed to the real server stops at the gateway too.
		const query = `printf '\0\35\0\1\1\0\0\1\0\0\0\0\0\0\6secret\4test\0\0\1\0\1' | probe tcp-talk ` +
			nameServer + ":53"
		w.inside(query, "--allow-host", nameServer+":*").succeeds().shows("secret")
		w.expect(&w.queries, "secret", false)
	})
}

func TestNetworkChecksTheNameThatAClientClaims(t *testing.T) {
	online(t, func(w *netWorld) {
		w.onEachRoute(func() {
			for _, script := range []string{
				webGet + "--connect-to other.test:443:api.test:443 https://other.test",
				webGet + "-H 'Host: other.test' api.test",
			} {
				w.inside(script, "--allow-host", "api.test").fails()
				w.inside(script, "--net", "open", "--deny-host", "other.test").fails().says("denied by other.test")
				w.expect(&w.requests, "other.test", false)
				w.refusedUntilFixed(script, "refused to connect to other.test:", "--allow-host", "api.test")
				w.expect(&w.requests, "other.test", true)
			}
		})
	})
}

func TestNetworkFailsOtherProtocolsAtOnce(t *testing.T) {
	online(t, func(w *netWorld) {
		w.netSysctl("ipv4/ping_group_range", "0 65535")
		for _, act := range []string{
			"udp-send " + publicIPv4 + ":443", "udp-send [" + publicIPv6 + "]:443", "icmp-send " + publicIPv4,
		} {
			w.inside("probe "+act, netHostFlags()...).succeeds()
			w.onEachRoute(func() { w.inside("probe "+act, "--net", "open").fails().says("probe: ") })
		}
		w.inside("probe udp-send 127.0.0.1:443", "--net", "open").succeeds()
	})
}
