package intercept

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cordon/cordon/internal/network/policy"
)

func TestHeadersPassAsTheyAre(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		var got http.Header
		answer := http.Header{"Set-Cookie": {"a=1", "b=2"}, "Location": {"https://other.test/"}, "Content-Length": {"6"}}
		r.start(t, func(w http.ResponseWriter, r *http.Request) {
			got = r.Header
			maps.Copy(w.Header(), answer)
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			w.WriteHeader(http.StatusFound)
			write(w, "<html>")
		})
		sent := http.Header{
			"X-Forwarded-For": {"192.0.2.1"}, "Forwarded": {"for=a"}, "X-Twice": {"1", "2"}, "Te": {"trailers"},
			"Accept-Encoding": {"gzip, deflate"},
		}
		request := r.request("GET", "/", nil, "User-Agent: ", "Proxy-Authorization: x")
		maps.Copy(request.Header, sent)
		response, body := r.read(r.send(request))
		if !reflect.DeepEqual(got, sent) || !reflect.DeepEqual(response.Header, answer) || body != "<html>" ||
			response.StatusCode != http.StatusFound || response.ProtoMajor != r.clientVersion {
			t.Errorf("the server got %v, and the client %+v", got, response)
		}
	})
}

func TestTargetIsSentAsItWasWritten(t *testing.T) {
	for _, version := range []int{1, 2} {
		r := (&rig{serverVersion: version}).start(t, func(w http.ResponseWriter, r *http.Request) { write(w, r.RequestURI) })
		for _, target := range []string{
			"/@scope%2fname", "/a/../b", "//a//b", "//a%2Fb", "/a?", "/a?b=1;c=%zz&&", "/%61|{}^é", "/a#b", "/?//",
		} {
			_, got := r.raw("GET " + target + " HTTP/1.1\nHost: " + site + "\n\n")
			if path, _, _ := strings.Cut(target, "?"); got != target || r.event().Path != path {
				t.Errorf("%q arrived as %q", target, got)
			}
		}
	}
}

func TestResponsesWithNoBody(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		r.start(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "99")
			w.Header().Set("Content-Encoding", "gzip")
			if r.Method == http.MethodGet {
				w.WriteHeader(http.StatusNotModified)
			}
		})
		if response, _ := r.read(r.send(r.request("HEAD", "/", nil))); response.ContentLength != 99 {
			t.Errorf("HEAD got %+v", response)
		}
		response := r.send(r.request("GET", "/", nil))
		_ = response.Body.Close()
		if response.StatusCode != http.StatusNotModified {
			t.Errorf("GET got %+v", response)
		}
	})
}

func TestRefusalGivesTheRuleAndTheFix(t *testing.T) {
	for _, plain := range []bool{false, true} {
		for _, version := range []int{1, 2} {
			r := &rig{plain: plain, clientVersion: version, serverVersion: version, requestRules: []string{"GET,POST " + site + "/v1/*"}}
			r.start(t, func(w http.ResponseWriter, r *http.Request) { write(w, "served") })
			if _, body := r.get("/v1/a?q=1"); body != "served" || !r.event().Verdict.Allowed {
				t.Errorf("the control got %q", body)
			}
			response, body := r.read(r.send(r.request("PUT", "/v1/a?q=1", io.LimitReader(zeros{}, 1<<40))))
			event := r.event()
			if response.StatusCode != http.StatusForbidden || !strings.Contains(body, site+"/v1/*") ||
				!strings.Contains(body, "cordon: fix: --allow-request 'PUT "+site+"/v1/a'\n") ||
				event.Method != http.MethodPut || event.Path != "/v1/a" || event.Verdict.Allowed {
				t.Errorf("got %d %q and %+v", response.StatusCode, body, event)
			}
		}
	}
}

