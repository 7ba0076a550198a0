package sensitive

import (
	"slices"
	"strings"
)

// The words of names, in upper case. A final S is ignored.
var (
	// endings mark a secret if a word ends in one, unless it ends in one of the lookalikes.
	endings    = []string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PASSCODE", "PASS", "PWD", "KEY", "CREDENTIAL"}
	lookalikes = []string{"ASKPASS", "BYPASS", "COMPASS", "MULTIPASS", "HOTKEY", "MONKEY", "PUBKEY", "TURKEY", "VALKEY"}
	// wholeWords do so only as a whole word.
	wholeWords = []string{
		"AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "CRED", "DSN", "JWT", "MNEMONIC", "OTP", "PAT", "PSW", "PW", "TOTP", "WEBHOOK",
	}
	// weakWords do so only at the end of the name, and if the value is not a phrase.
	weakWords = []string{"CODE", "LICENSE", "PEPPER", "SALT", "SIG", "SIGNATURE", "SK"}
	// secretNames have none of these words.
	secretNames = []string{"BW_SESSION", "FASTLANE_SESSION", "OP_SESSION_*", "OTEL_*_HEADERS", "*SEED_PHRASE", "*_PIN"}

	// keyKinds, before KEY, say that it opens nothing.
	keyKinds = []string{
		"BUILD", "CACHE", "FOREIGN", "GROUP", "IDEMPOTENCY", "ISSUE", "JOB", "OBJECT", "PARTITION", "PLAN", "PROJECT",
		"RESTORE", "SORT", "STEP",
	}
	// switchWords make a 0 or a 1 a switch.
	switchWords = []string{"ALLOW", "DISABLE", "DISABLED", "ENABLE", "ENABLED", "NO", "REQUIRE", "REQUIRED", "SKIP", "USE"}
	// These end the name of something about a secret: where to get it, where it lies, or how it is used.
	urlWords     = []string{"URL", "URI", "ENDPOINT", "DSN"}
	pathWords    = []string{"FILE", "PATH", "DIR", "SOCK"}
	settingWords = []string{
		"ALGORITHM", "AUDIENCE", "BACKEND", "DOMAIN", "EXPIRY", "HELPER", "HOST", "ISSUER", "LENGTH", "LIMIT", "METHOD", "MODE",
		"NAME", "PORT", "PREFIX", "PROVIDER", "REALM", "REGION", "SCOPE", "SIZE", "STORE", "STRATEGY", "TIMEOUT", "TTL", "TYPE",
	}
)

// plainValues are no secret under any name. The last is the published password of Java's trust store.
var plainValues = []string{"true", "false", "yes", "no", "on", "off", "none", "changeit"}

type words []string

// wordsOf splits a name at all but letters. A camelCase word is listed whole, for passWord, and then in its parts.
func wordsOf(name string) words {
	list := make(words, 0, 8)
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return !isLetter(r) }) {
		if upper := strings.ToUpper(word); upper == word {
			list = append(list, word)
		} else if parts := splitHumps(nil, word); len(parts) == 1 {
			list = append(list, upper)
		} else {
			list = append(list, strings.Fields(upper+" "+strings.ToUpper(strings.Join(parts, " ")))...)
		}
	}
	return list
}

func isAmong(word string, list []string) bool {
	return slices.Contains(list, word) || slices.Contains(list, strings.TrimSuffix(word, "S"))
}

func endsInOneOf(word string, list []string) bool {
	singular := strings.TrimSuffix(word, "S")
	return slices.ContainsFunc(list, func(end string) bool { return strings.HasSuffix(word, end) || strings.HasSuffix(singular, end) })
}

// namesSecret reports whether a name suggests a secret, and the value does not show it to be something else.
// Beside the lists, it takes a long generated value under *LOGIN, and a *HEADER with a = or a :. PWD and OLDPWD stay.
func namesSecret(name, value string) bool {
	w := wordsOf(name)
	if len(w) == 0 || value == "" || slices.ContainsFunc(plainValues, func(v string) bool { return strings.EqualFold(v, value) }) {
		return false
	}
	last := w[len(w)-1]
	switch {
	case (name == "PWD" || name == "OLDPWD") && value[0] == '/', strings.HasPrefix(name, "GIT_CONFIG_KEY_"):
		return false
	case name == "--jobserver-auth": // make's pipe, in MAKEFLAGS, MFLAGS and CARGO_MAKEFLAGS
		return false
	case isSecretName(strings.ToUpper(name)), isBundlerLogin(name, value),
		isAmong(last, weakWords) && !isPhrase(value),
		last == "LOGIN" && len(value) >= tokenLength && !isPhrase(value) && !strings.Contains(value, "@"), // Sonar's token
		(last == "HEADER" || last == "HEADERS") && strings.ContainsAny(value, "=:") && value[0] != '/':
		return true
	}
	for i := range w {
		if w.marksSecret(i, value) {
			return !w.describesSecret(value)
		}
	}
	return false
}

func isSecretName(upper string) bool {
	return slices.ContainsFunc(secretNames, func(pattern string) bool {
		prefix, suffix, hasStar := strings.Cut(pattern, "*")
		return upper == pattern || hasStar && strings.HasPrefix(upper, prefix) && strings.HasSuffix(upper, suffix)
	})
}

// isBundlerLogin knows the variable that Bundler has for each host, with __ for a dot. Its other settings are paths, URLs or words.
func isBundlerLogin(name, value string) bool {
	return strings.HasPrefix(name, "BUNDLE_") && strings.Contains(name, "__") && !strings.ContainsAny(value, "/ ") &&
		(strings.Contains(value, ":") || !isPhrase(value))
}

func (w words) marksSecret(i int, value string) bool {
	word := w[i]
	switch {
	case isAmong(word, wholeWords):
		return true
	case !endsInOneOf(word, endings) || endsInOneOf(word, lookalikes):
		return false
	case word == "TOKENS":
		return !isNumber(value) // how much a language model may write
	}
	kind, isKey := strings.CutSuffix(strings.TrimSuffix(word, "S"), "KEY")
	if kind == "" && i > 0 {
		kind = w[i-1]
	}
	// A cache service has a key too, so the value counts.
	return !isKey || !endsInOneOf(kind, keyKinds) || !isPhrase(value)
}

// describesSecret reports whether the name is of something about a secret, and the value is of that kind.
func (w words) describesSecret(value string) bool {
	last := w[len(w)-1]
	switch {
	case last == "KEY" && len(w) > 1 && (w[len(w)-2] == "PUBLIC" || w[len(w)-2] == "PUBLISHABLE"):
		return true
	case value == "0" || value == "1":
		return !endsInOneOf(last, endings) || slices.ContainsFunc(w, func(word string) bool { return isAmong(word, switchWords) })
	case isAmong(last, pathWords):
		return value[0] == '/' || strings.HasPrefix(value, "~/") || strings.Contains(value, ".") && isPhrase(value)
	case isAmong(last, urlWords):
		// A webhook's URL is all that it takes to call it.
		_, rest, isURL := strings.Cut(value, "://")
		_, where, _ := strings.Cut(rest, "/")
		return isURL && !strings.ContainsAny(rest, "@?") && isPhrase(where) && !slices.Contains(w, "WEBHOOK")
	}
	return isAmong(last, settingWords) && isPhrase(value)
}
