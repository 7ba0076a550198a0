package settings

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/sensitive"
)

// mirrorVariables match in any case, as npm's do. One * may stand for anything.
var mirrorVariables = []string{
	"GOPROXY",
	"NPM_CONFIG_REGISTRY", "NPM_CONFIG_@*:REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER",
	"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL",
	"UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL",
	"CARGO_REGISTRIES_*_INDEX",
}

// companionVariables hold no URL, and a mirror may not work without them.
var companionVariables = []string{"PIP_TRUSTED_HOST", "GONOSUMDB", "GONOPROXY", "GOPRIVATE"}

// SystemLists name apt's and apk's mirrors.
var SystemLists = []string{
	"/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list", "/etc/apk/repositories", "/etc/apt/sources.list.d/*.sources",
}

func isMirrorVariable(name string) bool {
	return slices.ContainsFunc(mirrorVariables, func(pattern string) bool {
		ok, _ := path.Match(pattern, strings.ToUpper(name))
		return ok
	})
}

// VariableMirrors returns the mirrors that a variable names.
func VariableMirrors(name, value string) []string {
	if !isMirrorVariable(name) {
		return nil
	}
	return urlsIn(value)
}

// MirrorVariables repeats what an environment says of mirrors, less each URL's user name, password and query.
func MirrorVariables(env []string) (kept []string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if !isMirrorVariable(name) && !slices.Contains(companionVariables, name) {
			continue
		}
		value = withoutLogins(value)
		if value != "" && !sensitive.Pair(name, value) {
			kept = append(kept, name+"="+value)
		}
	}
	return kept
}

// SystemMirrors reads one of the SystemLists. In apt's newer format only the URIs field counts, which indented lines continue.
func SystemMirrors(file string, data []byte) (urls []string) {
	text, _ := decode(data) // then it names none
	counts := true
	for line := range strings.Lines(text) {
		if strings.HasSuffix(file, ".sources") && !strings.ContainsAny(line[:1], " \t#") {
			var field string
			field, line, _ = strings.Cut(line, ":")
			counts = strings.EqualFold(field, "URIs")
		}
		if counts {
			urls = append(urls, urlsIn(line)...)
		}
	}
	return urls
}

// urlsIn finds the HTTP URLs in a list of registries, up to a comment.
func urlsIn(value string) (urls []string) {
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"", r) }) {
		if word[0] == '#' || word[0] == ';' {
			break
		}
		for _, item := range splitProxyList(strings.Trim(word, "'")) {
			// Cargo writes sparse+https://…, and uv name=https://….
			before, rest, _ := strings.Cut(item, "://")
			scheme := before[strings.LastIndexAny(before, "+=")+1:]
			if rest != "" && (scheme == "http" || scheme == "https") {
				urls = append(urls, scheme+"://"+rest)
			}
		}
	}
	return urls
}

// splitProxyList splits Go's list at commas and bars, but not within what may be a password.
func splitProxyList(list string) (items []string) {
	for {
		end := strings.IndexAny(list, ",|")
		if end < 0 {
			return append(items, list)
		}
		upToNext, _, _ := strings.Cut(list[end:], "://")
		if at := strings.LastIndexByte(upToNext, '@'); at >= 0 {
			more := strings.IndexAny(list[end+at:], ",|")
			if more < 0 {
				return append(items, list)
			}
			end += at + more
		}
		items, list = append(items, list[:end]), list[end+1:]
	}
}

// withoutLogins takes the user name, password and query out of each URL in a list of registries, and conda's token.
// It takes out all of a URL where it cannot tell which part they are, as when a password has a / in it.
func withoutLogins(value string) string {
	for _, text := range urlsIn(value) {
		value = strings.Replace(value, text, withoutLogin(text), 1)
	}
	return strings.TrimSpace(sensitive.StripURLs(value))
}

func withoutLogin(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	rest, query := cutAny(rest, "?#")
	authority, path := cutAny(rest, "/")
	if strings.Contains(query, "@") || strings.Contains(strings.ReplaceAll(path, "/@", "/"), "@") {
		return ""
	}
	host := authority[strings.LastIndexByte(authority, '@')+1:]
	if _, err := url.Parse("//" + host); host == "" || err != nil && !strings.Contains(host, "$") {
		return ""
	}
	if before, after, found := strings.Cut(path, "/t/"); found {
		if token, tail := cutAny(after, "/"); len(token) >= 16 {
			path = before + tail
		}
	}
	return scheme + "://" + host + path
}

// cutAny cuts a text before the first of some characters.
func cutAny(text, chars string) (before, rest string) {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}
