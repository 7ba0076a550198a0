package mounts

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// place is the Target of an Op with Resolve: a name, which is never "..", in an open directory.
type place struct {
	op   *Op
	dir  int
	name string
}

func (p place) failed(step string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: step, Path: p.op.Target, Err: err}
}

func (b *builder) applyResolved(op *Op) error {
	p, err := b.locate(op)
	if err != nil {
		return err
	}
	switch op.Kind {
	case Dir:
		return p.ensure(true, op.Mode)
	case File:
		return edit(op, p.dir, p.name)
	case Symlink:
		return p.symlink()
	case Seal:
		return p.seal()
	case Chmod:
		return p.chmod()
	case Copy:
		return p.fill(p.dir, p.name, unix.O_TRUNC)
	case Union:
		err = b.union(p)
	case BindCopy:
		err = b.bindCopy(p)
	case Cover:
		if err = unix.Faccessat2(p.dir, p.name, unix.W_OK, 0); outOfReach(err) || err == unix.EROFS {
			return nil
		}
		err = p.attach(restrictedClone(op, p.dir, p.name))
	case Proc, Mqueue:
		// These may be refused, but a bad Target is told first.
		if err = p.ensure(true, 0o755); err == nil {
			err = p.attach(b.detached(op))
		}
	default:
		err = p.attach(b.detached(op))
	}
	if err != nil || p.name != "." {
		return err
	}
	// That may have covered the root. From the root, ".." leads to the top of the mounts on it.
	top, err := b.inside.follow("..")
	if err == nil {
		b.inside.close()
		b.inside = newRoot(top)
	}
	return err
}

func (b *builder) locate(op *Op) (place, error) {
	p := place{op: op}
	var err error
	// Nearly every path is tidy and has no link, and then shares its parent with the one before.
	if len(op.Target) > 1 && op.Target[0] == '/' && path.Clean(op.Target) == op.Target {
		if p.dir, err = b.inside.parent(op.Target); err == nil {
			p.name = leaf(op.Target)
			return p, nil
		}
	}
	parent, name := path.Split(strings.TrimRight(op.Target, "/"))
	p.name = name
	if name == "" || name == ".." {
		parent, p.name = parent+name, "."
	}
	step := "mkdir"
	if op.Kind == Chmod {
		step = "open"
		p.dir, err = b.inside.follow(parent)
	} else {
		p.dir, err = b.makeAll(parent, parentMode(op))
	}
	if err == nil {
		b.inside.hold(p.dir)
	}
	return p, p.failed(step, err)
}

// parentMode lets a class of users through only to a file that gives them something.
func parentMode(op *Op) uint32 {
	mode := uint32(0o755)
	for _, class := range []uint32{0o070, 0o007} {
		if op.Mode&class == 0 {
			mode &^= class
		}
	}
	return mode
}

// makeAll opens dir. Each level is looked up from the root again, so no link leads out of it.
func (b *builder) makeAll(dir string, mode uint32) (int, error) {
	fd, err := b.inside.follow(dir)
	above, name := path.Split(strings.TrimRight(dir, "/"))
	if err != unix.ENOENT || name == "" {
		return fd, err
	}
	if fd, err = b.makeAll(above, mode); err != nil {
		return -1, err
	}
	defer closeFD(fd)
	if err := unix.Mkdirat(fd, name, mode); err != nil && err != unix.EEXIST {
		return -1, err
	}
	return b.inside.follow(dir)
}

// ensure makes a directory or a file, unless there is one.
func (p place) ensure(dir bool, mode uint32) error {
	kind, err := fileType(p.dir, p.name)
	if err == unix.ENOENT {
		if dir {
			err = unix.Mkdirat(p.dir, p.name, mode)
		} else {
			err = unix.Mknodat(p.dir, p.name, unix.S_IFREG|mode, 0)
		}
		// Another sandbox may be making the same mount point.
		if err != unix.EEXIST {
			return p.failed("create", err)
		}
		kind, err = fileType(p.dir, p.name)
	}
	switch {
	case err != nil && dir && errors.Is(err, unix.ENOTCONN):
		return nil // a dead FUSE mount can still be covered
	case err != nil:
		return p.failed("create", err)
	case kind == unix.S_IFLNK:
		return p.failed("check", unix.ELOOP)
	case dir && kind != unix.S_IFDIR:
		return p.failed("check", unix.ENOTDIR)
	case !dir && kind == unix.S_IFDIR:
		return p.failed("check", unix.EISDIR)
	}
	return nil
}

// attach takes the results of a function that makes a detached mount.
func (p place) attach(mount int, err error) error {
	if err != nil {
		return err
	}
	defer closeFD(mount)
	move := func() error { return unix.MoveMount(mount, "", p.dir, p.name, unix.MOVE_MOUNT_F_EMPTY_PATH) }
	switch {
	case !isDir(mount): // the kernel would put a file on a link
		err = p.ensure(false, 0o444)
	case move() == nil: // it puts a directory only on a directory
		return nil
	default:
		err = p.ensure(true, 0o755)
	}
	if err != nil {
		return err
	}
	return move()
}

// symlink accepts the same link, and names a different one in its error.
func (p place) symlink() error {
	err := edit(p.op, p.dir, p.name)
	if err != unix.EEXIST {
		return err
	}
	text := make([]byte, unix.PathMax)
	n, readErr := unix.Readlinkat(p.dir, p.name, text)
	switch {
	case readErr != nil:
		return err
	case string(text[:n]) != p.op.Data:
		return &fs.PathError{Op: "readlink", Path: string(text[:n]), Err: err}
	}
	return nil
}

func (p place) seal() error {
	switch kind, err := fileType(p.dir, p.name); {
	case err != nil:
		return p.failed("create", err)
	case kind == unix.S_IFLNK:
		return p.failed("check", unix.ELOOP)
	}
	return unix.MountSetattr(p.dir, p.name, unix.AT_SYMLINK_NOFOLLOW, &unix.MountAttr{Attr_set: uint64(attributes(p.op))})
}

func (p place) open() (int, error) {
	fd, err := unix.Openat(p.dir, p.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	return fd, p.failed("open", err)
}

// chmod goes through /proc, since before Linux 6.6 no call of its own spares a link's target.
func (p place) chmod() error {
	fd, err := p.open()
	if err != nil {
		return err
	}
	defer closeFD(fd)
	if kind, _ := fileType(fd, ""); kind == unix.S_IFLNK {
		return unix.EOPNOTSUPP
	}
	return unix.Chmod(byFD(fd), p.op.Mode)
}

// fill copies the Op's descriptor to a file.
func (p place) fill(dir int, name string, flags int) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC|flags, p.op.Mode)
	if err != nil {
		return p.failed("create", err)
	}
	defer closeFD(fd)
	var buffer [8192]byte
	for {
		n, err := unix.Read(int(p.op.ID), buffer[:])
		if err == nil && n > 0 {
			err = writeAll(fd, buffer[:n])
		}
		if err != nil || n == 0 {
			return p.failed("write", err)
		}
	}
}
