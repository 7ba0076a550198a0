package intercept

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/policy"
)

// An exchange is one request and its response.
type exchange struct {
	*connection
	writer http.ResponseWriter
	in     *http.Request
	proxy  httputil.ReverseProxy
	event  Event
	// scrubber is nil if no secret is bound to the host.
	scrubber *scrubber
	// uploaded is set when the request's body has been read to its end.
	uploaded atomic.Bool
	// connected is set when the request has a connection to the server. From then on, the transport reads its body.
	connected atomic.Bool
	// switched is set when the connection becomes a WebSocket.
	switched atomic.Bool
}

var errRefused = errors.New("refused")

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[chunkSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, chunkSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[chunkSize]byte)(buffer)) }

func (c *connection) forward(w http.ResponseWriter, r *http.Request) {
	x := &exchange{connection: c, writer: w, in: r, event: Event{Method: r.Method}}
	x.event.Path, _, _ = strings.Cut(c.outgoingURL(r).RequestURI(), "?")
	x.uploaded.Store(r.ContentLength == 0)
	// Otherwise an HTTP/1 response waits for the end of the upload, or discards it.
	_ = http.NewResponseController(w).EnableFullDuplex()
	if status, refusal := c.checkTarget(r); status != 0 {
		x.event.Verdict = refusal
		x.refuse(status)
		return
	}
	// ReverseProxy streams both bodies, and passes a redirect back to the client. net/http loses the order of headers
	// and the case of their names, and adds Cache-Control to a request that has "Pragma: no-cache".
	x.proxy = httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, ModifyResponse: x.respond, ErrorHandler: x.fail,
		ErrorLog: quiet(), BufferPool: &c.server.buffers,
	}
	if r.ProtoMajor == 1 {
		ctx, cancel := x.withGrace(r.Context())
		defer cancel()
		r = r.WithContext(ctx)
	}
	x.proxy.ServeHTTP(w, r)
}

// withGrace returns a context that outlives an HTTP/1 request's for a moment. net/http ends that one when the client
// stops sending, which a client may do as soon as its request is complete. Once the server drains, that moment
// ends when the request has been sent.
// So a client that closes its sending side gets only an answer that is complete within halfCloseGrace.
func (x *exchange) withGrace(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	stopGrace := context.AfterFunc(request, func() { time.AfterFunc(halfCloseGrace, cancel) })
	stop := context.AfterFunc(x.upstream.ctx, cancel)
	abandon := func() {
		if !x.switched.Load() { // a WebSocket may have more to pass on
			cancel()
		}
	}
	written := func(info httptrace.WroteRequestInfo) {
		if info.Err == nil {
			stop := context.AfterFunc(x.server.draining, func() { time.AfterFunc(flushGrace, abandon) })
			context.AfterFunc(ctx, func() { stop() })
		}
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: written}), func() {
		stopGrace()
		stop()
		cancel()
	}
}

// rewrite gets a request without its hop-by-hop headers, and puts back what else ReverseProxy took.
func (x *exchange) rewrite(p *httputil.ProxyRequest) {
	out := p.Out
	out.URL, out.Host, out.Trailer = x.outgoingURL(p.In), x.authority(p.In.Host), nil
	// Trailers come too late to be judged, and some servers merge them into the header.
	if len(p.In.Trailer) > 0 && len(x.server.config.Policy().RequestRules(x.host, x.port)) == 0 {
		out.Trailer = p.In.Trailer
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := p.In.Header[name]; ok {
			out.Header[name] = slices.Clone(values)
		}
	}
	// Another protocol, such as h2c, could carry requests and responses that are not seen here.
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if out.Body != nil {
		out.Body = &upload{out.Body, &x.uploaded}
		// A server that skips a body would read it as a request, which nobody has judged.
		usual := out.Method == http.MethodPost || out.Method == http.MethodPut || out.Method == http.MethodPatch
		out.Close = !usual || out.Header.Get("Expect") != ""
	}
}

type upload struct {
	io.ReadCloser
	ended *atomic.Bool
}

func (u *upload) Read(data []byte) (int, error) {
	n, err := u.ReadCloser.Read(data)
	if err == io.EOF {
		u.ended.Store(true)
	}
	return n, err
}

