package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestManualNamesEveryCommandAndFlag(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	var manual string
	for _, page := range pages {
		manual += readText(t, page)
	}
	var walk func(path string, c *urfave.Command)
	walk = func(path string, c *urfave.Command) {
		if !strings.Contains(manual, "`"+path) {
			t.Errorf("the manual lacks %s", path)
		}
		for _, f := range c.Flags {
			for _, spelling := range f.(*cli.Flag).Spellings() {
				if !regexp.MustCompile("`(cordon )?" + spelling + "[ `]").MatchString(manual) {
					t.Errorf("the manual lacks %s of %s", spelling, path)
				}
			}
		}
		for _, sub := range c.Subcommands {
			walk(path+" "+sub.Name, sub)
		}
	}
	var inv invocation
	walk("cordon", inv.program(nil).Root)
}

func TestHardeningPageNamesRealTests(t *testing.T) {
	var sources strings.Builder
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			sources.WriteString(readText(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	name, rows := regexp.MustCompile("`((?:Test|Fuzz)\\w+)`"), 0
	for line := range strings.Lines(readText(t, "../../docs/hardening.md")) {
		if !strings.HasPrefix(line, "| ") || strings.HasPrefix(line, "| measure ") {
			continue
		}
		rows++
		matches := name.FindAllStringSubmatch(line, -1)
		if len(matches) == 0 {
			t.Errorf("no test is named for %s", line)
		}
		for _, match := range matches {
			if !strings.Contains(sources.String(), "\nfunc "+match[1]+"(") {
				t.Errorf("there is no %s", match[1])
			}
		}
	}
	if rows == 0 {
		t.Error("the page has no measures")
	}
}
