// Package fsat works on files through directory descriptors and never follows
// a symbolic link. It runs on the host, in trees that a sandbox can write, and
// trusts nothing that it finds there.
package fsat

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir is an open directory.
type Dir int

// Host stands in for a Dir where paths are absolute.
const Host = Dir(unix.AT_FDCWD)

// Close closes d.
func (d Dir) Close() { _ = unix.Close(int(d)) }

// Open opens a path below d.
func (d Dir) Open(path string, flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat2(int(d), path, &unix.OpenHow{
			Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS,
		})
		if err == nil {
			return fd, nil
		}
		if !errors.Is(err, unix.EINTR) {
			return -1, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// Sub opens a directory below d for reading.
func (d Dir) Sub(path string) (Dir, error) {
	fd, err := d.Open(path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	return Dir(fd), err
}

// Make opens the directory name in d, making it first if need be.
func (d Dir) Make(name string) (Dir, error) {
	if sub, err := d.Sub(name); !Absent(err) {
		return sub, err
	}
	if err := d.Mkdir(name); err != nil {
		return -1, err
	}
	return d.Sub(name)
}

// Mkdir makes a private directory, unless the name is taken.
func (d Dir) Mkdir(name string) error {
	if err := unix.Mkdirat(int(d), name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return &fs.PathError{Op: "mkdir", Path: name, Err: err}
	}
	return nil
}

// OpenForce is Sub for one name whose owner's rights a sandbox may have taken away
// to stop a clean-up. It grants them again; release restores them and closes.
func (d Dir) OpenForce(name string) (sub Dir, release func(), err error) {
	handle, err := d.Open(name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return -1, nil, err
	}
	defer Dir(handle).Close()
	return Dir(handle).ReopenForce()
}

// ReopenForce is OpenForce for d itself.
func (d Dir) ReopenForce() (sub Dir, release func(), err error) {
	info, err := d.Stat("")
	if err != nil {
		return -1, nil, err
	}
	changed := info.Perm()&0o700 != 0o700 && chmod(int(d), info.Perm()|0o700) == nil
	if sub, err = d.Sub("."); err != nil {
		return -1, nil, err
	}
	return sub, func() {
		if changed {
			_ = unix.Fchmod(int(sub), info.Perm()) // at worst its owner keeps the rights
		}
		sub.Close()
	}, nil
}

// ProcPath returns a path that means this very file, for the calls that take no descriptor, or no O_PATH one.
func (d Dir) ProcPath() string { return "/proc/self/fd/" + strconv.Itoa(int(d)) }

// chmod takes an O_PATH descriptor, which no form of the call does before Linux 6.6.
func chmod(fd int, mode uint32) error { return unix.Chmod(Dir(fd).ProcPath(), mode) }

// OpenPathForce is OpenForce for each directory on a clean, relative path.
func (d Dir) OpenPathForce(path string) (sub Dir, release func(), err error) {
	first, rest, more := strings.Cut(path, "/")
	sub, releaseFirst, err := d.OpenForce(first)
	if err != nil || !more {
		return sub, releaseFirst, err
	}
	sub, releaseRest, err := sub.OpenPathForce(rest)
	if err != nil {
		releaseFirst()
		return -1, nil, err
	}
	return sub, func() { releaseRest(); releaseFirst() }, nil
}

// ErrNotRegular is returned for a folder, FIFO, socket or device that was to be read.
var ErrNotRegular = errors.New("not a regular file")

// openRegular does not wait on a FIFO.
func (d Dir) openRegular(path string) (int, Info, error) {
	fd, err := d.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return -1, Info{}, err
	}
	info, err := Dir(fd).Stat("")
	if err == nil && !info.IsRegular() {
		err = &fs.PathError{Op: "open", Path: path, Err: ErrNotRegular}
	}
	if err != nil {
		Dir(fd).Close()
		return -1, Info{}, err
	}
	return fd, info, nil
}

// OpenRegular opens a regular file for reading. It does not wait on a FIFO.
func (d Dir) OpenRegular(path string) (*os.File, Info, error) {
	fd, info, err := d.openRegular(path)
	if err != nil {
		return nil, Info{}, err
	}
	// Go would start its poller for a non-blocking descriptor.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0); err != nil {
		Dir(fd).Close()
		return nil, Info{}, err
	}
	return os.NewFile(uintptr(fd), path), info, nil
}

// ReadFile returns a regular file of at most limit bytes.
func (d Dir) ReadFile(path string, limit int64) ([]byte, error) {
	fd, info, err := d.openRegular(path)
	if err != nil {
		return nil, err
	}
	defer Dir(fd).Close()
	if info.Size <= limit {
		if data, err := read(fd, path, info.Size, limit+1); err != nil || int64(len(data)) <= limit {
			return data, err
		}
	}
	return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
}

// Peek describes a regular file, and returns up to n bytes from its start.
func (d Dir) Peek(path string, n int64) ([]byte, Info, error) {
	fd, info, err := d.openRegular(path)
	if err != nil {
		return nil, Info{}, err
	}
	defer Dir(fd).Close()
	data, err := read(fd, path, info.Size, n)
	return data, info, err
}

// read takes one call if size is right, which it is not in /proc or for a file that grows.
func read(fd int, path string, size, limit int64) ([]byte, error) {
	data := make([]byte, 0, min(size+1, limit))
	for int64(len(data)) < limit {
		if len(data) == cap(data) {
			data = slices.Grow(data, 4096)
		}
		n, err := unix.Read(fd, data[len(data):min(int64(cap(data)), limit)])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		}
		data = data[:len(data)+n]
		if n == 0 || int64(len(data)) == size {
			break
		}
	}
	return data, nil
}

// Create makes a new file for writing.
func (d Dir) Create(name string, mode uint32) (*os.File, error) {
	fd, err := d.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// WriteFile makes a new file that holds data.
func (d Dir) WriteFile(name string, data []byte, mode uint32) error {
	file, err := d.Create(name, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Readlink returns what the link at path holds.
func (d Dir) Readlink(path string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(int(d), path, buf[:])
	if err != nil {
		return "", &fs.PathError{Op: "readlink", Path: path, Err: err}
	}
	return string(buf[:n]), nil
}

// Absent reports whether err says that a path leads nowhere.
func Absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
}

// CloseAll closes descriptors of any kind.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // the descriptor is gone whatever the answer
	}
}
