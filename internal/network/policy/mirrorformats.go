package policy

import (
	"encoding/xml"
	"iter"
	"path"
	"slices"
	"strings"
)

func isOneOf(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name))
		return ok
	})
}

// urlsOf finds the HTTP URLs in the value of a setting, up to a comment.
func urlsOf(key, value string) []string {
	separators := " \t\r\n\"'"
	if strings.EqualFold(key, "GOPROXY") {
		separators += ",|"
	}
	var urls []string
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if word[0] == '#' || word[0] == ';' {
			break
		}
		// Cargo writes sparse+https://…, and uv name=https://….
		before, rest, _ := strings.Cut(word, "://")
		scheme := before[strings.LastIndexAny(before, "+=")+1:]
		if rest != "" && (scheme == "http" || scheme == "https") {
			urls = append(urls, scheme+"://"+rest)
		}
	}
	return urls
}

// settings returns a reader of the URLs under the given keys.
func settings(keys ...string) func(text string) []string {
	return func(text string) (urls []string) {
		for key, value := range entries(text) {
			if isOneOf(key, keys) {
				urls = append(urls, urlsOf(key, value)...)
			}
		}
		return urls
	}
}

// entries reads what INI, TOML, npmrc and deb822 files have in common:
// "key = value" or "key: value", where a line with no key of its own gives one
// more value to the last.
func entries(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		var key string
		for line := range strings.Lines(text) {
			value := strings.TrimSpace(line)
			if strings.HasPrefix(value, "#") || strings.HasPrefix(value, ";") {
				continue
			}
			if name, rest, ok := strings.Cut(value, "="); ok && !strings.Contains(name, "://") {
				key, value = strings.TrimSpace(name), rest
				// Of an inline table, NAME = { index = … }, the first key is read.
				if inline, ok := strings.CutPrefix(strings.TrimSpace(rest), "{"); ok {
					name, value, _ = strings.Cut(inline, "=")
					key = strings.TrimSpace(name)
				}
			} else if name, rest, ok := strings.Cut(value, ":"); ok && !strings.HasPrefix(rest, "//") {
				key, value = strings.TrimSpace(name), rest
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

// listedURLs reads apt's one-line sources and apk's repositories.
func listedURLs(text string) []string {
	var urls []string
	for line := range strings.Lines(text) {
		urls = append(urls, urlsOf("", line)...)
	}
	return urls
}

func mavenURLs(text string) []string {
	var settings struct {
		Mirrors      []string `xml:"mirrors>mirror>url"`
		Repositories []string `xml:"profiles>profile>repositories>repository>url"`
		Plugins      []string `xml:"profiles>profile>pluginRepositories>pluginRepository>url"`
	}
	if text == "" || xml.Unmarshal([]byte(text), &settings) != nil {
		return nil
	}
	return urlsOf("", strings.Join(slices.Concat(settings.Mirrors, settings.Repositories, settings.Plugins), " "))
}
