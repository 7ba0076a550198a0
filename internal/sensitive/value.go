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
	markers = []string{"private key-----", "private key block-----", "authorization:"}
	// sureMarkers do so in a script too.
	sureMarkers = []string{
		"putty-user-key-file", "hooks.slack.com/", "discord.com/api/webhooks/", "webhook.office.com/", "api.telegram.org/bot",
		"anaconda.org/t/",
	}
)

func valueReason(value string) string {
	switch lower := strings.ToLower(value); {
	case hasMarker(lower, markers), hasMarker(lower, sureMarkers):
		return "its value holds a private key, an Authorization header or a secret URL"
	case StripURLs(value) != value || hasLogin(value):
		return "its value holds a URL with credentials"
	case hasToken(value):
		return "its value holds a token"
	case hasField(value, isSecretField):
		return "its value holds a field with the name of a secret"
	case hasPasswordOption(value):
		return "its value holds a command line with a password"
	}
	return ""
}

func hasMarker(lower string, list []string) bool {
	return slices.ContainsFunc(list, func(marker string) bool { return strings.Contains(lower, marker) })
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

// hasField finds NAME=VALUE, "NAME": VALUE, NAME: VALUE and --NAME VALUE: connection strings, JSON, headers, and lists
// of options. isSecret gets each name, and the text after its separator.
func hasField(value string, isSecret func(name, after string) bool) bool {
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
		switch after := value[at+1:]; {
		case separator == ' ' && !strings.HasPrefix(name, "--"):
		case separator == ':' && text == quoted && !looksLikeHeader(name, after):
		case strings.HasSuffix(before, "*"): // a pattern in LS_COLORS
		case isSecret(name, after):
			return true
		}
	}
	return false
}

// looksLikeHeader tells NAME: VALUE from a list and from prose.
func looksLikeHeader(name, after string) bool {
	field := fieldValue(after)
	return strings.HasPrefix(after, " ") && !isPhrase(field) && (strings.Contains(name, "-") || len(field) >= tokenLength)
}

// isSecretField takes neither another option nor a reference for a value.
func isSecretField(name, after string) bool {
	field := fieldValue(after)
	return !strings.HasPrefix(field, "--") && !isReference(field) && namesSecret(name, field)
}

func fieldValue(text string) string {
	const longest = 256 // keeps the search linear
	text = strings.TrimLeft(text[:min(len(text), longest)], ` "'\`)
	if end := strings.IndexAny(text, " \t\r\n\"'\\;&,}"); end >= 0 {
		return text[:end]
	}
	return text
}

// isReference reports whether a text stands for a variable or a command's output, as $1, $TOKEN, ${TOKEN} and $(token) do.
func isReference(text string) bool {
	name, found := strings.CutPrefix(text, "$")
	return found && (len(name) <= 1 || name[0] == '{' || name[0] == '(' ||
		strings.TrimFunc(name, func(r rune) bool { return isUpper(r) || r == '_' }) == "")
}
