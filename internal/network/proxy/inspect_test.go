package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

var errBadHost = errors.New("bad host")

func refuseBad(host string) error {
	if host == "bad.test" {
		return errBadHost
	}
	return nil
}

// inspect follows a client whose server never answers.
func inspect(server io.Writer, client io.Reader, check func(host string) error) error {
	i := newInspector(check)
	close(i.serverDone)
	return i.client(newTap(server, client, func(n int64) error {
		_, err := io.CopyN(server, client, n)
		return err
	}))
}

func clientHello(name string) string {
	client, server := net.Pipe()
	defer func() { _ = server.Close() }()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name}).Handshake() }()
	record := make([]byte, maxHello)
	return string(record[:must(server.Read(record))])
}

func inRecords(hello string, size int) string {
	var out []byte
	for part := range slices.Chunk([]byte(hello[recordHeaderSize:]), size) {
		out = append(append(out, recordHandshake, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return string(out)
}

func openings(host string) map[string]string {
	hello, long := clientHello(host), strings.Repeat("a", 100_000)
	return map[string]string{
		"hello":           hello,
		"tiny records":    inRecords(hello, 1),
		"two records":     inRecords(hello, 1000),
		"alert first":     "\x15\x03\x01\x00\x02\x01\x5a" + hello,
		"empty record":    "\x16\x03\x01\x00\x00" + hello,
		"odd version":     "\x16\x00\x00" + hello[3:],
		"request":         "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n",
		"lenient request": "\r\n\nget  /  http/1.1\nhOsT:\t" + host + ":80 \r\n\r\n",
		"padded request": " \r\nGET /" + strings.Repeat(" ", 9000) + "HTTP/1.1" +
			strings.Repeat(" ", 9000) + "\r\nHost: " + host + "\r\n\r\n",
		"CONNECT":          "CONNECT " + host + ":443 HTTP/1.1\r\n\r\n",
		"second Host":      "GET / HTTP/1.1\r\nHost: ok.test\r\nHost: " + host + "\r\n\r\n",
		"absolute URI":     "GET http://ok.test@" + host + "/ HTTP/1.1\r\nHost: ok.test\r\n\r\n",
		"long URI":         "GET /" + long + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n",
		"long header":      "GET / HTTP/1.1\r\nCookie: " + long + "\r\nHost: " + host + "\r\n\r\n",
		"split line break": "GET / HTTP/1.1\r\nA: " + long[:4092] + "\r\nHost: " + host + "\r\n\r\n",
	}
}

func TestInspectFindsTheHost(t *testing.T) {
	for _, segments := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
		for name, opening := range openings("ok.test") {
			var passed bytes.Buffer
			if err := inspect(&passed, segments(strings.NewReader(opening)), refuseBad); err != nil ||
				passed.String() != opening {
				t.Errorf("%s, allowed: %v after %d of %d bytes", name, err, passed.Len(), len(opening))
			}
		}
		for name, opening := range openings("bad.test") {
			var passed bytes.Buffer
			if err := inspect(&passed, segments(strings.NewReader(opening)), refuseBad); err != errBadHost ||
				passed.Len() == len(opening) {
				t.Errorf("%s, denied: %v after %d of %d bytes", name, err, passed.Len(), len(opening))
			}
		}
	}
}

func TestInspectRefusesAHiddenHost(t *testing.T) {
	for opening, want := range map[string]error{
		"GET / HTTP/1.1\r\nHost: bad.test":                                                errBadHost,
		"GET / HTTP/1.1\r\nHost:\r\n bad.test\r\n\r\n":                                    errBadHost,
		"GET / HTTP/1.1\r\nHost : bad.test\r\n\r\n":                                       errUnreadable,
		"GET /\rHost:bad.test HTTP/1.1\r\n\r\n":                                           errUnreadable,
		"GET" + strings.Repeat(" ", 5000) + "http://bad.test/ HTTP/1.1\r\n\r\n":           errUnreadable,
		"GET http://ok.test:" + strings.Repeat("0", 5000) + "@bad.test/ HTTP/1.1\r\n\r\n": errUnreadable,
		"GET / HTTP/1.1\r\nA: " + strings.Repeat("a", maxFields) + "\r\n\r\n":             errUnreadable,
		"PRI * HTTP/2.0\r\n\r\nGET / HTTP/1.1\r\nHost: bad.test\r\n\r\n":                  errUnreadable,
		"GET / HTTP/1.1\r\nA: b\rHost: bad.test\r\n\r\n":                                  errUnreadable,
		"GET / HTTP/1.1\r\nHost:" + strings.Repeat(" ", 5000) + "bad.test\r\n\r\n":        errBadHost,
		"\x16\x03\x01\x00\x04\x01\xff\xff\xff":                                            errUnreadable,
		"\x16\x03\x01\x00\x05\x01\x00\x00\x01\x03":                                        errUnreadable,
	} {
		if err := inspect(io.Discard, strings.NewReader(opening), refuseBad); err != want {
			t.Errorf("%.40q: %v", opening, err)
		}
	}
}

// impatient fails the test if it is asked for more while bytes are held back.
type impatient struct {
	t      *testing.T
	data   []byte
	step   int
	given  int
	passed bytes.Buffer
}

func (c *impatient) Read(p []byte) (int, error) {
	if c.passed.Len() != c.given {
		c.t.Fatalf("%q: waits with %d of %d bytes passed on", c.data, c.passed.Len(), c.given)
	}
	if c.given == len(c.data) {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), c.step)], c.data[c.given:])
	c.given += n
	return n, nil
}

