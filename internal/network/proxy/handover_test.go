package proxy

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/wire"
)

// buildCompanion puts the real one beside the test program.
var buildCompanion = sync.OnceFunc(func() {
	build := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Dir(must(os.Executable()))+"/", "../../../cmd/cordon-proxy")
	if out, err := build.CombinedOutput(); err != nil {
		panic(string(out))
	}
})

// limiting allows the address that every name has, so that the guard lets it pass.
func limiting(requests ...string) policy.Policy {
	p := allowing("127.0.0.1:*")
	for _, text := range requests {
		p.Requests = append(p.Requests, must(policy.ParseRequestRule(text)))
	}
	return p
}

func newIntercepting(t *testing.T, config Config) fixture {
	buildCompanion()
	f := newFixture(t, config)
	t.Cleanup(func() {
		f.Close()
		_ = f.interception.link.process.Wait() // so that the next test has no other child
	})
	return f
}

func answerWithRequest(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprintf(out, "%s %s %s%s", r.Method, r.RequestURI, strings.ToUpper(r.Header.Get("Key")), body)
}

func serveHTTP(t *testing.T, handler http.HandlerFunc) uint16 {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func requestTo(method, host string, port uint16, path string) string {
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s:%d\r\n\r\n", method, path, host, port)
}

func expectResponse(t *testing.T, conn io.ReadWriter, request string, status int, part string) {
	t.Helper()
	if got, body := fetch(conn, request); got != status || !strings.Contains(body, part) {
		t.Fatalf("%q: got %d %q, want %d %q", request, got, body, status, part)
	}
}

func TestSecretReachesAVerifiedServer(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(answerWithRequest)) // as example.com
	defer server.Close()
	port, ca := server.Listener.Addr().(*net.TCPAddr).AddrPort().Port(), t.TempDir()
	check(os.WriteFile(ca+"/ca", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	linked := t.TempDir()
	check(os.Symlink(ca+"/ca", linked+"/ca"))
	p := limiting()
	p.Keyed = rules("example.com:*")
	for _, c := range []struct {
		roots  handover.Roots
		advice string
	}{
		{roots: handover.Roots{Trusted: []string{ca + "/ca"}}},
		{roots: handover.Roots{Trusted: []string{ca + "/none", ca}}},
		{handover.Roots{Trusted: []string{linked}}, "add the server's CA"},
		{handover.Roots{Writable: []string{ca}}, "cordon does not trust " + ca},
	} {
		f := newIntercepting(t, Config{Policy: p, Roots: c.roots})
		end := f.Record()
		check(f.AddSecrets([]Secret{{Name: "KEY", Value: "stale-value", StandIn: "stand-in-01", Hosts: p.Keyed}}))
		check(f.AddSecrets([]Secret{{Name: "KEY", Value: "first-value", StandIn: "stand-in-01", Hosts: p.Keyed}}))
		check(f.AddSecrets([]Secret{{Name: "KEY", Value: "other-value", StandIn: "stand-in-02", Hosts: p.Keyed}}))
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(must(f.Authority()))
		client := tls.Client(f.mustTunnel("example.com", port).conn, &tls.Config{ServerName: "example.com", RootCAs: pool})
		status, body := fetch(client, fmt.Sprintf("GET /a HTTP/1.1\r\nHost: example.com:%d\r\nKey: stand-in-01 stand-in-02\r\n\r\n", port))
		got := end()
		if c.advice != "" {
			if status != http.StatusBadGateway || len(got.Failures) != 1 || !strings.HasPrefix(got.Failures[0].Remedy(), c.advice) {
				t.Errorf("%v: %d %q, %v", c.roots, status, body, got)
			}
		} else if body != "GET /a FIRST-VALUE OTHER-VALUE" || len(got.Connections) != 1 ||
			!slices.Equal(got.Connections[0].Secrets, []string{"KEY"}) || got.Connections[0].Sent == 0 {
			t.Errorf("%v: %d %q, %v", c.roots, status, body, got)
		}
		check(client.Close())
	}
}

func TestEachWayIntoTheProxyIsHandedOverWithWhatWasReadAhead(t *testing.T) {
	port := serveHTTP(t, answerWithRequest)
	f := newIntercepting(t, Config{Policy: limiting(fmt.Sprintf("POST ok.test:%d/in", port))})
	socks := "\x05\x01\x00\x05\x01\x00\x03\x07ok.test" + string([]byte{byte(port >> 8), byte(port)})
	const established = "HTTP/1.1 200 Connection established\r\n\r\n"
	for _, way := range []struct {
		opening, origin string
		reply           int
	}{
		{opening: fmt.Sprintf("CONNECT ok.test:%d HTTP/1.1\r\n\r\n", port), reply: len(established)},
		{opening: socks, reply: 2 + len(socksReply(0))},
		{origin: fmt.Sprintf("http://ok.test:%d", port)},
	} {
		for path, want := range map[string]string{"/in": "POST /in body", "/out": "cordon: refused"} {
			end, client := f.Record(), f.dial()
			send(client.conn, fmt.Sprintf("%sPOST %s%s HTTP/1.1\r\nHost: ok.test:%d\r\nContent-Length: 4\r\n\r\nbody",
				way.opening, way.origin, path, port))
			must(client.in.Discard(way.reply))
			response := must(http.ReadResponse(client.in, nil))
			if body := receive(response.Body, 999); !strings.HasPrefix(body, want) || way.origin != "" && !response.Close {
				t.Errorf("%q: %s gave %q", way.opening, path, body)
			}
			target := fmt.Sprintf("POST ok.test:%d/out", port)
			denials := end().Denials
			if path == "/in" && len(denials) > 0 ||
				path == "/out" && (len(denials) != 1 || denials[0].Kind != Request || denials[0].Target != target || denials[0].Fix.AllowRequest != target) {
				t.Errorf("%s: denials %v", path, denials)
			}
			check(client.conn.Close())
		}
	}
}

func TestAnInterceptedNameCannotBeReachedByItsAddress(t *testing.T) {
	port := serveHTTP(t, answerWithRequest)
	p := limiting(fmt.Sprintf("GET ok.test:%d/in", port))
	p.Mode = policy.Open
	f := newIntercepting(t, Config{Policy: p})
	expectResponse(t, f.mustTunnel("other.test", port).conn, requestTo("GET", "other.test", port, "/out"), http.StatusOK, "/out")
	expectResponse(t, f.mustTunnel("other.test", port).conn, requestTo("GET", "ok.test", port, "/out"), 0, "")
	expectResponse(t, f.dial().conn, requestTo("GET", "ok.test", port, fmt.Sprintf("http://other.test:%d/out", port)), http.StatusForbidden, "")
}

func TestTheGuardHoldsForTheCompanionsServers(t *testing.T) {
	port := serveHTTP(t, answerWithRequest)
	p := limiting(fmt.Sprintf("GET ok.test:%d/*", port))
	guarded := p
	guarded.Allow = nil
	f := newIntercepting(t, Config{Policy: guarded})
	end, client := f.Record(), f.mustTunnel("ok.test", port)
	expectResponse(t, client.conn, requestTo("GET", "ok.test", port, "/"), http.StatusBadGateway, "may not connect")
	if got := end(); len(got.Denials) != 1 || !strings.Contains(got.Denials[0].Rule, "loopback") || len(got.Failures) > 0 {
		t.Errorf("got %v", got)
	}
	f.SetPolicy(p)
	expectResponse(t, client.conn, requestTo("GET", "ok.test", port, "/"), http.StatusOK, "GET /")
	check(client.conn.Close())
}

func TestInterceptedPlainHTTPThroughAProxyThatTunnelsOnlyTLS(t *testing.T) {
	env, seen := company(t, "hunter%2F2")
	f := newIntercepting(t, Config{Policy: limiting("GET ok.test/in", "GET ok.test/broken"), Env: env})
	client := f.mustTunnel("ok.test", 80)
	for range 2 {
		expectResponse(t, client.conn, requestTo("GET", "ok.test", 80, "/in"), http.StatusOK, "ok")
	}
	expectResponse(t, client.conn, requestTo("GET", "ok.test", 80, "/out"), http.StatusForbidden, "refused")
	if status, body := fetch(client.conn, requestTo("GET", "ok.test", 80, "/broken")); status != http.StatusServiceUnavailable || body != "" {
		t.Errorf("the proxy's error page: %d %q", status, body)
	}
	if first, second := <-seen, <-seen; first != "CONNECT ok.test:80" || second != "GET http://ok.test/in" {
		t.Errorf("the proxy saw %q and %q", first, second)
	}
	check(client.conn.Close())
}

func TestALaterPolicyReachesOpenConnectionsAndFailsClosed(t *testing.T) {
	port := serveHTTP(t, answerWithRequest)
	rule := func(host, path string) string { return fmt.Sprintf("GET %s:%d%s", host, port, path) }
	with := func(requests ...string) policy.Policy {
		p := limiting(requests...)
		p.Allow = append(p.Allow, rules("late.test:*")...)
		return p
	}
	f := newIntercepting(t, Config{Policy: with(rule("ok.test", "/a"))})
	judged, direct := f.mustTunnel("ok.test", port), f.mustTunnel("late.test", port)
	expectResponse(t, judged.conn, requestTo("GET", "ok.test", port, "/b"), http.StatusForbidden, "")

	f.SetPolicy(with(rule("ok.test", "/b")))
	f.interception.link.flush()
	expectResponse(t, judged.conn, requestTo("GET", "ok.test", port, "/b"), http.StatusOK, "")
	expectResponse(t, direct.conn, requestTo("GET", "late.test", port, "/b"), http.StatusOK, "")

	// Neither a group's redirects nor another host's end disturbs it.
	more := with(rule("ok.test", "/b"))
	more.Allow = append(more.Allow, rules("@go once.test:*")...)
	f.SetPolicy(more)
	once := f.mustTunnel("once.test", port)
	f.SetPolicy(with(rule("ok.test", "/b")))
	if _, err := once.in.ReadByte(); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the connection to a host that is no longer allowed: %v", err)
	}
	expectResponse(t, direct.conn, requestTo("GET", "late.test", port, "/b"), http.StatusOK, "")

	// Nor does a connection outlast the rule for the private address behind its name.
	narrow := with(rule("ok.test", "/b"))
	narrow.Allow = rules("late.test:*")
	f.SetPolicy(narrow)
	if _, err := direct.in.ReadByte(); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the connection to an address that is no longer allowed: %v", err)
	}

	// The CA knows no ports.
	second := serveHTTP(t, answerWithRequest)
	f.SetPolicy(with(fmt.Sprintf("GET ok.test:%d/", second), rule("ok.test", "/b")))
	f.interception.link.flush()
	atSecond := f.mustTunnel("ok.test", second)
	expectResponse(t, atSecond.conn, requestTo("GET", "ok.test", second, "/"), http.StatusOK, "")
	check(atSecond.conn.Close())
	direct = f.mustTunnel("late.test", port)

	f.SetPolicy(with(rule("ok.test", "/b"), rule("late.test", "/a")))
	if _, err := direct.in.ReadByte(); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the connection that was not intercepted: %v", err)
	}
	if _, status := f.tunnel("late.test", port); status != http.StatusBadGateway || f.Failures()[0].Remedy() != fault.Fix(errNotCovered) {
		t.Errorf("a host that the CA does not cover: %d, %v", status, f.Failures())
	}
	expectResponse(t, judged.conn, requestTo("GET", "ok.test", port, "/b"), http.StatusOK, "")
	check(judged.conn.Close())
}

