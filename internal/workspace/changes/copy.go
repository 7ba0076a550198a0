package changes

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// setMetadata gives name the owner, attributes, mode and time of f.
func setMetadata(dir fsat.Dir, name string, f file) error {
	if err := setAttributes(dir, name, f.attrs); err != nil {
		return err
	}
	now, err := lstat(dir, name)
	if err != nil {
		return err
	}
	// Root keeps the owner, and a user the group if it is one of theirs.
	if now.uid != f.uid || now.gid != f.gid {
		err := unix.Fchownat(int(dir), name, f.uid, f.gid, unix.AT_SYMLINK_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	if now.perm() != f.perm() || f.isSetID() { // chown clears those bits
		err := byHandle(dir, name, func(path string, _ fsat.Info) error { return unix.Chmod(path, f.perm()) })
		if err != nil {
			return err
		}
	}
	if now.modified == f.modified {
		return nil
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(f.modified)}
	if err := unix.UtimesNanoAt(int(dir), name, times, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, unix.EPERM) {
		return err
	}
	return nil // a folder that we may write and do not own keeps the present time
}

// location is a name in an open directory.
type location struct {
	dir  fsat.Dir
	name string
}

// link makes to a hard link to from, and reports whether the file system allowed it.
func link(from, to location) bool {
	return unix.Linkat(int(from.dir), from.name, int(to.dir), to.name, 0) == nil
}

// duplicate makes to a copy of from, which f describes and which is no directory.
func duplicate(from, to location, f file) (err error) {
	switch {
	case f.isLink():
		err = unix.Symlinkat(f.digest, int(to.dir), to.name)
	case f.isRegular():
		err = read(from.dir, from.name, func(source *os.File) error {
			copied, err := to.dir.Create(to.name, 0o600)
			if err != nil {
				return err
			}
			return errors.Join(fsat.CopyContents(copied, source, f.size), copied.Close())
		})
	default:
		err = unix.Mknodat(int(to.dir), to.name, f.kind()|0o600, 0)
	}
	if err != nil {
		return err
	}
	return setMetadata(to.dir, to.name, f)
}

// blobCopier copies files into the store. Names that were hard links to one file stay so.
type blobCopier struct {
	store fsat.Dir
	first map[inodeKey]string
}

// inodeKey names a file. Inode numbers are unique only within one root.
type inodeKey struct {
	root string
	id   fsat.Identity
}

func (s *Store) newCopier() *blobCopier { return &blobCopier{s.dir, map[inodeKey]string{}} }

// copy makes name in the store a copy of from, which lies in root and which f describes.
func (c *blobCopier) copy(root string, from location, name string, f file) error {
	to := location{c.store, name}
	if f.links < 2 {
		return duplicate(from, to, f)
	}
	key := inodeKey{root, f.id}
	if first, seen := c.first[key]; seen && link(location{c.store, first}, to) {
		return nil
	}
	c.first[key] = name
	return duplicate(from, to, f)
}