var greetings = []string{
	"G", "GET ", "GET key\r\n", "PING\r\n", "SSH-2.0-x\r\n", "\x16", "\x16\x03", "\x00\x00\x00\x08\x04\xd2\x16\x2f",
	"\x16\x01\x00\x00\x09\x01\x00\x00\x00\x00\x00\x00\xdd\x07",
	"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "set " + strings.Repeat("k\r", 5000),
}

func TestInspectDelaysNoOtherProtocol(t *testing.T) {
	for _, greeting := range greetings {
		client := &impatient{t: t, data: []byte(greeting), step: len(greeting)}
		if err := inspect(&client.passed, client, func(string) error {
			return errBadHost
		}); err != nil || client.passed.Len() != client.given {
			t.Errorf("%.40q: %v", greeting, err)
		}
	}
}

func FuzzInspect(f *testing.F) {
	for _, seed := range append(greetings[:10:10], clientHello("bad.test"), openings("bad.test")["lenient request"]) {
		f.Add([]byte(seed), uint8(7))
	}
	for _, first := range firstRequests {
		f.Add([]byte(first[:min(len(first), 500)]+getFrom("bad.test")), uint8(7))
	}
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var passed bytes.Buffer
		var segments []io.Reader
		for segment := range slices.Chunk(data, int(step)+1) {
			segments = append(segments, bytes.NewReader(segment))
		}
		err := inspect(&passed, io.MultiReader(segments...), refuseBad)
		if whole := inspect(io.Discard, bytes.NewReader(data), refuseBad); whole != err {
			t.Errorf("in segments %v, whole %v", err, whole)
		}
		if slices.Contains(hostsSeenByHTTPServer(&passed), "bad.test") {
			t.Error("net/http sees a host that was missed")
		}
		if err == nil && nameSeenByTLSServer(data) == "bad.test" {
			t.Error("crypto/tls sees a name that was missed")
		}
	})
}

type replay struct {
	net.Conn
	in io.Reader
}

func (r replay) Read(p []byte) (int, error)  { return r.in.Read(p) }
func (r replay) Write(p []byte) (int, error) { return len(p), nil }

func nameSeenByTLSServer(data []byte) (name string) {
	_ = tls.Server(replay{in: bytes.NewReader(data)},
		&tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, io.EOF
		}}).Handshake()
	return name
}
