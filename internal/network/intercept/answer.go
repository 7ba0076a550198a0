package intercept

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/cordon/cordon/internal/fault"
)

// streamPause is short, since clients that stop their upload when they are refused wait this long for the answer's end.
const streamPause = time.Second

func (x *exchange) refuse(status int) {
	x.report(x.event)
	fix := cmp.Or(x.event.Verdict.Fix.String(), x.event.Advice)
	x.answer(status, fmt.Sprintf("refused %s: %s", x.describe(), x.event.Verdict), fix)
}

func (x *exchange) describe() string { return x.event.Method + " " + x.authority("") + x.event.Path }

// answer sends a response of cordon's own.
// Its status is 400 for a malformed request, 403 for a refused one, 421 for one that names another host or port than
// the connection's, and 502 if the server is unreachable or untrusted, or its response cannot be scrubbed.
func (x *exchange) answer(status int, message, fix string) {
	text := "cordon: " + fault.Printable(message) + "\n"
	if fix != "" {
		text += "cordon: fix: " + fault.Printable(fix) + "\n"
	}
	header := x.writer.Header()
	clear(header)
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Length", strconv.Itoa(len(text)))
	x.closeIfUploading()
	// Returning resets an HTTP/2 stream whose upload goes on, and Java 17 then waits for ever. gRPC clients expect it.
	// The first read may send 100 Continue, so it has to come before the answer.
	drain := x.in.ProtoMajor == 2 && !x.connected.Load() && !x.uploaded.Load() && !hasMessages(x.in.Header) && x.discard(1)
	x.writer.WriteHeader(status)
	_, _ = io.WriteString(x.writer, text)
	if drain && http.NewResponseController(x.writer).Flush() == nil {
		for start := time.Now(); time.Since(start) < lingerLimit && x.discard(chunkSize); {
		}
	}
}

// discard reads size bytes of the upload, and reports whether they came in time.
func (x *exchange) discard(size int64) bool {
	_ = http.NewResponseController(x.writer).SetReadDeadline(time.Now().Add(streamPause))
	_, err := io.CopyN(io.Discard, x.in.Body, size)
	return err == nil
}
