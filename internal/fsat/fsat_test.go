package fsat

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func tempDir(t *testing.T) (Dir, string) {
	path, err := filepath.EvalSymlinks(t.TempDir())
	dir, openErr := Host.Sub(path)
	must(t, err, openErr)
	t.Cleanup(dir.Close)
	return dir, path
}

func TestRacingLinkIsNeverFollowed(t *testing.T) {
	dir, path := tempDir(t)
	_, outside := tempDir(t)
	must(t, os.WriteFile(outside+"/f", []byte("outside"), 0o600), os.Chmod(outside, 0o500))
	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() {
			_ = unix.Renameat2(int(dir), "tree/d", int(dir), "tree/link", unix.RENAME_EXCHANGE)
		}
	})
	for range 1000 {
		// Any step may lose its race; none may reach outside.
		_, _, _ = dir.Mkdir("tree"), dir.Mkdir("tree/d"), os.Symlink(outside, path+"/tree/link")
		if data, _ := dir.ReadFile("tree/d/f", 100); len(data) > 0 {
			t.Error("read through the link")
		}
		if sub, release, err := dir.OpenPathForce("tree/d"); err == nil {
			_ = sub.WriteFile("new", nil, 0o600)
			release()
		}
		_ = dir.RemoveAll("tree")
	}
	stop.Store(true)
	swapper.Wait()
	entries, err := Host.ListPath(outside, NoLimit)
	if info, _ := Host.Stat(outside); len(entries) != 1 || entries[0].Name != "f" || info.Perm() != 0o500 {
		t.Errorf("outside has %v and mode %o", entries, info.Perm())
	}
	must(t, err, os.Chmod(outside, 0o700))
}

func TestOpenPathForceRestoresModes(t *testing.T) {
	dir, path := tempDir(t)
	must(t, os.MkdirAll(path+"/a/b", 0o700), os.Chmod(path+"/a/b", 0), os.Chmod(path+"/a", 0))
	sub, release, err := dir.OpenPathForce("a/b")
	must(t, err, sub.WriteFile("f", nil, 0))
	release()
	if info, _ := dir.Stat("a"); info.Perm() != 0 {
		t.Errorf("mode %o", info.Perm())
	}
	must(t, dir.RemoveAll("a"))
}

func TestRemoveAllHasNoDepthLimit(t *testing.T) {
	dir, path := tempDir(t)
	must(t, os.MkdirAll(path+strings.Repeat("/d", 3*maxDepth), 0o700), dir.RemoveAll("d"))
	if _, err := dir.Stat("d"); !Absent(err) {
		t.Error("still there:", err)
	}
}

func TestReadFile(t *testing.T) {
	dir, path := tempDir(t)
	must(t, dir.WriteFile("f", []byte("four"), 0o600), unix.Mkfifo(path+"/fifo", 0o600))
	if data, err := dir.ReadFile("f", 4); string(data) != "four" {
		t.Errorf("got %q, %v", data, err)
	}
	if data, err := Host.ReadFile("/proc/version", 4096); !strings.HasPrefix(string(data), "Linux version") {
		t.Errorf("a file that has no size: %q, %v", data, err)
	}
	for name, limit := range map[string]int64{"f": 3, "fifo": 100, "/proc/version": 3} {
		if _, err := dir.ReadFile(name, limit); err == nil {
			t.Errorf("read %s with a limit of %d", name, limit)
		}
	}
}
