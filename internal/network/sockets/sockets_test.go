package sockets

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/inet"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newNetwork(t *testing.T, proxy Proxy) *Network {
	t.Helper()
	n := New(Config{Init: os.Getpid(), Proxy: proxy})
	t.Cleanup(n.Close)
	return n
}

// newTCP returns a socket that is not held, so that no sweep takes it. Only release closes it.
func newTCP(t *testing.T, n *Network) *socket {
	t.Helper()
	return newTCPOf(t, n, unix.AF_INET)
}

func newTCPOf(t *testing.T, n *Network, family int) *socket {
	t.Helper()
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	var status unix.Stat_t
	must(t, err, unix.Fstat(fd, &status))
	s := &socket{fd: fd, inode: status.Ino, family: family, kind: unix.SOCK_STREAM, isVirtual: true}
	t.Cleanup(func() { n.release(s) })
	return s
}

func at(addr string) address { return inet.Encode(unix.AF_INET, netip.MustParseAddrPort(addr)) }

func TestAClosedServersRealPortLeadsNowhere(t *testing.T) {
	for _, lacksDiag := range []bool{false, true} {
		n, addr := newNetwork(t, nil), at("127.0.0.1:80")
		n.diag.isTried, n.diag.isMissing = lacksDiag, lacksDiag
		// Sharing the port stands for taking it after the close, which another program could do first.
		server, successor := newTCP(t, n), newTCP(t, n)
		for _, s := range []*socket{server, successor} {
			must(t, unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		}
		must(t, n.bindTCP(server, addr), n.listenTCP(server, 8))
		must(t, n.connectTCP(newTCP(t, n), addr))
		must(t, bind(successor.fd, at(server.claim.real.String())), unix.Listen(successor.fd, 8))
		n.release(server)
		if err := n.connectTCP(newTCP(t, n), addr); err != unix.ECONNREFUSED || n.Listens(80) {
			t.Errorf("with no diag %t: got %v, want ECONNREFUSED and no server", lacksDiag, err)
		}
	}
}

func TestAServerOfIPv6AloneLeadsToNoneOfIPv4OnItsPort(t *testing.T) {
	for _, lacksDiag := range []bool{false, true} {
		n := newNetwork(t, nil)
		n.diag.isTried, n.diag.isMissing = lacksDiag, lacksDiag
		server := newTCPOf(t, n, unix.AF_INET6)
		must(t, n.bindTCP(server, inet.Encode(unix.AF_INET6, netip.MustParseAddrPort("[::]:80"))),
			unix.SetsockoptInt(server.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1), n.listenTCP(server, 8))
		if server.claim.isDual || !n.Listens(80) {
			t.Fatalf("with no diag %t: the server is %+v", lacksDiag, server.claim)
		}
		// As if it had stopped, changed the option and got the same port again.
		server.claim.isDual = true
		other := newTCP(t, n)
		err := bind(other.fd, inet.Encode(unix.AF_INET, server.claim.realFor(netip.IPv4Unspecified())))
		if err == nil { // or else some program has the port already
			must(t, unix.Listen(other.fd, 8))
		}
		if err := n.connectTCP(newTCP(t, n), at("127.0.0.1:80")); err != unix.ECONNREFUSED {
			t.Errorf("with no diag %t: got %v, want ECONNREFUSED", lacksDiag, err)
		}
	}
}

func TestAHandshakeEndsWithItsServer(t *testing.T) {
	n, addr := newNetwork(t, nil), at("127.0.0.1:80")
	server, late := newTCP(t, n), newTCP(t, n)
	must(t, n.bindTCP(server, addr), n.listenTCP(server, 0), n.connectTCP(newTCP(t, n), addr))
	if err := n.connectTCP(late, addr); err != unix.EINPROGRESS {
		t.Fatalf("with a full queue: %v", err)
	}
	n.settle(late)
	wasOver := late.handshake.isOver
	n.release(server)
	n.settle(late)
	if h := late.handshake; wasOver || !h.isOver || h.isConnected {
		t.Errorf("over before the close: %t; after it: %+v", wasOver, h)
	}
}

type recordingProxy struct{ conns []*net.TCPConn }

func (*recordingProxy) Takes(netip.AddrPort) bool { return true }

func (p *recordingProxy) ServeConn(conn *net.TCPConn, _ netip.AddrPort) {
	p.conns = append(p.conns, conn)
}

func TestTheProxyGetsNoStrangersConnection(t *testing.T) {
	proxy := new(recordingProxy)
	n := newNetwork(t, proxy)
	must(t, n.entrance.open())
	stranger, err := net.Dial("tcp", n.entrance.addr.String())
	must(t, err)
	defer func() { _ = stranger.Close() }()
	own := newTCP(t, n)
	kept, err := unix.Dup(own.fd)
	must(t, err, n.connectTCP(own, at("192.0.2.1:443")))
	source := realAddress(unix.Getsockname, kept)
	must(t, unix.Close(kept))
	if len(proxy.conns) != 1 || proxy.conns[0].RemoteAddr().String() != source.String() {
		t.Fatalf("the proxy has %d connections, and wants the one from %v", len(proxy.conns), source)
	}
	must(t, proxy.conns[0].Close())
	if _, err := stranger.Read(make([]byte, 1)); err == nil {
		t.Error("the stranger was served")
	}
}

func TestRecentKeepsWhatIsAskedAbout(t *testing.T) {
	var table recent[int]
	for inode := range uint64(3 * minRecent) {
		table.put(inode, 1)
		table.get(0)
	}
	if table.get(0) != 1 || table.get(1) != 0 || len(table.newer)+len(table.older) > 2*minRecent {
		t.Errorf("it has %d and %d entries", len(table.newer), len(table.older))
	}
}

func FuzzAddress(f *testing.F) {
	f.Add([]byte(at("192.0.2.1:443")))
	f.Add(inet.Encode(unix.AF_INET6, netip.MustParseAddrPort("[2001:db8::1]:53"))[:24])
	f.Add([]byte(unixAddress("path\x00rest")))
	f.Add([]byte(unixAddress("\x00abstract\x00")))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if len(raw) < 2 {
			return
		}
		for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
			if addr, err := inet.Decode(family, raw); err == nil {
				if again, _ := inet.Decode(family, inet.Encode(family, addr)); again != addr {
					t.Errorf("%v comes back as %v", addr, again)
				}
			}
		}
		if name, err := address(raw).unixName(); err == nil && name != "" && name != string(raw[2:][:len(name)]) {
			t.Errorf("the name %q", name)
		}
	})
}
