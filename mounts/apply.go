package mounts

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// Apply builds a root from ops, one of which mounts "/" before any goes inside, and moves the
// calling process into it. It must run in a mount namespace of its own. trees
// are the descriptors for Tree and Socket operations. It returns the errors of the
// operations that were replaced by their Else.
func Apply(ops []Op, trees []int) (replaced []*Error, err error) {
	// Private in both directions: nothing reaches the host, and a mount that
	// the host makes later does not arrive here writable.
	propagation := uintptr(unix.MS_PRIVATE)
	if len(ops) > 0 && ops[0].Flags&Live != 0 {
		propagation = unix.MS_SLAVE
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|propagation, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	host, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /: %w", err)
	}
	b := builder{host: newRoot(host), inside: newRoot(-1), trees: trees, scratch: -1}
	defer b.host.close()
	defer b.inside.close()
	defer func() { closeFD(b.scratch) }()
	if slices.ContainsFunc(ops, func(op Op) bool { return op.Flags&Resolve != 0 }) {
		if err := b.mountScratch(); err != nil {
			return nil, fmt.Errorf("mount a tmpfs to build on: %w", err)
		}
	}
	if err := b.run(ops); err != nil {
		return nil, err
	}
	return b.replaced, b.pivot()
}

type builder struct {
	host, inside root
	trees        []int
	replaced     []*Error
	// scratch is a tmpfs under a root that is built with Resolve. It holds nameless files and layers.
	scratch, scratchFiles int
}

func (b *builder) run(ops []Op) error {
	for i := range ops {
		op := &ops[i]
		err := b.apply(op)
		switch {
		case err == nil, op.Flags&Optional != 0 && outOfReach(err):
		case op.Else != nil:
			b.replaced = append(b.replaced, &Error{*op, err})
			if err := b.run(op.Else); err != nil {
				return err
			}
		default:
			return &Error{*op, err}
		}
	}
	return nil
}

func outOfReach(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ESTALE)
}

func (b *builder) apply(op *Op) error {
	if op.Flags&Resolve != 0 {
		return b.applyResolved(op)
	}
	switch op.Kind {
	case Chmod, Copy, BindCopy, Union, Cover:
		return errors.ErrUnsupported
	case Dir, File, Symlink, Seal, Whiteout:
		dir, err := b.targetDir(op)
		if err != nil {
			return err
		}
		return edit(op, dir, leaf(op.Target))
	case Socket:
		return b.listen(op)
	case Overlay:
		return b.overlay(op)
	}
	mount, err := b.detached(op)
	if err != nil {
		return err
	}
	if op.Target == "/" {
		// Lookups start beneath a mount that is stacked on the process's
		// root, so the host's paths stay visible while the new root is built.
		b.inside.close()
		b.inside = newRoot(mount)
		return unix.MoveMount(mount, "", b.host.fd, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	}
	defer closeFD(mount)
	return b.attach(op, mount)
}

func (b *builder) targetDir(op *Op) (int, error) {
	if op.Flags&OnHost != 0 {
		return b.host.parent(op.Target)
	}
	return b.inside.parent(op.Target)
}

func (b *builder) attach(op *Op, mount int) error {
	dir, err := b.targetDir(op)
	if err != nil {
		return err
	}
	name := leaf(op.Target)
	if op.Flags&Create != 0 {
		if err := makeMountPoint(dir, name, mount); err != nil {
			return err
		}
	}
	return unix.MoveMount(mount, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func makeMountPoint(dir int, name string, mount int) error {
	var err error
	if isDir(mount) {
		err = unix.Mkdirat(dir, name, 0o755)
	} else {
		err = unix.Mknodat(dir, name, unix.S_IFREG, 0)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func isDir(mount int) bool {
	kind, err := fileType(mount, "")
	// A file system that refuses even that is a FUSE mount, whose root is a directory.
	return err != nil || kind == unix.S_IFDIR
}

func fileType(dir int, name string) (uint16, error) {
	// DONT_SYNC answers from the cache, so a dead NFS or FUSE server is not asked.
	var st unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &st)
	if err == nil && st.Mask&unix.STATX_TYPE == 0 {
		return unix.S_IFDIR, nil
	}
	return st.Mode & unix.S_IFMT, err
}

// listen binds by a relative name, which is all that /proc/net/unix then shows.
func (b *builder) listen(op *Op) error {
	socket, name := b.trees[op.ID], leaf(op.Target)
	defer closeFD(socket)
	dir, err := b.targetDir(op)
	if err != nil {
		return err
	}
	if err := unix.Fchdir(dir); err != nil {
		return err
	}
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: name}); err != nil {
		return err
	}
	if err := unix.Fchmodat(dir, name, op.Mode, 0); err != nil {
		return err
	}
	return unix.Listen(socket, unix.SOMAXCONN)
}

// edit does the operations that make no mount.
func edit(op *Op, dir int, name string) error {
	switch op.Kind {
	case Dir:
		if err := unix.Mkdirat(dir, name, op.Mode); !errors.Is(err, unix.EEXIST) {
			return err
		}
		return nil
	case Symlink:
		return unix.Symlinkat(op.Data, dir, name)
	case Whiteout: // the one device that takes no privilege on the host, since Linux 5.8
		return unix.Mknodat(dir, name, unix.S_IFCHR, 0)
	case Seal:
		return unix.MountSetattr(dir, name, unix.AT_SYMLINK_NOFOLLOW, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, op.Mode)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return writeAll(fd, []byte(op.Data))
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// pivot enters the new root and detaches the old one with all that is below it.
func (b *builder) pivot() error {
	// An unmount takes the top of a stack, so nothing but the new root may be left on the old one.
	if b.scratch >= 0 {
		if err := unix.MoveMount(b.scratch, "", b.host.fd, "proc", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("clear the old root: %w", err)
		}
	}
	if err := unix.Fchdir(b.inside.fd); err != nil {
		return fmt.Errorf("enter the new root: %w", err)
	}
	// With both arguments equal the old root lands on top of the new one, so
	// no directory is needed to hold it.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the old root: %w", err)
	}
	// Were the old root still there, it would be one ".." away.
	var root, above unix.Statx_t
	const quiet = unix.AT_STATX_DONT_SYNC
	if err := errors.Join(unix.Statx(unix.AT_FDCWD, "/", quiet, unix.STATX_MNT_ID, &root), unix.Statx(unix.AT_FDCWD, "/..", quiet, unix.STATX_MNT_ID, &above)); err != nil {
		return fmt.Errorf("check the new root: %w", err)
	}
	if root.Mnt_id != above.Mnt_id {
		return errors.New("detach the old root: it is still mounted")
	}
	return unix.Chdir("/")
}

func leaf(p string) string {
	if p == "/" {
		return "."
	}
	return path.Base(p)
}