func TestCloseDeliversAnInterceptedRequest(t *testing.T) {
	arrived := make(chan string, 1)
	port := serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) { arrived <- receive(r.Body, 99) })
	f := newIntercepting(t, Config{Policy: limiting(fmt.Sprintf("POST ok.test:%d/", port))})
	client := f.mustTunnel("ok.test", port)
	expectResponse(t, client.conn, requestTo("GET", "ok.test", port, "/"), http.StatusForbidden, "") // the companion is up
	send(client.conn, fmt.Sprintf("POST / HTTP/1.1\r\nHost: ok.test:%d\r\nContent-Length: 10\r\n\r\nlast words", port))
	check(client.conn.Close())
	f.Close()
	// Close has killed the companion, so what arrives was sent before.
	select {
	case got := <-arrived:
		if got != "last words" {
			t.Errorf("the server got %q", got)
		}
	case <-time.After(time.Minute):
		t.Errorf("the request was lost: %v", f.Failures())
	}
}

func TestCloseDoesNotWaitForAnInterceptedResponse(t *testing.T) {
	arrived := make(chan struct{})
	port := serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	f := newIntercepting(t, Config{Policy: limiting(fmt.Sprintf("GET ok.test:%d/", port))})
	client := f.mustTunnel("ok.test", port)
	send(client.conn, requestTo("GET", "ok.test", port, "/"))
	<-arrived
	// With its socket open the client has no grace that could run out, so only the drain ends the request.
	f.interception.link.drain()
	if _, err := client.in.ReadByte(); err != io.EOF {
		t.Errorf("the client's end: %v", err)
	}
	check(client.conn.Close())
}

