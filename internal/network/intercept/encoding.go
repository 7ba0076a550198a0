package intercept

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/scrub"
)

// maxUnchecked bounds the compressed bytes that wait for what they hold to be judged.
const maxUnchecked = 4 << 20

const errCompressedSecret = unscrubbable("it holds one, compressed")

// narrowEncodings leaves the client's offers of the codings that can be decoded here.
func narrowEncodings(header http.Header) {
	for _, name := range []string{"Accept-Encoding", "Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		offers := list(header[name])
		kept := slices.DeleteFunc(slices.Clone(offers), func(offer string) bool {
			coding, _, _ := strings.Cut(offer, ";")
			return !slices.Contains([]string{"gzip", "deflate", "identity"}, strings.TrimSpace(coding))
		})
		if len(kept) == 0 && len(offers) > 0 {
			header.Set(name, "identity")
		} else if len(kept) < len(offers) {
			header.Set(name, strings.Join(kept, ","))
		}
	}
}

// list returns the items of a header that is a list, in lower case.
func list(values []string) (items []string) {
	for item := range strings.SplitSeq(strings.ToLower(strings.Join(values, ",")), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// codingOf returns the compression that a header names, or "". Object stores repeat whatever an uploader wrote there.
func codingOf(values []string) string {
	return strings.Join(slices.DeleteFunc(list(values), func(coding string) bool {
		return slices.Contains([]string{"identity", "none", "binary", "utf-8", "utf8", "aws-chunked"}, coding)
	}), ",")
}

// decompress returns a reader that does not touch source until it is read.
func decompress(coding string, source io.Reader) (io.Reader, error) {
	var open func() (io.Reader, error)
	switch coding {
	case "gzip", "x-gzip":
		open = func() (io.Reader, error) { return gzip.NewReader(source) }
	case "deflate":
		open = func() (io.Reader, error) { return zlib.NewReader(source) }
	default:
		return nil, unscrubbable("it is encoded as " + strconv.Quote(coding))
	}
	var reader io.Reader
	buffer := make([]byte, chunkSize)
	return &pieces{next: func() (_ []byte, err error) {
		if reader == nil {
			reader, err = open()
			return nil, err
		}
		n, err := reader.Read(buffer)
		return buffer[:n], err
	}}, nil
}

// decode returns the response's body in a form that hides no secret by compression.
func (s *scrubber) decode(response *http.Response) (io.Reader, error) {
	coding := codingOf(response.Header["Content-Encoding"])
	var source io.Reader = response.Body
	switch {
	case coding == "":
		return source, nil
	case response.StatusCode == http.StatusPartialContent:
		return nil, unscrubbable("it is a part of compressed data")
	case !strings.Contains(strings.Join(list(s.request.Header["Accept-Encoding"]), ","), coding):
		// A client that did not ask for this saves the bytes as they come: a .tar.gz, say, whose checksum it knows.
		tap := &tap{source: bufio.NewReaderSize(source, chunkSize)}
		checked, err := checkCompressed(coding, tap, s.mask.Stream())
		if err != errCompressedSecret {
			return checked, err
		}
		source = io.MultiReader(bytes.NewReader(tap.seen), tap.source)
	}
	response.Header.Del("Content-Encoding")
	setLength(response, -1)
	return decompress(coding, source)
}

// setLength is for a body that is no longer the server's. A length of -1 is unknown.
func setLength(response *http.Response, length int64) {
	for _, name := range []string{"Content-Length", "Content-Md5", "Content-Digest"} {
		response.Header.Del(name)
	}
	response.ContentLength = length
	if length >= 0 {
		response.Header.Set("Content-Length", strconv.FormatInt(length, 10))
	}
}

// checkCompressed passes compressed bytes on unchanged, each once it is known to hold no part of a secret.
// It checks the first of them at once.
func checkCompressed(coding string, tap *tap, stream *scrub.MaskStream) (io.Reader, error) {
	decoded, err := decompress(coding, tap)
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, chunkSize)
	next := func() ([]byte, error) {
		for {
			n, err := decoded.Read(buffer)
			stream.Next(buffer[:n])
			switch {
			case stream.Found():
				return nil, errCompressedSecret
			case err != nil && err != io.EOF:
				return nil, err
			case err == io.EOF || stream.Held() == 0:
				clean := tap.seen
				tap.seen = tap.seen[:0]
				return clean, err
			}
		}
	}
	first, err := next()
	if err != nil && err != io.EOF {
		return nil, err
	}
	return &pieces{next: next, rest: first, err: err}, nil
}

// A tap records what a decompressor reads. With ReadByte, that reads no further than it has decoded.
type tap struct {
	source *bufio.Reader
	seen   []byte
}

const errUnchecked = unscrubbable("too much compressed data is undecided")

func (t *tap) Read(data []byte) (int, error) {
	if len(t.seen) > maxUnchecked {
		return 0, errUnchecked
	}
	n, err := t.source.Read(data)
	t.seen = append(t.seen, data[:n]...)
	return n, err
}

func (t *tap) ReadByte() (byte, error) {
	if len(t.seen) > maxUnchecked {
		return 0, errUnchecked
	}
	b, err := t.source.ReadByte()
	if err == nil {
		t.seen = append(t.seen, b)
	}
	return b, err
}
