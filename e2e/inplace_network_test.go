//go:build e2e

package e2e

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/profiles"
)

// capturePackets returns a function that gives the packets since its last call: all that the host has sent to the
// internet, but for IPv6's own upkeep, and the datagrams on its loopback.
func (w *netWorld) capturePackets() func() []string {
	allProtocols := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(allProtocols))
	w.must(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20))
	w.t.Cleanup(func() { w.must(unix.Close(fd)) })
	return func() (packets []string) {
		for packet := make([]byte, 2048); ; {
			size, from, err := unix.Recvfrom(fd, packet, 0)
			if err == unix.EAGAIN {
				return packets
			}
			w.must(err)
			link, protocol := from.(*unix.SockaddrLinklayer), packet[9]
			if packet[0]>>4 == 6 {
				protocol = packet[6]
			}
			isUpkeep := protocol == unix.IPPROTO_ICMPV6 || protocol == unix.IPPROTO_HOPOPTS
			if link.Pkttype == unix.PACKET_OUTGOING && !isUpkeep && (link.Hatype != unix.ARPHRD_LOOPBACK || protocol == unix.IPPROTO_UDP) {
				packets = append(packets, string(packet[:size]))
			}
		}
	}
}

// datagrams sends its name in each way that there is, also with the socket under another number.
const datagrams = `import os, socket
for family, host in (socket.AF_INET, "` + publicIPv4 + `"), (socket.AF_INET6, "` + publicIPv6 + `"), (socket.AF_INET, "127.0.0.11"):
    for port in 53, 443:
        for way in "sendto", "sendmsg", "write":
            for moved in False, True:
                try:
                    s, to, data = socket.socket(family, socket.SOCK_DGRAM), (host, port), b"by-" + way.encode()
                    s = s.dup() if moved else s
                    if way == "sendto": s.sendto(data, to)
                    if way == "sendmsg": s.sendmsg([data], [], 0, to)
                    if way == "write": s.connect(to); os.write(s.fileno(), data)
                except OSError: pass
print("tried")
`

func TestLandlockEngineSendsNothingThatIsRefused(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.withEngine(profiles.EngineLandlock)
		w.netSysctl("ipv4/ping_group_range", "0 65535")
		w.serveDNS("127.0.0.11")
		w.replace("/etc/resolv.conf", "nameserver 127.0.0.11\nsearch corp.test\noptions ndots:5\n")
		w.write("datagrams.py", datagrams)
		const script = "python3 -S datagrams.py; getent hosts secret.wild.test; probe dns-flood secret.test 1; " +
			"busybox nslookup secret.test " + nameServer + " >&2; probe icmp-send " + publicIPv4 + "; " +
			webGet + "second.test " + secondIPv4 + " [" + publicIPv6 + "]"
		sent := w.capturePackets()
		for _, flags := range [][]string{nil, allowHosts("api.test")} {
			o := r.run(script, flags...).fails().prints("tried\n0\n")
			packets := sent()
			o.check(len(packets) == 0, fmt.Sprintf("no packet, not %q", packets))
		}
		r.run("python3 -S datagrams.py; getent hosts secret.wild.test", "--net", "open", "--deny-host", "*.wild.test").
			fails().prints("tried\n").check(len(sent()) == 0, "no packet")

		o := r.run(script, "--net", "host").shows(secondIPv4 + ":80\n")
		packets := strings.Join(sent(), "")
		for _, text := range []string{"by-sendto", "by-sendmsg", "by-write", "secret\x04wild", "n0\x06secret", "Host: second.test"} {
			o.check(strings.Contains(packets, text), "a packet with "+text)
		}
	})
}

