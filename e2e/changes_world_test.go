//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// noBroker has an undoable run use an overlay, as it does on a host that allows no broker.
const noBroker = "--writes=watched"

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
		if stat := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() && stat.Blocks*512 < stat.Size/2 {
			lines.WriteString(" sparse")
		}
		attributes := attributesOf(path)
		for _, name := range slices.Sorted(maps.Keys(attributes)) {
			fmt.Fprintf(&lines, " %s=%x", name, attributes[name])
		}
		lines.WriteString("\n")
		return nil
	}))
	return lines.String()
}

// attributesOf returns a file's ACLs and user attributes.
func attributesOf(path string) map[string]string {
	attributes := map[string]string{}
	var list, value [4096]byte
	n, _ := unix.Llistxattr(path, list[:])
	for name := range strings.SplitSeq(string(list[:max(n, 0)]), "\x00") {
		if strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl") {
			n, _ := unix.Lgetxattr(path, name, value[:])
			attributes[name] = string(value[:max(n, 0)])
		}
	}
	return attributes
}

// hardLinks describes the regular files of a tree that share an inode, one line for each later name.
func (w *world) hardLinks(name string) string {
	w.t.Helper()
	var lines strings.Builder
	top, first := w.path(name), map[uint64]string{}
	w.must(filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		inode := w.inode(path)
		if other, seen := first[inode]; seen {
			fmt.Fprintf(&lines, "%q is %q\n", path[len(top):], other)
		} else {
			first[inode] = path[len(top):]
		}
		return nil
	}))
	return lines.String()
}

// inode is 0 for a file that does not exist.
func (w *world) inode(name string) uint64 {
	var stat unix.Stat_t
	_ = unix.Lstat(w.path(name), &stat)
	return stat.Ino
}

// differingLines returns the lines that only one of two pictures has.
func differingLines(got, want string) string {
	var out strings.Builder
	for _, side := range [][3]string{{"got  ", got, want}, {"want ", want, got}} {
		others := slices.Collect(strings.Lines(side[2]))
		for line := range strings.Lines(side[1]) {
			if !slices.Contains(others, line) {
				out.WriteString(side[0] + line)
			}
		}
	}
	return out.String()
}

// looks requires a tree to match an earlier picture.
func (w *world) looks(name string, exact bool, want, when string) {
	w.t.Helper()
	if got := w.picture(name, exact); got != want {
		w.t.Fatalf("%s, %s differs:\n%s", when, name, differingLines(got, want))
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

// unchangedButForObjects is unchanged for a tree in which git may have gained objects, which undo leaves.
func (w *world) unchangedButForObjects(name string) func(when string) {
	w.t.Helper()
	picture := func() string {
		return regexp.MustCompile(`(?m)^".*/objects(/[0-9a-f/]+)?" .*\n`).ReplaceAllString(w.picture(name, true), "")
	}
	before := picture()
	return func(when string) {
		w.t.Helper()
		if differences := differingLines(picture(), before); differences != "" {
			w.t.Fatalf("%s, %s differs:\n%s", when, name, differences)
		}
	}
}

// holdOpen has a process of the host's open files for appending. It returns the function that ends it.
func (w *world) holdOpen(names ...string) (release func()) {
	w.t.Helper()
	const script = "import sys; files = [open(name, 'ab') for name in sys.argv[1:]]; print('holding', flush=True); sys.stdin.read()"
	cmd := w.command(append([]string{"python3", "-c", script}, names...)...)
	cmd.SysProcAttr.Credential = nil // root opens a file whatever its mode
	stdin, err := cmd.StdinPipe()
	w.must(err)
	holder := w.start(cmd)
	holder.await("holding")
	return sync.OnceFunc(func() {
		w.must(stdin.Close())
		holder.wait().succeeds()
	})
}

// smallDisk mounts a file system of its own, and makes it the workspace.
func (w *world) smallDisk(size string) {
	w.t.Helper()
	w.mkdir(w.dir + "/small")
	w.must(syscall.Mount("tmpfs", w.dir+"/small", "tmpfs", 0, fmt.Sprintf("size=%s,uid=%d,gid=%[2]d,mode=755", size, w.uid)))
	w.t.Cleanup(func() { w.must(syscall.Unmount(w.dir+"/small", syscall.MNT_DETACH)) })
	w.ws = w.dir + "/small"
}

// ownMount makes the workspace a mount of its own. No hard link crosses a mount, so it is like another file system.
func (w *world) ownMount() {
	w.t.Helper()
	workspace := w.ws
	w.must(syscall.Mount(workspace, workspace, "", syscall.MS_BIND, ""))
	w.t.Cleanup(func() { w.must(syscall.Unmount(workspace, syscall.MNT_DETACH)) })
}
