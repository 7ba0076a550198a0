package caches

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// view joins layers that hold no whiteout, as an overlay would.
func (m mounted) view(t *testing.T) tree {
	t.Helper()
	files := tree{}
	for _, layer := range slices.Backward(m.lower) {
		maps.Copy(files, readTree(t, layer))
	}
	return files
}

func TestLayersStayFewWhileEveryOneIsHeld(t *testing.T) {
	path, store := scratch(t)
	type run struct {
		mounted
		saw tree
	}
	var running []run
	want := tree{}
	for i := range 100 {
		m := mountStack(t, path, store)
		saw := m.view(t)
		if !maps.Equal(saw, want) || len(m.lower) > fewLayers+7 {
			t.Fatalf("run %d sees %d of %d entries, in %d layers", i, len(saw), len(want), len(m.lower))
		}
		tree{"last": strconv.Itoa(i), "d/": "755", "d/" + strconv.Itoa(i): "x"}.write(t, m.upper)
		running = append(running, run{m, saw})
		if len(running) < 3 {
			continue
		}
		oldest := running[0]
		if !maps.Equal(oldest.view(t), oldest.saw) {
			t.Fatalf("the layers of run %d changed under it", i-2)
		}
		maps.Copy(want, readTree(t, oldest.upper))
		must(t, oldest.close())
		running = running[1:]
	}
	must(t, errors.Join(running[0].close(), running[1].close()))
	current, replaced, err := (&stack{dir: mustOpen(t, path+"/stack")}).list()
	if err != nil || len(current) != 1 || len(replaced) > 0 {
		t.Errorf("at rest: layers %v, replaced %v, %v", current, replaced, err)
	}
}

func TestAStackThatIsTooHighOpensWhole(t *testing.T) {
	for _, held := range []bool{false, true} {
		path, store := scratch(t)
		want := tree{}
		for i := 1; i <= 3*maxLayers; i++ {
			name := strconv.Itoa(i)
			want[name] = "x"
			tree{name: "x"}.write(t, path+"/stack/"+name)
			if held {
				must(t, unix.Flock(int(mustOpen(t, path+"/stack/"+name)), unix.LOCK_SH))
			}
		}
		m := mountStack(t, path, store)
		if got := m.view(t); !maps.Equal(got, want) {
			t.Errorf("held %v: %d of %d files", held, len(got), len(want))
		}
		must(t, m.close())
	}
}

func TestLinkUnderKeepsWhatOpaqueFoldersHide(t *testing.T) {
	path, dir := scratch(t)
	tree{"remade/new": "x", "was-file/new": "x", "over-remade/new": "x", "file": "x"}.write(t, path+"/2")
	tree{"remade/old": "x", "was-file": "x", "over-remade/old": "x", "only/old": "x", "file/old": "x"}.write(t, path+"/1")
	for _, name := range []string{"2/remade", "1/over-remade", "1/only"} {
		makeOpaque(dir, name)
	}
	must(t, linkUnder(dir, "2", dir, "1", 0))
	for name, stays := range map[string]bool{
		"remade/old": false, "file/old": false, "over-remade/old": true, "only/old": true,
	} {
		if _, err := os.Stat(path + "/2/" + name); (err == nil) != stays {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, name := range []string{"remade", "was-file", "over-remade", "only"} {
		if !dir.Opaque("2/" + name) {
			t.Errorf("%s lets the layers below show through", name)
		}
	}
}

func mustOpen(t *testing.T, path string) fsat.Dir {
	t.Helper()
	dir, err := fsat.Host.Sub(path)
	must(t, err)
	t.Cleanup(dir.Close)
	return dir
}
