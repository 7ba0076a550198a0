package proxy

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

var token = base64.StdEncoding.EncodeToString([]byte("me:hunter/2"))

// company is a proxy that wants a password, tunnels only to port 443, and quotes
// the request in its error pages.
func company(t *testing.T, password string) (env []string, seen chan string) {
	seen = make(chan string, 99)
	port := serve(t, func(conn *net.TCPConn) {
		in := bufio.NewReader(conn)
		r, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		seen <- r.Method + " " + r.RequestURI
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+token:
			send(conn, fmt.Sprint("HTTP/1.1 407 Who\r\n\r\n", r.Header))
		case r.Method == http.MethodConnect && r.URL.Port() == "443":
			send(conn, "HTTP/1.1 200 OK\r\n\r\nbanner")
		case r.Method == http.MethodConnect || r.URL.Path == "/broken":
			send(conn, fmt.Sprint("HTTP/1.1 503 No\r\n\r\n", r.Header))
		default:
			send(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
			seen <- "then " + receive(in, 99)
		}
	})
	address := fmt.Sprintf("me:%s@127.0.0.1:%d", password, port)
	return []string{"HTTPS_PROXY=http://" + address, "http_proxy=" + address, "NO_PROXY=.direct.test"}, seen
}

func TestCompanyProxyGetsOnlyAllowedNames(t *testing.T) {
	env, seen := company(t, "hunter%2F2")
	f := newFixture(t, Config{Policy: allowing("ok.test a.direct.test:* 127.0.0.1:*"), Env: env})
	if _, status := f.tunnel("bad.test", 443); status != http.StatusForbidden {
		t.Errorf("status %d", status)
	}
	if got := receive(f.mustTunnel("ok.test", 443).in, 99); got != "banner" {
		t.Errorf("got %q", got)
	}
	f.mustTunnel("a.direct.test", serve(t, echo))
	if request, name := <-seen, <-f.lookups; request != "CONNECT ok.test:443" || len(seen) > 0 || name != "a.direct.test" {
		t.Errorf("the proxy saw %q and %d more; resolved %s", request, len(seen), name)
	}
}

func TestPlainHTTPThroughAProxyThatTunnelsOnlyTLS(t *testing.T) {
	env, seen := company(t, "hunter%2F2")
	f := newFixture(t, Config{Policy: allowing("ok.test"), Env: env})
	client := f.mustTunnel("ok.test", 80)
	if status, body := fetch(client.conn,
		"GET /a HTTP/1.1\r\nHost: ok.test\r\n\r\nGET http://bad.test/ HTTP/1.1\r\n\r\n"); body != "ok" {
		t.Errorf("got %d %q", status, body)
	}
	check(client.conn.Close())
	for _, want := range []string{"CONNECT ok.test:80", "GET http://ok.test/a", "then "} {
		if got := <-seen; got != want {
			t.Errorf("the proxy saw %q, want %q", got, want)
		}
	}
	for request, want := range map[string]int{
		"GET /broken": http.StatusServiceUnavailable, "TRACE /": http.StatusForbidden,
	} {
		if status, body := fetch(f.mustTunnel("ok.test", 80).conn, request+" HTTP/1.1\r\n\r\n"); status != want ||
			strings.Contains(body, token) {
			t.Errorf("%s: %d %q", request, status, body)
		}
	}
}

func TestWrongPasswordIsExplainedNotShown(t *testing.T) {
	env, _ := company(t, "hunter3")
	f := newFixture(t, Config{Policy: allowing("ok.test"), Env: env})
	_, status := f.tunnel("ok.test", 443)
	if got := fmt.Sprint(f.Failures()); status != http.StatusBadGateway ||
		!strings.Contains(got, "HTTPS_PROXY wants a valid") || strings.Contains(got, "hunter") {
		t.Errorf("status %d, failures %s", status, got)
	}
}

func TestSOCKSCompanyProxy(t *testing.T) {
	outer := newFixture(t, okConfig)
	f := newFixture(t, Config{Policy: allowing("ok.test:*"), Env: []string{"ALL_PROXY=socks5h://" + outer.address}})
	client := f.mustTunnel("ok.test", serve(t, echo))
	send(client.conn, "hi")
	if receive(client.in, 2) != "hi" || len(f.lookups) > 0 {
		t.Error("no echo, or a local lookup")
	}
}

func TestUnusableProxyStopsOnlyARunThatNeedsIt(t *testing.T) {
	for _, value := range []string{
		"https://me:hunter2@p.test", "http://me:hunter2%@p.test", "http://me:2/hunter2@p.test", "http://",
	} {
		config := Config{Policy: allowing("ok.test"), Env: []string{"https_proxy=" + value}}
		if _, err := Start(config); err == nil || fault.Fix(err) == "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", value, err)
		}
		config.Policy.Mode = policy.None
		must(Start(config)).Close()
	}
}
