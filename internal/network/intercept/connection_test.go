package intercept

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

func TestRequestMustNameTheConnectionsHost(t *testing.T) {
	r := (&rig{secrets: boundSecret()}).start(t, func(w http.ResponseWriter, r *http.Request) { write(w, r.Host+" "+r.RequestURI) })
	for head, want := range map[string]int{
		"GET /a HTTP/1.1\nHost: " + site:                                 200,
		"GET /a HTTP/1.1\nHost: API.example.test.":                       200,
		"GET /a HTTP/1.0":                                                200,
		"GET https://" + site + "/a HTTP/1.1\nHost: other.test":          200,
		"GET /a HTTP/1.1\nHost: other.test":                              421,
		"GET /a HTTP/1.1\nHost: " + site + ":8443":                       421,
		"GET /a HTTP/1.1\nHost: " + site + ".other.test":                 421,
		"GET /a HTTP/1.1\nHost: 192.0.2.1":                               421,
		"GET https://other.test/a HTTP/1.1\nHost: " + site:               421,
		"GET http://" + site + "/a HTTP/1.1\nHost: " + site:              421,
		"GET https://u@" + site + "/a HTTP/1.1\nHost: " + site:           400,
		"GET https:other.test/a HTTP/1.1\nHost: " + site:                 400,
		"GET /a HTTP/1.1\nHost: " + site + "\nHost: other.test":          400,
		"CONNECT " + site + ":443 HTTP/1.1\nHost: " + site:               403,
		"GET /a HTTP/1.1\nX: " + strings.Repeat("x", 2*maxRequestHeader): 431,
	} {
		response, body := r.raw(head + "\n\n")
		if response.StatusCode != want || (want == 200) != (body == site+" /a") {
			t.Errorf("%.80q got %d %q", head, response.StatusCode, body)
		}
	}
}

func TestHelloMustNameTheConnectionsHost(t *testing.T) {
	r := (&rig{}).start(t, func(http.ResponseWriter, *http.Request) {})
	for name, want := range map[string]int{site: 200, "": 200, "API.Example.test": 200, "other.test": 421} {
		conn, reader := r.connect(name)
		write(conn, "GET / HTTP/1.1\r\nHost: "+site+"\r\n\r\n")
		response, _ := r.read(must(http.ReadResponse(reader, nil)))
		if event := r.event(); response.StatusCode != want || event.Verdict.Allowed != (want == 200) {
			t.Errorf("%q got %d and %+v", name, response.StatusCode, event)
		}
	}
}

// rawHTTP2 sends one request with just those fields, and returns the status.
func (r *rig) rawHTTP2(fields ...string) string {
	conn := must(tls.Dial("tcp", r.address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}))
	defer func() { _ = conn.Close() }()
	var block strings.Builder
	encoder := hpack.NewEncoder(&block)
	for i := 0; i < len(fields); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
	}
	write(conn, http2.ClientPreface)
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = framer.WriteSettings()
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte(block.String()), EndStream: true, EndHeaders: true})
	for {
		switch frame := must(framer.ReadFrame()).(type) {
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.RSTStreamFrame:
			return "reset"
		}
	}
}

func TestHTTP2CannotSmuggleAHostOrARequestLine(t *testing.T) {
	r := (&rig{}).start(t, func(http.ResponseWriter, *http.Request) {})
	for _, c := range []struct{ method, path, authority, host, want string }{
		{"GET", "/", site, site, "200"},
		{"GET", "/", "other.test", site, "421"},
		{"GET", "/", site, "other.test", "421"},
		{"GET", "https://other.test/", site, site, "421 reset"},
		{"GET", "/a HTTP/1.0 /b", site, site, "400 reset"},
		{"GET /b", "/a", site, site, "400 403 502 reset"},
	} {
		before := r.dials.Load()
		got := r.rawHTTP2(":method", c.method, ":scheme", "https", ":path", c.path, ":authority", c.authority, "host", c.host)
		if !strings.Contains(c.want, got) || (r.dials.Load() > before) != (got == "200") {
			t.Errorf("%+v got %s", c, got)
		}
	}
}

