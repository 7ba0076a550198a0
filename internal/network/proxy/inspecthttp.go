package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// maxFields bounds a header, which is held until it is complete.
const maxFields = 128 << 10

// errSwitched says that the server has agreed to leave HTTP, so what follows is like a new connection.
var errSwitched = errors.New("switched protocols")

// requests checks each request of an HTTP/1 client. It returns nil if the first
// line is no request. It is as lenient as the most lenient server about that
// line, and from then on strict about anything that could hide a Host.
func (i *inspector) requests(t *tap) error {
	for first := true; ; first = false {
		r, err := readRequestLine(t.in)
		switch {
		case err == errNoRequest && first:
			return nil
		case err == errNoRequest:
			return errAmbiguous
		case err != nil:
			return err
		case first && r.method == "PRI" && r.version == "HTTP/2.0":
			return readPreface(t.in)
		}
		if err := i.request(t, r); err != nil {
			return err
		}
	}
}

// readPreface reads the rest of HTTP/2's opening, at which an HTTP/1 server gives up.
func readPreface(in *bufio.Reader) error {
	const rest = "\r\nSM\r\n\r\n"
	got, err := in.Peek(len(rest))
	if !strings.HasPrefix(rest, string(got)) {
		return errUnreadable
	}
	return err
}

// request follows one request from the end of its first line to the end of its body.
func (i *inspector) request(t *tap, r request) error {
	if authority, _, absolute := cutAuthority(r.uri); absolute {
		if err := i.checkAuthority(authority); err != nil {
			return err
		}
	} else if r.method == "CONNECT" && !strings.HasPrefix(r.uri, "/") { // Go's net/rpc connects to a path
		if err := i.checkAuthority(r.uri); err != nil {
			return err
		}
	}
	raw, err := i.checkFields(t, &r.head)
	if err != nil {
		return err
	}
	if r.readFraming() != nil {
		return errAmbiguous
	}
	if changed := r.sanitize(); changed || !isPlain(raw) {
		t.replace(len(raw), r.appendFields(nil))
	}
	switched := i.expectResponse(r)
	if r.chunked {
		err = skipChunks(t, func() error {
			raw, err := i.checkFields(t, new(head))
			if err == nil && !isPlain(raw) {
				return errAmbiguous
			}
			return err
		})
	} else {
		err = t.skip(r.length)
	}
	if err != nil || switched == nil {
		return err
	}
	return i.awaitSwitch(t, switched)
}

func (i *inspector) checkAuthority(authority string) error {
	if authority == "" {
		return nil
	}
	return i.check(hostOf(authority))
}

// checkFields reads a header or a trailer into h, and checks each Host in it.
func (i *inspector) checkFields(t *tap, h *head) (raw []byte, err error) {
	raw, err = t.readFields()
	if err == errMalformed {
		return nil, errUnreadable
	}
	if err != nil && err != io.EOF {
		return nil, err
	}
	// Some servers take the end of input for the end of the header.
	ended := err
	if h.header, err = parseFields(slices.Concat(raw, []byte("\n\n"))); err != nil {
		return nil, errUnreadable
	}
	for _, host := range h.header["Host"] {
		if err := i.checkAuthority(host); err != nil {
			return nil, err
		}
	}
	if ended != nil && !isPlain(raw) {
		return nil, errUnreadable
	}
	return raw, ended
}

// isPlain reports whether fields have no bare LF and no continuation line, which servers read in different ways.
func isPlain(fields []byte) bool {
	for text := range bytes.Lines(fields) {
		bareLF := bytes.HasSuffix(text, []byte("\n")) && !bytes.HasSuffix(text, []byte("\r\n"))
		if bareLF || text[0] == ' ' || text[0] == '\t' {
			return false
		}
	}
	return true
}

// sanitize edits a header that would let unchecked requests follow, and reports whether it did.
func (r request) sanitize() (changed bool) {
	// HTTP/2 compresses its host names. A server may ignore the offer, so every client copes without it.
	offersHTTP2 := slices.ContainsFunc(r.header["Upgrade"], func(offer string) bool {
		offer = strings.ToLower(offer)
		return strings.Contains(offer, "h2") || strings.Contains(offer, "http/")
	})
	// A server may answer these without reading the body, and then take that for the next request.
	mayIgnoreBody := (r.chunked || r.length > 0) && (r.header["Expect"] != nil || r.method == "GET" || r.method == "HEAD")
	if !offersHTTP2 && !mayIgnoreBody {
		return false
	}
	r.header.Del("Upgrade")
	r.header.Del("Http2-Settings")
	closes := strings.Contains(strings.ToLower(strings.Join(r.header["Connection"], ",")), "close")
	r.header.Del("Connection")
	if mayIgnoreBody || closes {
		r.header.Set("Connection", "close")
	}
	return true
}

// skipChunks passes on a chunked body, whose trailer it leaves to readTrailer.
func skipChunks(t *tap, readTrailer func() error) error {
	const longBody = 1 << 20
	for total := int64(0); ; {
		size, err := readChunkSize(t.in)
		if err != nil {
			return err
		}
		if size == 0 {
			return readTrailer()
		}
		if err := t.skip(size); err != nil {
			return err
		}
		total += size
		if total > longBody {
			t.widen()
		}
		if err := readChunkEnd(t.in); err != nil {
			return err
		}
	}
}
