package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```|<!--.*?-->")
	codeSpan     = regexp.MustCompile("`[^`\n]*`")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
	markdownLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	// pageInCode is how a message, a comment or a script names a page.
	pageInCode = regexp.MustCompile(`\bdocs/[a-z-]+\.md(#[\w-]+)?`)
)

// exists reports whether a link's file is there, and has a heading for the link's anchor.
func exists(link string) bool {
	path, anchor, hasAnchor := strings.Cut(link, "#")
	if _, err := os.Stat(path); err != nil || !hasAnchor {
		return err == nil
	}
	page, _ := os.ReadFile(path)
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(page), ""), -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkToTheManualLeadsSomewhere(t *testing.T) {
	if !exists("../../README.md#limits") || exists("../../README.md#nothing") || exists("../../nothing.md") {
		t.Fatal("the check itself is wrong")
	}
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") ||
			strings.HasPrefix(path, "../../.git") || strings.HasPrefix(path, "../../dist/") {
			return err
		}
		text, err := os.ReadFile(path)
		for _, name := range pageInCode.FindAllString(string(text), -1) {
			if !exists("../../" + name) {
				t.Errorf("%s names %s", path, name)
			}
		}
		if !strings.HasSuffix(path, ".md") {
			return err
		}
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(string(text), ""), "")
		for _, match := range markdownLink.FindAllStringSubmatch(prose, -1) {
			target := filepath.Dir(path) + "/" + match[1]
			if strings.HasPrefix(match[1], "#") {
				target = path + match[1]
			}
			if !exists(target) {
				t.Errorf("%s links to %s", path, match[1])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range pages {
		if name := "docs/" + filepath.Base(page); !strings.Contains(string(readme), "]("+name+")") {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

func TestTheManualsGoIsPartOfAnExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/go.md")
	if err != nil {
		t.Fatal(err)
	}
	examples, err := os.ReadFile("../../nsjail/example_test.go")
	if err != nil {
		t.Fatal(err)
	}
	_, block, found := strings.Cut(string(page), "```go\n")
	block, _, _ = strings.Cut(block, "```")
	if !found || !strings.Contains(strings.ReplaceAll(string(examples), "\n\t", "\n"), block) {
		t.Errorf("nsjail/example_test.go lacks:\n%s", block)
	}
}
