//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

func TestNetworkChecksEveryRequest(t *testing.T) {
	online(t, func(w *netWorld) {
		w.write("body", strings.Repeat("a", 100_000))
		w.onEachRoute(func() {
			// The loopback proxy takes one plain request for each connection, and any number in a tunnel.
			for _, how := range []string{"", "--proxytunnel", `--proxy "${ALL_PROXY:+socks5h://${ALL_PROXY#*//}}"`} {
				script := ""
				for _, first := range []string{
					"", "--http2", "-d @body", "-d @body -H Transfer-Encoding:chunked", "-d @body -H Expect:100-continue",
				} {
					script += fmt.Sprintf("%s %s %s api.test --next -f %[2]s -H Host:other.test api.test; ",
						webGet, how, first)
				}
				const answer = publicIPv4 + ":80\n"
				w.inside(script, allowHosts("api.test")...).fails().
					prints(strings.Repeat(answer, 5)).says("--allow-host other.test")
				w.expect(&w.requests, "other.test", false)
				w.inside(script, allowHosts("api.test", "other.test")...).succeeds().prints(strings.Repeat(answer, 10))
				w.expect(&w.requests, "other.test", true)
			}
		})
		w.inside(webGet+"-o /dev/null -o /dev/null -w '%{num_connects}' api.test api.test", allowHosts("api.test")...).
			succeeds().prints("10")
	})
}

func TestNetworkWebSocketRealClients(t *testing.T) {
	online(t, func(w *netWorld) {
		w.web.Handle("/echo", websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }})
		w.web.HandleFunc("/declines", func(http.ResponseWriter, *http.Request) {})
		const node = `node --no-warnings --experimental-websocket -e 'const s = new WebSocket("ws://api.test/echo")
s.onopen = () => s.send("GET / HTTP/1.1"); s.onmessage = m => { console.log(m.data); s.close() }'`
		w.inside(node, allowHosts("api.test")...).succeeds().prints("GET / HTTP/1.1\n")

		const declined = webGet +
			"-H Connection:Upgrade -H Upgrade:websocket api.test/declines --next -f -H Host:other.test api.test"
		w.refusedUntilFixed(declined, "refused to connect to other.test:80", allowHosts("api.test")...)
	})
}

// abandoning closes connections of every kind whose far ends never close. With
// TCP_LINGER2 the kernel forgets each in a second, not a minute. One more is only half closed.
const abandoning = `import os, socket, sys
def connect(port):
    proxy = os.environ.get("ALL_PROXY")
    if not proxy:
        return socket.create_connection(("api.test", port))
    s = socket.create_connection(("127.0.0.1", int(proxy.split(":")[2])))
    s.sendall(b"\5\1\0\5\1\0\3\10api.test" + port.to_bytes(2, "big"))
    s.recv(12, socket.MSG_WAITALL)
    return s
server = socket.create_server(("127.0.0.1", 3000))
patient = connect(8)
patient.shutdown(socket.SHUT_WR)
clients = [connect(7) for _ in range(50)] + [socket.create_connection(("127.0.0.1", 4000)) for _ in range(50)]
for s in clients:
    s.recv(1)
print("listening", flush=True)
held = [server.accept() for _ in range(50)]
print("connected", flush=True)
sys.stdin.readline()
for s in clients:
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)
    s.close()
print(patient.recv(9).decode())
`

func TestNetworkReleasesAbandonedConnections(t *testing.T) {
	for _, route := range []string{"veth", "loopback"} {
		t.Run(route, func(t *testing.T) {
			online(t, func(w *netWorld) { w.releasesAbandonedConnections(route) })
		})
	}
}

func (w *netWorld) releasesAbandonedConnections(route string) {
	released := make(chan struct{})
	neverClose := func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "x") // the client waits for it
		<-w.t.Context().Done()
	}
	w.serveTCP("127.0.0.1:4000", neverClose)
	w.outside(func() {
		w.serveTCP(":7", neverClose)
		w.serveTCP(":8", func(conn *net.TCPConn) {
			<-released
			_, _ = io.WriteString(conn, "late") // the client prints it
		})
	})
	w.netSysctl("ipv4/tcp_fin_timeout", "1")
	w.write("abandon.py", abandoning)
	p, resume := w.startWaiting("python3 abandon.py", "--net-route", route,
		"--allow-host", "api.test:*", "--host-port", "4000", "--publish", "3000")
	descriptors := func() int {
		entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))
		w.must(err)
		return len(entries)
	}
	p.await("listening")
	var visitors []net.Conn
	for range 50 {
		conn, err := net.Dial("tcp", "127.0.0.1:3000")
		w.must(err)
		visitors = append(visitors, conn)
	}
	p.await("connected")
	if descriptors() < 300 {
		w.t.Fatalf("150 connections take only %d descriptors", descriptors())
	}
	for _, conn := range visitors {
		w.must(conn.Close())
	}
	resume()
	w.eventually(func() bool {
		return descriptors() < 50
	}, func() string { return fmt.Sprint(descriptors(), " descriptors are held") })
	close(released)
	p.wait().succeeds().shows("\nlate\n")
}

// The gateway redirects them all to one port, where only another source port can tell them apart.
func TestNetworkTakesOneSourcePortToSeveralServers(t *testing.T) {
	online(t, func(w *netWorld) {
		w.outside(func() {
			for _, port := range []string{"7", "8", "9"} {
				w.serveTCP(":"+port, func(conn *net.TCPConn) {
					_, _ = io.WriteString(conn, port) // the client prints it
					<-w.t.Context().Done()
				})
			}
		})
		w.write("ports.py", `from socket import *
held = {port: socket() for port in (7, 8, 9)}
for port, s in held.items():
    s.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1); s.bind(("", 40000)); s.connect(("api.test", port)); print(s.recv(1).decode())
    if port == 7: s.shutdown(SHUT_WR)`)
		w.inside("python3 ports.py", "--net-route", "veth", "--allow-host", "api.test:*").succeeds().prints("7\n8\n9\n")
	})
}

func TestOwnNameIsLoopback(t *testing.T) {
	online(t, func(w *netWorld) {
		name, err := os.Hostname()
		w.must(err)
		const bind = `python3 -c 'import socket
for name in socket.gethostname(), socket.getfqdn():
    print(socket.create_server((name, 0)).getsockname()[0])'`
		const local = "127.0.0.1 localhost\n127.0.0.7 app.test\n"
		for _, own := range []string{
			"", ownIPv4 + " " + name + ".lan.test " + name + "\n" + strings.Repeat("0.0.0.0 ads.test\n", 100_000),
		} {
			w.replace("/etc/hosts", local+own)
			for _, flags := range []string{
				"", "-p read-only", "--publish 3000", "--allow-host api.test", "-p contained", "-p contained --net none",
			} {
				w.inside(bind, strings.Fields(flags)...).succeeds().prints("127.0.0.1\n127.0.0.1\n")
			}
			w.inside("getent hosts app.test").succeeds().shows("127.0.0.7")
		}
		w.inside(bind, netHostFlags()...).succeeds().prints(ownIPv4 + "\n" + ownIPv4 + "\n")
		w.inside("cat /etc/hosts; true", "--hide", "/etc/hosts").lacks("app.test")
	})
}
