package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func getFrom(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

const (
	post     = "POST / HTTP/1.1\r\nHost: ok.test\r\n"
	chunked  = post + "Transfer-Encoding: chunked\r\n\r\n"
	upgrade  = "GET / HTTP/1.1\r\nHost: ok.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	switched = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"
	// frame is WebSocket's, and no HTTP.
	frame = "\x81\x02a\n"
)

func withLength(head, body string) string {
	return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
}

func inOneChunk(body string) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body) }

// firstRequests pass unchanged. A body may hold anything, a request too.
var firstRequests = map[string]string{
	"no body":         getFrom("ok.test"),
	"HTTP/1.0":        "GET / HTTP/1.0\r\nconnection: keep-alive\r\n\r\n",
	"says close":      "GET / HTTP/1.1\r\nConnection: close\r\n\r\n",
	"length":          withLength(post, getFrom("bad.test")),
	"line after body": withLength(post, "a") + "\r\n",
	"long body":       withLength(post, strings.Repeat(getFrom("bad.test"), 3000)),
	"chunks":          chunked + inOneChunk(getFrom("bad.test")),
	"long chunk":      chunked + inOneChunk(strings.Repeat("a", 100_000)),
	"trailer":         chunked + "1;a=\"b\"\r\nx\r\n0\r\nSum: 1\r\n\r\n",
	"ignored upgrade": upgrade,
	"ignored CONNECT": "CONNECT ok.test:80 HTTP/1.1\r\n\r\n",
	"a long pipeline": strings.Repeat(getFrom("ok.test"), 2*maxUnanswered),
}

func hostsSeenByHTTPServer(sent io.Reader) (hosts []string) {
	for in := bufio.NewReader(sent); ; {
		r, err := http.ReadRequest(in)
		if err != nil || r.ProtoMajor != 1 {
			return hosts
		}
		hosts = append(hosts, r.Host)
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			return hosts
		}
	}
}

func TestEveryRequestIsChecked(t *testing.T) {
	for name, first := range firstRequests {
		for _, second := range []string{getFrom("%s"), "GET http://%s/ HTTP/1.1\r\nHost: ok.test\r\n\r\n"} {
			for _, segments := range []func(io.Reader) io.Reader{
				iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader,
			} {
				var passed bytes.Buffer
				sent := first + fmt.Sprintf(second, "ok.test")
				if err := inspect(&passed, segments(strings.NewReader(sent)), refuseBad); err != nil ||
					passed.String() != sent {
					t.Errorf("%s, allowed: %v after %d of %d bytes", name, err, passed.Len(), len(sent))
				}
				passed.Reset()
				err := inspect(&passed, segments(strings.NewReader(first+fmt.Sprintf(second, "bad.test"))), refuseBad)
				if err != errBadHost || slices.Contains(hostsSeenByHTTPServer(&passed), "bad.test") {
					t.Errorf("%s, denied: %v", name, err)
				}
			}
		}
	}
}

func TestUnclearEndOfARequestIsRefused(t *testing.T) {
	for sent, want := range map[string]error{
		post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n": errAmbiguous,
		post + "Content-Length: 5\r\nContent-Length: 0\r\n\r\n":          errAmbiguous,
		post + "Content-Length: 0x5\r\n\r\n":                             errAmbiguous,
		post + "Content-Length : 5\r\n\r\n":                              errUnreadable,
		post + "Transfer-Encoding: identity\r\n\r\n":                     errAmbiguous,
		post + "Transfer-Encoding: chun\u212aed\r\n\r\n":                 errAmbiguous,
		post + "Content-Length: 5\r\n\r\r\n\r\n":                         errUnreadable,
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n":          errAmbiguous,
		chunked + "1\nx\r\n":                                             errAmbiguous,
		chunked + "1\r\nxy\r\n":                                          errAmbiguous,
		chunked + "1;a=\"\r\n":                                           errAmbiguous,
		chunked + "100000001\r\n":                                        errAmbiguous,
		chunked + "0\r\n\n":                                              errAmbiguous,
		chunked + "0\r\nHost: bad.test\r\n\r\n":                          errBadHost,
		getFrom("ok.test") + "junk\r\n":                                  errAmbiguous,
		getFrom("ok.test") + "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n":          errAmbiguous,
		upgrade + frame:                                                  errAmbiguous,
	} {
		if err := inspect(io.Discard, strings.NewReader(sent), refuseBad); err != want {
			t.Errorf("%q: %v", sent, err)
		}
	}
}

