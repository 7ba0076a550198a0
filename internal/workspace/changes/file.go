package changes

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// file is what a path holds. The zero file is none.
type file struct {
	mode           uint32
	uid, gid       int
	size, modified int64
	// digest is the hash of a regular file's contents, or a link's target. A journal leaves most files unhashed.
	digest string
	attrs  attributes

	// The rest is not stored.
	id fsat.Identity
	// changed is the ctime, and allocated the disk space.
	changed, allocated int64
	links              uint32
	// copiedUp says that a staged file began as the overlay's copy of a file of the host's.
	copiedUp bool
	// hasCapabilities says that it has file capabilities, which any write takes off.
	hasCapabilities bool
}

func (f *file) fields(c *wire.Codec, version int) {
	wire.Number(c, &f.mode)
	wire.Number(c, &f.uid)
	wire.Number(c, &f.gid)
	wire.Signed(c, &f.size)
	wire.Signed(c, &f.modified)
	wire.Bytes(c, &f.digest)
	if version >= 2 {
		wire.Bytes(c, &f.attrs)
	}
}

func (f file) exists() bool    { return f.mode != 0 }
func (f file) kind() uint32    { return f.mode & unix.S_IFMT }
func (f file) perm() uint32    { return f.mode &^ unix.S_IFMT }
func (f file) isDir() bool     { return f.kind() == unix.S_IFDIR }
func (f file) isRegular() bool { return f.kind() == unix.S_IFREG }
func (f file) isLink() bool    { return f.kind() == unix.S_IFLNK }
func (f file) isSetID() bool   { return !f.isDir() && f.mode&(unix.S_ISUID|unix.S_ISGID) != 0 }

// hasBlob reports whether the store keeps a file for f. The manifest says all there is to say of a folder.
func (f file) hasBlob() bool { return f.exists() && !f.isDir() }

func (f file) isUnhashed() bool { return f.isRegular() && f.digest == "" }

// sameContents compares a regular file's bytes, or a link's target.
func (f file) sameContents(other file) bool {
	// Version 1, which recorded no attributes, hashed long runs of zeros in another way.
	oldRecord := f.attrs == unknownAttributes || other.attrs == unknownAttributes
	if f.isUnhashed() || other.isUnhashed() || oldRecord && f.isRegular() && len(f.digest) != len(other.digest) {
		return f.size == other.size && f.modified == other.modified
	}
	return f.digest == other.digest
}

// same compares type, mode, attributes and contents. Times prove nothing: they can be set.
func (f file) same(other file) bool {
	return f.mode == other.mode && f.attrs.match(other.attrs) && f.sameContents(other)
}

// identical also compares times.
func (f file) identical(other file) bool { return f.same(other) && f.modified == other.modified }

// noDir stands for a directory that does not exist, and so holds nothing.
const noDir = fsat.Dir(-1)

// lstat describes name without reading it or its attributes.
func lstat(dir fsat.Dir, name string) (file, error) {
	if dir == noDir {
		return file{}, nil
	}
	info, err := dir.Stat(name)
	if fsat.Absent(err) || info.Type() == unix.S_IFCHR && info.Device == 0 { // an overlay's whiteout
		return file{}, nil
	}
	f := file{
		mode: info.Mode, uid: info.UID, gid: info.GID, modified: info.Modified,
		id: info.Identity, changed: info.Changed, links: info.Links,
	}
	if info.IsRegular() {
		f.size, f.allocated = info.Size, min(info.Size, info.Allocated)
	}
	return f, err
}

// maxFile bounds what is hashed and copied.
const maxFile = 64 << 30

// describe describes name in full.
func describe(dir fsat.Dir, name string) (file, error) {
	f, err := describeAnySize(dir, name)
	if err == nil && f.isUnhashed() {
		err = fmt.Errorf("%s is larger than %d GiB", name, maxFile>>30)
	}
	return f, err
}

// describeAnySize is describe that leaves a file unhashed if it is too large.
func describeAnySize(dir fsat.Dir, name string) (file, error) {
	f, err := describeUnhashed(dir, name)
	if err == nil {
		err = f.hash(location{dir, name})
	}
	return f, err
}

// describeUnhashed describes all of name but a regular file's contents.
func describeUnhashed(dir fsat.Dir, name string) (file, error) {
	f, err := lstat(dir, name)
	switch {
	case err != nil || !f.exists():
		return f, err
	case f.isLink():
		f.digest, err = dir.Readlink(name)
		return f, err
	}
	var names []string
	f.attrs, names, err = readAttributes(dir, name)
	f.copiedUp, f.hasCapabilities = slices.Contains(names, overlayPrefix+"origin"), slices.Contains(names, "security.capability")
	return f, err
}

// hash gives f the digest of the file at a location, if it lacks one and is not too large.
func (f *file) hash(at location) error {
	if !f.isUnhashed() || f.size > maxFile {
		return nil
	}
	return read(at.dir, at.name, func(source *os.File) (err error) {
		f.digest, err = digest(source, f.size)
		return err
	})
}

// read calls use with a regular file, even one whose owner may not read it.
func read(dir fsat.Dir, name string, use func(*os.File) error) error {
	source, _, err := dir.OpenRegular(name)
	if errors.Is(err, unix.EACCES) {
		source, err = openAsOwner(dir, name, os.O_RDONLY, 0o400)
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return use(source)
}

// openAsOwner opens a regular file, whose owner has the rights in perm for as long as that takes.
func openAsOwner(dir fsat.Dir, name string, flag int, perm uint32) (opened *os.File, err error) {
	err = byHandle(dir, name, func(path string, info fsat.Info) error {
		if !info.IsRegular() {
			return nil
		}
		return withRights(path, info, perm, func() (err error) {
			opened, err = os.OpenFile(path, flag, 0)
			return err
		})
	})
	if err == nil && opened == nil {
		err = fsat.ErrNotRegular
	}
	if err != nil {
		_ = opened.Close() // nil is allowed
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return opened, nil
}

// withRights calls act, and if that is refused, once more while the file's owner has the rights in perm.
func withRights(path string, info fsat.Info, perm uint32, act func() error) error {
	err := act()
	if !errors.Is(err, unix.EACCES) || unix.Chmod(path, info.Perm()|perm) != nil {
		return err
	}
	return errors.Join(act(), unix.Chmod(path, info.Perm()))
}

// byHandle calls use with a path that means the file now at name and no other,
// for the calls that take no O_PATH descriptor and would follow a link. It does nothing for a link.
func byHandle(dir fsat.Dir, name string, use func(path string, info fsat.Info) error) error {
	fd, err := dir.Open(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer fsat.Dir(fd).Close()
	info, err := fsat.Dir(fd).Stat("")
	if err != nil || info.IsLink() {
		return err
	}
	return use(fsat.Dir(fd).ProcPath(), info)
}
