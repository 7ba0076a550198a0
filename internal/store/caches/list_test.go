package caches

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestDocsListEveryCache(t *testing.T) {
	page, err := os.ReadFile("../../../docs/caches.md")
	must(t, err)
	for _, cache := range All {
		_, row, _ := strings.Cut(string(page), "\n| "+cache.Tool+" |")
		row, _, _ = strings.Cut(row, "\n")
		names := []string{cache.Variable}
		if cache.Default != "" {
			names = append(names, path.Join(strings.Replace(cache.Default, "$CACHE", "~/.cache", 1), cache.Below))
		}
		for _, name := range names {
			if name != "" && !strings.Contains(row, "`"+name+"`") {
				t.Errorf("the row of %s lacks %s", cache.Tool, name)
			}
		}
	}
}

func TestPaths(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", "")
	tree{".config/go/env": "GOCACHE=/from-file\nGOMODCACHE=/modules"}.write(t, home)
	for _, c := range []struct{ variable, value, want, unwanted string }{
		{"GOFLAGS", "", "/from-file", home + "/.cache/go-build"},
		{"GOCACHE", "/from-variable", "/from-variable", "/from-file"},
		{"GOCACHE", "off", "/modules", "off"},
		{"GOPATH", "/first:/second", "/first/pkg", "/second/pkg"},
		{"XDG_CACHE_HOME", "relative", home + "/.cache/pip", "relative/pip"},
		{"CARGO_HOME", "/cargo/", "/cargo/git", "/cargo"},
	} {
		got := Paths(home, func(name string) string { return map[string]string{c.variable: c.value}[name] })
		if !slices.Contains(got, c.want) || slices.Contains(got, c.unwanted) {
			t.Errorf("%s=%s gives %v, want %s and not %s", c.variable, c.value, got, c.want, c.unwanted)
		}
	}
}
