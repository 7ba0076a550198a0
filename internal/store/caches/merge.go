package caches

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// merge moves an upper layer's entry down onto a lower layer's. It only
// renames, so its cost follows what the run wrote, and the two layers together
// show the same files wherever it is interrupted.
func merge(upper fsat.Dir, name string, lower fsat.Dir, lowerName string, depth int) error {
	top, err := upper.Stat(name)
	if err != nil {
		return err
	}
	if below, _ := lower.Stat(lowerName); !top.IsDir() || !below.IsDir() || upper.Opaque(name) {
		if top.IsDir() && below.Exists() {
			makeOpaque(upper, name) // the whiteout or file that it replaces hid the layers below
		}
		if err := lower.RemoveAll(lowerName); err != nil {
			return err
		}
		return upper.Rename(name, lower, lowerName)
	}
	into, _, err := lower.OpenForce(lowerName)
	if err != nil {
		return err
	}
	defer into.Close()
	markMerged(into)
	if err := upper.Each(name, depth, func(from fsat.Dir, e fsat.Entry) error {
		return merge(from, e.Name, into, e.Name, depth+1)
	}); err != nil {
		return err
	}
	return errors.Join(unix.Fchmod(int(into), top.Perm()), unix.Unlinkat(int(upper), name, unix.AT_REMOVEDIR))
}

// linkUnder is merge for a lower layer that may be mounted, and so must stay as it is: the upper
// entry gets hard links to all that it let show through. Its cost follows the size of the lower layer.
// The two layers together show the same files wherever it is interrupted.
func linkUnder(upper fsat.Dir, name string, lower fsat.Dir, lowerName string, depth int) error {
	below, err := lower.Stat(lowerName)
	if err != nil {
		return unlessAbsent(err)
	}
	top, _ := upper.Stat(name)
	switch {
	case !top.Exists() && !below.IsDir():
		return unlessAbsent(unix.Linkat(int(lower), lowerName, int(upper), name, 0))
	case !top.Exists():
		top = below
		if err := upper.Mkdir(name); err != nil {
			return err
		}
	case !top.IsDir() || upper.Opaque(name):
		return nil
	case !below.IsDir():
		makeOpaque(upper, name)
		return nil
	}
	into, _, err := upper.OpenForce(name)
	if err != nil {
		return err
	}
	defer into.Close()
	markMerged(into)
	err = unlessAbsent(lower.EachToRead(lowerName, depth, func(from fsat.Dir, e fsat.Entry) error {
		return linkUnder(into, e.Name, from, e.Name, depth+1)
	}))
	if err == nil && lower.Opaque(lowerName) {
		makeOpaque(upper, name)
	}
	modified := unix.NsecToTimespec(top.Modified)
	return errors.Join(err, unix.UtimesNanoAt(int(into), ".", []unix.Timespec{modified, modified}, 0),
		unix.Fchmod(int(into), top.Perm()))
}

// unlessAbsent excuses a file that a running sandbox has just removed.
func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// markMerged keeps a whiteout from being listed as a file, in a folder that no
// other layer has. Where marks cannot be set, no overlay wrote the folder.
func markMerged(dir fsat.Dir) { _ = unix.Fsetxattr(int(dir), "user.overlay.origin", nil, 0) }

// makeOpaque can fail only where no overlay could have kept its own marks.
func makeOpaque(dir fsat.Dir, name string) {
	if sub, release, err := dir.OpenForce(name); err == nil {
		_ = unix.Fsetxattr(int(sub), "user.overlay.opaque", []byte("y"), 0)
		release()
	}
}
