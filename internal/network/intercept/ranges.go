package intercept

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// A byteRange is the bytes from first to last, or if suffix is set, that many at the end.
type byteRange struct{ first, last, suffix int64 }

const noEnd = math.MaxInt64 / 2

// widenRange asks for margin more bytes on each side of the client's range, which it returns. Otherwise a client could
// fetch a secret in parts too short to be recognised. A request for several ranges becomes one for the whole.
func widenRange(request *http.Request, margin int64) *byteRange {
	name := "X-Ms-Range" // Azure's, which it prefers
	if request.Header[name] == nil {
		name = "Range"
	}
	// Some APIs page through their records with other units.
	text, inBytes := strings.CutPrefix(strings.Join(list(request.Header[name]), ","), "bytes=")
	if !inBytes || request.Method != http.MethodGet {
		return nil
	}
	wanted, ok := parseRange(text)
	if !ok {
		request.Header.Del(name)
		return nil
	}
	switch {
	case wanted.suffix > 0:
		text = fmt.Sprintf("-%d", wanted.suffix+margin)
	case wanted.last == noEnd:
		text = fmt.Sprintf("%d-", max(0, wanted.first-margin))
	default:
		text = fmt.Sprintf("%d-%d", max(0, wanted.first-margin), wanted.last+margin)
	}
	request.Header.Set(name, "bytes="+text)
	if request.Header["Accept-Encoding"] != nil {
		request.Header.Set("Accept-Encoding", "identity")
	}
	return &wanted
}

func parseOffset(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return min(int64(n), noEnd), err == nil
}

func parseRange(text string) (byteRange, bool) {
	from, to, hasDash := strings.Cut(text, "-")
	first, hasFirst := parseOffset(from)
	last, hasLast := parseOffset(to)
	switch {
	case from == "":
		return byteRange{suffix: last}, hasLast && last > 0
	case to == "":
		return byteRange{first: first, last: noEnd}, hasDash && hasFirst
	}
	return byteRange{first: first, last: last}, hasFirst && hasLast && first <= last
}

// trimRange cuts the scrubbed content of a 206 response down to what the client asked for.
func (s *scrubber) trimRange(response *http.Response, content io.Reader) (io.Reader, error) {
	const errPart = unscrubbable("it is a range that cordon did not ask for")
	text, inBytes := strings.CutPrefix(strings.ToLower(response.Header.Get("Content-Range")), "bytes ")
	if !inBytes && s.wanted == nil && !strings.Contains(strings.ToLower(response.Header.Get("Content-Type")), "byteranges") {
		return content, nil
	}
	text, sizeText, _ := strings.Cut(text, "/")
	got, ok := parseRange(text)
	if !ok || got.suffix > 0 || got.last == noEnd || s.wanted == nil {
		return nil, errPart
	}
	first, last := s.wanted.first, min(s.wanted.last, got.last)
	if s.wanted.suffix > 0 {
		first, last = max(0, got.last+1-s.wanted.suffix), got.last
	}
	margin := int64(s.mask.Reach())
	size, hasSize := parseOffset(sizeText)
	if hasSize && first >= size {
		response.StatusCode = http.StatusRequestedRangeNotSatisfiable
		response.Header.Set("Content-Range", "bytes */"+sizeText)
		setLength(response, 0)
		return http.NoBody, nil
	}
	// A server may send less than it was asked for.
	if hasSize && got.last+1 < size {
		last = min(last, got.last-margin)
	}
	if got.first > max(0, first-margin) || last < first {
		return nil, errPart
	}
	if first == got.first && last == got.last {
		return content, nil
	}
	response.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, sizeText))
	setLength(response, last+1-first)
	if _, err := io.CopyN(io.Discard, content, first-got.first); err != nil {
		return nil, err
	}
	// Reading the margin to its end keeps an HTTP/1 connection usable.
	rest := &pieces{next: func() ([]byte, error) {
		_, _ = io.CopyN(io.Discard, content, margin+1)
		return nil, io.EOF
	}}
	return io.MultiReader(io.LimitReader(content, last+1-first), rest), nil
}
