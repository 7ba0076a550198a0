//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/network/proxy"
)

// echoPlainly hides the socket from io.Copy, which would hold a pipe for each connection.
func echoPlainly(conn *net.TCPConn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 64))
}

func TestNetworkCarriesAnyProtocol(t *testing.T) {
	online(t, func(w *netWorld) {
		w.outside(func() {
			w.serveTCP(":25", greetAndEcho)
			w.serveTCP(":7", func(conn *net.TCPConn) {
				size, _ := io.Copy(io.Discard, conn)
				_, _ = fmt.Fprintln(conn, size)
			})
		})
		flags := allowHosts("api.test:*")
		// The client sends nothing until the server has spoken.
		p, resume := w.startWaiting("head -n1 | probe tcp-talk api.test:25", flags...)
		p.await("hello\n")
		resume()
		p.wait().succeeds().prints("hello\n\n")
		// The server answers only after the client's half-close.
		w.inside("head -c 20000000 /dev/zero | probe tcp-talk api.test:7", flags...).succeeds().prints("20000000\n")
		w.inside("head -c 5000000 /dev/urandom >sent; probe tcp-talk api.test:25 <sent | tail -c +7 | cmp - sent",
			flags...).succeeds()
	})
}

func TestNetworkHoldsAThousandConnections(t *testing.T) {
	online(t, func(w *netWorld) {
		w.outside(func() { w.serveTCP(":7", echoPlainly) })
		w.inside("probe tcp-echoes api.test:7 1000", "--allow-host", "api.test:7").succeeds().prints("1000\n")
	})
}

func TestNetworkFloodGetsRefusals(t *testing.T) {
	online(t, func(w *netWorld) {
		w.outside(func() { w.serveTCP(":7", echoPlainly) })
		flags := allowHosts("api.test", publicIPv4+":7")
		w.inside(fmt.Sprintf("probe tcp-echoes %s:7 %d", publicIPv4, proxy.MaxConnections+200), flags...).
			fails().says("connections at once")

		p, resume := w.startWaiting("probe dns-flood wild.test 3000 && probe tcp-knocks "+publicIPv4+
			" 3000 && "+webGet+"api.test; echo over; read _; exit 1", flags...)
		p.await("over\n")
		_, peak, _ := strings.Cut(w.read(fmt.Sprintf("/proc/%d/status", p.Process.Pid)), "VmHWM:")
		if kB, err := strconv.Atoi(strings.Fields(peak)[0]); err != nil || kB > 40<<10 {
			w.t.Errorf("the supervisor grew to %d kB (%v)", kB, err)
		}
		resume()
		ended := p.wait().exits(1).prints("0\n" + publicIPv4 + ":80\nover\n").says("n0.wild.test").says("more")
		ended.check(strings.Count(ended.stderr, "\n") < 30, "a short report")
		w.expect(&w.queries, "wild.test", false)
	})
}

func TestNetworkLaunchesInARowLeaveNothing(t *testing.T) {
	online(t, func(w *netWorld) {
		// Other tests' mounts go when their folders do.
		state := "ip -o link; ip -4 route; ss -Hltun; cat /etc/resolv.conf /etc/hosts; ls -A\n" +
			"grep -v ' " + base + "/w' /proc/self/mounts; grep -F " + w.dir + " /proc/self/mounts"
		before := w.host(state).stdout
		launches := 200
		if w.uid == 0 {
			launches = 20
		}
		for range launches {
			w.cordon("--allow-host", "api.test", "--", "curl", "-fsS", "http://api.test").
				succeeds().prints(publicIPv4 + ":80\n")
		}

		ended := make(chan struct{})
		w.outside(func() {
			w.serveTCP(":25", func(conn *net.TCPConn) {
				greetAndEcho(conn)
				close(ended)
			})
		})
		p, _ := w.startWaiting("probe tcp-talk api.test:25",
			"--allow-host", "api.test:25", "--publish", "3000", "--host-port", "4000")
		p.await("hello")
		w.must(p.Process.Kill())
		p.wait().exits(-1)
		<-ended
		w.host(state).prints(before)
	})
}
