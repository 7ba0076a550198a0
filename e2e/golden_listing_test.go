//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A listing is a tree as text, since git cannot hold whiteouts, attributes, modes or times. Each line is a file:
//
//	NAME TYPE MODE MTIME DATA [ATTRIBUTE VALUE]...
//
// with a tab before it for each folder above it. TYPE is a letter of find's -type, or h for a hard link. DATA is the
// contents, a link's target, or the path of an earlier name of the same file. All text is quoted as in Go.
const listingLine = "%q %c %o %d %q"

// listTree returns the listing of all that is below root.
func (w *world) listTree(root string) string {
	var listing strings.Builder
	firstNames := map[[2]uint64]string{}
	w.must(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		var st unix.Stat_t
		w.must(unix.Lstat(path, &st))
		relative, inode := path[len(root)+1:], [2]uint64{st.Dev, st.Ino}
		kind, data := 'd', ""
		switch format := st.Mode & unix.S_IFMT; {
		case format == unix.S_IFDIR:
		case firstNames[inode] != "":
			kind, data = 'h', firstNames[inode]
		case format == unix.S_IFREG:
			kind, data = 'f', w.read(path)
		case format == unix.S_IFLNK:
			kind = 'l'
			data, err = os.Readlink(path)
		case format == unix.S_IFCHR && st.Rdev == 0:
			kind = 'c'
		default:
			return fmt.Errorf("%s: a listing cannot hold mode %o", path, st.Mode)
		}
		if kind != 'h' {
			firstNames[inode] = relative
		}
		listing.WriteString(strings.Repeat("\t", strings.Count(relative, "/")))
		fmt.Fprintf(&listing, listingLine, entry.Name(), kind, st.Mode&0o7777, st.Mtim.Nano(), data)
		listing.WriteString(w.listAttributes(path) + "\n")
		return err
	}))
	return listing.String()
}

func (w *world) listAttributes(path string) (pairs string) {
	buffer := make([]byte, 4096)
	size, err := unix.Llistxattr(path, buffer)
	w.must(err)
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if strings.HasPrefix(name, "user.") {
			size, err := unix.Lgetxattr(path, name, buffer)
			w.must(err)
			pairs += " " + strconv.Quote(name) + " " + strconv.Quote(string(buffer[:size]))
		}
	}
	return pairs
}

// unpackListing makes a listing's files below root, as the world's account's. A folder may exist already.
func (w *world) unpackListing(listing, root string) {
	w.t.Helper()
	parents := []string{root}
	var setTimes []func() error
	for line := range strings.Lines(listing) {
		var name, data string
		var kind rune
		var mode uint32
		var modified int64
		fields := strings.NewReader(strings.TrimSpace(line))
		_, err := fmt.Fscanf(fields, listingLine, &name, &kind, &mode, &modified, &data)
		w.must(err)
		depth := strings.IndexByte(line, '"')
		path := parents[depth] + "/" + name
		parents = append(parents[:depth+1], path)
		switch kind {
		case 'd':
			err = os.MkdirAll(path, 0o700)
		case 'f':
			err = os.WriteFile(path, []byte(data), 0o600)
		case 'l':
			err = os.Symlink(data, path)
		case 'h':
			err = os.Link(root+"/"+data, path)
		case 'c':
			err = unix.Mknod(path, unix.S_IFCHR, 0)
		default:
			err = fmt.Errorf("unknown type in %q", line)
		}
		w.must(err, os.Lchown(path, w.uid, w.uid))
		if kind != 'l' {
			w.must(unix.Chmod(path, mode))
		}
		for fields.Len() > 0 {
			var attribute, value string
			_, err := fmt.Fscanf(fields, " %q %q", &attribute, &value)
			w.must(err, unix.Lsetxattr(path, attribute, []byte(value), 0))
		}
		times := slices.Repeat([]unix.Timespec{unix.NsecToTimespec(modified)}, 2)
		setTimes = append(setTimes, func() error {
			return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, unix.AT_SYMLINK_NOFOLLOW)
		})
	}
	// Last, since each new file changes the time of its folder.
	for _, set := range setTimes {
		w.must(set())
	}
}