func TestACutOffResponseIsLoggedAsAllowedOnce(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/grpc")
		_, _ = io.WriteString(out, "\x01\x00\x00\x00\x04junk") // a message that cannot be decompressed
	}))
	defer server.Close()
	port, p := server.Listener.Addr().(*net.TCPAddr).AddrPort().Port(), limiting()
	p.Keyed = rules("ok.test:*")
	file := must(os.Create(t.TempDir() + "/log"))
	f := newIntercepting(t, Config{Policy: p, Log: audit.New(file, "run", func(error) {})})
	end := f.Record()
	check(f.AddSecrets([]Secret{{Name: "KEY", Value: "first-value", StandIn: "stand-in-01", Hosts: p.Keyed}}))
	client := f.mustTunnel("ok.test", port)
	send(client.conn, fmt.Sprintf("POST /a HTTP/1.1\r\nHost: ok.test:%d\r\nContent-Type: application/grpc\r\nContent-Length: 0\r\n\r\n", port))
	_, _ = io.Copy(io.Discard, client.in)
	check(client.conn.Close())
	got := end()
	var outcomes []audit.Outcome
	for line := range strings.Lines(string(must(os.ReadFile(file.Name())))) {
		var entry struct {
			Kind    Kind
			Outcome audit.Outcome
		}
		check(json.Unmarshal([]byte(line), &entry))
		if entry.Kind == Request {
			outcomes = append(outcomes, entry.Outcome)
		}
	}
	if !slices.Equal(outcomes, []audit.Outcome{audit.Allowed, audit.Failed}) || len(got.Denials) > 0 {
		t.Errorf("the log has %q, and the record %v", outcomes, got)
	}
}