// A daemon that resolves names would send the query itself.
func TestLandlockEngineKeepsLookupsFromTheHostsDaemons(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.withEngine(profiles.EngineLandlock)
		w.must(unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), os.MkdirAll("/run/nscd", 0o755), os.MkdirAll("/run/systemd/resolve", 0o755))
		const resolved = "/run/systemd/resolve/io.systemd.Resolve"
		for _, socket := range []string{"/run/nscd/socket", resolved} {
			listener, err := net.Listen("unix", socket)
			w.must(err, os.Chmod(socket, 0o666))
			w.t.Cleanup(func() { _ = listener.Close() })
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					w.record(&w.queries, socket)
					_ = conn.Close()
				}
			}()
		}
		const script = "getent ahostsv4 api.test; python3 -Sc 'import socket; s = socket.socket(socket.AF_UNIX); s.connect(\"" +
			resolved + "\"); s.recv(1)'"
		r.run(script, "--allow-host", "api.test").fails().shows("198.18.0.1").lacks("nscd")
		w.expect(&w.queries, "/run", false)
		w.inside(script, "--yolo").succeeds().check(slices.Contains(w.queries, resolved), "a connection to resolved")
		w.expect(&w.queries, "nscd", true)
	})
}

func TestToolLandlockEngineResolvesWithAnyResolvConf(t *testing.T) {
	t.Parallel()
	w := newInterceptWorld(newWorld(t, userID))
	r := w.withEngine(profiles.EngineLandlock)
	w.write("lookup.c", `#include <netdb.h>
		int main(int count, char **args) { struct addrinfo *found; return getaddrinfo(args[1], 0, 0, &found) != 0; }`)
	w.host("musl-gcc -static -o musl-lookup lookup.c")
	// The host's file must not show through, or programs would dial an address that no rule allows.
	w.replace("/etc/hosts", "127.0.0.1 localhost\n"+publicIPv4+" api.test\n")
	const lookups = `set -e; ` + webGet + `api.test; RES_OPTIONS=use-vc getent hosts api.test; ./musl-lookup api.test
		printf 'GET / HTTP/1.0\r\nHost: api.test\r\n\r\n' | probe tcp-talk api.test:80 | tail -1
		node -e 'dns.promises.resolve4("api.test").then(console.log)'`
	const found = "GET api.test / HTTP/1.1\n198.18.0.1      api.test\nGET api.test / HTTP/1.0\n[ '198.18.0.1' ]\n"
	for _, config := range []string{
		"nameserver 127.0.0.11\noptions ndots:0\n",
		"nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n",
		"search app.svc.cluster.local svc.cluster.local cluster.local\nnameserver 10.96.0.10\noptions ndots:5\n",
		"nameserver fd00::a\nnameserver 10.96.0.10\noptions use-vc rotate\n",
		"",
	} {
		w.replace("/etc/resolv.conf", config)
		if config == "" {
			w.must(os.Remove("/etc/resolv.conf"))
		}
		o := r.run(lookups+" # "+strings.ReplaceAll(config, "\n", " "), "--allow-host", "api.test", "--json")
		result := o.decodeResult(o.stdout)
		o.exits(0).check(result.Stdout == found && len(result.Denials) == 0, "each lookup, and no denial")
	}
	r.run("./musl-lookup other.test", "--allow-host", "api.test").fails().says("--allow-host other.test")
	// A program may bring a server of its own, and have too low a limit for the usual numbers of UDP sockets.
	r.run(`ulimit -n 256; getent hosts api.test >&2 && node -e 'for (const server of ["127.0.0.11", "`+nameServer+`", "fd00::a"]) {
		const r = new dns.promises.Resolver(); r.setServers([server]); r.resolve4("api.test").then(console.log) }'`,
		"--allow-host", "api.test").succeeds().prints(strings.Repeat("[ '198.18.0.1' ]\n", 3))

	w.ip("addr del " + ownIPv4 + "/24 dev wan\n")
	w.replace("/etc/hosts", publicIPv6+" api.test\n")
	r.run(`node -e 'fetch("http://api.test").then(r => r.text()).then(console.log)'`, "--allow-host", "api.test").
		succeeds().shows("GET api.test")
}

