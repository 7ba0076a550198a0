//go:build e2e

package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

func TestVethAllowList(t *testing.T) {
	serveAt(t, ":443", whoAmI)
	serveAt(t, ":22", whoAmI)
	s := launchVeth(t,
		Config{Policy: allowing("ok.test v6.test listed short gone.test 198.51.100.0/24:22 [2001:db8::2]:22")})
	for _, c := range []struct {
		host string
		port uint16
		want string
	}{
		{"ok.test", 443, "192.0.2.1"},
		{"v6.test", 443, "2001:db8::1"},
		{"listed", 443, "192.0.2.1"},
		{"198.51.100.9", 22, "198.51.100.9"},
		{"2001:db8::2", 22, "2001:db8::2"},
		{"ok.test", 22, ""},
		{"192.0.2.1", 443, ""},
		{"secret.test", 443, ""},
		{"short", 443, ""},     // exists only through the search list
		{"gone.test", 443, ""}, // the same
	} {
		if got := s.reached(c.host, c.port); got != c.want {
			t.Errorf("%+v: reached %q", c, got)
		}
	}
	for name, want := range map[string]bool{"ok.test.": true, "secret.test.": false} {
		if _, asked := queried.Load(name); asked != want {
			t.Errorf("%s: queried outside: %t", name, asked)
		}
	}
	want := []Denial{
		{Kind: Connect, Target: "ok.test:22", Count: 1, Rule: "not on the allow list", Fix: policy.Fix{AllowHost: "ok.test:22"}},
		{Kind: Connect, Target: "192.0.2.1:443", Count: 1, Rule: "not on the allow list", Fix: policy.Fix{AllowHost: "192.0.2.1:443"}},
		{Kind: Resolve, Target: "secret.test", Count: 2, Rule: "not on the allow list", Fix: policy.Fix{AllowHost: "secret.test"}},
	}
	if !slices.Equal(s.Denials(), want) || len(s.Failures()) != 2 {
		t.Errorf("denials %v, failures %v", s.Denials(), s.Failures())
	}
}

func TestVethGuard(t *testing.T) {
	serveAt(t, ":443", whoAmI)
	for host := range strings.FieldsSeq("lan.test own.test link.test nat64.test loop.test 10.0.0.1 169.254.9.1 fd00::1 198.18.9.9 198.19.255.254 " + ownAddress) {
		t.Run(host, func(t *testing.T) {
			open := policy.Policy{Mode: policy.Open}
			s := launchVeth(t, Config{Policy: open})
			if got := s.reached(host, 443); got != "" || len(s.Denials()) != 1 {
				t.Fatalf("reached %q, denials %v", got, s.Denials())
			}
			open.Allow = rules(strings.Trim(strings.TrimPrefix(s.Denials()[0].Fix.String(), "--net open --allow-host "), "'"))
			if launchVeth(t, Config{Policy: open}).reached(host, 443) == "" {
				t.Errorf("%q does not help", s.Denials()[0].Fix)
			}
		})
	}
}

func TestVethAnswersDNSAtEveryAddress(t *testing.T) {
	s := launchVeth(t, Config{Policy: allowing("ok.test")})
	for _, network := range []string{"udp", "tcp"} {
		for _, server := range []string{"", "192.0.2.53", "2001:db8::53", "127.0.0.53", "::1"} {
			if network == "tcp" && server != "" && netip.MustParseAddr(server).IsLoopback() {
				continue // no answer is long enough to send a client there
			}
			if addrs, err := s.resolver(network, server).
				LookupHost(t.Context(), "ok.test."); !slices.Equal(addrs, []string{"198.18.0.1"}) {
				t.Errorf("%s %s: %v, %v", network, server, addrs, err)
			}
		}
	}
}

