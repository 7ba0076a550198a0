package intercept

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func message(flags byte, text string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text)))) + text
}

func TestGRPC(t *testing.T) {
	for _, plain := range []bool{false, true} {
		r := (&rig{plain: plain, clientVersion: 2, serverVersion: 2, secrets: boundSecret()}).start(t,
			func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/grpc")
				w.Header()["Content-Length"] = nil
				if r.URL.Path == "/missing" {
					w.Header().Set("Grpc-Status", "12")
					return
				}
				w.Header().Set("Grpc-Encoding", "gzip")
				write(w, "")
				buffer := make([]byte, 1<<10)
				for n, err := r.Body.Read(buffer); n > 0 || err == nil; n, err = r.Body.Read(buffer) {
					write(w, string(buffer[:n]))
				}
				w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			})
		source, sink := io.Pipe()
		response := r.send(r.request("POST", "/echo", source, "Content-Type: application/grpc", "Te: trailers"))
		for _, step := range [][2]string{
			{message(0, "a "+value), message(0, "a "+standIn)},
			{message(0, ""), message(0, "")},
			{message(0, standIn), message(0, standIn)},
			{message(1, compress("gzip", value)), message(0, standIn)},
		} {
			write(sink, step[0])
			expect(t, response.Body, step[1])
		}
		_ = sink.Close()
		if _, rest := r.read(response); rest != "" || response.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("got %q and %v", rest, response.Trailer)
		}
		// The length is 0 only if the header itself ended the stream.
		response, _ = r.read(r.send(r.request("POST", "/missing", nil, "Content-Type: application/grpc")))
		if response.Header.Get("Grpc-Status") != "12" || response.ContentLength != 0 || response.Header["Content-Length"] != nil {
			t.Errorf("got %+v", response)
		}
	}
}

func TestMessagesThatCannotBeSearched(t *testing.T) {
	for coding, text := range map[string]string{
		"": value, "snappy": value, "gzip": compress("gzip", strings.Repeat("a", maxInflated+1)),
	} {
		response := &http.Response{Header: http.Header{"Grpc-Encoding": {coding}}}
		got, err := io.ReadAll(scrubMessages(response, strings.NewReader(message(1, text)), testMask().Stream()))
		if _, ok := err.(unscrubbable); !ok || len(got) > 0 { //nolint:errorlint // it must not be wrapped
			t.Errorf("%q: got %.40q and %v", coding, got, err)
		}
	}
}

func FuzzMessages(f *testing.F) {
	f.Add([]byte(message(0, value)+message(0, "")+message(1, compress("gzip", value))), true)
	f.Add([]byte("\x80\xff\xff\xff\xff"+value), false)
	mask := testMask()
	f.Fuzz(func(t *testing.T, data []byte, slowly bool) {
		var source io.Reader = bytes.NewReader(data)
		if slowly {
			source = iotest.OneByteReader(source)
		}
		stream := mask.Stream()
		defer stream.Close()
		got, err := io.ReadAll(scrubMessages(&http.Response{Header: http.Header{"Grpc-Encoding": {"gzip"}}}, source, stream))
		for len(got) >= messageHeader {
			end := messageHeader + int(binary.BigEndian.Uint32(got[1:]))
			if bytes.Contains(got[messageHeader:min(end, len(got))], []byte(value)) || err == nil && end > len(got) {
				t.Fatalf("got %q", got)
			}
			got = got[min(end, len(got)):]
		}
	})
}
