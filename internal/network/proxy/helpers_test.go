package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/netns"
)

// must is for set-up that fails only if the test's environment is broken.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func allowing(allow string) policy.Policy {
	return policy.Policy{Mode: policy.Allow, Allow: rules(allow)}
}

func rules(texts string) (list []policy.Rule) {
	for text := range strings.FieldsSeq(texts) {
		list = append(list, must(policy.ParseRule(text)))
	}
	return list
}

// serveAt runs handle for each connection, and returns the port.
func serveAt(t testing.TB, address string, handle func(*net.TCPConn)) uint16 {
	listener := must(net.Listen("tcp", address)).(*net.TCPListener)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go func() {
				handle(conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func serve(t testing.TB, handle func(*net.TCPConn)) uint16 { return serveAt(t, "127.0.0.1:0", handle) }

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

func send(out io.Writer, text string) { must(io.WriteString(out, text)) }

func receive(in io.Reader, size int) string {
	data, _ := io.ReadAll(io.LimitReader(in, int64(size)))
	return string(data)
}

// fixture is a Server on the loopback route, for which every name is 127.0.0.1.
type fixture struct {
	*Server
	t       *testing.T
	address string
	lookups chan string
}

func newFixture(t *testing.T, config Config, adjust ...func(*Server)) fixture {
	f := fixture{Server: must(Start(config)), t: t, lookups: make(chan string, 2*MaxConnections)}
	t.Cleanup(f.Close)
	f.lookup = func(_ context.Context, name string) ([]netip.Addr, error) {
		f.lookups <- name
		return netns.Loopbacks()[:1], nil
	}
	for _, change := range adjust {
		change(f.Server)
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	f.address = listener.Addr().String()
	withFD(listener, func(fd int) {
		check(f.Attach(netns.Sockets{Kinds: []netns.Kind{netns.Proxy}, FDs: []int{must(unix.Dup(fd))}}))
	})
	check(listener.Close())
	return f
}

func (f fixture) dial() *peer {
	conn := must(net.Dial("tcp", f.address)).(*net.TCPConn)
	f.t.Cleanup(func() { _ = conn.Close() })
	return newPeer(conn)
}

// tunnel returns status 0 if the proxy hangs up.
func (f fixture) tunnel(host string, port uint16) (*peer, int) {
	client := f.dial()
	_, _ = fmt.Fprintf(client.conn, "CONNECT %s:%d HTTP/1.1\r\n\r\n", host, port)
	_, status, _ := readResponse(client.in)
	return client, status
}

func (f fixture) mustTunnel(host string, port uint16) *peer {
	f.t.Helper()
	client, status := f.tunnel(host, port)
	if status != http.StatusOK {
		f.t.Fatalf("status %d, denials %v, failures %v", status, f.Denials(), f.Failures())
	}
	return client
}

func fetch(conn io.ReadWriter, request string) (status int, body string) {
	send(conn, request)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0, err.Error()
	}
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}
