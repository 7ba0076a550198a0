package plan

import (
	"slices"
	"strings"
)

// SecretWords mark a variable as a secret if a word of its name ends in one.
var SecretWords = []string{"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "CREDENTIAL", "CREDENTIALS"}

// SecretWholeWords do so only as a whole word, and not as the whole name.
var SecretWholeWords = []string{"KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "JWT", "DSN", "WEBHOOK"}

// SecretPrefixes mark a value as a secret, whatever its name.
var SecretPrefixes = []string{"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "npm_", "pypi-", "hf_", "AGE-SECRET-KEY-"}

func looksSecret(name, value string) bool {
	upper := strings.ToUpper(name)
	switch {
	case upper == "SSH_AUTH_SOCK", strings.HasPrefix(upper, "GIT_CONFIG_KEY_"): // a path, and a setting's name
		return false
	case upper == "BW_SESSION", strings.HasPrefix(upper, "OP_SESSION_"):
		return true
	}
	for word := range strings.FieldsFuncSeq(upper, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		if slices.ContainsFunc(SecretWords, func(end string) bool { return strings.HasSuffix(word, end) }) ||
			upper != "PWD" && slices.Contains(SecretWholeWords, word) {
			return true
		}
	}
	if len(value) >= 20 && slices.ContainsFunc(SecretPrefixes, func(start string) bool { return strings.HasPrefix(value, start) }) {
		return true
	}
	if strings.Contains(value, "PRIVATE KEY-----") || strings.Contains(strings.ToLower(value), "authorization:") {
		return true
	}
	// A URL with a password in it.
	for _, after := range strings.Split(value, "://")[1:] {
		authority, _, _ := strings.Cut(after, "/")
		if user, _, found := strings.Cut(authority, "@"); found && strings.Contains(user, ":") {
			return true
		}
	}
	return false
}