func TestVethFailsOtherPacketsAsTheyAreSent(t *testing.T) {
	s := must(launch(t, Config{Policy: policy.Policy{Mode: policy.Open}}, initOrders{
		Config: netns.Config{Route: netns.RouteVeth}, Sysctls: map[string]string{"net/ipv4/ping_group_range": "0 0"},
	}))
	udp := must(inside(s, func() (*net.UDPConn, error) { return net.ListenUDP("udp", nil) }))
	for to, want := range map[string]error{
		"192.0.2.1:443": unix.EPERM, "[2001:db8::1]:443": unix.EPERM, "127.0.0.1:443": nil, "[::1]:443": nil,
	} {
		for range 100 { // well past any ICMP rate limit
			if _, err := udp.WriteToUDPAddrPort([]byte("x"), netip.MustParseAddrPort(to)); !errors.Is(err, want) {
				t.Fatalf("%s: %v", to, err)
			}
		}
	}
	ping := must(inside(s, func() (int, error) { return unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP) }))
	for to, want := range map[[4]byte]error{{192, 0, 2, 1}: unix.EPERM, {127, 0, 0, 1}: nil} {
		if err := unix.Sendto(ping, []byte{8, 7: 0}, 0, &unix.SockaddrInet4{Addr: to}); err != want {
			t.Errorf("ping %v: %v", to, err)
		}
	}
	check(errors.Join(udp.Close(), unix.Close(ping)))
}

func TestVethChecksTheClaimedHost(t *testing.T) {
	serveAt(t, ":80", echo)
	s := launchVeth(t, Config{Policy: allowing("ok.test")})
	for host, allowed := range map[string]bool{"ok.test": true, "198.18.0.1": true, "bad.test": false} {
		conn, request := must(s.dial("ok.test", 80)), "GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n"
		send(conn, request)
		if (receive(conn, len(request)) == request) != allowed {
			t.Errorf("%s: want allowed %t", host, allowed)
		}
	}
}

func TestVethThroughCompanyProxy(t *testing.T) {
	env, _ := company(t, "hunter%2F2")
	s := launchVeth(t, Config{Policy: allowing("unlisted.test"), Env: env})
	if got := s.reached("unlisted.test", 443); got != "banner" {
		t.Errorf("got %q", got)
	}
	if status, body := fetch(must(s.dial("unlisted.test", 80)),
		"GET / HTTP/1.1\r\nHost: unlisted.test\r\n\r\n"); body != "ok" {
		t.Errorf("got %d %q", status, body)
	}
}

func TestFirstPacketIsNeverLost(t *testing.T) {
	serveAt(t, ":443", echo)
	for i := range 50 {
		t.Run("", func(t *testing.T) {
			conn := must(launchVeth(t, Config{Policy: policy.Policy{Mode: policy.Open}}).
				dial([]string{"192.0.2.1", "2001:db8::1"}[i%2], 443))
			withFD(conn, func(fd int) {
				if info := must(unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)); info.Total_retrans > 0 {
					t.Error("the SYN was sent again")
				}
			})
		})
	}
}

func TestThousandConnectionsAtOnce(t *testing.T) {
	serveAt(t, ":443", echo)
	s := launchVeth(t, Config{Policy: allowing("ok.test")})
	var conns []*net.TCPConn
	for i := range 1000 {
		conns = append(conns, must(s.dial("ok.test", 443)))
		send(conns[i], fmt.Sprintf("%04d", i))
	}
	for i, conn := range conns {
		if got := receive(conn, 4); got != fmt.Sprintf("%04d", i) {
			t.Fatalf("connection %d: %q, %v, %v", i, got, s.Denials(), s.Failures())
		}
	}
}

func TestLastWordsOutliveTheSandbox(t *testing.T) {
	const size = 1 << 20
	arrived := make(chan int)
	serveAt(t, ":443", func(conn *net.TCPConn) { arrived <- len(receive(conn, 2*size)) })
	s := launchVeth(t, Config{Policy: allowing("ok.test")})
	conn := must(s.dial("ok.test", 443))
	must(conn.Write(make([]byte, size)))
	check(conn.Close())
	s.end()
	s.Close()
	if got := <-arrived; got != size {
		t.Errorf("%d bytes arrived", got)
	}
}

