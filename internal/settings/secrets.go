package settings

import (
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/sensitive"
)

// isSecret reports whether all of a setting's value is a secret, going by its key.
func (t *Tool) isSecret(key []string, full, value string) bool {
	name := key[len(key)-1]
	if name == "value" && len(key) > 1 {
		name = key[len(key)-2]
	}
	switch {
	case matches(t.plain, full), matches(t.logins, full):
		return false
	case matches(t.secret, full):
		return true
	case matches(t.mirrors, full):
		return false
	case t.judge != nil:
		return t.judge(full, name, value)
	}
	return isSecretPair(name, value)
}

// isSecretPair does not count a login in a URL, which can be taken out alone.
func isSecretPair(name, value string) bool {
	return !isSwitch(value) && sensitive.Pair(name, sensitive.StripURLs(value))
}

func isSwitch(value string) bool {
	return len(value) <= len("false") && matches("true false yes no on off null 0 1", strings.ToLower(value))
}

func isIdentifier(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// wholeReference returns the variable that a value stands for, in any of the tools' spellings.
func wholeReference(value string) (name string, ok bool) {
	for _, ends := range [][2]string{{"${env.", "}"}, {"${", "}"}, {"${", "?}"}, {"${", "-}"}, {"${", ":-}"}, {"%", "%"}, {"$", ""}} {
		name, starts := strings.CutPrefix(value, ends[0])
		name, isClosed := strings.CutSuffix(name, ends[1])
		// A password can start with $ too.
		if starts && isClosed && isIdentifier(name) && (ends[1] != "" || name == strings.ToUpper(name)) {
			return name, true
		}
	}
	return "", false
}

// commentHoldsSecret also knows a setting that was commented out, in any of the formats.
func commentHoldsSecret(text string) bool {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(strings.TrimLeft(line, " \t#;!-"))
		if sensitive.Value(line) {
			return true
		}
		for _, separator := range []string{"=", ": ", ">", ` "`} {
			name, value, _ := strings.Cut(line, separator)
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			if value != "" && strings.Count(name, " ") <= 2 && isSecretPair(name, value) {
				return true
			}
		}
	}
	return false
}