func TestClientThatReadsOnlyAfterItsUploadGetsTheAnswer(t *testing.T) {
	const size = 32 << 20
	r := (&rig{serverVersion: 2, requestRules: []string{"POST " + site + "/early"}}).start(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	})
	for path, want := range map[string]int{"/refused": 403, "/early": 401} {
		conn, reader := r.connect(site)
		write(conn, fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", path, site, size))
		if _, err := io.CopyN(conn, zeros{}, size); err != nil {
			t.Fatal(err)
		}
		if response, _ := r.read(must(http.ReadResponse(reader, nil))); response.StatusCode != want {
			t.Errorf("%s got %d", path, response.StatusCode)
		}
	}
}

func TestRefusedHTTP2UploadIsReadToItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, conn := net.Pipe()
		go New(Config{}).Serve(t.Context(), conn, policy.Host{Name: site}, 80, nil, func(Event) {})
		defer func() { _ = client.Close() }()
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for _, field := range [][2]string{{":method", "PUT"}, {":scheme", "http"}, {":path", "/"}, {":authority", "other.test"}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		framer := http2.NewFramer(client, client)
		go func() {
			write(client, http2.ClientPreface)
			_ = framer.WriteSettings()
			_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true})
			for i := range 9 {
				time.Sleep(streamPause / 8)
				_ = framer.WriteData(1, i == 8, make([]byte, 16<<10))
			}
		}()
		start, answer := time.Now(), ""
		for {
			if data, ok := must(framer.ReadFrame()).(*http2.DataFrame); ok {
				answer += string(data.Data())
				if data.StreamEnded() {
					break
				}
			}
		}
		if took := time.Since(start); took != 9*streamPause/8 || !strings.Contains(answer, "refused PUT") {
			t.Errorf("the stream ended after %v with %q", took, answer)
		}
	})
}

func TestHalfClosedClientIsServed(t *testing.T) {
	got := make(chan string)
	r := (&rig{}).start(t, func(_ http.ResponseWriter, r *http.Request) { got <- string(must(io.ReadAll(r.Body))) })
	conn, _ := r.connect(site)
	write(conn, "POST / HTTP/1.1\r\nHost: "+site+"\r\nContent-Length: 4\r\n\r\nlast")
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	if body := <-got; body != "last" {
		t.Errorf("got %q", body)
	}
}

func TestExpectContinue(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		r.requestRules = []string{"PUT " + site + "/a"}
		r.start(t, func(w http.ResponseWriter, r *http.Request) { write(w, string(must(io.ReadAll(r.Body)))) })
		for path, allowed := range map[string]bool{"/a": true, "/b": false} {
			continued := false
			request := r.request("PUT", path, strings.NewReader("data"), "Expect: 100-continue")
			trace := &httptrace.ClientTrace{Got100Continue: func() { continued = true }}
			_, body := r.read(r.send(request.WithContext(httptrace.WithClientTrace(t.Context(), trace))))
			// Over HTTP/2 a refused upload is read too.
			if continued != (allowed || r.clientVersion == 2) || (body == "data") != allowed {
				t.Errorf("%s: continued is %v, and the body %q", path, continued, body)
			}
		}
	})
}

func TestFullDuplexWithTrailers(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		r.start(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			write(w, "")
			for one := make([]byte, 1); ; write(w, string(one)) {
				if _, err := io.ReadFull(r.Body, one); err != nil {
					break
				}
			}
			w.Header().Set(http.TrailerPrefix+"Sum", r.Trailer.Get("Sum"))
		})
		source, sink := io.Pipe()
		request := r.request("POST", "/", source)
		request.Trailer = http.Header{"Sum": {"7"}}
		response := r.send(request)
		for _, text := range []string{"1", "2", "fk"} {
			write(sink, text)
			expect(t, response.Body, text)
		}
		_ = sink.Close()
		if _, rest := r.read(response); rest != "" || response.Trailer.Get("Sum") != "7" {
			t.Errorf("got %q and %v", rest, response.Trailer)
		}
	})
}

