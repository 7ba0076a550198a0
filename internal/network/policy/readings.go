package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// maxPath is about what common servers take for a whole request line.
	maxPath     = 8192
	maxReadings = 32
)

// reading is what some server, or chain of servers, may take a path for.
type reading struct {
	path string
	// step made it from the reading at index from. The first reading has neither.
	step func(string) string
	from int
}

// steps are what servers do to a path before they route it. A chain of them may do these in any order, and repeatedly.
var steps = []func(string) string{
	decode, turnBackslashes, dropParameters, endAtParameter, mergeSlashes, dropQuery, dropFragment, foldUnicode,
}

// readingsOf returns all that steps can make of a path, or else a flaw that completes "the path …".
//
// Dot segments are a flaw, and are not resolved: where they lead depends on the order of the steps,
// and on links that only the server knows. Clients resolve them before they send a request.
func readingsOf(path string) (readings []reading, flaw string) {
	if len(path) > maxPath {
		return nil, fmt.Sprintf("is longer than %d bytes", maxPath)
	}
	for i := range len(path) {
		if _, size := escapeAt(path, i); path[i] == '%' && size != len("%XX") {
			return nil, "has a % that starts no escape"
		}
	}
	readings = []reading{{path: normalize(path)}}
	for i := 0; i < len(readings); i++ {
		if flaw := flawOf(readings[i].path); flaw != "" {
			return nil, flaw
		}
		for _, step := range steps {
			next := step(readings[i].path)
			if slices.ContainsFunc(readings, func(r reading) bool { return r.path == next }) {
				continue
			}
			if len(readings) == maxReadings || len(next) > maxPath {
				return nil, "can be read in too many ways"
			}
			readings = append(readings, reading{next, step, i})
		}
	}
	return readings, ""
}

func flawOf(path string) string {
	switch {
	case !utf8.ValidString(path):
		return "is not UTF-8" // %C0%AE was a dot to some decoders
	case strings.ContainsFunc(path, unicode.IsControl):
		return "holds a control character"
	case strings.HasPrefix(path, "//"):
		return "starts with two slashes, like a host"
	}
	for segment := range strings.SplitSeq(path, "/") {
		// Windows drops trailing spaces and dots, and some decoders take + for a space.
		if strings.Contains(segment, ".") && strings.Trim(segment, ". +") == "" {
			return "has a . or .. segment"
		}
	}
	return ""
}

// escapeAt returns what the escape at text[i] stands for, and its size, which is 0 if there is none. %uXXXX is IIS's.
func escapeAt(text string, i int) (decoded string, size int) {
	if text[i] != '%' || i+3 > len(text) {
		return "", 0
	}
	if isHex(text[i+1 : i+3]) {
		n, _ := strconv.ParseUint(text[i+1:i+3], 16, 8)
		return string([]byte{byte(n)}), 3
	}
	if (text[i+1] == 'u' || text[i+1] == 'U') && i+6 <= len(text) && isHex(text[i+2:i+6]) {
		n, _ := strconv.ParseUint(text[i+2:i+6], 16, 16)
		return string(rune(n)), 6
	}
	return "", 0
}

func isHex(digits string) bool { return strings.Trim(digits, "0123456789abcdefABCDEF") == "" }

func replaceEscapes(text string, replace func(escape, decoded string) string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if decoded, size := escapeAt(text, i); size > 0 {
			out.WriteString(replace(text[i:i+size], decoded))
			i += size - 1
		} else {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

// normalize decodes what some clients encode and others do not, and no router gives a meaning to.
// Other escapes stay, in upper case: a router that matches before it decodes does not take %61 for an a.
func normalize(path string) string {
	const meaningless = " !\"'()*+<>@[]^`{|}~"
	return replaceEscapes(path, func(escape, decoded string) string {
		if decoded[0] >= utf8.RuneSelf || strings.Contains(meaningless, decoded) {
			return decoded
		}
		return strings.ToUpper(escape)
	})
}

func decode(path string) string {
	return replaceEscapes(path, func(_, decoded string) string { return decoded })
}

func turnBackslashes(path string) string { return strings.ReplaceAll(path, `\`, "/") }

// dropParameters removes ;name=value from each segment, as servlet containers do.
func dropParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	segments := strings.Split(path, "/")
	for i := range segments {
		segments[i] = upTo(segments[i], ";")
	}
	return strings.Join(segments, "/")
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// dropQuery and dropFragment are what a second server does to a ? or # that the first has decoded.
func dropQuery(path string) string    { return upTo(path, "?") }
func dropFragment(path string) string { return upTo(path, "#") }

// endAtParameter is for the routers that take a ; for the start of the query.
func endAtParameter(path string) string { return upTo(path, ";") }

func upTo(text, mark string) string {
	text, _, _ = strings.Cut(text, mark)
	return text
}

// foldUnicode turns full-width dots and slashes, among others, into ASCII ones.
func foldUnicode(path string) string { return norm.NFKC.String(path) }
