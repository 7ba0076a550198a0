package main

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	maxDepth       = 128
)

// unpacker applies layers to a root that nothing else writes. The kernel
// resolves each entry's folder with that root as "/", and the last name is
// never followed, so no link that a layer has planted leads outside.
type unpacker struct {
	ctx    context.Context
	root   fsat.Dir
	bounds bounds
	// streamed counts the bytes of the tar streams. A sparse file has more, which written counts.
	streamed, written, files int64
	// fresh holds the paths that the current layer has made, and the folders above them.
	fresh map[string]bool
}

// layer unpacks a tar stream, compressed or not, and returns its digest once
// uncompressed. That must be want, if want is known.
func (u *unpacker) layer(stream io.Reader, want string) (string, error) {
	plain, _, err := decompress(stream)
	if err != nil {
		return "", err
	}
	defer func() { _ = plain.Close() }()
	m := u.limit(plain, &u.streamed)
	u.fresh = map[string]bool{}
	for archive := tar.NewReader(m); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			err = m.verify(want)
			return m.digest(), err
		} else if err != nil {
			return "", err
		}
		if err := u.entry(header, archive); err != nil {
			return "", fmt.Errorf("%.200s: %w", header.Name, err)
		}
	}
}

// clean returns a name from a layer as an absolute path in the root.
func clean(unsafeName string) (string, error) {
	switch parts := strings.Split(unsafeName, "/"); {
	case slices.Contains(parts, ".."):
		return "", errors.New(`a path in an image may not hold ".."`)
	case len(parts) > maxDepth:
		return "", fmt.Errorf("folders are nested more than %d deep", maxDepth)
	}
	return path.Clean("/" + unsafeName), nil
}

func (u *unpacker) open(dir string) (fsat.Dir, error) {
	for {
		fd, err := unix.Openat2(int(u.root), dir, &unix.OpenHow{
			Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
		})
		// The kernel gives up on a link's ".." if anything on the host is renamed meanwhile.
		if err != unix.EAGAIN && err != unix.EINTR {
			return fsat.Dir(fd), err
		}
	}
}

// makeAll opens a folder that the layer need not have listed.
func (u *unpacker) makeAll(dir string) (fsat.Dir, error) {
	if opened, err := u.open(dir); err != unix.ENOENT || dir == "/" {
		return opened, err
	}
	parent, err := u.makeAll(path.Dir(dir))
	if err != nil {
		return -1, err
	}
	defer parent.Close()
	u.files++
	if err := makeDir(parent, path.Base(dir), 0o755); errors.Is(err, unix.EEXIST) {
		return -1, fmt.Errorf("%s is a link that leads nowhere in the image", dir)
	} else if err != nil {
		return -1, err
	}
	return u.open(dir)
}

