package intercept

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/scrub"
)

func testMask() *scrub.Mask { return scrub.NewMask([]scrub.Swap{{Value: value, StandIn: standIn}}) }

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func compress(coding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	if coding == "deflate" {
		w = zlib.NewWriter(&out)
	}
	write(w, text)
	_ = w.Close()
	return out.String()
}

func TestEchoesAreScrubbedEverywhere(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		r.start(t, func(w http.ResponseWriter, r *http.Request) {
			echo := r.Header.Get("Authorization")
			w.Header().Set("Echo", echo)
			w.Header().Set("X-"+value, "1")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Announced")
			write(w, echo)
			w.Header().Set("Announced", echo)
			w.Header().Set(http.TrailerPrefix+"Late", echo)
		})
		for _, sent := range []string{"Bearer " + standIn, basic(standIn + ":"), basic("me:" + standIn)} {
			var early textproto.MIMEHeader
			trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
				early = header
				return nil
			}}
			request := r.request("GET", "/", nil, "Authorization: "+sent)
			response, body := r.read(r.send(request.WithContext(httptrace.WithClientTrace(t.Context(), trace))))
			for i, got := range []string{
				early.Get("Echo"), response.Header.Get("Echo"), body, response.Trailer.Get("Announced"), response.Trailer.Get("Late"),
			} {
				if got != sent {
					t.Errorf("echo %d of %q is %q", i, sent, got)
				}
			}
			if all := fmt.Sprint(early, response.Header); strings.Contains(strings.ToLower(all), strings.ToLower(value)) {
				t.Errorf("got %s", all)
			}
		}
	})
}

func TestDownloadKeepsItsBytesAndLength(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		file := noise(1<<20) + value + noise(99) + value[:20]
		r.start(t, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file))
		})
		if response, body := r.get("/"); body != strings.Replace(file, value, standIn, 1) || response.ContentLength != int64(len(file)) {
			t.Errorf("got %d bytes of %d", len(body), response.ContentLength)
		}
	})
}

func TestEventsAreNotHeldBack(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		events := make(chan string)
		r.start(t, func(w http.ResponseWriter, _ *http.Request) {
			write(w, "")
			for event := range events {
				write(w, event)
			}
		})
		defer close(events)
		response := r.send(r.request("GET", "/", nil))
		for _, step := range [][2]string{
			{"d", "d"},
			{"ata: of\n\n", "ata: of\n\n"},
			{"data: " + standIn + "\n\n", "data: " + standIn + "\n\n"},
			{"data: " + value[:20], "data: "},
			{value[20:], standIn},
		} {
			events <- step[0]
			expect(t, response.Body, step[1])
		}
	})
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	r := (&rig{secrets: boundSecret()}).start(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		write(conn, "HTTP/1.1 200 OK\r\n"+value+"\r\n\r\n")
	})
	response, body := r.get("/")
	if text := body + r.event().Failure.Error(); response.StatusCode != http.StatusBadGateway || strings.Contains(text, value[:8]) {
		t.Errorf("got %d %q", response.StatusCode, text)
	}
}

func TestCompressionHidesNothing(t *testing.T) {
	large := noise(300_000)
	for name, c := range map[string]struct{ accept, offered, coding, text, want, wantCoding string }{
		"gzip":         {"br, GZIP;q=0.5, zstd, *", "gzip;q=0.5", "gzip", large + value, large + standIn, ""},
		"deflate":      {"deflate", "deflate", "deflate", value, standIn, ""},
		"unasked echo": {"br", "identity", "gzip", "a " + value, "a " + standIn, ""},
		"stored file":  {"identity", "identity", "gzip", large, compress("gzip", large), "gzip"},
	} {
		r := (&rig{secrets: boundSecret()}).start(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Offered", r.Header.Get("Accept-Encoding"))
			w.Header().Set("Content-Encoding", c.coding)
			_, _ = io.WriteString(w, compress(c.coding, c.text))
		})
		response, body := r.get("/", "Accept-Encoding: "+c.accept)
		if body != c.want || response.Header.Get("Offered") != c.offered || response.Header.Get("Content-Encoding") != c.wantCoding {
			t.Errorf("%s: got %.40q with %v", name, body, response.Header)
		}
	}
}