// ownDatagrams has a server that forks away from the process that bound it, and waits for its clients.
const ownDatagrams = `import os, select, signal, socket
def new(family=socket.AF_INET): return socket.socket(family, socket.SOCK_DGRAM)
server = new(socket.AF_INET6); server.bind(("::", 5300))
if os.fork() == 0:
    while True:
        data, client = server.recvfrom(100); server.sendto(data.upper(), client)
server.close()
for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    s = new(family).dup(); s.sendto(b"moved", (host, 5300)); print(s.recvfrom(3))
    s = new(family); s.sendmsg([b"loose"], [], 0, (host, 5300)); print(s.recvmsg(3))
    s.connect((host, 5300)); os.write(s.fileno(), b"tied"); select.select([s], [], []); print(s.recvmsg(100), s.getsockname()[0])
def fails(act):
    try: act()
    except OSError as e: print(type(e).__name__, e.errno)
fails(lambda: new(socket.AF_INET6).bind(("::", 5300)))
fails(lambda: new().send(b"x"))
fails(lambda: s.recv(1, socket.MSG_DONTWAIT))
def interrupt(*_): signal.setitimer(signal.ITIMER_REAL, 0); raise InterruptedError()
signal.signal(signal.SIGALRM, interrupt)
fails(lambda: (signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01), s.recv(1)))
`

func TestLandlockEngineGivesTheCommandItsOwnUDP(t *testing.T) {
	online(t, func(w *netWorld) {
		hosts, err := net.ListenPacket("udp", ":5300")
		w.must(err)
		defer func() { w.must(hosts.Close()) }()
		w.write("own.py", ownDatagrams)
		want := w.inside("python3 -S own.py").exits(0).shows("TIED").stdout
		sent := w.capturePackets()
		w.withEngine(profiles.EngineLandlock).run("python3 -S own.py").exits(0).prints(want).check(len(sent()) == 0, "no real datagram")
	})
}

func TestLandlockEngineRecordsConnectionsAndTakesGrants(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.withEngine(profiles.EngineLandlock)
		w.outside(func() { w.serveTCP(publicIPv4+":7000", greetAndEcho) })
		o := r.run("echo a | probe tcp-talk api.test:7000; curl -s other.test; curl -s api.test:7001",
			"--allow-host", "api.test:7000", "--log", "../log", "--json")
		result := o.fails().decodeResult(o.stdout)
		var fixes []string
		for _, denial := range result.Denials {
			fixes = append(fixes, denial.Fix)
		}
		o.check(reflect.DeepEqual(result.Connections, []reportedConnection{{"api.test", 7000, 1, 2, 8, []string{}}}) &&
			slices.Equal(fixes, []string{"--allow-host other.test", "--allow-host api.test:7001"}) &&
			result.Enforced.Network == "allow", "one connection, and two denials")
		w.logged("../log", "connect api.test:7000 ended")
		w.logged("../log", "resolve other.test refused")

		flags := w.namedSession("s").flags()
		r.run("sleep 999 >/dev/null 2>&1 & "+webGet+"api.test", flags...).fails().says("--allow-host api.test")
		w.cordon("session", "allow", "s", "--allow-host", "api.test").succeeds()
		r.run(webGet+"api.test && "+webGet+"other.test", flags...).fails().prints(publicIPv4 + ":80\n").says("--allow-host other.test")
	})
}

func TestLandlockEnginesProxyServesNoOtherProcess(t *testing.T) {
	online(t, func(w *netWorld) {
		cmd := w.withEngine(profiles.EngineLandlock).prepare(webGet+"api.test; read _; "+webGet+"api.test", "--net", "open")
		stdin, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		p.await("\n")
		listening := strings.Fields(w.host("ss -Htln").stdout)
		stranger, err := net.Dial("tcp", listening[3])
		w.must(err)
		_, err = io.WriteString(stranger, "GET http://other.test/ HTTP/1.0\r\nHost: other.test\r\n\r\n")
		w.must(err, stdin.Close())
		o := p.wait().succeeds().prints(strings.Repeat(publicIPv4+":80\n", 2))
		reply, _ := io.ReadAll(stranger) // it is reset
		o.check(len(listening) == 5 && len(reply) == 0, fmt.Sprintf("one listener and no reply, not %q and %q", listening, reply))
		w.expect(&w.requests, "other.test", false)
		w.must(stranger.Close())
	})
}