// companionPID returns the one child of this process.
func companionPID(t *testing.T) int {
	var children []string
	for _, file := range must(filepath.Glob("/proc/self/task/*/children")) {
		text, _ := os.ReadFile(file) // the thread may have ended
		children = append(children, strings.Fields(string(text))...)
	}
	if len(children) != 1 {
		t.Fatalf("the children are %v", children)
	}
	return must(strconv.Atoi(children[0]))
}

func TestADeadCompanionLeavesItsHostsUnreachable(t *testing.T) {
	port := serveHTTP(t, answerWithRequest)
	p := limiting(fmt.Sprintf("GET ok.test:%d/*", port))
	p.Allow = append(p.Allow, rules("other.test:*")...)
	f := newIntercepting(t, Config{Policy: p})
	client := f.mustTunnel("ok.test", port)
	expectResponse(t, client.conn, requestTo("GET", "ok.test", port, "/"), http.StatusOK, "")
	check(unix.Kill(companionPID(t), unix.SIGKILL))
	if _, err := client.in.ReadByte(); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("an open connection: %v", err)
	}
	if _, status := f.tunnel("ok.test", port); status != http.StatusBadGateway || !f.CompanionFailed() {
		t.Errorf("a new connection: %d", status)
	}
	if got := f.Failures(); len(got) != 1 || got[0].Count != 2 || !strings.Contains(got[0].Rule, "ended by SIGKILL") || got[0].Advice == "" {
		t.Errorf("failures %v", got)
	}
	expectResponse(t, f.mustTunnel("other.test", port).conn, requestTo("GET", "other.test", port, "/"), http.StatusOK, "")
}

// scripted is a companion whose part the test plays.
type scripted struct {
	conn wire.Conn
	end  func()
}

func (s scripted) Kill()       { s.end() }
func (s scripted) Wait() error { return errors.New("it ended") }

