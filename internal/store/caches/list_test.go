package caches

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDocsListEveryCache(t *testing.T) {
	page, err := os.ReadFile("../../../docs/caches.md")
	must(t, err)
	for _, tool := range tools {
		_, row, _ := strings.Cut(string(page), "\n| "+tool.name+" |")
		row, _, _ = strings.Cut(row, "\n")
		names := slices.Concat(tool.warm, tool.cold, tool.except)
		for _, place := range tool.places {
			variable, _, _ := strings.Cut(place[1:], "/")
			if place[0] == '~' {
				names = append(names, place)
			} else if !strings.HasPrefix(variable, "XDG_") {
				names = append(names, variable)
			}
		}
		for _, name := range names {
			if name != "~" && !strings.Contains(row, name+"`") {
				t.Errorf("the row of %s lacks %s", tool.name, name)
			}
		}
	}
}

func TestFolders(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", "")
	tree{".config/go/env": "GOCACHE=/from-file\nGOMODCACHE=/modules"}.write(t, home)
	for _, c := range []struct{ variable, value, want, unwanted string }{
		{"GOFLAGS", "", "/from-file", home + "/.cache/go-build"},
		{"GOCACHE", "/from-variable", "/from-variable", "/from-file"},
		{"GOCACHE", "off", "/modules", "off"},
		{"GOPATH", "/first:/second", "/first/pkg", "/second/pkg"},
		{"XDG_CACHE_HOME", "relative", home + "/.cache/pip", "relative/pip"},
		{"XDG_CACHE_HOME", "/xdg", "/xdg/.bun/install/cache", home + "/.bun/install/cache"},
		{"XDG_DATA_HOME", "/xdg", "/xdg/yarn/berry", home + "/.yarn/berry"},
		{"CARGO_HOME", "/cargo/", "/cargo/git", "/cargo"},
		{"CONDA_EXE", "/conda/bin/conda", "/conda/pkgs", "/conda"},
		{"CONDA_PKGS_DIRS", "/first,/second", "/first", "/second"},
		{"DENO_DIR", "/deno", "/deno/remote", "/deno"},
	} {
		var got []string
		for _, f := range Folders(home, func(name string) string { return map[string]string{c.variable: c.value}[name] }) {
			got = append(got, f.Path)
		}
		if !slices.Contains(got, c.want) || slices.Contains(got, c.unwanted) {
			t.Errorf("%s=%s gives %v, want %s and not %s", c.variable, c.value, got, c.want, c.unwanted)
		}
	}
}
