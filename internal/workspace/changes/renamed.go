package changes

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// KeepAttributes calls remake, which replaces a staged folder and those below it by new ones, and gives those
// the ACLs and attributes of the old. Only the host can: an ACL may name users whom the sandbox does not map.
// parent is the folder above in the overlay, and hostPath the folder's own path in one of roots.
// It needs no lock, and the command may be running.
// The overlay copies a renamed file up in pieces of 1 MiB, so a sparse one can lose its smaller holes.
func (s *Store) KeepAttributes(roots []string, parent fsat.Dir, hostPath string, remake func()) {
	i := slices.IndexFunc(roots, func(root string) bool { return root != hostPath && fsat.Within(hostPath, root) })
	if i < 0 {
		remake()
		return
	}
	// The command can rename things under both walks. That only gives one of its folders the attributes of another.
	old := map[string]file{}
	_ = collectAttributes(parent, strings.TrimPrefix(hostPath[len(roots[i]):], "/"), old)
	remake()
	upper := &cursor{base: s.upper}
	defer upper.close()
	for _, name := range slices.Sorted(maps.Keys(old)) {
		dir, base, err := upper.at(step{root: roots[i], path: name})
		if now, _ := lstat(dir, base); err == nil && now.isDir() {
			now.mode, now.attrs = old[name].mode, old[name].attrs
			_ = setMetadata(dir, base, now) // init has left a folder with an ACL closed to its group
		}
	}
}

// collectAttributes notes those of the folder name, which is in dir, and of the folders below it.
func collectAttributes(dir fsat.Dir, name string, into map[string]file) error {
	folder, err := lstat(dir, path.Base(name))
	if err == nil {
		folder.attrs, _, err = readAttributes(dir, path.Base(name))
	}
	if err != nil || !folder.isDir() {
		return err
	}
	into[name] = folder
	return dir.EachToRead(path.Base(name), strings.Count(name, "/"), func(sub fsat.Dir, e fsat.Entry) error {
		if e.Type != unix.S_IFDIR {
			return nil
		}
		return collectAttributes(sub, name+"/"+e.Name, into)
	})
}
