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
		var found bool
		if _, rest, found = strings.Cut(rest, begin); !found {
			return len(text), len(text)
		}
		if label, body, _ := strings.Cut(rest, "-----"); strings.Contains(label, "PRIVATE KEY") {
			if length := keyLength(body); length > 0 {
				return len(text) - len(rest) - len(begin), len(text) - len(body) + length
			}
		}
	}
}

// keyLength returns how much of what follows a key's first line belongs to it.
// Its lines may be quoted, commented out or escaped, so a few short words can come between them.
func keyLength(body string) (length int) {
	const shortestLine, mostWordsBetween = 24, 3
	isData := func(r rune) bool { return isAlphanumeric(r) || strings.ContainsRune(`+/=\`, r) }
	for rest, words := body, 0; rest != "" && words <= mostWordsBetween && !strings.HasPrefix(rest, "-----BEGIN"); {
		after := strings.TrimLeftFunc(rest, isData)
		switch word := rest[:len(rest)-len(after)]; {
		case strings.HasPrefix(rest, "-----END ") && length > 0:
			if label, after, closed := strings.Cut(rest[1:], "-----"); closed && !strings.Contains(label, "\n") {
				return len(body) - len(after)
			}
			return length
		case strings.HasPrefix(rest, `\n`), strings.HasPrefix(rest, `\r`):
			rest = rest[2:]
		case slices.ContainsFunc(keyHeaders, func(header string) bool { return strings.HasPrefix(rest, header) }):
			_, rest = cutAtAny(rest, "\n\\")
			length = len(body) - len(rest)
		case word == "":
			rest = rest[1:]
		case len(word) >= shortestLine && !isPhrase(word):
			rest, words, length = after, 0, len(body)-len(after)
		default:
			rest, words = after, words+1
		}
	}
	return length
}
