package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
)

const maxHead = 64 << 10

var errMalformed = errors.New("malformed HTTP")

// head is the first line and the header of an HTTP/1 message.
type head struct {
	first  string
	header textproto.MIMEHeader
}

// readHead consumes no more than the head, and no more than maxHead.
func readHead(in *bufio.Reader) (head, error) {
	raw, err := readUntilEmptyLine(in, maxHead)
	if err != nil {
		return head{}, err
	}
	first, fields, _ := bytes.Cut(raw, []byte("\n"))
	h := head{first: strings.TrimSuffix(string(first), "\r")}
	h.header, err = parseFields(fields)
	if err != nil || strings.ContainsFunc(h.first, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return head{}, errMalformed
	}
	return h, nil
}

// readUntilEmptyLine returns what it has read, that line included, also with an error.
func readUntilEmptyLine(in *bufio.Reader, limit int) (raw []byte, err error) {
	for lineStart := 0; ; {
		part, err := in.ReadSlice('\n')
		raw = append(raw, part...)
		switch line := raw[lineStart:]; {
		case len(raw) > limit:
			return raw, errMalformed
		case err == bufio.ErrBufferFull:
		case err != nil || string(line) == "\r\n" || string(line) == "\n":
			return raw, err
		default:
			lineStart = len(raw)
		}
	}
}

func parseFields(raw []byte) (textproto.MIMEHeader, error) {
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(raw), len(raw))).ReadMIMEHeader()
	if err != nil {
		return nil, errMalformed
	}
	for name := range header {
		// textproto lets "Content-Length :" through, which the next hop might honour.
		if !isToken(name) {
			return nil, errMalformed
		}
	}
	return header, nil
}

func (h head) writeTo(out io.Writer) error {
	_, err := out.Write(h.appendFields([]byte(h.first + "\r\n")))
	return err
}

// appendFields adds the header and the empty line after it.
func (h head) appendFields(text []byte) []byte {
	for _, name := range slices.Sorted(maps.Keys(h.header)) {
		for _, value := range h.header[name] {
			text = fmt.Appendf(text, "%s: %s\r\n", name, value)
		}
	}
	return append(text, "\r\n"...)
}

// closeAfter drops what applies to one hop, and makes this the last message.
func (h head) closeAfter() {
	maps.DeleteFunc(h.header, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Proxy-") || name == "Keep-Alive" || name == "Upgrade"
	})
	h.header.Set("Connection", "close")
}

type request struct {
	head
	method, uri, version string
	// length is that of the body, unless it is chunked.
	length  int64
	chunked bool
}

// readRequest accepts only a request whose end every next hop will agree on.
// Bytes that an upstream proxy took for a second request would escape the policy.
func readRequest(in *bufio.Reader) (request, error) {
	h, err := readHead(in)
	if err != nil {
		return request{}, err
	}
	fields := strings.Split(h.first, " ")
	if len(fields) != 3 || !isToken(fields[0]) || fields[1] == "" || fields[2] != "HTTP/1.1" && fields[2] != "HTTP/1.0" {
		return request{}, errMalformed
	}
	r := request{head: h, method: fields[0], uri: fields[1], version: fields[2]}
	err = r.readFraming()
	return r, err
}

// readFraming sets length and chunked from the header, unless that can be read in more than one way.
func (r *request) readFraming() error {
	lengths, encodings := r.header["Content-Length"], r.header["Transfer-Encoding"]
	switch {
	case len(lengths)+len(encodings) > 1:
		return errMalformed
	case len(encodings) == 1:
		// EqualFold alone would take the Kelvin sign for a k.
		r.chunked = len(encodings[0]) == len("chunked") && strings.EqualFold(encodings[0], "chunked")
		if !r.chunked || r.version != "HTTP/1.1" {
			return errMalformed
		}
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 63)
		if err != nil {
			return errMalformed
		}
		r.length = int64(length)
	}
	return nil
}

// copyBody frames chunks anew, without extensions or trailers.
func (r request) copyBody(out io.Writer, in *bufio.Reader) error {
	if !r.chunked {
		_, err := io.CopyN(out, in, r.length)
		return err
	}
	for {
		size, err := readChunkSize(in)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%x\r\n", size); err != nil {
			return err
		}
		if _, err := io.CopyN(out, in, size); err != nil {
			return err
		}
		if _, err := io.WriteString(out, "\r\n"); err != nil || size == 0 {
			return err
		}
		if err := readChunkEnd(in); err != nil {
			return err
		}
	}
}

func readChunkSize(in *bufio.Reader) (int64, error) {
	text, err := readChunkLine(in)
	if err != nil {
		return 0, err
	}
	digits, extension, _ := strings.Cut(text, ";")
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 31)
	// Some servers let a quoted string run over the end of the line.
	if err != nil || strings.ContainsAny(extension, "\r\\") || strings.Count(extension, `"`)%2 != 0 {
		return 0, errAmbiguous
	}
	return int64(size), nil
}

func readChunkEnd(in *bufio.Reader) error {
	text, err := readChunkLine(in)
	if text != "" {
		return errAmbiguous
	}
	return err
}

func readChunkLine(in *bufio.Reader) (string, error) {
	raw, err := in.ReadSlice('\n')
	if err != nil && err != bufio.ErrBufferFull {
		return "", err
	}
	text, ok := strings.CutSuffix(string(raw), "\r\n")
	if !ok {
		return "", errAmbiguous
	}
	return text, nil
}

func readResponse(in *bufio.Reader) (h head, status int, err error) {
	if h, err = readHead(in); err != nil {
		return head{}, 0, err
	}
	if fields := strings.Fields(h.first); len(fields) > 1 && strings.HasPrefix(fields[0], "HTTP/1.") {
		status, _ = strconv.Atoi(fields[1])
	}
	if status < 100 || status > 999 {
		return head{}, 0, errMalformed
	}
	return h, status, nil
}

func isToken(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"
	return text != "" && strings.Trim(text, allowed) == ""
}

// cutAuthority splits an absolute URI. net/url would respell the path.
func cutAuthority(uri string) (authority, path string, ok bool) {
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok || !isToken(scheme) {
		return "", "", false
	}
	end := strings.IndexAny(rest+"/", "/?#")
	authority = rest[strings.LastIndexByte(rest[:end], '@')+1 : end]
	return authority, "/" + strings.TrimPrefix(rest[end:], "/"), true
}

func hostOf(authority string) string {
	if host, _, err := net.SplitHostPort(authority); err == nil {
		return host
	}
	return authority
}

func parseTarget(authority string, usualPort uint16) (target, error) {
	host, err := policy.ParseHost(hostOf(authority))
	if err != nil {
		return target{}, err
	}
	if _, digits, _ := net.SplitHostPort(authority); digits != "" {
		port, err := strconv.ParseUint(digits, 10, 16)
		return target{host, uint16(port)}, err
	}
	return target{host, usualPort}, nil
}
