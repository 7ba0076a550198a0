package intercept

import (
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/scrub"
)

const (
	// A message starts with a byte of flags and four of length.
	messageHeader  = 5
	compressedFlag = 1
	// maxInflated bounds a compressed message, which is held whole because its new length comes first.
	maxInflated = 16 << 20
)

// hasMessages reports whether a body is a row of messages, as in gRPC, gRPC-Web and Connect.
func hasMessages(header http.Header) bool {
	kind := strings.ToLower(header.Get("Content-Type"))
	return strings.HasPrefix(kind, "application/connect+") ||
		strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/grpc-web-text")
}

// scrubMessages holds nothing past the end of a message, since the server may be waiting for the answer to it.
// Compressed messages are passed on uncompressed, which each message may be.
func scrubMessages(response *http.Response, source io.Reader, stream *scrub.MaskStream) io.Reader {
	coding := codingOf(slices.Concat(response.Header["Grpc-Encoding"], response.Header["Connect-Content-Encoding"]))
	if coding != "" {
		setLength(response, -1)
	}
	payload := &payload{source: source, stream: stream}
	return &pieces{next: func() ([]byte, error) {
		if payload.left > 0 {
			return payload.next(nil)
		}
		header := make([]byte, messageHeader)
		if _, err := io.ReadFull(source, header); err != nil {
			return nil, err
		}
		payload.left = int64(binary.BigEndian.Uint32(header[1:]))
		if header[0]&compressedFlag == 0 {
			return payload.next(header)
		}
		message, err := inflate(coding, io.LimitReader(source, payload.left))
		if err != nil {
			return nil, err
		}
		payload.left = 0
		out := binary.BigEndian.AppendUint32([]byte{header[0] &^ compressedFlag}, uint32(len(message)))
		out = append(out, stream.Next(message)...)
		return append(out, stream.Flush()...), nil
	}}
}

func inflate(coding string, source io.Reader) ([]byte, error) {
	decoded, err := decompress(coding, source)
	if err != nil {
		return nil, err
	}
	message, err := io.ReadAll(io.LimitReader(decoded, maxInflated+1))
	if err != nil {
		return nil, err
	}
	if len(message) > maxInflated {
		return nil, unscrubbable("a compressed message is larger than 16 MiB")
	}
	_, err = io.Copy(io.Discard, source)
	return message, err
}

// A payload scrubs the next left bytes of source.
type payload struct {
	source io.Reader
	stream *scrub.MaskStream
	left   int64
	// continued is set if the message goes on after these bytes.
	continued   bool
	buffer, out []byte
}

// next reads once, and returns header and what can be passed on.
func (p *payload) next(header []byte) ([]byte, error) {
	p.out = append(p.out[:0], header...)
	if p.left > 0 {
		size := int(min(p.left, chunkSize))
		p.buffer = slices.Grow(p.buffer[:0], size)[:size]
		n, err := p.source.Read(p.buffer)
		p.left -= int64(n)
		if err == io.EOF && p.left > 0 {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil && err != io.EOF {
			return nil, err
		}
		p.out = append(p.out, p.stream.Next(p.buffer[:n])...)
	}
	if p.left == 0 && !p.continued {
		p.out = append(p.out, p.stream.Flush()...)
	}
	return p.out, nil
}
