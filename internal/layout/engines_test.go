package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Other packages ask internal/plan/engine for a trait, so a new engine is one more column of its table.
func TestOnlyThePlanAndTheDoctorNameAnEngine(t *testing.T) {
	allowed := []string{
		"profiles", "internal/plan", "internal/plan/engine", "internal/doctor",
	}
	naming := regexp.MustCompile(`profiles\.Engine[A-Z]\w*|[pP]rofile\.Engine\b|\.Engine\.(Name|BehavesAs) [!=]=`)
	root, seen := os.DirFS("../.."), false
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		found := naming.Find(source)
		seen = seen || found != nil
		if found != nil && !slices.Contains(allowed, path.Dir(name)) {
			t.Errorf("%s has %s", name, found)
		}
		return err
	})
	if err != nil || !seen {
		t.Fatalf("no engine is named anywhere: %v", err)
	}
}