func TestOtherProtocolsAreRefused(t *testing.T) {
	for _, c := range []struct {
		plain bool
		text  string
	}{{true, "\x00\x00\x00\x08"}, {true, "SSH-2.0-test\r\n"}, {false, "EHLO a\r\n"}} {
		r := (&rig{plain: c.plain}).start(t, noHandler(t))
		conn, reader := r.connect(site)
		write(conn, c.text)
		_, _ = io.Copy(io.Discard, reader)
		_ = conn.Close()
		<-r.served
		if event := r.event(); event.Verdict.Allowed || !strings.Contains(event.Verdict.Reason, "only valid HTTP") || r.dials.Load() != 0 {
			t.Errorf("%q gave %+v", c.text, event)
		}
	}
}

func TestClientThatRejectsTheCertificateIsReported(t *testing.T) {
	r := (&rig{}).start(t, noHandler(t))
	for _, config := range []*tls.Config{
		{ServerName: site, RootCAs: poolOf(r.company)},
		{ServerName: site, RootCAs: poolOf(r.company), MaxVersion: tls.VersionTLS12},
		{InsecureSkipVerify: true},
		{InsecureSkipVerify: true, NextProtos: []string{"h2"}},
	} {
		if conn, err := tls.Dial("tcp", r.address, config); err == nil {
			_ = conn.Close()
		}
		<-r.served
		if err := r.event().Failure; err == nil || !strings.Contains(err.Error(), " pin") || fault.Fix(err) == "" {
			t.Errorf("got %v", err)
		}
	}
	_, _ = tls.Dial("tcp", r.address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"postgresql"}})
	<-r.served
	if err := r.event().Failure; err == nil || strings.Contains(err.Error(), " pin") {
		t.Errorf("another protocol gave %v", err)
	}
	conn := must(tls.Dial("tcp", r.address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}))
	write(conn, http2.ClientPreface)
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
	_ = conn.Close()
	<-r.served
	if len(r.events) > 0 {
		t.Errorf("an unused HTTP/2 connection gave %+v", r.event())
	}
}

func TestServerThatCannotBeTrustedOrReachedGetsNothing(t *testing.T) {
	unreachable := fault.New("no route", "plug it in")
	for want, r := range map[string]*rig{
		"SSL_CERT_FILE":   {distrusted: true},
		"not " + site:     {certified: "other.test"},
		"fix: plug it in": {dialError: unreachable},
	} {
		r.secrets = boundSecret()
		response, body := r.start(t, noHandler(t)).get("/", "Authorization: "+standIn)
		event := r.event()
		if response.StatusCode != http.StatusBadGateway || !strings.Contains(body, want) || fault.Fix(event.Failure) == "" ||
			event.Secrets != nil || r.dialError != nil && !errors.Is(event.Failure, unreachable) {
			t.Errorf("got %d %q and %+v", response.StatusCode, body, event)
		}
	}
}

func TestClientsShareNoUpstreamConnectionAndStreamsShareOne(t *testing.T) {
	const streams = 20
	var arrived sync.WaitGroup
	arrived.Add(streams)
	r := (&rig{clientVersion: 2, serverVersion: 2}).start(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/together" {
			arrived.Done()
			arrived.Wait()
		}
	})
	conn := must(r.client.Transport.(*http.Transport).NewClientConn(t.Context(), "https", site+":443"))
	var done sync.WaitGroup
	for range streams {
		done.Go(func() { _ = must(conn.RoundTrip(r.request("GET", "/together", nil))).Body.Close() })
	}
	done.Wait()
	r.get("/")
	if r.dials.Load() != 2 {
		t.Errorf("%d connections were made", r.dials.Load())
	}
	_ = conn.Close()
	<-r.served
	if r.alive.Load() != 1 {
		t.Errorf("%d are left", r.alive.Load())
	}
}

func TestSilentClientsAreDropped(t *testing.T) {
	const refused = "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
	for text, limit := range map[string]time.Duration{
		"": handshakeTimeout, "\x16\x03": handshakeTimeout, "GET / HT": handshakeTimeout, refused: clientIdle,
	} {
		synctest.Test(t, func(t *testing.T) {
			client, conn := net.Pipe()
			go func() {
				write(client, text)
				_, _ = io.Copy(io.Discard, client)
			}()
			start := time.Now()
			New(Config{}).Serve(context.Background(), conn, policy.Host{Name: site}, 80, nil, func(Event) {})
			if took := time.Since(start); took < limit || took > limit+lingerPause {
				t.Errorf("%q was dropped after %v", text, took)
			}
		})
	}
}
