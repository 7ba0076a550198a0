package ahead

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestLooksLikePlainRun(t *testing.T) {
	for line, want := range map[string]bool{
		"-- make":                        true,
		"run make":                       true,
		"-p ci -c make":                  true,
		"-- make --version":              true,
		"undo":                           false,
		"--version":                      false,
		"run --help":                     false,
		"--session=s -- make":            false,
		"-p danger-full-access -- make":  false,
		"--fd 3 -- make":                 false,
		"run -fd=3 make":                 false,
		"-- diff /dev/fd/63 b":           false,
		"-- tool --file=/proc/self/fd/9": false,
	} {
		if got := looksLikePlainRun(strings.Fields(line)); got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}

func TestLooksLikeSessionRun(t *testing.T) {
	for line, want := range map[string]bool{
		"--session s -- make": true, "run --session=s make": true, "-- make": false, "job list --session s": false, "": false,
		"--session s --detach -- make": false,
	} {
		if got := looksLikeSessionRun(strings.Fields(line)); got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}

func TestNoImportWaitsForUnicode(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if imports := strings.Fields(string(out)); err != nil || !slices.Contains(imports, "os") || slices.Contains(imports, "unicode") {
		t.Errorf("the imports are %q: %v", imports, err)
	}
}
