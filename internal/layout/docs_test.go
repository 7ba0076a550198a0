package layout

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheInternalsPageNamesRealFiles(t *testing.T) {
	page, err := os.ReadFile("../../docs/internals.md")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile("`([\\w/*-]+\\.go)`").FindAllSubmatch(page, -1)
	if len(names) == 0 {
		t.Fatal("the page names no file")
	}
	for _, name := range names {
		found := 0
		for _, folder := range []string{"../..", "..", "../plan", "../sandbox/pid1", "../network/sockets"} {
			matches, _ := filepath.Glob(folder + "/" + string(name[1]))
			found += len(matches)
		}
		if found == 0 {
			t.Errorf("there is no %s", name[1])
		}
	}
}
