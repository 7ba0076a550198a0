package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// findFree resolves and locates a name that is to be made.
func (c *call) findFree(taken unix.Errno) (found, place, error) {
	f, err := c.find(c.at, entry)
	if err != nil {
		return f, place{}, err
	}
	at, err := c.locateFree(f, taken)
	return f, at, err
}

func (c *call) locateFree(f found, taken unix.Errno) (place, error) {
	at, err := c.locateEntry(f)
	if err == nil && c.isTaken(&at) {
		err = taken
	}
	return at, err
}

// makeEntry serves mkdir, mknod and symlink.
func (c *call) makeEntry() error {
	if c.kind == symlink && c.target == "" {
		return unix.ENOENT
	}
	op, err := c.entryOp()
	if err != nil {
		return err
	}
	f, at, err := c.findFree(unix.EEXIST)
	if err != nil {
		return err
	}
	if op == writes.Mkdir {
		return c.makeFolder(&at, c.mode&0o1777)
	}
	if below := at.rule.Below(); op == writes.Symlink && len(below) > 0 {
		return refuse(at.inside + "/" + below[0])
	}
	change := writes.Change{Op: op, Mode: c.fileMode(at), Target: c.target}
	if op == writes.Create {
		change.Flags = unix.O_CREAT | unix.O_EXCL
	}
	return c.change(&change, &at, nil, func() error {
		if op == writes.Symlink {
			return unix.Symlinkat(c.target, int(f.dir), f.spelled())
		}
		return c.withUmask(&at, change.Mode, func(mode uint32) error {
			return unix.Mknodat(int(f.dir), f.spelled(), c.mode&unix.S_IFMT|mode, int(c.device))
		})
	})
}

func (c *call) entryOp() (writes.Op, error) {
	switch fileType := c.mode & unix.S_IFMT; {
	case c.kind == mkdir:
		return writes.Mkdir, nil
	case c.kind == symlink:
		return writes.Symlink, nil
	case fileType == 0, fileType == unix.S_IFREG:
		return writes.Create, nil
	case fileType == unix.S_IFDIR:
		return 0, unix.EPERM
	case fileType == unix.S_IFIFO, fileType == unix.S_IFSOCK, fileType == unix.S_IFCHR, fileType == unix.S_IFBLK:
		return writes.Special, nil // a device takes a capability, which the broker has not
	}
	return 0, unix.EINVAL
}

func (c *call) makeFolder(at *place, mode uint32) error {
	return c.change(&writes.Change{Op: writes.Mkdir, Mode: mode}, at, nil, func() error {
		return c.withUmask(at, mode, func(mode uint32) error { return unix.Mkdirat(int(at.Dir), at.Name, mode) })
	})
}

// withUmask has create make an entry with the mode that the caller would have got.
func (c *call) withUmask(at *place, mode uint32, create func(mode uint32) error) error {
	mode, lost := c.applyUmask(at.Dir, mode)
	err := create(mode)
	if err == nil {
		c.restoreMode(at, lost)
	}
	return err
}

// restoreMode gives a new entry the bits that the supervisor's own umask has taken.
func (c *call) restoreMode(at *place, lost uint32) {
	if lost == 0 {
		return
	}
	// Another sandbox may have put something else there. If that is a link or a shared file, it stays as it is.
	made, err := c.keep(at.Dir.Open(at.Name, unix.O_PATH, 0))
	if info, _ := made.Stat(""); err == nil && (info.IsDir() || info.Links == 1) {
		_ = unix.Chmod(made.ProcPath(), info.Perm()|lost) // a file system with no modes has lost nothing
	}
}

// unlink serves rmdir too.
func (c *call) unlink() error {
	f, err := c.find(c.at, entry)
	if err != nil {
		return err
	}
	at, err := c.locateEntry(f)
	if err != nil {
		return err
	}
	if !at.Info.Exists() {
		return unix.ENOENT
	}
	return c.remove(&at, f.spelled(), int(c.flags))
}

func (c *call) remove(at *place, spelled string, flags int) error {
	change := writes.Change{Op: writes.Unlink}
	if flags&unix.AT_REMOVEDIR != 0 {
		change.Op = writes.Rmdir
	}
	return c.change(&change, at, nil, func() error {
		if at.isMountPoint() {
			return busyError(at.Info, change.Op == writes.Rmdir)
		}
		err := unix.Unlinkat(int(at.Dir), spelled, flags)
		if err == nil {
			c.forgetLink(at.Info)
		}
		return err
	})
}

// busyError is the kernel's answer for a mount point that was taken for a folder, or for none.
func busyError(mountPoint fsat.Info, asFolder bool) error {
	switch {
	case mountPoint.IsDir() == asFolder:
		return unix.EBUSY
	case asFolder:
		return unix.ENOTDIR
	}
	return unix.EISDIR
}