func TestNothingUnjudgedReachesALimitedHost(t *testing.T) {
	r := (&rig{requestRules: []string{"* " + site + "/*"}}).start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		write(w, fmt.Sprint(slices.Sorted(maps.Keys(r.Header)), len(r.Trailer), r.Close))
	})
	for rest, want := range map[string]string{
		"GET / HTTP/1.1\nHost: " + site + "\nConnection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: x\n\n": "[] 0 false",
		"POST / HTTP/1.1\nHost: " + site + "\nTrailer: X\nTransfer-Encoding: chunked\n\n1\na\n0\nX: y\n\n":             "[] 0 false",
		"DELETE / HTTP/1.1\nHost: " + site + "\nContent-Length: 1\n\na":                                                "[Connection Content-Length] 0 true",
	} {
		if _, got := r.raw(rest); got != want {
			t.Errorf("%q arrived as %s", rest, got)
		}
	}
}

func TestBrokenResponseStaysBroken(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		seen := make(chan struct{})
		r.start(t, func(w http.ResponseWriter, _ *http.Request) {
			write(w, "<"+value[:20])
			<-seen
			panic(http.ErrAbortHandler)
		})
		response := r.send(r.request("GET", "/", nil))
		expect(t, response.Body, "<")
		close(seen)
		if rest, err := io.ReadAll(response.Body); err == nil || len(rest) > 0 {
			t.Errorf("got %q and %v", rest, err)
		}
	})
}

func TestClientThatLeavesCancelsItsRequest(t *testing.T) {
	left := make(chan struct{})
	r := (&rig{clientVersion: 2, serverVersion: 2}).start(t, func(w http.ResponseWriter, r *http.Request) {
		write(w, "")
		<-r.Context().Done()
		close(left)
	})
	_ = r.send(r.request("GET", "/", nil)).Body.Close()
	<-left
}

// transfer sends size bytes each way, and returns the most that the heap held.
func transfer(t testing.TB, r *rig, size int64) (peak uint64) {
	copyAll := func(w io.Writer, source io.Reader) (total int64) {
		for {
			n, err := io.CopyN(w, source, size/4)
			total += n
			if err != nil {
				return total
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
		}
	}
	received := make(chan int64, 1)
	r.start(t, func(w http.ResponseWriter, r *http.Request) {
		received <- copyAll(io.Discard, r.Body)
		_, _ = io.CopyN(w, zeros{}, size)
	})
	response := r.send(r.request("PUT", "/", io.LimitReader(zeros{}, size)))
	defer func() { _ = response.Body.Close() }()
	if up, down := <-received, copyAll(io.Discard, response.Body); up != size || down != size {
		t.Errorf("%d went up and %d came down", up, down)
	}
	return peak
}

func TestLargeBodiesAreStreamed(t *testing.T) {
	for _, version := range []int{1, 2} {
		const size = 48 << 20
		if peak := transfer(t, &rig{clientVersion: version, serverVersion: version, secrets: boundSecret()}, size); peak > size/2 {
			t.Errorf("HTTP/%d held %d bytes", version, peak)
		}
	}
}

func BenchmarkGibibyteEachWay(b *testing.B) {
	for _, version := range []int{1, 2} {
		b.Run(fmt.Sprint("HTTP", version), func(b *testing.B) {
			b.SetBytes(2 << 30)
			for b.Loop() {
				peak := transfer(b, &rig{clientVersion: version, serverVersion: version, secrets: boundSecret()}, 1<<30)
				b.ReportMetric(float64(peak>>20), "MiB-heap")
			}
		})
	}
}

// BenchmarkRequest gives the added latency as the difference between its two ways.
func BenchmarkRequest(b *testing.B) {
	for _, version := range []int{1, 2} {
		for _, way := range []string{"direct", "intercepted"} {
			b.Run(fmt.Sprint("HTTP", version, "/", way), func(b *testing.B) {
				r := &rig{clientVersion: version, serverVersion: version, secrets: boundSecret(), requestRules: []string{"GET " + site + "/v1/*"}}
				body := []byte(strings.Repeat(`{"some":"json"}`, 64))
				r.start(b, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
				if way == "direct" {
					r.client = r.clientOf(r.server.Listener.Addr().String(), r.company)
				}
				b.ReportAllocs()
				for b.Loop() {
					r.get("/v1/models", "Authorization: Bearer "+standIn)
				}
			})
		}
	}
}
