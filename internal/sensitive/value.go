package sensitive

import (
	"slices"
	"strings"
)

// tokenLength is the least that a token has, with its prefix.
const tokenLength = 20

var (
	// prefixes start a token. Base64 makes eyJ of a JSON object, such as a JWT's header.
	prefixes = []string{
		"AGE-SECRET-KEY-", "AIza", "dckr_pat_", "dop_v1_", "eyJ", "ghp_", "gho_", "ghr_", "ghs_", "ghu_", "github_pat_", "glcbt-",
		"gldt-", "glpat-", "glrt-", "GOCSPX-", "rk_live_", "shpat_", "sk-ant-", "sk-proj-", "sk_live_", "sk_test_", "whsec_",
		"xapp-", "xoxb-", "xoxp-",
	}
	// commonPrefixes also start branches' and folders' names. They count outside a path, before what is not a phrase.
	commonPrefixes = []string{"AKIA", "ASIA", "gsk_", "hf_", "hvs.", "npm_", "pypi-", "rubygems_", "SG.", "sk-", "xai-", "ya29."}
	// markers count anywhere, in any case.
	markers = []string{
		"private key-----", "private key block-----", "putty-user-key-file", "authorization:", "hooks.slack.com/",
		"discord.com/api/webhooks/", "webhook.office.com/", "api.telegram.org/bot", "anaconda.org/t/",
	}
)

func valueReason(value string) string {
	switch {
	case hasMarker(value):
		return "its value holds a private key, an Authorization header or a secret URL"
	case StripURLs(value) != value || hasLogin(value):
		return "its value holds a URL with credentials"
	case hasToken(value):
		return "its value holds a token"
	case hasSecretField(value):
		return "its value holds a field with the name of a secret"
	}
	return ""
}

func hasMarker(value string) bool {
	lower := strings.ToLower(value)
	return slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(lower, marker) })
}

// hasLogin finds USER:PASSWORD@HOST with no scheme, as proxies and Go's MySQL driver take it, and Oracle's USER/PASSWORD@HOST.
func hasLogin(value string) bool {
	if !strings.Contains(value, "@") {
		return false
	}
	for field := range strings.FieldsSeq(value) {
		login, host, found := strings.Cut(field, "@")
		user, password, _ := strings.Cut(login, ":")
		switch {
		case !found || user == "" || password == "":
		case strings.HasPrefix(login, "jdbc:oracle:") && strings.Contains(login, "/"):
			return true
		case strings.Contains(login, "/"), strings.HasPrefix(host, "sha256:"), user == "mailto", user == "npm":
		case strings.TrimFunc(user, isNameRune) == "":
			return true
		}
	}
	return false
}

func hasToken(value string) bool {
	previous := ""
	for start := 0; start < len(value); start++ {
		length := strings.IndexFunc(value[start:], func(r rune) bool { return !isNameRune(r) })
		if length < 0 {
			length = len(value) - start
		}
		word, before := value[start:start+length], value[max(start-1, 0)]
		if len(word) >= tokenLength && isToken(word, before == '/') ||
			before == ' ' && (previous == "Bearer" || previous == "Basic") && (!isPhrase(word) || value == "Bearer "+word) {
			return true
		}
		previous, start = word, start+length
	}
	return false
}

func isToken(word string, inPath bool) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(word, prefix) }
	return slices.ContainsFunc(prefixes, starts) || !inPath && slices.ContainsFunc(commonPrefixes, starts) && !isPhrase(word)
}

// hasSecretField finds NAME=VALUE, "NAME": VALUE and --NAME VALUE: connection strings, JSON, and lists of options.
func hasSecretField(value string) bool {
	for at := range len(value) {
		separator := value[at]
		if separator != '=' && separator != ':' && separator != ' ' {
			continue
		}
		if separator == ' ' && (at == 0 || value[at-1] == ' ') {
			continue
		}
		quoted := strings.TrimRight(value[:at], " ")
		text := strings.TrimRight(quoted, `"'\`)
		before := strings.TrimRightFunc(text, isNameRune)
		name := text[len(before):]
		switch {
		case separator == ':' && text == quoted, separator == ' ' && !strings.HasPrefix(name, "--"):
		case strings.HasSuffix(before, "*"): // a pattern in LS_COLORS
		default:
			// Another option, or a reference to a variable, is no value.
			field := fieldValue(value[at+1:])
			if !strings.HasPrefix(field, "--") && !isReference(field) && namesSecret(name, field) {
				return true
			}
		}
	}
	return false
}

func fieldValue(text string) string {
	const longest = 256 // keeps the search linear
	text = strings.TrimLeft(text[:min(len(text), longest)], ` "'\`)
	if end := strings.IndexAny(text, " \t\r\n\"'\\;&,}"); end >= 0 {
		return text[:end]
	}
	return text
}

// isReference reports whether a text stands for a variable, as $1, $TOKEN and ${TOKEN} do.
func isReference(text string) bool {
	name, found := strings.CutPrefix(text, "$")
	return found && (strings.HasPrefix(name, "{") || strings.TrimFunc(name, func(r rune) bool { return isUpper(r) || r == '_' }) == "" ||
		len(name) == 1)
}