func TestHostPortAndPublish(t *testing.T) {
	serveAt(t, "127.0.0.1:5432", whoAmI)
	serveAt(t, "[::1]:5433", whoAmI)
	serveAt(t, ":6379", whoAmI)
	for _, route := range []netns.Route{netns.RouteNone, netns.RouteVeth, netns.RouteLoopback} {
		t.Run(string(route), func(t *testing.T) {
			config := Config{Policy: policy.Policy{HostPorts: []uint16{5432, 5433}}}
			s := must(launch(t, config, initOrders{Config: netns.Config{Route: route, Publish: []uint16{3000}}}))
			for _, host := range []string{"127.0.0.1", "::1"} {
				for port, want := range map[uint16]string{5432: "127.0.0.1", 5433: "::1", 6379: ""} {
					if got := s.reached(host, port); got != want {
						t.Errorf("%s port %d: reached %q", host, port, got)
					}
				}
			}
			for _, bound := range []string{"127.0.0.1:3000", "[::1]:3000", ":3000"} {
				t.Run(bound, func(t *testing.T) {
					must(inside(s, func() (uint16, error) { return serveAt(t, bound, echo), nil }))
					for _, address := range []string{"127.0.0.1:3000", "[::1]:3000"} {
						conn := must(net.Dial("tcp", address))
						send(conn, "hi")
						if receive(conn, 2) != "hi" {
							t.Errorf("%s: no echo", address)
						}
						check(conn.Close())
					}
					if _, err := net.Dial("tcp", ownAddress+":3000"); !errors.Is(err, unix.ECONNREFUSED) {
						t.Errorf("beyond loopback: %v", err)
					}
				})
			}
		})
	}
}

func TestAutoFallsBackToLoopback(t *testing.T) {
	serveAt(t, ":443", whoAmI)
	config, auto := Config{Policy: allowing("ok.test")}, netns.Config{Route: netns.RouteAuto}
	if got := must(launch(t, config, initOrders{Config: auto})).sockets; got.Route != netns.RouteVeth ||
		got.Fallback != "" {
		t.Errorf("unhindered: %+v", got)
	}
	for name, orders := range map[string]initOrders{
		"no gateway":  {Sysctls: map[string]string{"user/max_net_namespaces": "0"}},
		"half a veth": {Blackhole: true},
	} {
		orders.Config.Route = netns.RouteVeth
		if _, err := launch(t, config, orders); err == nil {
			t.Errorf("%s: the veth route was set up", name)
		}
		orders.Config = auto
		s := must(launch(t, config, orders))
		if s.sockets.Route != netns.RouteLoopback || s.sockets.Fallback == "" {
			t.Fatalf("%s: %+v", name, s.sockets)
		}
		if _, err := s.dial("192.0.2.1", 443); !errors.Is(err, unix.ENETUNREACH) {
			t.Errorf("%s, directly: %v", name, err)
		}
		_, address, _ := strings.Cut(auto.ProxyEnv()[0], "://")
		conn := must(s.dial("127.0.0.1", netip.MustParseAddrPort(address).Port()))
		if status, body := fetch(conn, "CONNECT ok.test:443 HTTP/1.1\r\n\r\n"); status != http.StatusOK ||
			body != "192.0.2.1" {
			t.Errorf("%s, by proxy: %d %q", name, status, body)
		}
	}
}

func TestVethWithIPv6TurnedOff(t *testing.T) {
	serveAt(t, ":443", whoAmI)
	config := Config{Policy: allowing("v6.test")}
	config.Policy.HostPorts = []uint16{443}
	s := must(launch(t, config, initOrders{
		Config: netns.Config{Route: netns.RouteVeth}, Sysctls: map[string]string{"net/ipv6/conf/all/disable_ipv6": "1"},
	}))
	if name, port := s.reached("v6.test", 443), s.reached("127.0.0.1", 443); name != "2001:db8::1" || port != "127.0.0.1" {
		t.Errorf("reached %q and %q", name, port)
	}
}

func BenchmarkDownload(b *testing.B) {
	chunk := make([]byte, 1<<20)
	serveAt(b, ":443", func(conn *net.TCPConn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(chunk)
		}
	})
	s := launchVeth(b, Config{Policy: allowing("ok.test")})
	download := func(b *testing.B, conn net.Conn) {
		b.SetBytes(int64(len(chunk)))
		for data := make([]byte, len(chunk)); b.Loop(); {
			must(io.ReadFull(conn, data))
		}
		check(conn.Close())
	}
	b.Run("direct", func(b *testing.B) { download(b, must(net.Dial("tcp", "192.0.2.1:443"))) })
	b.Run("veth", func(b *testing.B) { download(b, must(s.dial("ok.test", 443))) })
}
