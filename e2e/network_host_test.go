//go:build e2e

package e2e

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNetworkSurvivesARewrittenResolvConf(t *testing.T) {
	online(t, func(w *netWorld) {
		w.serveDNS("127.0.0.53")
		for _, server := range []string{"127.0.0.53", nameServer} {
			p, resume := w.startWaiting(webGet+"api.test; read _; "+webGet+"other.test",
				allowHosts("api.test", "other.test")...)
			p.await("\n")
			w.replace("/etc/resolv.conf", "nameserver "+server+"\nsearch corp.test\n")
			w.replace("/etc/hosts", "127.0.0.1 localhost\n")
			resume()
			p.wait().succeeds().prints(publicIPv4 + ":80\n" + publicIPv4 + ":80\n")
		}
	})
}

func TestNetworkWithAnyKindOfResolvConf(t *testing.T) {
	online(t, func(w *netWorld) {
		w.serveDNS("127.0.0.1") // where a host with no such file asks
		w.must(unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), os.Mkdir("/run/resolve", 0o755))
		w.replace("/run/resolve/stub.conf", "nameserver 127.0.0.1\n")
		for _, target := range []string{
			"", "../run/resolve/stub.conf", "/run/gone/stub.conf", "/etc/gone/stub.conf", "resolv.conf",
		} {
			w.must(os.RemoveAll("/etc/resolv.conf"))
			if target != "" {
				w.must(os.Symlink(target, "/etc/resolv.conf"))
			}
			w.inside(webGet+"api.test # by "+target, "--allow-host", "api.test").succeeds()
			w.inside("if test -e /etc/resolv.conf; then cat /etc/resolv.conf; fi && "+webGet+"api.test",
				"-p", "contained").succeeds()
		}
		w.must(os.Remove("/etc/hosts"))
		w.inside(webGet+"api.test && getent ahostsv4 localhost", "--allow-host", "api.test").succeeds().shows("127.0.0.1")
	})
}

func TestNetworkUsesTheHostsFile(t *testing.T) {
	online(t, func(w *netWorld) {
		w.replace("/etc/hosts", "127.0.0.1 localhost\n"+secondIPv4+" api.test short\n")
		w.inside(webGet+"api.test short", allowHosts("api.test", "short")...).
			succeeds().prints(secondIPv4 + ":80\n" + secondIPv4 + ":80\n")
		w.inside(`getent ahostsv4 "$(uname -n)"`, "--allow-host", "api.test").succeeds().shows("127.0.0.1")
	})
}

func TestNetworkOnAHostWithOnlyIPv6(t *testing.T) {
	online(t, func(w *netWorld) {
		w.outside(func() { w.serveDNS("[" + publicIPv6 + "]") })
		w.replace("/etc/resolv.conf", "nameserver "+publicIPv6+"\n")
		w.ip("addr del " + ownIPv4 + "/24 dev wan\n")
		w.setName("api.test", publicIPv4, publicIPv6)
		w.inside(webGet+"-4 https://api.test", "--allow-host", "api.test").succeeds().prints("[" + publicIPv6 + "]:443\n")
	})
}

func TestLoopbackRoute(t *testing.T) {
	online(t, func(w *netWorld) {
		flags := []string{"--net-route", "loopback", "--allow-host", "api.test"}
		for _, how := range []string{
			"http://", "https://", "--proxytunnel http://", `-x "socks5h://${ALL_PROXY#*//}" https://`,
		} {
			w.inside(webGet+how+"api.test", flags...).succeeds().shows(publicIPv4)
			w.refusedUntilFixed(webGet+how+"other.test", "cordon: refused to connect to other.test:", flags...)
		}
		w.inside(webGet+"--noproxy '*' api.test || "+webGet+"--noproxy '*' "+publicIPv4,
			append(flags, "--allow-host", publicIPv4)...).fails()
	})
}

// withOneNetworkNamespace runs cordon where the sandbox can be made, and its gateway cannot.
func (w *netWorld) withOneNetworkNamespace(args ...string) outcome {
	const limit = `echo 1 >/proc/sys/user/max_net_namespaces && exec unshare --map-user=1 --map-group=1 cordon "$@"`
	return w.exec(append([]string{"unshare", "--map-root-user", "sh", "-c", limit, "sh"}, args...)...)
}

func TestNetworkFallsBackToTheLoopbackRoute(t *testing.T) {
	online(t, func(w *netWorld) {
		run := func(flags ...string) outcome {
			return w.withOneNetworkNamespace(append([]string{
				"run", "-c", `echo "$HTTPS_PROXY"; ` + webGet + "https://api.test",
			}, flags...)...)
		}
		run("--allow-host", "api.test").succeeds().shows("http://127.0.0.1:").shows(publicIPv4)
		run("--allow-host", "other.test").fails().says("cordon: fix: --allow-host api.test")
		run("--allow-host", "api.test", "--net-route", "veth").refuses("gateway")
	})
}

func TestNetworkOnAKernelWithoutNftables(t *testing.T) {
	online(t, func(w *netWorld) {
		// socket(AF_NETLINK, …, NETLINK_NETFILTER) answers EPROTONOSUPPORT.
		const noNetfilter = `"action": "SCMP_ACT_ERRNO", "errnoRet": 93,
			"args": [{"index": 0, "value": 16, "op": "SCMP_CMP_EQ"}, {"index": 2, "value": 12, "op": "SCMP_CMP_EQ"}]`
		w.onHostWithout(noNetfilter, `"socket"`, "cordon --allow-host api.test -- "+webGet+"https://api.test").
			succeeds().shows(publicIPv4)
		w.onHostWithout(noNetfilter, `"socket"`, "cordon doctor").exits(0).
			shows("by the loopback route: cannot use nftables").shows("modprobe")
	})
}

func TestDoctorReportsTheRoute(t *testing.T) {
	online(t, func(w *netWorld) {
		w.cordon("doctor").exits(0).shows("the veth works")
		w.write("~/.config/cordon/settings.json", `{"network": {"route": "loopback"}}`)
		w.cordon("doctor").exits(0).shows("by the loopback route: your settings select it")
		w.expect(&w.queries, "", false)
	})
}
