package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/network/policy"
)

func TestAmbiguousRequestsAreRefused(t *testing.T) {
	for header, valid := range map[string]bool{
		"Content-Length: 1":                               true,
		"Transfer-Encoding: Chunked":                      true,
		"Content-Length: 1\r\nTransfer-Encoding: chunked": false,
		"Content-Length: 1\r\nContent-Length: 2":          false,
		"Content-Length: +1":                              false,
		"Content-Length : 1":                              false,
		"Transfer-Encoding: gzip, chunked":                false,
		"A: b\rContent-Length: 1":                         false,
		"A: " + strings.Repeat("a", maxHead):              false,
	} {
		if _, err := readRequest(bufio.NewReader(strings.NewReader("POST / HTTP/1.1\r\n" + header + "\r\n\r\n"))); (err == nil) != valid {
			t.Errorf("%.60q: %v", header, err)
		}
	}
}

// Whatever the client writes, an upstream proxy gets one request, for the target.
func FuzzForward(f *testing.F) {
	const second = "GET http://bad.test/ HTTP/1.1\r\n\r\n"
	f.Add("GET /a?b HTTP/1.1\r\nHost: ok.test\r\n\r\n" + second)
	f.Add("GET @bad.test/ HTTP/1.1\r\n\r\n")
	f.Add("POST http://ok.test HTTP/1.0\r\nContent-Length: 2\r\n\r\nab" + second)
	f.Add("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\n\r\n" + second)
	s := new(Server)
	s.policy.Store(new(allowing("ok.test")))
	to, via := target{policy.Host{Name: "ok.test"}, httpPort}, &upstreamProxy{user: url.UserPassword("u", "p")}
	f.Fuzz(func(t *testing.T, data string) {
		in := bufio.NewReader(strings.NewReader(data))
		r, err := readRequest(in)
		if err != nil || s.rewriteForNextHop(&r, to, via) != nil {
			return
		}
		var sent bytes.Buffer
		check(r.writeTo(&sent))
		_ = r.copyBody(&sent, in)
		out := bufio.NewReader(&sent)
		seen, err := http.ReadRequest(out)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, seen.Body)
		if rest := receive(out, maxHead); seen.URL.Host != "ok.test" || !seen.Close || rest != "" {
			t.Errorf("a request for %q, then %q", seen.URL.Host, rest)
		}
	})
}

func FuzzSOCKSRequest(f *testing.F) {
	f.Add("\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50")
	f.Add("\x05\x01\x00\x03\x07OK.test\x01\xbb")
	f.Add("\x05\x01\x00\x04" + strings.Repeat("\x00", 10) + "\xff\xff\xc0\x00\x02\x01\x00\x50")
	f.Fuzz(func(t *testing.T, data string) {
		if to, err := readSOCKSRequest(bufio.NewReader(strings.NewReader(data))); err == nil {
			if again, err := parseTarget(to.String(), 0); err != nil || again != to {
				t.Errorf("%v is passed on as %v, %v", to, again, err)
			}
		}
	})
}
