package caches

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fsat"
)

// tree maps a file to its contents, a link to "-> target", and a folder, whose name ends in /, to its mode.
type tree map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scratch(t *testing.T) (string, fsat.Dir) {
	t.Helper()
	path, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir, err := fsat.Host.Sub(path)
	must(t, err)
	t.Cleanup(dir.Close)
	return path, dir
}

func (files tree) write(t *testing.T, root string) {
	t.Helper()
	must(t, os.MkdirAll(root, 0o755))
	for name, text := range files {
		path := root + "/" + name
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else if !strings.HasSuffix(name, "/") {
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	for name, text := range files {
		if strings.HasSuffix(name, "/") {
			var mode fs.FileMode
			_, err := fmt.Sscanf(text, "%o", &mode)
			must(t, err)
			must(t, os.Chmod(root+"/"+name, mode))
		}
	}
}

// readTree opens up each folder after noting its mode, so that the test's clean-up can remove it.
func readTree(t *testing.T, root string) tree {
	t.Helper()
	files := tree{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, root+"/")
		switch {
		case err != nil || path == root:
		case info.IsDir():
			files[name+"/"] = fmt.Sprintf("%o", info.Mode().Perm())
			err = os.Chmod(path, 0o755)
		case info.Mode().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			files[name] = string(data)
		default:
			var target string
			target, err = os.Readlink(path)
			files[name] = "-> " + target
		}
		return err
	}))
	return files
}

func TestMerge(t *testing.T) {
	for name, c := range map[string]struct{ upper, lower, want tree }{
		"the upper file wins": {
			tree{"a": "new", "b": "b"}, tree{"a": "old", "c": "c"}, tree{"a": "new", "b": "b", "c": "c"},
		},
		"folders join, with the upper mode": {
			tree{"d/": "750", "d/a": "a"}, tree{"d/": "700", "d/b": "b"}, tree{"d/": "750", "d/a": "a", "d/b": "b"},
		},
		"read-only folders, as in Go's modules": {
			tree{"d/": "555", "d/a": "a", "e/": "555", "e/c": "c"},
			tree{"d/": "555", "d/b": "b"},
			tree{"d/": "555", "d/a": "a", "d/b": "b", "e/": "555", "e/c": "c"},
		},
		"a closed folder below": {
			tree{"d/": "700", "d/a": "a"}, tree{"d/": "0", "d/b": "b"}, tree{"d/": "700", "d/a": "a", "d/b": "b"},
		},
		"a file replaces a folder": {tree{"d": "file"}, tree{"d/": "555", "d/b": "b"}, tree{"d": "file"}},
		"a folder replaces a file": {tree{"d/": "755", "d/a": "a"}, tree{"d": "file"}, tree{"d/": "755", "d/a": "a"}},
		"a lower link is not followed": {
			tree{"d/": "755", "d/keep": "poison"}, tree{"d": "-> ../outside"}, tree{"d/": "755", "d/keep": "poison"},
		},
		"an upper link is not followed": {
			tree{"d": "-> ../outside"}, tree{"d/": "755", "d/b": "b"}, tree{"d": "-> ../outside"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, dir := scratch(t)
			outside := tree{"keep": "the user's"}
			outside.write(t, path+"/outside")
			c.upper.write(t, path+"/2")
			c.lower.write(t, path+"/1")
			must(t, merge(dir, "2", dir, "1", 0))
			if got := readTree(t, path+"/1"); !maps.Equal(got, c.want) {
				t.Errorf("merged: %v, want %v", got, c.want)
			}
			if got := readTree(t, path+"/outside"); !maps.Equal(got, outside) {
				t.Errorf("outside the layers: %v", got)
			}
			if _, err := dir.Stat("2"); !fsat.Absent(err) {
				t.Errorf("the upper layer is still there: %v", err)
			}
		})
	}
}

// mounted is a stack as the kernel would be told of it.
type mounted struct {
	*stack
	upper string
	lower []string
}

func mountStack(t *testing.T, path string, store fsat.Dir) mounted {
	t.Helper()
	s, err := openStack(store, "stack")
	must(t, err)
	m := mounted{stack: s}
	for option := range strings.SplitSeq(s.options(""), ",") {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "upperdir":
			m.upper = path + "/stack/" + value
		case "lowerdir":
			for layer := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ':' }) {
				m.lower = append(m.lower, path+"/stack/"+layer)
			}
		}
	}
	return m
}

func (m mounted) expect(t *testing.T, layers ...tree) {
	t.Helper()
	if len(m.lower) != len(layers) {
		t.Fatalf("layers %v, want %d", m.lower, len(layers))
	}
	for i, want := range layers {
		if got := readTree(t, m.lower[i]); !maps.Equal(got, want) {
			t.Errorf("layer %d from the top: %v, want %v", i, got, want)
		}
	}
}

func TestRunsInTurnLeaveOneLayer(t *testing.T) {
	path, store := scratch(t)
	for _, written := range []tree{{"a": "1", "b": "1"}, {}, {"a": "2"}, {"c": "3"}} {
		m := mountStack(t, path, store)
		written.write(t, m.upper)
		must(t, m.close())
	}
	m := mountStack(t, path, store)
	m.expect(t, tree{"a": "2", "b": "1", "c": "3"})
	must(t, m.close())
}

func TestALayerInUseIsLeftAlone(t *testing.T) {
	path, store := scratch(t)
	first := mountStack(t, path, store)
	tree{"a": "1"}.write(t, first.upper)
	must(t, first.close())

	long, short := mountStack(t, path, store), mountStack(t, path, store)
	if long.upper == short.upper {
		t.Fatalf("two runs share %s", long.upper)
	}
	tree{"a": "2"}.write(t, short.upper)
	must(t, short.close())
	long.expect(t, tree{"a": "1"})
	during := mountStack(t, path, store)
	during.expect(t, tree{"a": "2"}, tree{"a": "1"})
	must(t, long.close())
	must(t, during.close())

	after := mountStack(t, path, store)
	after.expect(t, tree{"a": "2"})
	must(t, after.close())
}
