package sensitive

import (
	"slices"
	"strings"
)

// keyHeaders come between the first line of an encrypted or a PGP key and its data.
var keyHeaders = []string{"Proc-Type:", "DEK-Info:", "Version:", "Comment:"}

// findPrivateKey returns where the first one in PEM's format lies, or an empty span at the text's end.
// Its first line alone is no key: instructions and scanners quote that.
func findPrivateKey(text string) (start, end int) {
	const begin = "-----BEGIN "
	for rest := text; ; {
		at := strings.Index(rest, begin)
		if at < 0 {
			return len(text), len(text)
		}
		rest = rest[at+len(begin):]
		if label, body, _ := strings.Cut(rest, "-----"); strings.Contains(label, "PRIVATE KEY") {
			if length := max(lengthToEnd(body), keyLength(body)); length > 0 {
				return len(text) - len(rest) - len(begin), len(text) - len(body) + length
			}
		}
	}
}

func isKeyData(r rune) bool { return isAlphanumeric(r) || strings.ContainsRune(`+/=\`, r) }

// lengthToEnd returns how much of what follows a key's first line reaches to its last, if a full line of data lies between.
// That finds a key whose lines a script or a log has put other text around.
func lengthToEnd(body string) int {
	const fullLine, longestKey = 60, 64 << 10
	data, _, _ := strings.Cut(body, "-----BEGIN")
	data, _, ends := strings.Cut(data, keyEnd)
	if !ends || len(data) > longestKey {
		return 0
	}
	for word := range strings.FieldsFuncSeq(data, func(r rune) bool { return !isKeyData(r) }) {
		if len(word) >= fullLine && !isPhrase(word) {
			return len(data) + lastLineLength(body[len(data):])
		}
	}
	return 0
}

const keyEnd = "-----END "

func lastLineLength(text string) int {
	if label, _, closed := strings.Cut(text[len(keyEnd):], "-----"); closed && !strings.Contains(label, "\n") {
		return len(keyEnd + label + "-----")
	}
	return 0
}

// keyLength returns how much of what follows a key's first line belongs to it, even if its last is missing.
// Its lines may be quoted, commented out or escaped, so a few short words can come between them.
func keyLength(body string) (length int) {
	const shortestLine, mostWordsBetween = 24, 3
	for rest, words := body, 0; rest != "" && words <= mostWordsBetween && !strings.HasPrefix(rest, "-----BEGIN"); {
		switch {
		case strings.HasPrefix(rest, keyEnd) && length > 0:
			return len(body) - len(rest) + lastLineLength(rest)
		case strings.HasPrefix(rest, `\n`), strings.HasPrefix(rest, `\r`):
			rest = rest[2:]
		case slices.ContainsFunc(keyHeaders, func(header string) bool { return strings.HasPrefix(rest, header) }):
			_, rest = cutAtAny(rest, "\n\\")
			length = len(body) - len(rest)
		case !isKeyData(rune(rest[0])):
			rest = rest[1:]
		default:
			after := strings.TrimLeftFunc(rest, isKeyData)
			word := rest[:len(rest)-len(after)]
			rest, words = after, words+1
			if len(word) >= shortestLine && !isPhrase(word) {
				words, length = 0, len(body)-len(rest)
			}
		}
	}
	return length
}
