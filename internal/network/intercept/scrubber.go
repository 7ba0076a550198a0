package intercept

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/scrub"
)

const (
	maxMasks  = 64
	chunkSize = 32 << 10
)

// masks caches the Mask for each list of secrets.
type masks struct {
	mutex sync.Mutex
	known map[string]*scrub.Mask
}

func (m *masks) get(secrets []Secret) *scrub.Mask {
	var swaps []scrub.Swap
	var key []byte
	for _, secret := range secrets {
		swaps = append(swaps, scrub.Swap{Value: secret.Value, StandIn: secret.StandIn})
		key = fmt.Appendf(key, "%s\x00%s\x00", secret.Value, secret.StandIn)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	mask := m.known[string(key)]
	if mask == nil {
		if m.known == nil || len(m.known) >= maxMasks {
			m.known = map[string]*scrub.Mask{}
		}
		mask = scrub.NewMask(swaps)
		m.known[string(key)] = mask
	}
	return mask
}

// A scrubber takes secrets out of the response to one request.
type scrubber struct {
	mask    *scrub.Mask
	request *http.Request
	// wanted is the client's range, if a wider one was asked for.
	wanted *byteRange
}

// unscrubbable is the error for a response that could hide a secret.
type unscrubbable string

func (e unscrubbable) Error() string {
	return "the response cannot be searched for secrets: " + string(e)
}

// newScrubber changes request so that the server answers in a form that can be searched.
func newScrubber(mask *scrub.Mask, request *http.Request) *scrubber {
	narrowEncodings(request.Header)
	request.Header.Del("Sec-Websocket-Extensions")
	return &scrubber{mask: mask, request: request, wanted: widenRange(request, int64(mask.Reach()))}
}

// error returns err without secrets: net/http quotes what it cannot parse.
func (s *scrubber) error(err error) error {
	fix := fault.Fix(err)
	if _, ok := errors.AsType[unscrubbable](err); ok {
		fix = "make this request from a sandbox in which no secret is bound to the host"
	}
	if text := s.mask.String(err.Error()); text != err.Error() {
		err = errors.New(text)
	}
	return fault.WithFix(err, fix)
}

func (s *scrubber) header(header http.Header) {
	for name, values := range header {
		// net/http has changed the name's case.
		if lower := strings.ToLower(name); s.mask.String(lower) != lower {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = s.mask.String(value)
		}
	}
}

// response scrubs the header, and replaces the body with one that scrubs. That calls cutOff if it has to give up.
func (s *scrubber) response(response *http.Response, cutOff func(error)) error {
	b := &body{source: response.Body, stream: s.mask.Stream(), cutOff: cutOff}
	if response.StatusCode == http.StatusSwitchingProtocols {
		conn, ok := response.Body.(io.ReadWriteCloser)
		if !ok || response.Header.Get("Sec-Websocket-Extensions") != "" {
			return unscrubbable("it is no plain WebSocket")
		}
		s.header(response.Header)
		b.Reader = scrubWebSocket(conn, s.mask, b.stream)
		response.Status, response.Body = "", duplex{b, conn}
		return nil
	}
	b.Reader = response.Body
	if s.request.Method != http.MethodHead && response.ContentLength != 0 {
		var err error
		if b.Reader, err = s.content(response, b.stream); err != nil {
			return err
		}
	}
	s.header(response.Header)
	s.header(response.Trailer)
	b.closed = func() { s.header(response.Trailer) }
	response.Body = b
	return nil
}

// content returns the scrubbed body, and corrects the header for it.
func (s *scrubber) content(response *http.Response, stream *scrub.MaskStream) (io.Reader, error) {
	content, err := s.decode(response)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusPartialContent:
		return s.trimRange(response, scrubBytes(content, response.ContentLength, stream))
	case s.request.Method == http.MethodPost && hasMessages(s.request.Header) && hasMessages(response.Header):
		return scrubMessages(response, content, stream), nil
	}
	return scrubBytes(content, response.ContentLength, stream), nil
}

// scrubBytes scrubs a stream with no framing. If it breaks off, what is held is dropped.
func scrubBytes(source io.Reader, length int64, stream *scrub.MaskStream) io.Reader {
	if length <= 0 {
		length = chunkSize
	}
	buffer := make([]byte, min(length, chunkSize))
	return &pieces{next: func() ([]byte, error) {
		n, err := source.Read(buffer)
		out := stream.Next(buffer[:n])
		if err == io.EOF {
			out = slices.Clone(out)
			out = append(out, stream.Flush()...)
		}
		return out, err
	}}
}

// pieces reads what next returns, until that has returned an error.
type pieces struct {
	next func() ([]byte, error)
	rest []byte
	err  error
}

func (p *pieces) Read(data []byte) (int, error) {
	for len(p.rest) == 0 {
		if p.err != nil {
			return 0, p.err
		}
		p.rest, p.err = p.next()
	}
	n := copy(data, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

// body is a scrubbed response body.
type body struct {
	io.Reader
	source io.Closer
	stream *scrub.MaskStream
	cutOff func(error)
	// closed is nil for a WebSocket, which is closed while it is being read.
	closed func()
}

func (b *body) Read(data []byte) (int, error) {
	n, err := b.Reader.Read(data)
	if _, ok := errors.AsType[unscrubbable](err); ok {
		b.cutOff(err)
	}
	return n, err
}

// Close scrubs the trailers, which ReverseProxy reads after it.
func (b *body) Close() error {
	err := b.source.Close()
	if b.closed != nil {
		b.closed()
		b.stream.Close()
		b.closed = nil
	}
	return err
}

type duplex struct {
	io.ReadCloser
	io.Writer
}
