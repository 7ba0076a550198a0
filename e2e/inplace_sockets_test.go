//go:build e2e

package e2e

import (
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/profiles"
)

// inPlaceWithScripts puts the scripts of testdata/sockets in the workspace. No host-sockets waiver is needed or given.
func (w *world) inPlaceWithScripts() *engineWorld {
	for _, name := range []string{"behaviour.py", "reach.py"} {
		text, err := os.ReadFile("testdata/sockets/" + name)
		w.must(err)
		w.write(name, string(text))
	}
	r := w.withEngine(profiles.EngineLandlock)
	if waivers := strings.Join(r.waivers, ","); strings.Contains(waivers, "host-sockets") || strings.Contains(waivers, "network") {
		w.t.Fatal("the engine wants these waived:", waivers)
	}
	return r
}

// hasCaller reports whether a connection waits at a listener, and takes it.
func hasCaller(listener net.Listener) bool {
	// A deadline that has passed would keep Accept from looking.
	_ = listener.(interface{ SetDeadline(time.Time) error }).SetDeadline(time.Now().Add(100 * time.Millisecond))
	conn, err := listener.Accept()
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func TestBrokeredSocketsBehaveAsTheKernels(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.inPlaceWithScripts()
		r.run("python3 behaviour.py").succeeds()
		if w.uid == 0 {
			r.run("python3 behaviour.py", "--net", "host").succeeds()
		} else {
			w.host("python3 behaviour.py")
		}
	})
}

func TestBrokeredConnectAfterASendHasBegunTheHandshake(t *testing.T) {
	online(t, func(w *netWorld) {
		w.write("fast.py", `from socket import *
full = create_server(("127.0.0.1", 0), backlog=0)
first, s = create_connection(full.getsockname()), socket()
s.setblocking(False)
try: s.sendto(b"x", MSG_FASTOPEN, full.getsockname())
except BlockingIOError: s.setblocking(True); s.connect_ex(full.getsockname()); print("answered")`)
		w.withEngine(profiles.EngineLandlock).run("python3 fast.py", "--net", "host").succeeds().prints("answered\n")
	})
}

func TestBrokeredSocketsReachNoPortOfTheHosts(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.inPlaceWithScripts()
		w.netSysctl("ipv4/ping_group_range", "0 2147483647")
		w.netSysctl("ipv4/tcp_fastopen", "1")
		local := w.listen("0.0.0.0:7000")
		const script = "python3 reach.py 127.0.0.1 7000; python3 reach.py " + ownIPv4 + " 7000; python3 reach.py " + publicIPv4 + " 80"
		r.run(script).succeeds().prints("")
		// These have their traps and their refusals in one filter.
		w.t.Cleanup(func() { w.cordon("session", "stop", "one") })
		for _, flags := range [][]string{{"--session", "one"}, {"--report", "../result"}} {
			r.run("python3 reach.py 127.0.0.1 7000", flags...).succeeds().prints("")
		}
		r.run(webGet+"localhost:7000 "+ownIPv4+":7000", "--net", "open", "--explain").fails().says("--host-port 7000")
		r.run(webGet + publicIPv4).fails().says("tried the network, which is off")
		if hasCaller(local) {
			w.t.Fatal("the host's server was reached")
		}
		const all = "connect\nmapped\nany-device\nreconnect\nsendto\nsendmsg\nrenumbered\nsource-route\nping\n"
		w.host(script).prints(all + all + all)

		w.serveHTTP(w.listen("127.0.0.1:7001"), w.web)
		r.run(webGet+"localhost:7001", "--host-port", "7001").succeeds().prints("127.0.0.1:7001\n")
	})
}

func TestBrokeredConnectWhileAnotherThreadSwaps(t *testing.T) {
	online(t, func(w *netWorld) {
		// The name fills the probe's address.
		const name = "thirteen-long"
		r, port := w.withEngine(profiles.EngineLandlock), w.listen("127.0.0.1:7000")
		abstract, err := net.Listen("unix", "@"+name)
		w.must(err)
		w.t.Cleanup(func() { _ = abstract.Close() })
		o := r.run("probe race-connect 7000 " + name).succeeds()
		o.check(o.stdout != "0\n" && !hasCaller(port) && !hasCaller(abstract), "only its own server reached")
		o = w.host("probe race-connect 7000 " + name)
		o.check(hasCaller(port) && hasCaller(abstract), "the host's servers reached with no sandbox")
	})
}

func TestBrokeredServersStayOffTheNetwork(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.withEngine(profiles.EngineLandlock)
		w.write("index.html", "inside\n")
		// The host has a server on one of the ports already.
		w.serveHTTP(w.listen("127.0.0.1:7000"), w.web)
		const listeners = "ss -Hltn | awk '{print $4}'"
		before := w.host(listeners).stdout
		countReachable := func(port, awaited string, flags ...string) (count int) {
			p := w.start(r.prepare("p="+port+`; python3 -m http.server -b 0.0.0.0 7001 >&2 & python3 -m http.server -b :: $p >&2 &
				for p in 7001 $p; do until curl -s localhost:$p; do sleep 0.05; done; done; wait`, flags...))
			p.await("inside\ninside\n")
			w.host(webGet + "localhost:" + awaited).prints("inside\n")
			for address := range strings.FieldsSeq(w.host(listeners).stdout) {
				for _, own := range []string{ownIPv4, "[" + ownIPv6 + "]"} {
					w.outside(func() {
						if conn, err := net.Dial("tcp", own+address[strings.LastIndexByte(address, ':'):]); err == nil {
							count++
							_ = conn.Close()
						}
					})
				}
			}
			tree := descendantsOf(p.Process.Pid)
			w.must(p.Process.Kill())
			p.wait()
			w.awaitEndOf(tree)
			w.host(listeners).prints(before)
			return count
		}
		own, shared := countReachable("7000", "7100", "--publish", "7100:7000"), countReachable("7002", "7002", "--net", "host")
		if own != 0 || shared != 3 {
			w.t.Errorf("the internet reached %d servers, and %d on the host's own network; want 0 and 3", own, shared)
		}
	})
}

