package intercept

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon/internal/network/policy"
)

const (
	site    = "api.example.test"
	value   = "fk-Zq81Lm0RtY7uVb3NcX5dWe9HgA2sJp4K"
	standIn = "fk-Bo62Ui9EaS4hGd7PyT1lFr8MzC0xQn5V"
)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func rules(texts ...string) (parsed []policy.Rule) {
	for _, text := range texts {
		parsed = append(parsed, must(policy.ParseRule(text)))
	}
	return parsed
}

func poolOf(authority *Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(authority.PEM())
	return pool
}

// A rig is a Server between a listener and a real server, both on loopback. Set the first fields, then call start.
type rig struct {
	clientVersion, serverVersion int
	plain                        bool
	requestRules                 []string
	secrets                      []Secret
	// certified is the name in the real server's certificate. distrusted leaves its CA out of the roots.
	certified  string
	distrusted bool
	dialError  error

	t         testing.TB
	authority *Authority
	company   *Authority
	server    *httptest.Server
	address   string
	client    *http.Client
	events    chan Event
	// served gets a value each time Serve returns.
	served       chan struct{}
	dials, alive atomic.Int32
}

func boundSecret() []Secret { return []Secret{{"KEY", value, standIn, rules(site)}} }

// eachVersion runs test for each pair of HTTP versions, with the secret bound.
func eachVersion(t *testing.T, test func(*testing.T, *rig)) {
	for name, versions := range map[string][2]int{"1to1": {1, 1}, "1to2": {1, 2}, "2to1": {2, 1}, "2to2": {2, 2}} {
		t.Run(name, func(t *testing.T) {
			test(t, &rig{clientVersion: versions[0], serverVersion: versions[1], secrets: boundSecret()})
		})
	}
}

func (r *rig) protocols(version int) *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(version != 2)
	protocols.SetHTTP2(version == 2 && !r.plain)
	protocols.SetUnencryptedHTTP2(version == 2 && r.plain)
	return &protocols
}

func (r *rig) start(t testing.TB, handler http.HandlerFunc) *rig {
	r.t, r.events, r.served = t, make(chan Event, 4096), make(chan struct{}, 4096)
	r.authority, r.company = must(NewAuthority(rules(site))), must(NewAuthority(rules("*.test")))
	r.startServer(handler)
	allowed := policy.Policy{Mode: policy.Allow, Keyed: rules(site)}
	for _, text := range r.requestRules {
		allowed.Requests = append(allowed.Requests, must(policy.ParseRequestRule(text)))
	}
	roots, port := poolOf(r.company), uint16(443)
	if r.distrusted {
		roots = x509.NewCertPool()
	}
	if r.plain {
		port = 80
	}
	server := New(Config{
		Authority: r.authority, Policy: func() policy.Policy { return allowed },
		Secrets: func() []Secret { return r.secrets }, Roots: func() *x509.CertPool { return roots },
	})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.address = listener.Addr().String()
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				server.Serve(t.Context(), conn, policy.Host{Name: site}, port, r.dial, func(event Event) {
					select {
					case r.events <- event:
					default:
					}
				})
				r.served <- struct{}{}
			})
		}
	})
	r.client = r.clientOf(r.address, r.authority)
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
		if n := r.alive.Load(); n != 0 {
			t.Errorf("%d upstream connections outlive Serve", n)
		}
	})
	return r
}

func (r *rig) startServer(handler http.HandlerFunc) {
	r.server = httptest.NewUnstartedServer(handler)
	r.server.Config.ErrorLog, r.server.Config.Protocols = quiet(), r.protocols(r.serverVersion)
	r.t.Cleanup(r.server.Close)
	if r.plain {
		r.server.Start()
		return
	}
	if r.certified == "" {
		r.certified = site
	}
	r.server.TLS = &tls.Config{Certificates: []tls.Certificate{*must(r.company.leaf(policy.Host{Name: r.certified}))}}
	r.server.EnableHTTP2 = r.serverVersion == 2
	r.server.StartTLS()
}

func (r *rig) clientOf(address string, authority *Authority) *http.Client {
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) },
		TLSClientConfig: &tls.Config{RootCAs: poolOf(authority)},
		Protocols:       r.protocols(r.clientVersion), DisableCompression: true, ExpectContinueTimeout: 1 << 62,
	}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (r *rig) dial(context.Context) (net.Conn, error) {
	if r.dialError != nil {
		return nil, r.dialError
	}
	conn, err := net.Dial("tcp", r.server.Listener.Addr().String())
	if err != nil {
		return nil, err
	}
	r.dials.Add(1)
	r.alive.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { r.alive.Add(-1) })}, nil
}

// request makes a request with headers given as "Name: value".
func (r *rig) request(method, path string, body io.Reader, headers ...string) *http.Request {
	scheme := "https://"
	if r.plain {
		scheme = "http://"
	}
	request := must(http.NewRequestWithContext(r.t.Context(), method, scheme+site+path, body))
	for _, header := range headers {
		name, text, _ := strings.Cut(header, ": ")
		request.Header.Add(name, text)
	}
	return request
}

func (r *rig) send(request *http.Request) *http.Response {
	r.t.Helper()
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	return response
}

func (r *rig) read(response *http.Response) (*http.Response, string) {
	r.t.Helper()
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Fatalf("after %.200q: %v", body, err)
	}
	return response, string(body)
}

func (r *rig) get(path string, headers ...string) (*http.Response, string) {
	r.t.Helper()
	return r.read(r.send(r.request("GET", path, nil, headers...)))
}

// connect returns an HTTP/1 connection whose hello has that name.
func (r *rig) connect(name string) (net.Conn, *bufio.Reader) {
	conn := must(net.Dial("tcp", r.address))
	if !r.plain {
		conn = tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true})
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn, bufio.NewReader(conn)
}

// raw sends text, with CRLF for each LF, on a new connection.
func (r *rig) raw(text string) (*http.Response, string) {
	r.t.Helper()
	conn, reader := r.connect(site)
	write(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	return r.read(must(http.ReadResponse(reader, nil)))
}

// event returns an Event that must have been reported by now.
func (r *rig) event() Event {
	r.t.Helper()
	select {
	case event := <-r.events:
		return event
	default:
		r.t.Fatal("nothing was reported")
		return Event{}
	}
}

func write(w io.Writer, text string) {
	_, _ = io.WriteString(w, text)
	if flusher, ok := w.(http.Flusher); ok {
		flusher.Flush()
	}
}

// expect reads as much as want is long.
func expect(t *testing.T, source io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(source, got); err != nil || string(got) != want {
		t.Fatalf("got %.200q and %v, want %.200q", got[:n], err, want)
	}
}

func noHandler(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the server got %s %s", r.Method, r.RequestURI) }
}

type zeros struct{}

func (zeros) Read(data []byte) (int, error) {
	clear(data)
	return len(data), nil
}
