package profiles

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

const maxNesting = 32

// syntaxTree parses JSON with comments and trailing commas.
func syntaxTree(source string, text []byte) (hujson.Value, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return hujson.Value{}, fault.New(source+": the file is empty", "write {} for a profile that changes nothing")
	}
	if offset := tooDeep(text); offset >= 0 {
		where := Origin{Source: source, Line: 1 + bytes.Count(text[:offset], []byte("\n"))}
		return hujson.Value{}, fault.New(fmt.Sprintf("%s: nested more than %d deep", where, maxNesting),
			"check the brackets; a profile is at most four deep")
	}
	// hujson wants even the last comment to end in a newline.
	if lastLine := text[bytes.LastIndexByte(text, '\n')+1:]; bytes.Contains(lastLine, []byte("//")) {
		text = append(slices.Clip(text), '\n')
	}
	tree, err := hujson.Parse(text)
	if err != nil {
		return tree, syntaxError(source, err)
	}
	return tree, nil
}

// syntaxError rewords hujson's "line L, column C: cause". It leaves out a bad
// literal, as a hostile project can name a secret file to have it quoted.
func syntaxError(source string, err error) error {
	line, rest, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: line "), ", ")
	column, cause, _ := strings.Cut(rest, ": ")
	if strings.HasPrefix(cause, "invalid literal") {
		cause = "not a valid string, number, true or false"
	}
	return fault.New(fmt.Sprintf("%s:%s: bad JSON at %s: %s", source, line, column, cause),
		`check the commas and brackets there; keys and strings take double quotes, and a backslash is written \\`)
}

// tooDeep returns the offset of the first bracket beyond maxNesting, or -1.
// hujson recurses without a bound of its own.
func tooDeep(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			depth++
			if depth > maxNesting {
				return i
			}
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '/':
			i += commentLength(text[i:]) - 1
		}
	}
	return -1
}

// commentLength measures the comment that text starts with, or else its first byte.
func commentLength(text []byte) int {
	var end string
	switch {
	case bytes.HasPrefix(text, []byte("//")):
		end = "\n"
	case bytes.HasPrefix(text, []byte("/*")):
		end = "*/"
	default:
		return 1
	}
	_, after, _ := bytes.Cut(text[2:], []byte(end))
	return len(text) - len(after)
}