func TestBrokeredServerIsOfferedAPublishedPort(t *testing.T) {
	online(t, func(w *netWorld) {
		w.listen("127.0.0.1:7000")
		p := w.start(w.withEngine(profiles.EngineLandlock).prepare("exec 2>/dev/null; python3 -m http.server 7001"))
		w.eventually(func() bool { return strings.Contains(p.stderr.String(), "--publish 7001") }, p.stderr.String)
		w.must(p.Process.Signal(os.Interrupt))
		p.wait().lacks("7000")
	})
}

func TestBrokeredDatagramSocketsOfTheHosts(t *testing.T) {
	asEach(t, func(w *world) {
		r, abstract := w.inPlaceWithScripts(), "@"+w.dir
		var servers []net.PacketConn
		for _, name := range []string{w.path("log"), abstract} {
			server, err := net.ListenPacket("unixgram", name)
			w.must(err)
			w.t.Cleanup(func() { _ = server.Close() })
			servers = append(servers, server)
		}
		w.must(os.Chmod(w.path("log"), 0o777))
		script := "python3 reach.py log; python3 reach.py " + abstract
		expect := func(counts ...int) {
			w.t.Helper()
			// A message of the test's own marks the end.
			for i, server := range servers {
				_, err := server.WriteTo([]byte("end"), server.LocalAddr())
				got := -1
				for size := 1; size == 1 && err == nil; got++ {
					size, _, err = server.ReadFrom(make([]byte, 9))
				}
				if err != nil || got != counts[i] {
					w.t.Fatalf("%s got %d messages (%v), want %d", server.LocalAddr(), got, err, counts[i])
				}
			}
		}
		r.run(script).prints("pair\npair\n")
		expect(0, 0)
		r.run(script, "--socket", "log").prints("datagram\nsendto\npair\npair\n")
		expect(2, 0)
		w.host(script)
		expect(4, 4)
	})
}

func TestToolClientsAndServersThroughTheBroker(t *testing.T) {
	online(t, func(w *netWorld) {
		w.write("app.js", `const http = require("http"), cluster = require("cluster");
			const get = (to) => new Promise((done) => http.get(to, (reply) => reply.on("data", (text) => done(text + ""))));
			if (cluster.isWorker) {
				http.createServer((request, reply) => reply.end(request.socket.localPort + "\n")).listen(7000);
			} else cluster.fork().on("listening", async () => {
				const all = await Promise.all(Array.from({length: 200}, () => get("http://localhost:7000")));
				process.stdout.write([...new Set(all)] + await get("http://api.test"));
				process.exit();
			});`)
		const script = "node app.js; " + webGet + "https://api.test; python3 -c '" +
			`import urllib.request as r; print(r.urlopen("http://api.test").read().decode(), end="")'`
		w.withEngine(profiles.EngineLandlock).run(script, "--allow-host", "api.test").succeeds().
			prints("7000\n" + publicIPv4 + ":80\n" + publicIPv4 + ":443\n" + publicIPv4 + ":80\n")
	})
}

func TestBrokeredUnixSocketsOfTheHosts(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.inPlaceWithScripts()
		w.mkdir("~/named")
		inRoot, named, abstract := w.hostSocket("host"), w.hostSocket("~/named/one"), w.hostSocket("@"+w.dir)
		script := "ln -f host hard; ln -fs host soft; for s in hard soft " + inRoot + " " + named + " " + abstract + `; do
			probe reach-socket $s 2>/dev/null && echo $s; done; true`
		r.run(script).prints("")
		r.run(script, "--net", "host").prints("")
		r.run(script, "--socket", named).prints(named + "\n")
		r.run(script, "--socket", "~/named").prints(named + "\n")
		w.host("rm -f hard; " + script).prints("hard\nsoft\n" + inRoot + "\n" + named + "\n" + abstract + "\n")

		r.run("probe reach-socket host", "--explain").fails().says("permission denied").says("--socket")
		r.run("probe own-socket .envrc").fails().says("refused to write")
		r.run("probe own-socket ~/named/two", "--socket", "~/named").fails()
		// A server must be able to tell that its last run's socket is dead.
		r.run(`python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("left")'`).succeeds()
		r.run("probe reach-socket left").fails().says("connection refused")
	})
}

// The test takes the part of a second sandbox in the workspace.
func TestBrokeredBindWhileAHostsSocketIsSwappedIn(t *testing.T) {
	asEach(t, func(w *world) {
		r, host := w.inPlaceWithScripts(), w.hostSocket("host")
		own, spare := w.path("own"), w.path("spare")
		var stop atomic.Bool
		var swapping sync.WaitGroup
		swapping.Go(func() {
			for !stop.Load() {
				// These fail while spare is still there, and while own is not.
				_ = unix.Link(host, spare)
				if unix.Renameat2(unix.AT_FDCWD, spare, unix.AT_FDCWD, own, unix.RENAME_EXCHANGE) == nil {
					_ = unix.Unlink(spare)
				}
			}
		})
		o := r.run("probe bind-often own && probe reach-socket host")
		stop.Store(true)
		swapping.Wait()
		o.fails().says("permission denied")
		r.run("probe reach-socket host", "--socket", host).succeeds()
		r.run("umask 027; probe own-socket mine; stat -c %a mine").succeeds().prints("750\n")
	})
}
