//go:build e2e

package e2e

import (
	"io"
	"net"
	"net/http"
	"testing"
)

var ownNetworks = [][]string{
	{"--net", "none"}, {"--allow-host", "api.test"}, {"--net", "open"}, {"--net", "open", "--net-route", "loopback"},
}

// greetAndEcho speaks first, and ends only after the client has.
func greetAndEcho(conn *net.TCPConn) {
	_, _ = io.WriteString(conn, "hello\n")
	_, _ = io.Copy(conn, conn)
}

func TestHostPort(t *testing.T) {
	online(t, func(w *netWorld) {
		w.serveHTTP(w.listen("127.0.0.1:80"), http.HandlerFunc(replyWithLocalAddress))
		w.serveTCP("[::1]:5432", greetAndEcho)
		w.serveTCP("127.0.0.1:6379", greetAndEcho)
		for _, mode := range ownNetworks {
			flags := append([]string{"--host-port", "80", "--host-port", "5432"}, mode...)
			w.inside(webGet+"localhost 127.0.0.1 [::1]", flags...).succeeds().
				prints("127.0.0.1:80\n127.0.0.1:80\n127.0.0.1:80\n")
			w.inside("echo a | probe tcp-talk 127.0.0.1:5432 && probe tcp-talk [::1]:5432", flags...).
				succeeds().prints("hello\na\nhello\n")
			w.inside("probe tcp-talk localhost:6379", flags...).fails().says("connection refused")
			w.inside("probe tcp-talk localhost:6379", append(flags, "--host-port", "6379")...).succeeds()
		}
		w.inside("probe tcp-talk localhost:7000", "--host-port", "7000").fails().says("cordon: could not connect to")
	})
}

func TestPublish(t *testing.T) {
	online(t, func(w *netWorld) {
		for i, mode := range ownNetworks {
			p, stop := w.startWaiting("probe tcp-greet "+[]string{"127.0.0.1:3000", "[::1]:3000", ":3000"}[i%3],
				append([]string{"--publish", "3000"}, mode...)...)
			p.await("listening")
			w.host("echo a | probe tcp-talk 127.0.0.1:3000; probe tcp-talk [::1]:3000").prints("inside\na\ninside\n")
			w.exec("probe", "tcp-talk", ownIPv4+":3000").fails().says("connection refused")
			w.inside("touch ran", "--publish", "3000").refuses("port 3000: it is in use")
			stop()
			p.wait().succeeds()
			w.exec("probe", "tcp-talk", "127.0.0.1:3000").fails().says("connection refused")
		}
		w.host("test ! -e ran")

		w.write("page", "served\n")
		p, stop := w.startWaiting("python3 -um http.server 3000 --bind 127.0.0.1 & read _", "--publish", "3000")
		p.await("Serving")
		w.host(webGet + "localhost:3000/page").prints("served\n")
		stop()
		p.wait().succeeds()
	})
}

func TestPublishALowPort(t *testing.T) {
	online(t, func(w *netWorld) {
		if w.uid != 0 {
			w.inside("true", "--publish", "80").refuses("it needs privilege")
			w.netSysctl("ipv4/ip_unprivileged_port_start", "80")
		}
		p, stop := w.startWaiting("probe tcp-greet 127.0.0.1:80 || echo failed", "--publish", "80")
		p.await("\n")
		w.exec("probe", "tcp-talk", "127.0.0.1:80").prints("inside\n")
		stop()
		p.wait().succeeds()
	})
}

func TestPortMistakes(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flag := range []string{"--host-port", "--publish"} {
			w.inside("true", append(netHostFlags(), flag, "3000")...).refuses("no meaning on the host's own network")
			for _, bad := range []string{"0", "65536", "80:8080:1", "80:0", ":80", "http", ""} {
				w.inside("true", flag, bad).refuses("is not a port")
			}
		}
		w.inside("true", "--host-port", "3000", "--publish", "3000").refuses("both a host port and published")
	})
}
