package policy

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// pathPattern is a rule's path in the form that normalize gives, with wildcard in the place of each *.
// A * at the end matches the rest of the path, any other stays within its segment,
// and the segment ** matches one or more segments.
type pathPattern string

const (
	// wildcard is a byte that no path may hold, so that decoding %2A never makes one.
	wildcard    = "\x00"
	anySegments = wildcard + wildcard
	anyPath     = pathPattern("/" + wildcard)

	maxPattern = 1024
)

func parsePathPattern(text string) (pathPattern, error) {
	if strings.ContainsAny(text, " \t") {
		return "", fault.New("the path holds a space", "write %20 for it, or one rule for each path")
	}
	if strings.ContainsAny(text, "{}") {
		return "", fault.New("a path has no {…} form", "write * for a segment that varies, or one rule for each path")
	}
	if strings.HasSuffix(text, "**") {
		text = strings.TrimRight(text, "*") + "*"
	}
	if strings.HasSuffix(text, "/**/*") {
		text = strings.TrimSuffix(text, "*/*")
	}
	if n := strings.Count(text, "**"); n > 1 || n == 1 && (!strings.Contains(text, "/**/") || strings.HasSuffix(text, "*")) {
		return "", fault.New("** must be a whole segment, once, in a path that does not end with *",
			"write * within a segment, or end the path with *")
	}
	pattern := pathPattern(normalize(strings.ReplaceAll(text, "*", wildcard)))
	if len(text) > 3*maxPattern || len(pattern) > maxPattern {
		return "", fault.New(fmt.Sprintf("the path is longer than %d bytes", maxPattern), "end a shorter one with *")
	}
	if _, flaw := readingsOf(text); flaw != "" {
		return "", fault.New("the path "+flaw, "write it as the server reads it")
	}
	return pattern, nil
}

// literalPattern returns the pattern for one path alone, or for its start if it is too long.
func literalPattern(path string) pathPattern {
	path = normalize(path)
	if len(path) >= maxPattern {
		path = path[:strings.LastIndexByte(path[:maxPattern-1], '/')+1] + wildcard
	}
	return pathPattern(path)
}

// andBelow widens a folder's pattern to all that it holds.
func (p pathPattern) andBelow() pathPattern {
	return pathPattern(strings.TrimSuffix(string(p), wildcard) + wildcard)
}

func (p pathPattern) String() string {
	var text strings.Builder
	for _, c := range []byte(p) {
		switch {
		case c == wildcard[0]:
			text.WriteByte('*')
		case c > '~' || strings.IndexByte(" \"'*<>^`{|}", c) >= 0:
			fmt.Fprintf(&text, "%%%02X", c)
		default:
			text.WriteByte(c)
		}
	}
	return text.String()
}

// allows reports whether the pattern matches every reading of a path. It is read in the same way each time, so that
// a rule may spell out an encoded slash or a parameter. No readings stand for a path that could lead anywhere.
func (p pathPattern) allows(readings []reading) bool {
	if p == anyPath || len(readings) == 0 {
		return p == anyPath
	}
	isScoped := strings.Contains(string(p), "/@")
	var patterns [maxReadings]string
	for i, r := range readings {
		patterns[i] = string(p)
		if i > 0 {
			patterns[i] = r.step(patterns[r.from])
		}
		if !matchPath(patterns[i], r.path) && (!isScoped || !matchPath(splitScopes(patterns[i]), splitScopes(r.path))) {
			return false
		}
	}
	return true
}

// splitScopes reads npm's @scope%2Fname as the @scope/name that it is in the same registry's other paths.
func splitScopes(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if strings.HasPrefix(segment, "@") {
			segments[i] = strings.Replace(segment, "%2F", "/", 1)
		}
	}
	return strings.Join(segments, "/")
}

// matchPath never backtracks, so a hostile path cannot make it slow.
func matchPath(pattern, path string) bool {
	for {
		want, morePattern, patternGoesOn := strings.Cut(pattern, "/")
		segment, morePath, pathGoesOn := strings.Cut(path, "/")
		switch {
		case want == anySegments && patternGoesOn:
			end := len(path)
			for range strings.Count(pattern, "/") {
				end = strings.LastIndexByte(path[:end], '/')
				if end < 0 {
					return false
				}
			}
			morePath = path[end+1:]
		case !matchSegment(want, segment):
			return false
		case !patternGoesOn:
			return !pathGoesOn || strings.HasSuffix(want, wildcard)
		case !pathGoesOn:
			return false
		}
		pattern, path = morePattern, morePath
	}
}

func matchSegment(pattern, segment string) bool {
	first, pattern, isWild := strings.Cut(pattern, wildcard)
	segment, found := strings.CutPrefix(segment, first)
	if !isWild || !found {
		return found && segment == ""
	}
	for {
		part, rest, isWild := strings.Cut(pattern, wildcard)
		if !isWild {
			return strings.HasSuffix(segment, part)
		}
		_, segment, found = strings.Cut(segment, part)
		if !found {
			return false
		}
		pattern = rest
	}
}
