package mounts

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// detached returns op's mount with its final flags, not yet attached anywhere.
func (b *builder) detached(op *Op) (int, error) {
	attrs := attributes(op)
	switch op.Kind {
	case Tmpfs:
		options := []string{"mode", strconv.FormatUint(uint64(op.Mode), 8)}
		if op.ID != 0 {
			options = append(options, "size", strconv.FormatUint(op.ID, 10))
		}
		data, label, labelled := strings.Cut(","+op.Data, ",context=")
		if labelled {
			options = append(options, "context", label)
		}
		for option := range strings.FieldsFuncSeq(data, func(r rune) bool { return r == ',' }) {
			if key, value, ok := strings.Cut(option, "="); ok {
				options = append(options, key, value)
			}
		}
		return fresh("tmpfs", attrs, options...)
	case Proc:
		if op.Flags&Opened != 0 {
			return finish(b.trees[op.ID], "proc", attrs|unix.MOUNT_ATTR_NOEXEC)
		}
		return fresh("proc", attrs|unix.MOUNT_ATTR_NOEXEC)
	case Devpts:
		return fresh("devpts", attrs|unix.MOUNT_ATTR_NOEXEC, "ptmxmode", "666", "mode", "620")
	case Mqueue:
		return fresh("mqueue", 0)
	case Tree:
		return b.trees[op.ID], nil
	}
	dir, err := b.sourceDir(op)
	if err != nil {
		return -1, err
	}
	return restrictedClone(op, dir, leaf(op.Source))
}

func attributes(op *Op) int {
	attrs := unix.MOUNT_ATTR_NOSUID
	if op.Flags&Writable == 0 {
		attrs |= unix.MOUNT_ATTR_RDONLY
	}
	if op.Flags&Devices == 0 {
		attrs |= unix.MOUNT_ATTR_NODEV
	}
	return attrs
}

func restrictedClone(op *Op, dir int, name string) (int, error) {
	mount, err := clone(dir, name)
	if err != nil {
		return -1, err
	}
	// The check is made on the clone itself, so what was checked is what is mounted.
	if err = verify(op, mount); err == nil {
		// One call reaches every submount, and touches no file system's server.
		err = unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: uint64(attributes(op))})
	}
	if err != nil {
		closeFD(mount)
		return -1, err
	}
	return mount, nil
}

func (b *builder) sourceDir(op *Op) (int, error) {
	if op.Flags&FromInside != 0 {
		return b.inside.parent(op.Source)
	}
	return b.host.parent(op.Source)
}

func clone(dir int, name string) (int, error) {
	return unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT)
}

func verify(op *Op, mount int) error {
	if op.Flags&(SameInode|SameDevice) == 0 {
		return nil
	}
	var st unix.Statx_t
	if err := unix.Statx(mount, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &st); err != nil {
		return err
	}
	if op.Flags&SameInode != 0 && st.Ino != op.ID {
		return ErrChanged
	}
	if op.Flags&SameDevice != 0 && (st.Mode&unix.S_IFMT != unix.S_IFCHR || unix.Mkdev(st.Rdev_major, st.Rdev_minor) != op.ID) {
		return fmt.Errorf("it is not character device %d:%d", unix.Major(op.ID), unix.Minor(op.ID))
	}
	return nil
}

// fresh makes a new file system. options alternate keys and values.
func fresh(fstype string, attrs int, options ...string) (int, error) {
	context, err := unix.Fsopen(fstype, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	return finish(context, fstype, attrs, options...)
}

func finish(context int, fstype string, attrs int, options ...string) (int, error) {
	defer closeFD(context)
	options = append(options, "source", fstype)
	for i := 0; i < len(options); i += 2 {
		if err := unix.FsconfigSetString(context, options[i], options[i+1]); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attrs)
}

// overlay mounts in the old root, from where later operations bind its parts.
// It uses mount(2), since before Linux 6.8 fsconfig cannot take more than 256
// bytes of layers. The bottom layer is named through a descriptor, which also
// spares its path the option syntax.
func (b *builder) overlay(op *Op) error {
	lower, err := b.host.open(op.Source, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer closeFD(lower)
	parent, err := b.host.parent(op.Target)
	if err != nil {
		return err
	}
	target, err := unix.Openat(parent, leaf(op.Target), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(target)
	if err := unix.Fchdir(target); err != nil {
		return err
	}
	return unix.Mount("overlay", ".", "overlay", unix.MS_NOSUID|unix.MS_NODEV, op.Data+byFD(lower))
}

func byFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