func TestWhatCannotBeSearchedDoesNotPass(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.Query().Get("coding"))
		write(w, compress("gzip", noise(3*chunkSize-20)+value))
	}
	r, unbound := (&rig{secrets: boundSecret()}).start(t, handler), (&rig{}).start(t, handler)
	for _, coding := range []string{"br", "zstd", "gzip,gzip"} {
		if response, _ := r.get("/?coding=" + coding); response.StatusCode != http.StatusBadGateway || fault.Fix(r.event().Failure) == "" {
			t.Errorf("%s got %d", coding, response.StatusCode)
		}
		if response, _ := unbound.get("/?coding=" + coding); response.StatusCode != http.StatusOK {
			t.Errorf("with no secret, %s got %d", coding, response.StatusCode)
		}
	}
	raw, err := io.ReadAll(r.send(r.request("GET", "/?coding=gzip", nil)).Body)
	decoded, _ := io.ReadAll(must(gzip.NewReader(bytes.NewReader(raw))))
	if err == nil || bytes.Contains(decoded, []byte(value[:6])) || r.event().Failure != nil || r.event().Failure == nil {
		t.Errorf("got %d bytes and %v", len(decoded), err)
	}
}

func TestRangesShowNoPartOfASecret(t *testing.T) {
	const at = 50_000
	file := noise(at) + value + noise(at)
	serve := func(content string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		}
	}
	eachVersion(t, func(t *testing.T, r *rig) {
		r.start(t, serve(file))
		control := (&rig{}).start(t, serve(strings.Replace(file, value, standIn, 1)))
		for _, text := range []string{
			"50010-50012", "0-50010", "50010-", "-50010", "0-0", "0-", "-1", "-999999", "100034-999999", "100035-", "999999-",
		} {
			response, body := r.get("/", "Range: bytes="+text)
			want, wantBody := control.get("/", "Range: bytes="+text)
			if response.StatusCode != want.StatusCode || response.Header.Get("Content-Range") != want.Header.Get("Content-Range") ||
				want.StatusCode == http.StatusPartialContent && body != wantBody {
				t.Errorf("%s got %d %v", text, response.StatusCode, response.Header)
			}
		}
		for _, text := range []string{"50010-50012,50013-50015", " 50010 - 50012", "+50010-50012"} {
			if response, body := r.get("/", "Range: bytes="+text); response.StatusCode != http.StatusOK || !strings.Contains(body, standIn) {
				t.Errorf("%s got %d", text, response.StatusCode)
			}
		}
		for _, text := range []string{"50010-50012", "50010-50012,50013-50015"} {
			if response, _ := r.read(r.send(r.request("POST", "/", nil, "Range: bytes="+text))); response.StatusCode != http.StatusBadGateway {
				t.Errorf("a POST for %s got %d", text, response.StatusCode)
			}
		}
		if r.dials.Load() > 4 { // one is spare: net/http drops a connection whose writer is 50 ms late
			t.Errorf("%d connections were made", r.dials.Load())
		}
	})
}

// FuzzRange lets the server answer with any part of the file, which it describes truly.
func FuzzRange(f *testing.F) {
	f.Add("bytes=5010-5012", uint16(0), uint16(9999))
	f.Add("bytes=5010-", uint16(5010), uint16(9999))
	f.Add("bytes=-5010", uint16(100), uint16(5020))
	f.Add("bytes=0-99999999999999999999", uint16(0), uint16(5020))
	mask, filler := testMask(), strings.Repeat(",", 5000)
	file, want := filler+value+filler, filler+standIn+filler
	f.Fuzz(func(t *testing.T, text string, from, to uint16) {
		first, last := int(min(from, to))%len(file), min(int(max(from, to)), len(file)-1)
		s := newScrubber(mask, &http.Request{Method: http.MethodGet, Header: http.Header{"Range": {text}}})
		response := &http.Response{
			StatusCode: http.StatusPartialContent, ContentLength: -1, Body: io.NopCloser(strings.NewReader(file[first : last+1])),
			Header: http.Header{"Content-Range": {fmt.Sprintf("bytes %d-%d/%d", first, last, len(file))}},
		}
		if s.response(response, func(error) {}) != nil || response.StatusCode != http.StatusPartialContent {
			return
		}
		_, _ = fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d", &first, &last)
		if got := string(must(io.ReadAll(response.Body))); got != want[first:last+1] {
			t.Errorf("%d-%d is %q", first, last, strings.Trim(got, ","))
		}
	})
}