func TestRiskyHeaderIsRewritten(t *testing.T) {
	const get = "GET / HTTP/1.1\r\n"
	for sent, want := range map[string]string{
		get + "A: b\nHost: ok.test\n\n":         get + "A: b\r\nHost: ok.test\r\n\r\n",
		get + "A: b\r\n Host: bad.test\r\n\r\n": get + "A: b Host: bad.test\r\n\r\n",
		get + "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\nA: b\r\n\r\n": get + "A: b\r\n\r\n",
		withLength(get+"Connection: keep-alive\r\n",
			"a"): withLength(get+"Connection: close\r\n", "a"),
		withLength(post+"Expect: 100-continue\r\n",
			"a"): "POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: 1\r\nExpect: 100-continue\r\nHost: ok.test\r\n\r\na",
	} {
		for _, segments := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
			var passed bytes.Buffer
			err := inspect(&passed, segments(strings.NewReader(sent+getFrom("ok.test"))), refuseBad)
			if err != nil || passed.String() != want+getFrom("ok.test") {
				t.Errorf("%q: %q, %v", sent, &passed, err)
			}
		}
	}
}

// Each server reads all the requests, sends all the responses, and then echoes.
func TestOnlyTheServerEndsHTTP(t *testing.T) {
	const ok, head = "HTTP/1.1 200 OK\r\n", "HEAD / HTTP/1.1\r\n\r\n"
	const connect = "CONNECT ok.test:80 HTTP/1.1\r\n\r\n"
	get, declined := getFrom("ok.test"), withLength(ok, "")
	manyChunks := strings.Repeat("8000\r\n"+strings.Repeat("a", 0x8000)+"\r\n", 100) +
		inOneChunk(strings.Repeat("a", 1<<20))
	for name, c := range map[string]struct {
		requests, responses, next string
		passes                    bool
	}{
		"agreed":            {upgrade, switched, frame, true},
		"after an interim":  {upgrade, "HTTP/1.1 103 Early Hints\r\n\r\n" + switched, frame, true},
		"after a long body": {get + upgrade, withLength(ok, strings.Repeat("a", 20<<20)) + switched, frame, true},
		"after chunks": {
			get + upgrade, ok + "Transfer-Encoding: chunked\r\n\r\n" + inOneChunk("a") + switched, frame, true,
		},
		"after many chunks": {
			get + upgrade, ok + "Transfer-Encoding: chunked\r\n\r\n" + manyChunks + switched, frame, true,
		},
		"after HEAD": {head + upgrade, ok + "Content-Length: 9\r\n\r\n" + switched, frame, true},
		"after 304": {
			get + upgrade, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n" + switched, frame, true,
		},
		"at the second try":  {upgrade + upgrade, withLength("HTTP/1.1 401 Unauthorized\r\n", "a") + switched, frame, true},
		"a tunnel":           {connect, ok + "\r\n", frame, true},
		"declined":           {upgrade, declined, frame, false},
		"declined, and HTTP": {upgrade, declined, get, true},
		"101 in a body":      {get + upgrade, withLength(ok, switched) + declined, frame, false},
		"101 in an open one": {get + upgrade, ok + "\r\n" + switched, frame, false},
		"101 unasked":        {get, switched, frame, false},
		"a refused tunnel":   {connect, withLength("HTTP/1.1 405 No\r\n", ""), frame, false},
		"HTTP in a tunnel":   {connect, declined, getFrom("bad.test"), false},
		"TLS in a tunnel":    {connect, ok + "\r\n", clientHello("bad.test"), false},
	} {
		f := newFixture(t, okConfig)
		port := serve(t, func(conn *net.TCPConn) {
			requests, responses := c.requests, c.responses
			if requests == upgrade+upgrade { // the second waits for the answer to the first
				receive(conn, len(upgrade))
				send(conn, strings.TrimSuffix(responses, switched))
				requests, responses = upgrade, switched
			}
			receive(conn, len(requests))
			send(conn, responses)
			echo(conn)
		})
		client := f.mustTunnel("ok.test", port)
		send(client.conn, c.requests)
		if receive(client.in, len(c.responses)) != c.responses {
			t.Fatalf("%s: the responses were changed", name)
		}
		send(client.conn, c.next)
		if passed := receive(client.in, len(c.next)) == c.next; passed != c.passes || passed != (len(f.Denials()) == 0) {
			t.Errorf("%s: passed %t, denials %v", name, passed, f.Denials())
		}
	}
}

func TestRequestAfterABulkUploadIsChecked(t *testing.T) {
	f, hosts := newFixture(t, okConfig), make(chan []string)
	port := serve(t, func(conn *net.TCPConn) { hosts <- hostsSeenByHTTPServer(conn) })
	for host, want := range map[string]int{"ok.test": 2, "bad.test": 1} {
		client := f.mustTunnel("ok.test", port)
		send(client.conn, withLength(post, strings.Repeat("a", 20<<20+1))+getFrom(host))
		_ = client.conn.CloseWrite() // it may have been reset by now
		if got := <-hosts; len(got) != want {
			t.Errorf("%s: the server saw %v", host, got)
		}
	}
}
