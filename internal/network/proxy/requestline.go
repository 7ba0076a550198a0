package proxy

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strings"
)

var errNoRequest = errors.New("not an HTTP request")

// readRequestLine skips blank lines and reads "METHOD TARGET HTTP/VERSION", in
// any case and spacing. The line may have any length: a long target is cut.
func readRequestLine(in *bufio.Reader) (request, error) {
	if err := skipSpace(in); err != nil {
		return request{}, err
	}
	part, err := in.ReadSlice('\n')
	if err != nil && err != io.EOF && err != bufio.ErrBufferFull {
		return request{}, err
	}
	start := strings.Fields(string(part))
	if len(start) == 0 || !isToken(start[0]) {
		return request{}, errNoRequest
	}
	long := err == bufio.ErrBufferFull
	// end is enough of the line's end to hold the version.
	const versionSpace = 64
	end, bareCR := string(part), false
	for {
		bareCR = bareCR || strings.Contains(strings.TrimSuffix(strings.TrimSuffix(end, "\n"), "\r"), "\r")
		if err != bufio.ErrBufferFull {
			break
		}
		// Padding is shortened, so that it cannot push the version out.
		if text := strings.TrimRight(end, " \t"); text != end {
			end = text + " "
		}
		part, err = in.ReadSlice('\n')
		end = end[max(0, len(end)-versionSpace):] + string(part)
	}
	if err != nil && err != io.EOF {
		return request{}, err
	}
	last := strings.Fields(strings.ToUpper(end))
	if len(last) == 0 || !strings.HasPrefix(last[len(last)-1], "HTTP/") || !long && len(start) < 3 {
		return request{}, errNoRequest
	}
	if bareCR || len(start) < 2 || len(start) == 2 && !showsAuthority(start[1]) {
		return request{}, errUnreadable
	}
	return request{method: strings.ToUpper(start[0]), uri: start[1], version: last[len(last)-1]}, nil
}

// showsAuthority reports whether the start of a target holds all of the host that it names, if any.
func showsAuthority(start string) bool {
	scheme, rest, _ := strings.Cut(start, "://")
	return start[0] == '/' || isToken(scheme) && strings.ContainsAny(rest, "/?#")
}

func skipSpace(in *bufio.Reader) error {
	for {
		c, err := in.ReadByte()
		if err != nil || !strings.ContainsRune(" \t\r\n\v\f", rune(c)) {
			return cmp.Or(err, in.UnreadByte())
		}
	}
}
