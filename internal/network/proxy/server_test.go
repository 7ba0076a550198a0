package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	socks "golang.org/x/net/proxy"

	"github.com/cordon/cordon/internal/network/policy"
)

var okConfig = Config{Policy: allowing("ok.test:* 127.0.0.1:*")}

func TestDeniedNameIsRecordedAndNeverResolved(t *testing.T) {
	f, port := newFixture(t, okConfig), serve(t, echo)
	for range 2 {
		if _, status := f.tunnel("Bad.test.", port); status != http.StatusForbidden {
			t.Errorf("status %d", status)
		}
	}
	f.mustTunnel("ok.test", port)
	if first := <-f.lookups; first != "ok.test" {
		t.Errorf("resolved %s", first)
	}
	target := fmt.Sprintf("bad.test:%d", port)
	if got, want := f.Denials(), (Denial{
		Kind: Connect, Target: target, Count: 2, Rule: "not on the allow list", Fix: policy.Fix{AllowHost: target},
	}); !slices.Equal(got, []Denial{want}) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAllowedNameCannotLeadToLoopback(t *testing.T) {
	port := serve(t, echo)
	f := newFixture(t, Config{Policy: allowing("ok.test:*")})
	if _, status := f.tunnel("ok.test", port); status != http.StatusForbidden {
		t.Fatalf("status %d", status)
	}
	fix := f.Denials()[0].Fix.AllowHost
	newFixture(t, Config{Policy: allowing("ok.test:* " + fix)}).mustTunnel("ok.test", port)
}

func TestSOCKS(t *testing.T) {
	f, port := newFixture(t, okConfig), serve(t, echo)
	dialer := must(socks.SOCKS5("tcp", f.address, nil, socks.Direct))
	conn := must(dialer.Dial("tcp", fmt.Sprint("ok.test:", port)))
	send(conn, "hi")
	if receive(conn, 2) != "hi" {
		t.Error("no echo")
	}
	check(conn.Close())
	for _, host := range []string{"bad.test", "0x7f.1", "[::ffff:127.0.0.1]"} {
		if _, err := dialer.Dial("tcp", fmt.Sprint(host, ":", port)); err == nil ||
			!strings.Contains(err.Error(), "not allowed") {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func describeRequest(conn *net.TCPConn) {
	if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\n%s %s %s%s",
			r.Method, r.RequestURI, receive(r.Body, 99), r.Header.Get("Proxy-Connection"))
	}
}

func TestPlainHTTP(t *testing.T) {
	f, port := newFixture(t, okConfig), serve(t, describeRequest)
	for request, want := range map[string]string{
		"GET http://ok.test:%d/a%%2fb?c HTTP/1.1\r\nProxy-Connection: x\r\n\r\n":                   "GET /a%2fb?c ",
		"PUT http://ok.test:%d HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n": "PUT / ab",
		"GET http://bad.test:%d/ HTTP/1.1\r\n\r\n":                                                 "may not connect to bad.test",
		"GET http://ok.test:%d/ HTTP/1.1\r\nHost: bad.test\r\n\r\n":                                "may not connect to bad.test",
		"GET https://ok.test:%d/ HTTP/1.1\r\n\r\n":                                                 "not a valid request",
	} {
		client := f.dial()
		send(client.conn, fmt.Sprintf(request, port))
		if got := receive(client.in, maxHead); !strings.Contains(got, want) ||
			!strings.Contains(got, "Connection: close") || strings.HasSuffix(got, "x") {
			t.Errorf("%q: %q", request, got)
		}
	}
}

func TestHelloAfterTheServerSpoke(t *testing.T) {
	f := newFixture(t, okConfig)
	port := serve(t, func(conn *net.TCPConn) {
		send(conn, "220")
		echo(conn)
	})
	for host, allowed := range map[string]bool{"ok.test": true, "bad.test": false} {
		client, hello := f.mustTunnel("ok.test", port), clientHello(host)
		if receive(client.in, 3) != "220" {
			t.Fatal("no banner")
		}
		send(client.conn, hello[:9])
		if receive(client.in, 9) != hello[:9] {
			t.Fatal("the first segment was held")
		}
		send(client.conn, hello[9:])
		if (receive(client.in, len(hello)-9) == hello[9:]) != allowed {
			t.Errorf("%s: want allowed %t", host, allowed)
		}
	}
	if got := f.Denials(); len(got) != 1 || got[0].Target != fmt.Sprint("bad.test:", port) {
		t.Error(got)
	}
}

func TestBulkWithHalfClose(t *testing.T) {
	data := make([]byte, 8<<20)
	must(rand.Read(data))
	port := serve(t, func(conn *net.TCPConn) { must(conn.Write(must(io.ReadAll(conn)))) })
	client := newFixture(t, okConfig).dial()
	// Data follows the request at once, as from an optimistic client.
	must(client.conn.Write(append(fmt.Appendf(nil, "CONNECT ok.test:%d HTTP/1.1\r\n\r\n\x00", port), data...)))
	check(client.conn.CloseWrite())
	must(readHead(client.in))
	if got := must(io.ReadAll(client.in)); !bytes.Equal(got[1:], data) {
		t.Errorf("got %d bytes, or others", len(got))
	}
}

func TestResetIsPassedOnAfterTheData(t *testing.T) {
	port := serve(t, func(conn *net.TCPConn) {
		receive(conn, 1)
		send(conn, "sorry")
		check(conn.SetLinger(0))
	})
	client := newFixture(t, okConfig).mustTunnel("ok.test", port)
	send(client.conn, "\x00")
	if got, err := io.ReadAll(client.in); string(got) != "sorry" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCloseDeliversWhatWasWritten(t *testing.T) {
	arrived := make(chan string)
	port := serve(t, func(conn *net.TCPConn) { arrived <- receive(conn, 99) })
	f := newFixture(t, okConfig, func(s *Server) {
		resolve := s.lookup
		s.lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			<-s.draining.Done()
			return resolve(ctx, name)
		}
	})
	client := f.dial()
	send(client.conn, fmt.Sprintf("CONNECT ok.test:%d HTTP/1.1\r\n\r\nlast words", port))
	check(client.conn.CloseWrite())
	f.Close()
	if <-arrived != "last words" {
		t.Error("they were lost")
	}
}

func TestCloseEndsAnIdleConnection(t *testing.T) {
	f := newFixture(t, okConfig)
	client := f.mustTunnel("ok.test", serve(t, echo))
	f.Close()
	if _, err := client.in.ReadByte(); !errors.Is(err, syscall.ECONNRESET) {
		t.Error(err)
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	f, port := newFixture(t, okConfig, func(s *Server) { s.slots = make(chan struct{}, 3) }), serve(t, echo)
	for range 3 {
		f.mustTunnel("ok.test", port)
	}
	// The reset may come before or after the handshake is seen to complete.
	if conn, err := net.Dial("tcp", f.address); err == nil {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Error(err)
		}
	}
	if got := f.Denials(); len(got) != 1 || got[0].Rule != "more than 3 connections at once" {
		t.Error(got)
	}
}

func TestDenialsAreBounded(t *testing.T) {
	var j denialLog
	for i := range MaxDenials + 10 {
		j.add(Resolve, fmt.Sprint(i), policy.Verdict{})
	}
	j.add(Resolve, "0", policy.Verdict{})
	if got := j.list(); len(got) != MaxDenials+1 || got[0].Count != 2 || got[MaxDenials].Count != 10 {
		t.Errorf("%d entries, first %v, last %v", len(got), got[0], got[len(got)-1])
	}
}

func TestPublishedPortInUse(t *testing.T) {
	s := must(Start(Config{}))
	defer s.Close()
	if _, err := s.Publish(serve(t, echo), 1); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Error(err)
	}
}

func TestDialMovesOnFromSilentAndRefusingAddresses(t *testing.T) {
	live := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), serve(t, echo))
	silent, refusing := netip.AddrPortFrom(live.Addr(), 1), netip.AddrPortFrom(live.Addr(), 2)
	dial := func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
		if addr == live {
			return net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
		}
		if addr == silent {
			<-ctx.Done()
		}
		return nil, syscall.ECONNREFUSED
	}
	must(dialFirst(t.Context(), []netip.AddrPort{silent, refusing, live}, dial)).close()
	if _, err := dialFirst(t.Context(), []netip.AddrPort{refusing, refusing}, dial); err != syscall.ECONNREFUSED {
		t.Error(err)
	}
}

func TestAlternateFamilies(t *testing.T) {
	var addrs []netip.AddrPort
	for text := range strings.FieldsSeq("[::1]:1 [::1]:2 [::1]:3 127.0.0.1:4 127.0.0.1:5") {
		addrs = append(addrs, netip.MustParseAddrPort(text))
	}
	if got := fmt.Sprint(alternateFamilies(addrs)); got != "[[::1]:1 127.0.0.1:4 [::1]:2 127.0.0.1:5 [::1]:3]" {
		t.Error(got)
	}
}