func (u *unpacker) entry(header *tar.Header, content io.Reader) error {
	full, err := clean(header.Name)
	if err != nil || full == "/" || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	u.files, u.written = u.files+1, u.written+max(header.Size, 0)
	if err := u.bounds.check(u.written, u.files); err != nil {
		return err
	}
	dir, name := path.Dir(full), path.Base(full)
	if strings.HasPrefix(name, whiteoutPrefix) {
		return u.whiteout(dir, name)
	}
	parent, err := u.makeAll(dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	for at := full; at != "/" && !u.fresh[at]; at = path.Dir(at) {
		u.fresh[at] = true
	}
	mode := uint32(header.Mode & 0o7777)
	if header.Typeflag == tar.TypeDir {
		return placeDir(parent, name, mode)
	}
	if header.Typeflag == tar.TypeLink {
		return u.hardLink(header.Linkname, parent, name)
	}
	if err := parent.RemoveAll(name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		err = writeFile(parent, name, mode, content)
	case tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, int(parent), name)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		// The image keeps none of these. Until finish a FIFO holds the name, for hard links and whiteouts to find.
		err = unix.Mknodat(int(parent), name, unix.S_IFIFO, 0)
	default:
		return fmt.Errorf("unknown kind of entry %q", header.Typeflag)
	}
	if err != nil {
		return err
	}
	// Python and make go by it.
	modified := unix.Timespec{Sec: header.ModTime.Unix()}
	return unix.UtimesNanoAt(int(parent), name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

// hardLink makes the link beside its name first, since tar may link a file to itself.
func (u *unpacker) hardLink(unsafeTarget string, parent fsat.Dir, name string) error {
	target, err := clean(unsafeTarget)
	if err != nil {
		return err
	}
	spare := fsat.TempName(whiteoutPrefix)
	from, err := u.open(path.Dir(target))
	if err == nil {
		defer from.Close()
		err = unix.Linkat(int(from), path.Base("."+target), int(parent), spare, 0)
	}
	if err != nil {
		return fmt.Errorf("link to %.200s in the image: %w", target, err)
	}
	if err := parent.RemoveAll(name); err != nil {
		return err
	}
	return unix.Renameat(int(parent), spare, int(parent), name)
}

// whiteout removes what earlier layers have, and nothing of this one's.
func (u *unpacker) whiteout(dir, name string) error {
	target := strings.TrimPrefix(name, whiteoutPrefix)
	if target == "" || target == "." || target == ".." {
		return errors.New("the whiteout names no file")
	}
	parent, err := u.open(dir)
	if fsat.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	if name != opaqueName {
		return u.removeOld(parent, dir, target, 0)
	}
	return parent.Each(".", 0, func(sub fsat.Dir, e fsat.Entry) error { return u.removeOld(sub, dir, e.Name, 1) })
}

func (u *unpacker) removeOld(parent fsat.Dir, dir, name string, depth int) error {
	full := path.Join(dir, name)
	if !u.fresh[full] {
		return parent.RemoveAll(name)
	}
	if info, _ := parent.Stat(name); !info.IsDir() {
		return nil
	}
	return parent.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error {
		return u.removeOld(sub, full, e.Name, depth+1)
	})
}

// Root in an image has no capability, so it gets as their owner the rights that
// root takes for granted. No file stays setuid or setgid on the host.
func fileMode(mode uint32) uint32 { return mode&0o777 | 0o600 }
func dirMode(mode uint32) uint32  { return mode&0o1777 | 0o700 }

func makeDir(parent fsat.Dir, name string, mode uint32) error {
	if err := unix.Mkdirat(int(parent), name, 0o700); err != nil {
		return err
	}
	return unix.Fchmodat(int(parent), name, dirMode(mode), 0)
}

// placeDir keeps the contents of a folder that is there, and replaces anything else.
func placeDir(parent fsat.Dir, name string, mode uint32) error {
	if info, _ := parent.Stat(name); info.IsDir() {
		return unix.Fchmodat(int(parent), name, dirMode(mode), 0)
	}
	if err := parent.RemoveAll(name); err != nil {
		return err
	}
	return makeDir(parent, name, mode)
}

func writeFile(parent fsat.Dir, name string, mode uint32, content io.Reader) error {
	file, err := parent.Create(name, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = unix.Fchmod(int(file.Fd()), fileMode(mode))
	}
	return cmp.Or(err, file.Close())
}

// aptSettings keeps apt from becoming the user _apt, and then finding that it has not.
const aptSettings = "// In a cordon sandbox root is the only user.\nAPT::Sandbox::User \"root\";\n"

// finish fits the root to a sandbox with one user, removes the FIFOs that held names, and returns its size.
func (u *unpacker) finish() (size int64, err error) {
	// It is $HOME in a run with no home.
	if err := u.root.Mkdir("root"); err != nil {
		return 0, err
	}
	if dir, err := u.open("/etc/apt/apt.conf.d"); err == nil {
		defer dir.Close()
		if err := cmp.Or(dir.RemoveAll("00cordon"),
			writeFile(dir, "00cordon", 0o644, strings.NewReader(aptSettings))); err != nil {
			return 0, err
		}
	}
	linked := map[uint64]bool{}
	var measure func(depth int) func(fsat.Dir, fsat.Entry) error
	measure = func(depth int) func(fsat.Dir, fsat.Entry) error {
		return func(dir fsat.Dir, e fsat.Entry) error {
			info, err := dir.Stat(e.Name)
			if info.IsDir() {
				return dir.EachToRead(e.Name, depth, measure(depth+1))
			}
			if info.Mode&unix.S_IFMT == unix.S_IFIFO {
				return dir.RemoveAll(e.Name)
			}
			if !linked[info.Inode] {
				size += info.Size
			}
			if info.Links > 1 {
				linked[info.Inode] = true
			}
			return err
		}
	}
	err = u.root.EachToRead(".", 0, measure(1))
	return size, err
}
