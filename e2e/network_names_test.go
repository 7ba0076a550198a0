//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// addressesOf prints a line for each name, with what getaddrinfo gives.
func addressesOf(names string) string {
	return `for name in ` + names + `; do echo $(getent ahosts $name | sed -n 's/ *STREAM.*//p'); done; `
}

func TestOpenNetworkGivesRealAddresses(t *testing.T) {
	online(t, func(w *netWorld) {
		w.setName("alias.test", "api.test")
		w.setName("mixed.test", lanIPv4, publicIPv4)
		w.setName("own.test", ownIPv4)
		w.setName("link.test", linkLocalIPv4)
		w.setName("nat64.test", nat64IPv6)
		w.inside(addressesOf("api.test alias.test mixed.test v6.test lan.test own.test link.test nat64.test gone.test")+
			webGet+"https://v6.test", "--net", "open").succeeds().
			prints(publicIPv4 + "\n" + publicIPv4 + "\n" + publicIPv4 + "\n" + publicIPv6 +
				"\n198.18.0.1\n198.18.0.2\n198.18.0.3\n198.18.0.4\n198.18.0.5\n[" + publicIPv6 + "]:443\n")

		// Under an allow list an address stands for its name, and nothing is asked until a connection is made.
		w.expect(&w.queries, "api.test", true)
		w.inside(addressesOf("api.test"), "--allow-host", "api.test").succeeds().prints("198.18.0.1\n")
		w.expect(&w.queries, "", false)

		// The two names share an address, and the rule holds for one only, whichever was resolved last.
		w.inside(addressesOf("api.test other.test")+webGet+"other.test:8080 api.test:8080",
			"--net", "open", "--deny-host", "api.test:8080").
			fails().prints("198.18.0.1\n" + publicIPv4 + "\n" + publicIPv4 + ":8080\n").says("api.test:8080: denied by")
		w.inside(webGet+"second.test second.test:8080", "--net", "open", "--deny-host", secondIPv4+":8080").
			fails().prints(secondIPv4 + ":80\n").says("second.test:8080: denied by " + secondIPv4)
	})
}

func TestOpenNetworkTriesANamesOtherAddresses(t *testing.T) {
	online(t, func(w *netWorld) {
		const dead = "192.0.2.99"
		w.ip("route add unreachable " + dead + "\n")
		w.setName("dual.test", dead, lanIPv4, publicIPv6)
		w.setName("down.test", dead)
		w.inside(addressesOf("dual.test")+webGet+"dual.test down.test", "--net", "open").
			fails().prints(dead + "\n[" + publicIPv6 + "]:80\n").says("could not connect to down.test:80")
	})
}

func TestOpenNetworkGuardsAgainstRebinding(t *testing.T) {
	online(t, func(w *netWorld) {
		p, resume := w.startWaiting(webGet+"api.test; read _; "+webGet+"--resolve api.test:80:"+publicIPv4+" api.test; "+webGet+"api.test",
			"--net", "open")
		p.await("\n")
		w.setName("api.test", lanIPv4)
		resume()
		p.wait().fails().prints(publicIPv4 + ":80\n" + publicIPv4 + ":80\n").says("api.test:80: " + lanIPv4 + " is a private address")
	})
}

func TestOpenNetworkGivesACompanyProxyTheName(t *testing.T) {
	online(t, func(w *netWorld) {
		var asked []string
		w.serveCompanyProxy(&asked)
		w.env = append(w.env, "ALL_PROXY=http://me:hunter%2F2@"+companyAddress)
		// Behind a proxy a lookup has one second, which a busy machine can miss.
		var o outcome
		w.eventually(func() bool {
			o = w.inside(addressesOf("api.test other.test intranet.test")+webGet+"api.test/a other.test/b intranet.test/c", "--net", "open")
			return !strings.HasPrefix(o.stdout, "198.18.0.1\n")
		}, func() string { return o.stdout })
		o.succeeds().prints(publicIPv4 + "\n198.18.0.1\n198.18.0.2\n" +
			"proxied http://api.test/a\nproxied http://other.test/b\nproxied http://intranet.test/c\n")
		w.replace("/etc/resolv.conf", "nameserver 127.0.0.1\n")
		w.inside(webGet+"https://api.test", "--net", "open").succeeds().prints(secondIPv4 + ":443\n")
	})
}
