// Package sensitive guesses whether a variable or a setting holds a secret, and takes credentials out of URLs.
// It errs toward calling a thing secret. It runs on the host, trusts no text, and quotes none in a reason.
// Every launch calls it, so it uses no regular expression.
package sensitive

import "strings"

// Reason judges the name and the value of a variable or a setting together.
// It says why they look like a secret, or returns "".
func Reason(name, value string) string {
	if reason := valueReason(value); reason != "" {
		return reason
	}
	if namesSecret(name, value) {
		return "its name is that of a secret"
	}
	return ""
}

// Pair reports whether Reason gives one.
func Pair(name, value string) bool { return Reason(name, value) != "" }

// Name reports whether a name suggests a secret, for a caller that cannot tell the value.
func Name(name string) bool { return namesSecret(name, "a1b2c3d4:e5f6g7h8") }

// Value reports whether a text holds a secret, whatever its name.
func Value(value string) bool { return valueReason(value) != "" }

// isPhrase reports whether a text is made of words and short numbers, as a name that a person chose is and a
// generated key is not.
// Each word or number has up to 15 characters.
func isPhrase(text string) bool {
	const anyMix, longestWord, mostHumps = 4, 15, 2
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isAlphanumeric(r) }) {
		letters := strings.TrimRight(word, digits)
		humps := len(splitHumps(nil, letters)) - 1
		if len(word) > anyMix && (len(word) > longestWord || strings.ContainsAny(letters, digits) || humps > mostHumps) {
			return false
		}
	}
	return true
}

// splitHumps appends the words of a camelCase text.
func splitHumps(words []string, text string) []string {
	start := 0
	for i := 1; i < len(text); i++ {
		if isLower(rune(text[i-1])) && isUpper(rune(text[i])) {
			words, start = append(words, text[start:i]), i
		}
	}
	return append(words, text[start:])
}

const digits = "0123456789"

func isNumber(text string) bool  { return strings.Trim(text, digits) == "" }
func isLower(r rune) bool        { return r >= 'a' && r <= 'z' }
func isUpper(r rune) bool        { return r >= 'A' && r <= 'Z' }
func isLetter(r rune) bool       { return isLower(r) || isUpper(r) }
func isAlphanumeric(r rune) bool { return isLetter(r) || r >= '0' && r <= '9' }
func isNameRune(r rune) bool     { return isAlphanumeric(r) || r == '_' || r == '-' || r == '.' }
