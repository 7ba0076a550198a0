package tmpfiles

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

type fixture struct {
	*testing.T
	*Set
	tmp, state string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, tmp: t.TempDir(), state: t.TempDir()}
	f.Set = New([]string{f.tmp}, f.state)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// create makes a folder if name ends in a slash.
func (f *fixture) create(name string) error {
	if strings.HasSuffix(name, "/") {
		return os.Mkdir(f.tmp+"/"+name, 0o700)
	}
	return os.WriteFile(f.tmp+"/"+name, nil, 0o600)
}

func (f *fixture) makeOwn(names ...string) {
	for _, name := range names {
		path := filepath.Join(f.tmp, name)
		f.must(f.Make(fsat.Host, path, path, func() error { return f.create(name) }))
	}
}

func (f *fixture) has(name string) bool {
	info, _ := fsat.Host.Stat(f.tmp + "/" + name)
	return f.Has(f.tmp+"/"+name, info)
}

func (f *fixture) unlink(name string) {
	info, _ := fsat.Host.Stat(f.tmp + "/" + name)
	f.must(os.Remove(f.tmp + "/" + name))
	f.Unlinked(f.tmp+"/"+name, info)
}

func (f *fixture) holds(want ...string) {
	f.Helper()
	var left []string
	f.must(fs.WalkDir(os.DirFS(f.tmp), ".", func(name string, _ fs.DirEntry, err error) error {
		left = append(left, name)
		return err
	}))
	if !slices.Equal(left[1:], want) {
		f.Errorf("left %q, want %q", left[1:], want)
	}
}

func TestOnlyTheSandboxesFilesAreRemoved(t *testing.T) {
	for name, end := range map[string]func(*fixture) error{
		"at the end":   func(f *fixture) error { return f.End() },
		"after a kill": func(f *fixture) error { return Recover(fsat.Host, f.state) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.makeOwn("file", "gone", "replaced", "closed/", "closed/file", "shared/", "shared/own")
			f.unlink("gone")
			deep := ""
			for range 300 {
				deep += "d/"
				f.makeOwn(deep)
			}
			f.must(errors.Join(f.create("other"), f.create("shared/other"), f.create("new"), f.create("gone"),
				os.Rename(f.tmp+"/new", f.tmp+"/replaced"), os.Rename(f.tmp+"/file", f.tmp+"/moved"), os.Chmod(f.tmp+"/closed", 0)))
			for name, want := range map[string]bool{"moved": true, "shared/own": true, "shared/other": false, "replaced": false, "gone": false} {
				if f.has(name) != want {
					t.Errorf("has %s: %t", name, !want)
				}
			}
			f.must(end(f))
			f.holds("gone", "other", "replaced", "shared", "shared/other")
		})
	}
}

func TestAFileStaysOwnUntilItsLastNameGoes(t *testing.T) {
	f := newFixture(t)
	f.makeOwn("a")
	f.must(f.Make(fsat.Host, f.tmp+"/b", f.tmp+"/b", func() error { return os.Link(f.tmp+"/a", f.tmp+"/b") }))
	f.unlink("a")
	if !f.has("b") {
		t.Error("the second name is lost")
	}
	f.unlink("b")
	f.makeOwn("c")
	f.unlink("c")
	if len(f.slots) > 0 || f.journal.used != 1 {
		t.Errorf("%d files in %d slots", len(f.slots), f.journal.used)
	}
	f.must(f.End())
	if err := f.Make(fsat.Host, "", "", nil); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("after the end: %v", err)
	}
}

func TestAKillWhileAFileIsMade(t *testing.T) {
	f := newFixture(t)
	f.must(f.create("older"))
	f.must(f.Make(fsat.Host, f.tmp+"/new", f.tmp+"/new", func() error {
		// The announcement is repeated just before the file is dated, however slow the machine.
		for range 10 {
			f.must(errors.Join(f.journal.announce(f.folders, f.tmp+"/new"), f.create("new"), Recover(fsat.Host, f.state)))
			if os.Remove(f.tmp+"/new") != nil {
				return nil
			}
		}
		return errors.New("the file is left")
	}))
	f.must(errors.Join(f.create("new"), Recover(fsat.Host, f.state)))
	f.holds("new", "older")
}