func (s scripted) expect(t *testing.T, kind handover.Kind) (m handover.Message, sockets int) {
	t.Helper()
	fds := must(s.conn.Receive(&m))
	for _, fd := range fds {
		check(unix.Close(fd))
	}
	if m.Kind != kind {
		t.Fatalf("got %+v, want kind %d", m, kind)
	}
	return m, len(fds)
}

func newScripted(t *testing.T, p policy.Policy, probeEvery time.Duration, adjust ...func(*Server)) (fixture, scripted) {
	ours, theirs, err := wire.Pair()
	check(err)
	s := scripted{theirs, sync.OnceFunc(theirs.Close)}
	f := newFixture(t, Config{Policy: p, adjustLink: func(l *link) {
		l.start, l.probeEvery = func() (child, wire.Conn, error) { return s, ours, nil }, probeEvery
	}}, adjust...)
	s.expect(t, handover.Setup)
	return f, s
}

func TestASilentCompanionIsGivenUp(t *testing.T) {
	f, _ := newScripted(t, limiting("GET ok.test/*"), time.Millisecond)
	if _, err := f.Authority(); err == nil || !strings.Contains(err.Error(), "stopped answering") {
		t.Errorf("before it is ready: %v", err)
	}

	f, s := newScripted(t, limiting("GET ok.test/*"), 100*time.Millisecond)
	check(s.conn.Send(&handover.Message{Kind: handover.Ready, Data: []byte("CA")}))
	<-f.interception.link.ready
	if _, err := f.mustTunnel("ok.test", 443).in.ReadByte(); !errors.Is(err, unix.ECONNRESET) ||
		!strings.Contains(f.Failures()[0].Rule, "stopped answering") {
		t.Errorf("with a client: %v, %v", err, f.Failures())
	}
}

func TestRedirectRulesCanDoWithoutTheCompanion(t *testing.T) {
	missing := func(l *link) {
		l.start = func() (child, wire.Conn, error) { return nil, 0, fault.New("it is missing", "install it") }
	}
	f := newFixture(t, Config{Policy: allowing("@go"), adjustLink: missing})
	if pem, err := f.Authority(); pem != nil || err != nil || f.CompanionFailed() {
		t.Errorf("got %q, %v", pem, err)
	}
	if _, status := f.tunnel("storage.googleapis.com", 443); status != http.StatusBadGateway || f.Failures()[0].Remedy() != "install it" {
		t.Errorf("status %d, failures %v", status, f.Failures())
	}
	f = newFixture(t, Config{Policy: limiting("GET ok.test/*"), adjustLink: missing})
	if _, err := f.Authority(); fault.Fix(err) != "install it" {
		t.Errorf("with a request rule: %v", err)
	}
}

func TestTheCompanionsServersCountTowardsTheLimit(t *testing.T) {
	port := serve(t, echo)
	f, s := newScripted(t, limiting(fmt.Sprintf("GET ok.test:%d/*", port)), time.Hour, func(s *Server) { s.slots = make(chan struct{}, 2) })
	check(s.conn.Send(&handover.Message{Kind: handover.Ready, Data: []byte("CA")}))
	client := f.mustTunnel("ok.test", port)
	served, _ := s.expect(t, handover.Serve)
	tell := func(kind handover.Kind) { check(s.conn.Send(&handover.Message{Kind: kind, Client: served.Client})) }
	dial := func(want int) {
		t.Helper()
		tell(handover.Dial)
		if m, sockets := s.expect(t, handover.Dialed); sockets != want {
			t.Fatalf("%d sockets, want %d: %s", sockets, want, m.Failure)
		}
	}
	check(s.conn.Send(&handover.Message{Kind: handover.Dial, Client: served.Client + 1})) // nobody's, so it is ignored
	dial(1)
	dial(1)
	dial(0)
	tell(handover.Release)
	dial(1)
	tell(handover.Done)
	if _, err := bufio.NewReader(client.conn).ReadByte(); err != io.EOF {
		t.Errorf("the client's end: %v", err)
	}
	f.Close()
	if len(f.slots) > 0 || len(f.lookups) != 3 {
		t.Errorf("%d slots are left taken, after %d lookups", len(f.slots), len(f.lookups))
	}
}
