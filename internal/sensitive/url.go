package sensitive

import (
	"slices"
	"strings"
)

// StripURLs returns a text with the credentials taken out of each URL in it: a password with its user, a user that
// looks like a token, and query parameters that look like secrets. All else stays byte for byte, a token in a URL's
// path too, so ask Value about the result.
func StripURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	parts := strings.Split(text, "://")
	for i := 1; i < len(parts); i++ {
		url, rest := cutAtAny(parts[i], " \t\r\n\"")
		url, quote := cutAtAny(stripUser(url, strings.HasSuffix(parts[i-1], "ssh")), "'")
		parts[i] = stripQuery(url) + quote + rest
	}
	return strings.Join(parts, "://")
}

// cutAtAny leaves the separator on after.
func cutAtAny(text, separators string) (before, after string) {
	if at := strings.IndexAny(text, separators); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}

// stripUser takes a URL less its scheme. For ssh a user alone is never a token.
func stripUser(url string, isSSH bool) string {
	authority, _ := cutAtAny(url, "/?#")
	at := strings.LastIndexByte(authority, '@')
	_, port, _ := strings.Cut(authority[max(at, strings.LastIndexByte(authority, ']'))+1:], ":")
	// What is no port is the start of a password with a /, ? or # that should have been escaped.
	if later := strings.LastIndexByte(url, '@'); !isNumber(port) && later > at && url[later-1] != '/' {
		return url[later+1:]
	}
	if at < 0 {
		return url
	}
	user := url[:at]
	if strings.Contains(user, ":") || !isSSH && (!isPhrase(user) || isToken(user, false)) {
		return url[at+1:]
	}
	return url
}

func stripQuery(url string) string {
	base, query, _ := strings.Cut(url, "?")
	query, fragment := cutAtAny(query, "#")
	parameters := strings.Split(query, "&")
	kept := slices.DeleteFunc(slices.Clone(parameters), func(parameter string) bool {
		name, value, _ := strings.Cut(parameter, "=")
		return hasToken(parameter) || !isReference(value) && namesSecret(name, value)
	})
	switch len(kept) {
	case len(parameters):
		return url
	case 0:
		return base + fragment
	}
	return base + "?" + strings.Join(kept, "&") + fragment
}

// RedactPath takes what looks generated out of a URL's path, for a URL that may be all that it takes to use a service.
func RedactPath(url string) string {
	const afterHost, shortest, shortestRun = 3, 24, 12
	isGenerated := func(run string) bool { return len(run) >= shortestRun && !isPhrase(run) }
	url, query := cutAtAny(url, "?#")
	parts := strings.Split(url, "/")
	for i := afterHost; i < len(parts); i++ {
		runs := strings.FieldsFunc(parts[i], func(r rune) bool { return !isAlphanumeric(r) })
		if len(parts[i]) >= shortest && slices.ContainsFunc(runs, isGenerated) && !strings.ContainsAny(parts[i], ".@${") {
			parts[i] = Removed
		}
	}
	return strings.Join(parts, "/") + query
}