func requestOf(out *http.Request) policy.Request {
	return policy.Request{Method: out.Method, Target: out.URL.RequestURI(), Header: out.Header, HasBody: out.Body != nil}
}

// RoundTrip judges the request as it will be sent, and only then adds secrets.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	x.event.Verdict = x.server.config.Policy().CheckRequest(x.host, x.port, requestOf(out))
	if !x.event.Verdict.Allowed {
		return nil, errRefused
	}
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.connected.Store(true) }}
	if response, err := x.answerForLogin(out); response != nil || err != nil {
		return response, err
	}
	lent, err := x.lendLogins(out)
	if err != nil {
		return nil, err
	}
	secrets := boundTo(x.server.config.Secrets(), x.host, x.port)
	if hidden := append(x.lentTokens(), secrets...); len(hidden) > 0 {
		// A request with no stand-in can still fetch what an earlier one left on the server.
		x.scrubber = newScrubber(x.server.masks.get(hidden), out)
		// This runs before ReverseProxy's hook, which passes the header on.
		trace.Got1xxResponse = func(_ int, header textproto.MIMEHeader) error {
			x.scrubber.header(http.Header(header))
			return nil
		}
	}
	var used []string
	if x.secure {
		if used, err = substitute(out, secrets); err != nil {
			return nil, err
		}
	}
	response, err := x.upstream.roundTrip(out.WithContext(httptrace.WithClientTrace(out.Context(), trace)))
	if x.connected.Load() {
		x.event.Secrets = slices.Concat(used, lent.names())
	}
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		lent.reject()
	}
	return response, err
}

// respond prepares the response's header for the client.
func (x *exchange) respond(response *http.Response) error {
	if response.StatusCode == http.StatusSwitchingProtocols && response.Request.Header.Get("Upgrade") == "" {
		return errors.New("the server switched protocols unasked")
	}
	if response.StatusCode == http.StatusNotModified || response.StatusCode == http.StatusNoContent {
		// The HTTP/2 transport would miss the body that a Content-Length speaks of.
		_ = response.Body.Close()
		response.Body, response.ContentLength = http.NoBody, 0
	}
	if x.scrubber != nil {
		if err := x.scrubber.response(response, x.cutOff); err != nil {
			return err
		}
	}
	x.report(x.event)
	// A nil value keeps net/http from making the header up.
	header := x.writer.Header()
	header["Date"], header["Content-Type"] = nil, nil
	if x.in.ProtoMajor == 2 {
		header["Content-Length"] = nil
	} else if len(response.Trailer) > 0 {
		response.Header.Del("Content-Length") // HTTP/1 has trailers only after chunks
	}
	// A gRPC error is a header that also ends the stream, so that one must not be flushed by itself.
	if response.ContentLength != 0 {
		x.proxy.FlushInterval = -1
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		x.switched.Store(true)
	} else {
		x.closeIfUploading()
	}
	return nil
}

// closeIfUploading ends an HTTP/1 connection after this response, since the rest of the body may never be read.
func (x *exchange) closeIfUploading() {
	if x.in.ProtoMajor == 1 && !x.uploaded.Load() {
		x.writer.Header().Set("Connection", "close")
	}
}

// cutOff reports why a response that has begun does not go on.
func (x *exchange) cutOff(err error) {
	x.report(Event{Method: x.event.Method, Path: x.event.Path, Failure: x.scrubber.error(err)})
}

func (x *exchange) fail(_ http.ResponseWriter, out *http.Request, err error) {
	switch {
	case errors.Is(err, errRefused):
		x.refuse(http.StatusForbidden)
		return
	case out.Context().Err() != nil || x.in.Context().Err() != nil && !x.uploaded.Load():
		// The client has gone, which is no failure, but the server may have had the request.
		x.report(x.event)
		panic(http.ErrAbortHandler)
	case x.scrubber != nil:
		err = x.scrubber.error(err)
	}
	x.event.Failure = err
	x.report(x.event)
	status := http.StatusBadGateway
	if logins.IsLasting(err) {
		status = http.StatusBadRequest // agents try again after any other, and show the cause late
	}
	x.answer(status, fmt.Sprintf("%s failed: %v", x.describe(), err), fault.Fix(err))
}
