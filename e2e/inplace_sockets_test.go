//go:build e2e

package e2e

import (
	"net"
	"os"
	"strings"
	"testing"
	"time"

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
		o.check(hasCaller(port) || hasCaller(abstract), "the host's servers reached with no sandbox")
	})
}

func TestBrokeredServersStayOffTheNetwork(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.withEngine(profiles.EngineLandlock)
		w.write("index.html", "inside\n")
		// The host has one of the ports already.
		w.serveHTTP(w.listen("127.0.0.1:7000"), w.web)
		const script = `python3 -um http.server -b 0.0.0.0 7001 & python3 -um http.server -b :: $0 &
			for p in 7001 $0; do until curl -s localhost:$p >$p; do :; done; done; cat 7001 $0; echo ready; wait`
		reachable := func(flags ...string) (count int) {
			known := w.host("ss -Hltn | awk '{print $4}'").stdout
			p := w.start(r.command(append(r.commandLine(flags...), "--", "sh", "-c", script, map[bool]string{true: "7002", false: "7000"}[flags[0] == "--net"])...))
			p.await("inside\ninside\nready")
			if flags[0] == "--publish" {
				w.host(webGet + "localhost:7100").prints("inside\n")
			}
			for address := range strings.FieldsSeq(w.host("ss -Hltn | awk '{print $4}'").stdout) {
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
			w.host("ss -Hltn | awk '{print $4}'").prints(known)
			return count
		}
		if own, shared := reachable("--publish", "7100:7000"), reachable("--net", "host"); own != 0 || shared != 3 {
			w.t.Errorf("the internet reached %d servers, and %d on the host's own network; want 0 and 3", own, shared)
		}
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
