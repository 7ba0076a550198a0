package mounts

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// root looks paths up below one directory. It keeps the last parent open,
// since runs of operations share one. Few descriptors are open at a time: the
// kernel waits for an RCU grace period when a threaded process's table grows.
type root struct {
	fd       int
	lastPath string
	lastFD   int
}

func newRoot(fd int) root { return root{fd: fd, lastFD: -1} }

// parent returns the directory that holds p. The descriptor is good until the
// next call, which is also what keeps it from going stale: a mount over it
// would have asked for its own parent first.
func (r *root) parent(p string) (int, error) {
	dir := path.Dir(p)
	if dir == r.lastPath {
		return r.lastFD, nil
	}
	fd, err := r.open(dir, unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	closeFD(r.lastFD)
	r.lastPath, r.lastFD = dir, fd
	return fd, nil
}

// open refuses every link on the way, /proc's magic links included.
func (r *root) open(p string, flags uint64) (int, error) {
	fd, err := unix.Openat2(r.fd, "."+p, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC | flags,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.ELOOP) {
		return -1, ErrChanged
	}
	return fd, err
}

// follow opens the directory p, whose links are taken as if r were the process's root.
func (r *root) follow(p string) (int, error) {
	for {
		fd, err := unix.Openat2(r.fd, "./"+p, &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
		})
		// Any rename or mount on the machine makes the kernel distrust a "..".
		if err != unix.EAGAIN {
			return fd, err
		}
	}
}

// hold keeps fd open in place of the last parent, but does not offer it again.
func (r *root) hold(fd int) {
	closeFD(r.lastFD)
	r.lastPath, r.lastFD = "", fd
}

func (r *root) close() {
	closeFD(r.lastFD)
	closeFD(r.fd)
}

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd) // nothing is buffered behind these descriptors
	}
}
