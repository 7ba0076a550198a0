package proxy

import (
	"bufio"
	"bytes"
	"strings"
)

// inspectHTTP is as lenient as the most lenient server about what counts as a
// request, and strict about anything that could hide its Host.
func inspectHTTP(in *bufio.Reader, check func(host string) error) error {
	var first line
	for len(first.text) == 0 && first.err == nil {
		first = readLine(in)
	}
	uri, ok := requestURI(first)
	if !ok {
		return first.err
	}
	if authority, _, ok := cutAuthority(uri); ok {
		if err := check(hostOf(authority)); err != nil {
			return err
		}
	}
	if first.skipRest(in); first.err != nil {
		return first.err
	}
	for afterHost := false; ; {
		header := readLine(in)
		if len(header.text) == 0 {
			return header.err
		}
		folded := header.text[0] == ' ' || header.text[0] == '\t'
		name, value, _ := strings.Cut(string(header.text), ":")
		isHost := strings.EqualFold(strings.TrimSpace(name), "host")
		if folded && afterHost || isHost && header.long || bytes.ContainsRune(header.text, '\r') {
			return errUnreadable
		}
		if value = strings.TrimSpace(value); isHost && value != "" {
			if err := check(hostOf(value)); err != nil {
				return err
			}
		}
		afterHost = isHost
		if header.skipRest(in); header.err != nil {
			return header.err
		}
	}
}

// line is a line without its ending, or the start of a long one. Its text is
// valid until the next read.
type line struct {
	text []byte
	long bool
	err  error
}

func readLine(in *bufio.Reader) line {
	text, err := in.ReadSlice('\n')
	if err == bufio.ErrBufferFull {
		return line{text: bytes.TrimRight(text, "\r"), long: true}
	}
	return line{text: bytes.TrimRight(text, "\r\n"), err: err}
}

func (l *line) skipRest(in *bufio.Reader) {
	for l.long {
		*l = readLine(in)
	}
}

func requestURI(l line) (string, bool) {
	fields := strings.Fields(string(l.text))
	if len(fields) < 2 || !isToken(fields[0]) {
		return "", false
	}
	if l.long {
		_, _, absolute := cutAuthority(fields[1])
		return fields[1], absolute || fields[1][0] == '/'
	}
	return fields[1], len(fields) > 2 && strings.HasPrefix(strings.ToUpper(fields[len(fields)-1]), "HTTP/")
}
