package fsat

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors and the stack that a hostile tree can take.
const maxDepth = 256

// ErrTooDeep is returned for a tree of more than 256 levels.
var ErrTooDeep = fmt.Errorf("folders are nested more than %d deep", maxDepth)

// Each calls visit for every entry of the directory name, which it opens with OpenForce.
// depth counts the levels above it.
func (d Dir) Each(name string, depth int, visit func(sub Dir, entry Entry) error) error {
	return each(d.OpenForce, name, depth, visit)
}

func each(open func(string) (Dir, func(), error), name string, depth int, visit func(sub Dir, entry Entry) error) error {
	if depth > maxDepth {
		return ErrTooDeep
	}
	sub, release, err := open(name)
	if err != nil {
		return err
	}
	defer release()
	entries, err := sub.list(NoLimit)
	for _, entry := range entries {
		// One bad entry must not shield the rest.
		visitErr := visit(sub, entry)
		if err == nil {
			err = visitErr
		}
	}
	return err
}

// RemoveAll removes name and all that it holds, however deep.
func (d Dir) RemoveAll(name string) error {
	err := unix.Unlinkat(int(d), name, 0)
	for again := errors.Is(err, unix.EISDIR); again; {
		again = false
		err = d.Each(name, 0, func(top Dir, e Entry) error {
			return top.removeAll(e.Name, 1, func(from Dir, deep string) error {
				again = true
				return from.Rename(deep, top, TempName(""))
			})
		})
		again = again && err == nil
		if err == nil && !again {
			err = unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR)
		}
	}
	if err != nil && !Absent(err) {
		return fmt.Errorf("remove %s: %w", name, err)
	}
	return nil
}

// removeAll hands what lies too deep to hoist, which moves it up for another pass.
func (d Dir) removeAll(name string, depth int, hoist func(Dir, string) error) error {
	err := unix.Unlinkat(int(d), name, 0)
	if errors.Is(err, unix.EISDIR) && depth == maxDepth {
		err = hoist(d, name)
	} else if errors.Is(err, unix.EISDIR) {
		if err = d.Each(name, depth, func(sub Dir, e Entry) error {
			return sub.removeAll(e.Name, depth+1, hoist)
		}); err == nil {
			err = unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR)
		}
	}
	if Absent(err) {
		return nil
	}
	return err
}

// TempName returns a name that a sandbox cannot have taken in advance.
func TempName(prefix string) string { return prefix + strconv.FormatUint(rand.Uint64(), 36) }

// Rename moves name to newName in to, where there must be no such file.
func (d Dir) Rename(name string, to Dir, newName string) error {
	// Moving a directory rewrites its ".." entry, which takes write permission.
	if _, release, err := d.OpenForce(name); err == nil {
		defer release()
	}
	err := unix.Renameat2(int(d), name, int(to), newName, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS and some FUSE servers take no flags
		if _, err = to.Stat(newName); err == nil {
			err = unix.EEXIST
		} else {
			err = unix.Renameat(int(d), name, int(to), newName)
		}
	}
	if err != nil {
		return &fs.PathError{Op: "move", Path: name, Err: err}
	}
	return nil
}

// Move is Rename that also crosses file systems. No sandbox may be running in
// the source. If it fails, the source is whole. A copy has neither the times nor the attributes.
func (d Dir) Move(name string, to Dir, newName string) error {
	err := d.Rename(name, to, newName)
	if !errors.Is(err, unix.EXDEV) {
		return err
	}
	if _, err := to.Stat(newName); err == nil {
		return &fs.PathError{Op: "move", Path: name, Err: unix.EEXIST}
	}
	budget := int64(maxCopy)
	if err := d.copyAll(name, to, newName, 0, &budget); err != nil {
		return errors.Join(err, to.RemoveAll(newName))
	}
	return d.RemoveAll(name)
}

// maxCopy keeps a sparse file from filling the disk that it is copied to.
const maxCopy = 1 << 30

func (d Dir) copyAll(name string, to Dir, newName string, depth int, budget *int64) error {
	info, err := d.Stat(name)
	switch {
	case err != nil:
		return err
	case info.IsLink():
		target, err := d.Readlink(name)
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, int(to), newName)
	case info.IsDir():
		if err := unix.Mkdirat(int(to), newName, info.Perm()&0o777|0o700); err != nil {
			return err
		}
		into, err := to.Sub(newName)
		if err != nil {
			return err
		}
		defer into.Close()
		return d.Each(name, depth, func(sub Dir, e Entry) error {
			return sub.copyAll(e.Name, into, e.Name, depth+1, budget)
		})
	case !info.IsRegular():
		return unix.Mknodat(int(to), newName, info.Type()|info.Perm()&0o777, 0)
	case info.Perm()&0o400 == 0:
		d.makeReadable(name)
	}
	*budget -= info.Size
	if *budget < 0 {
		return fmt.Errorf("more than %d bytes to copy", maxCopy)
	}
	source, _, err := d.OpenRegular(name)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	copied, err := to.Create(newName, info.Perm()&0o777)
	if err != nil {
		return err
	}
	return errors.Join(CopyContents(copied, source, info.Size), copied.Close())
}

func (d Dir) makeReadable(name string) {
	if fd, err := d.Open(name, unix.O_PATH, 0); err == nil {
		if info, _ := Dir(fd).Stat(""); info.IsRegular() {
			_ = chmod(fd, info.Perm()|0o400) // the open that follows reports a failure
		}
		Dir(fd).Close()
	}
}
