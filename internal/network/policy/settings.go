package policy

import (
	"net/url"
	"os"
	"slices"
	"strings"
)

// Settings point the package managers in a sandbox at the user's mirrors.
type Settings struct {
	// Env holds NAME=VALUE entries. Of two with one name, the first counts.
	Env []string
	// Npmrc stands in for the hidden file Replaces. Variables would not do: they
	// outrank a project's own .npmrc, and a shell drops the name of a scope's.
	Npmrc, Replaces string
}

// companionVariables hold no URL, and a mirror may not work without them.
var companionVariables = []string{"PIP_TRUSTED_HOST", "GONOSUMDB", "GONOPROXY", "GOPRIVATE"}

// MirrorSettings repeats what the user's variables and hidden files say of
// mirrors, less each URL's user name, password and query. It is empty unless
// allow holds @registries. A variable that isSecret is never expanded.
func MirrorSettings(allow []Rule, user User, isHidden func(path string) bool, isSecret func(name, value string) bool) (s Settings) {
	if !hasRegistries(allow) {
		return s
	}
	for _, entry := range user.Env {
		name, value, _ := strings.Cut(entry, "=")
		if !isOneOf(name, mirrorVariables) && !slices.Contains(companionVariables, name) {
			continue
		}
		for _, text := range urlsOf(name, value) {
			value = strings.Replace(value, text, withoutCredentials(text), 1)
		}
		s.add(name, value, isSecret)
	}
	readHidden := func(path string) string {
		if text := user.read(path); text != "" && isHidden(path) {
			return text
		}
		return ""
	}
	for _, path := range user.pipConfigs() {
		s.addPip(readHidden(path), isSecret)
	}
	s.Replaces = user.npmrc()
	s.addNpm(os.Expand(readHidden(s.Replaces), func(name string) string {
		if value := user.getenv(name); !isSecret(name, value) {
			return value
		}
		return ""
	}))
	return s
}

func (s *Settings) add(name, value string, isSecret func(name, value string) bool) {
	if value != "" && !isSecret(name, value) && !strings.Contains(value, "\x00") {
		s.Env = append(s.Env, name+"="+value)
	}
}

func (s *Settings) addPip(text string, isSecret func(name, value string) bool) {
	var index string
	var extra, trusted []string
	for key, value := range entries(text) {
		key = strings.ReplaceAll(key, "_", "-")
		switch key {
		case "index-url":
			for _, text := range urlsOf(key, value) {
				index = withoutCredentials(text)
			}
		case "extra-index-url":
			for _, text := range urlsOf(key, value) {
				extra = append(extra, withoutCredentials(text))
			}
		case "trusted-host":
			trusted = append(trusted, strings.Fields(value)...)
		}
	}
	// The header of the next section passes for one more value.
	trusted = slices.DeleteFunc(trusted, func(text string) bool { _, _, err := ParseTarget(text); return err != nil })
	s.add("PIP_INDEX_URL", index, isSecret)
	s.add("PIP_EXTRA_INDEX_URL", strings.Join(extra, " "), isSecret)
	s.add("PIP_TRUSTED_HOST", strings.Join(trusted, " "), isSecret)
}

func (s *Settings) addNpm(text string) {
	for key, value := range entries(text) {
		if urls := urlsOf(key, value); len(urls) > 0 && isOneOf(key, []string{"registry", "@*:registry"}) {
			if mirror := withoutCredentials(urls[0]); mirror != "" {
				s.Npmrc += key + "=" + mirror + "\n"
			}
		}
	}
}

// withoutCredentials returns "" where it cannot tell which part they are, as
// when a password has a / in it.
func withoutCredentials(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || strings.Contains(u.RawQuery+u.Fragment, "@") ||
		strings.Contains(strings.ReplaceAll(u.Path, "/@", "/"), "@") {
		return ""
	}
	u.User, u.RawQuery, u.ForceQuery, u.Fragment = nil, "", false, ""
	return u.String()
}
