package main

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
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
	manual := readText(t, "../../docs/commands.md")
	var visit func(path string, commands ...command)
	visit = func(path string, commands ...command) {
		for _, c := range commands {
			if !strings.Contains(manual, "`"+path+" "+c.name) {
				t.Errorf("the manual lacks %s %s", path, c.name)
			}
			flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
			if c.flags != nil {
				c.flags(flags)
			}
			flags.VisitAll(func(f *flag.Flag) {
				if !regexp.MustCompile("`" + dashed(f.Name) + "[ `]").MatchString(manual) {
					t.Errorf("the manual lacks %s of %s", dashed(f.Name), c.name)
				}
			})
			visit(path+" "+c.name, c.subcommands...)
		}
	}
	var inv invocation
	visit("cordon", inv.commands()...)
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
