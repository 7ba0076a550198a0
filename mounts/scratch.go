package mounts

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// mountScratch puts a tmpfs on the old root, for the new one to be built on. It is
// unbindable, so a bind of the old root leaves out all that is stacked there.
// It goes with the old root, and only its files that are in use live on.
func (b *builder) mountScratch() (err error) {
	if b.scratch, err = fresh("tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV); err != nil {
		return err
	}
	if err := unix.MoveMount(b.scratch, "", b.host.fd, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return err
	}
	// Until an Op mounts the root, "/" is looked up here.
	if b.inside.fd, err = unix.FcntlInt(uintptr(b.scratch), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	return b.setScratchPropagation(unix.MS_UNBINDABLE)
}

func (b *builder) setScratchPropagation(propagation uint64) error {
	return unix.MountSetattr(b.scratch, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Propagation: propagation})
}

// withScratch lets use mount from that tmpfs, under a name that is free there.
func (b *builder) withScratch(use func(name string) error) error {
	if err := b.setScratchPropagation(unix.MS_PRIVATE); err != nil {
		return err
	}
	b.scratchFiles++
	if err := use("scratch" + strconv.Itoa(b.scratchFiles)); err != nil {
		return err
	}
	return b.setScratchPropagation(unix.MS_UNBINDABLE)
}

func (b *builder) bindCopy(p place) error {
	return b.withScratch(func(name string) error {
		if err := p.fill(b.scratch, name, unix.O_EXCL); err != nil {
			return err
		}
		if err := p.attach(restrictedClone(p.op, b.scratch, name)); err != nil {
			return err
		}
		return unix.Unlinkat(b.scratch, name, 0)
	})
}

// union uses mount(2) and names its layers through descriptors, for the reasons that overlay gives.
func (b *builder) union(p place) error {
	if err := p.ensure(true, 0o755); err != nil {
		return err
	}
	target, err := p.open()
	if err != nil {
		return err
	}
	defer closeFD(target)
	return b.withScratch(func(name string) error {
		var layers []string
		for i, dir := range strings.Split(p.op.Data, "\x00") {
			if dir == "" {
				dir = name + "-" + strconv.Itoa(i)
				if err := unix.Mkdirat(b.scratch, dir, 0o755); err != nil {
					return err
				}
				layers = append(layers, byFD(b.scratch)+"/"+dir)
				continue
			}
			fd, err := b.host.open(dir, 0)
			if err != nil {
				return err
			}
			defer closeFD(fd)
			layers = append(layers, byFD(fd))
		}
		options := "userxattr,"
		if p.op.Flags&Writable != 0 && len(layers) > 2 {
			options, layers = options+"upperdir="+layers[0]+",workdir="+layers[1]+",", layers[2:]
		}
		// The kernel reads one page, and would mount what fits.
		options += "lowerdir=" + strings.Join(layers, ":")
		if len(options) >= unix.Getpagesize() {
			return errors.New("too many layers")
		}
		return unix.Mount("overlay", byFD(target), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
	})
}
