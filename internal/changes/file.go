package changes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// file is what a path holds. The zero file is none.
type file struct {
	mode           uint32
	uid, gid       int
	size, modified int64
	// digest is a regular file's SHA-256, or a link's target.
	digest string
	// changed, the ctime, and links are not stored.
	changed int64
	links   uint32
}

func (f *file) fields(c *wire.Codec) {
	wire.Number(c, &f.mode)
	wire.Number(c, &f.uid)
	wire.Number(c, &f.gid)
	wire.Signed(c, &f.size)
	wire.Signed(c, &f.modified)
	wire.Bytes(c, &f.digest)
}

func (f file) exists() bool    { return f.mode != 0 }
func (f file) kind() uint32    { return f.mode & unix.S_IFMT }
func (f file) perm() uint32    { return f.mode &^ unix.S_IFMT }
func (f file) isDir() bool     { return f.kind() == unix.S_IFDIR }
func (f file) isRegular() bool { return f.kind() == unix.S_IFREG }
func (f file) isLink() bool    { return f.kind() == unix.S_IFLNK }

// same compares type, mode and contents. Times prove nothing: they can be set.
func (f file) same(other file) bool { return f.mode == other.mode && f.digest == other.digest }

// identical also compares times.
func (f file) identical(other file) bool { return f.same(other) && f.modified == other.modified }

// noDir stands for a directory that does not exist, and so holds nothing.
const noDir = fsat.Dir(-1)

// glance describes name without reading it.
func glance(dir fsat.Dir, name string) (file, error) {
	if dir == noDir {
		return file{}, nil
	}
	info, err := dir.Stat(name)
	if fsat.Absent(err) || info.Type() == unix.S_IFCHR && info.Device == 0 { // an overlay's whiteout
		return file{}, nil
	}
	f := file{mode: info.Mode, uid: info.UID, gid: info.GID, modified: info.Modified, changed: info.Changed, links: info.Links}
	if info.IsRegular() {
		f.size = info.Size
	}
	return f, err
}

// maxFile bounds what is hashed and copied; a sparse file costs its maker nothing.
const maxFile = 64 << 30

// describe describes name in full.
func describe(dir fsat.Dir, name string) (file, error) {
	f, err := glance(dir, name)
	switch {
	case err != nil:
	case f.isLink():
		f.digest, err = dir.Readlink(name)
	case f.size > maxFile:
		err = fmt.Errorf("%s is larger than %d GiB", name, maxFile>>30)
	case f.isRegular():
		hash := sha256.New()
		err = read(dir, name, func(source *os.File) error {
			_, err := io.CopyBuffer(hash, io.LimitReader(source, f.size), make([]byte, min(f.size+1, 128<<10)))
			return err
		})
		f.digest = string(hash.Sum(nil))
	}
	return f, err
}

// read calls use with a regular file, even one whose owner may not read it.
func read(dir fsat.Dir, name string, use func(*os.File) error) error {
	source, _, err := dir.OpenRegular(name)
	if errors.Is(err, unix.EACCES) {
		err = byHandle(dir, name, func(path string, info fsat.Info) error {
			if !info.IsRegular() || unix.Chmod(path, info.Perm()|0o400) != nil {
				return fmt.Errorf("read %s: %w", name, unix.EACCES)
			}
			source, err = os.Open(path)
			return errors.Join(err, unix.Chmod(path, info.Perm()))
		})
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return use(source)
}

// byHandle calls use with a path that means the file now at name and no other,
// for the calls that take no O_PATH descriptor and would follow a link.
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
	return use("/proc/self/fd/"+strconv.Itoa(fd), info)
}

// dress gives name the owner, mode and time of f.
func dress(dir fsat.Dir, name string, f file) error {
	now, err := glance(dir, name)
	if err != nil {
		return err
	}
	// Root keeps the owner, and a user the group if it is one of theirs.
	if now.uid != f.uid || now.gid != f.gid {
		if err := unix.Fchownat(int(dir), name, f.uid, f.gid, unix.AT_SYMLINK_NOFOLLOW); err != nil && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	if now.perm() != f.perm() || f.perm()&(unix.S_ISUID|unix.S_ISGID) != 0 && !f.isDir() {
		if err := byHandle(dir, name, func(path string, _ fsat.Info) error { return unix.Chmod(path, f.perm()) }); err != nil {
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

// duplicate makes newName in to what name is in from, which f describes and
// which is no directory. With share, a hard link will do.
func duplicate(from fsat.Dir, name string, to fsat.Dir, newName string, f file, share bool) (err error) {
	if share && unix.Linkat(int(from), name, int(to), newName, 0) == nil {
		return nil
	}
	switch {
	case f.isLink():
		err = unix.Symlinkat(f.digest, int(to), newName)
	case f.isRegular():
		err = read(from, name, func(source *os.File) error {
			copied, err := to.Create(newName, 0o600)
			if err != nil {
				return err
			}
			_, err = io.Copy(copied, io.LimitReader(source, maxFile))
			return errors.Join(err, copied.Close())
		})
	default:
		err = unix.Mknodat(int(to), newName, f.kind()|0o600, 0)
	}
	if err != nil {
		return err
	}
	return dress(to, newName, f)
}

// stripOverlay removes the marks that the overlay put on a copied file.
func stripOverlay(dir fsat.Dir, name string) error {
	return byHandle(dir, name, func(path string, _ fsat.Info) error {
		var list [1024]byte
		n, _ := unix.Listxattr(path, list[:]) // with so many, a mark more does no harm
		for attribute := range strings.SplitSeq(string(list[:max(n, 0)]), "\x00") {
			if !strings.HasPrefix(attribute, "user.overlay.") {
				continue
			}
			if err := unix.Removexattr(path, attribute); err != nil {
				return err
			}
		}
		return nil
	})
}
