package options

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// makeTree makes folders, and files for the names that end in .json. It returns their resolved top.
func makeTree(t *testing.T, names ...string) string {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	for _, name := range names {
		path := filepath.Join(top, name)
		switch {
		case err != nil:
		case strings.HasSuffix(name, ".json"):
			if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
				err = os.WriteFile(path, []byte("{}"), 0o644)
			}
		default:
			err = os.MkdirAll(path, 0o755)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func TestTheProjectIsTheNearestMarkedFolder(t *testing.T) {
	top := makeTree(t, ".git", "home/.git", "home/.cordon.json", "home/plain/src", "home/repo/.git", "home/repo/src/deep",
		"home/repo/part/.cordon.json", "home/repo/part/src", "home/repo/vendor/lib/.git", "beside/src",
		"home/shared/.git", "home/shared/.cordon.json", "home/shared/mine")
	if err := os.Chmod(top+"/home/shared", 0o777|os.ModeSticky); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("home", top+"/linked-home"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", top+"/linked-home")
	for dir, want := range map[string]string{
		"home/repo":            "home/repo",
		"home/repo/src/deep":   "home/repo",
		"linked-home/repo/src": "home/repo",
		"home/repo/part/src":   "home/repo/part",
		"home/repo/vendor/lib": "home/repo/vendor/lib",
		"home/plain/src":       "home/plain/src",
		"beside/src":           "beside/src",
		"home/shared/mine":     "home/shared/mine",
		"home":                 "home",
	} {
		host, _, err := Options{Workspace: top + "/" + dir}.Locate()
		if err != nil || host.Project != top+"/"+want {
			t.Errorf("the project of %s is %s (%v), want %s", dir, host.Project, err, want)
		}
	}
}
