//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// picture describes a tree, one line a path. Exact includes all times; without
// it only those from long ago, which a command must have set.
func (w *world) picture(name string, exact bool) string {
	w.t.Helper()
	var lines strings.Builder
	top := w.path(name)
	w.must(filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		info, statErr := os.Lstat(path)
		w.must(err, statErr)
		fmt.Fprintf(&lines, "%q %v uid %d", path[len(top):], info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
		if exact || time.Since(info.ModTime()) > 24*time.Hour {
			fmt.Fprint(&lines, " at ", info.ModTime().UnixNano())
		}
		if target, err := os.Readlink(path); err == nil {
			fmt.Fprintf(&lines, " to %q", target)
		} else if info.Mode().IsRegular() {
			fmt.Fprintf(&lines, " holds %.6x", sha256.Sum256([]byte(w.read(path))))
		}
		lines.WriteString("\n")
		return nil
	}))
	return lines.String()
}

// looks requires a tree to match an earlier picture.
func (w *world) looks(name string, exact bool, want, when string) {
	w.t.Helper()
	if got := w.picture(name, exact); got != want {
		w.t.Fatalf("%s, %s is\n%s\nwant\n%s", when, name, got, want)
	}
}

// unchanged returns a check that a tree is still exactly as it is now.
func (w *world) unchanged(name string) func(when string) {
	w.t.Helper()
	before := w.picture(name, true)
	return func(when string) {
		w.t.Helper()
		w.looks(name, true, before, when)
	}
}

// smallDisk mounts a file system of its own, and makes it the workspace.
func (w *world) smallDisk(size string) {
	w.t.Helper()
	w.mkdir(w.dir + "/small")
	w.must(syscall.Mount("tmpfs", w.dir+"/small", "tmpfs", 0, fmt.Sprintf("size=%s,uid=%d,gid=%[2]d,mode=755", size, w.uid)))
	w.t.Cleanup(func() { w.must(syscall.Unmount(w.dir+"/small", syscall.MNT_DETACH)) })
	w.ws = w.dir + "/small"
}
