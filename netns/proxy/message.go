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

	"github.com/cordon/cordon/netns/policy"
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
	var raw []byte
	for !bytes.HasSuffix(raw, []byte("\n\r\n")) && !bytes.HasSuffix(raw, []byte("\n\n")) {
		part, err := in.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull {
			return head{}, err
		}
		if raw = append(raw, part...); len(raw) > maxHead {
			return head{}, errMalformed
		}
	}
	first, fields, _ := bytes.Cut(raw, []byte("\n"))
	h := head{first: strings.TrimSuffix(string(first), "\r")}
	var err error
	h.header, err = textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader()
	if err != nil || strings.ContainsFunc(h.first, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return head{}, errMalformed
	}
	for name := range h.header {
		// textproto lets "Content-Length :" through, which the next hop might honour.
		if !isToken(name) {
			return head{}, errMalformed
		}
	}
	return h, nil
}

func (h head) writeTo(out io.Writer) error {
	text := []byte(h.first + "\r\n")
	for _, name := range slices.Sorted(maps.Keys(h.header)) {
		for _, value := range h.header[name] {
			text = fmt.Appendf(text, "%s: %s\r\n", name, value)
		}
	}
	_, err := out.Write(append(text, "\r\n"...))
	return err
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
// Bytes that a company proxy took for a second request would escape the policy.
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
	lengths, encodings := h.header["Content-Length"], h.header["Transfer-Encoding"]
	switch {
	case len(lengths)+len(encodings) > 1:
		return request{}, errMalformed
	case len(encodings) == 1:
		if r.chunked = strings.EqualFold(encodings[0], "chunked"); !r.chunked || r.version == "HTTP/1.0" {
			return request{}, errMalformed
		}
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 63)
		if err != nil {
			return request{}, errMalformed
		}
		r.length = int64(length)
	}
	return r, nil
}

// copyBody frames chunks anew, without extensions or trailers.
func (r request) copyBody(out io.Writer, in *bufio.Reader) error {
	if !r.chunked {
		_, err := io.CopyN(out, in, r.length)
		return err
	}
	for {
		digits, _, _ := bytes.Cut(readLine(in).text, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 31)
		if err != nil {
			return errMalformed
		}
		if _, err := fmt.Fprintf(out, "%x\r\n", size); err != nil {
			return err
		}
		if _, err := io.CopyN(out, in, int64(size)); err != nil {
			return err
		}
		if _, err := io.WriteString(out, "\r\n"); err != nil || size == 0 {
			return err
		}
		if end := readLine(in); len(end.text) > 0 {
			return errMalformed
		}
	}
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
