package git

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// contents describes a file that cordon writes.
type contents struct {
	data []byte
	// perm is zero for what the umask gives, and modified for now.
	perm     uint32
	modified int64
	// isNew says that it must replace nothing.
	isNew bool
}

// place gives name an inode that no command has had open, whatever locks a git has left.
// prepare, if set, gets the file before it has that name, and can keep it from getting it.
func place(dir fsat.Dir, name string, c contents, prepare func(*os.File) error) error {
	spare := fsat.TempName("cordon-") + ".new"
	mode := uint32(0o600)
	if c.perm == 0 {
		mode = 0o666
	}
	file, err := dir.Create(spare, mode)
	if err != nil {
		return err
	}
	err = c.fill(file)
	if err == nil {
		err = giveToOwner(dir, spare)
	}
	if err == nil && prepare != nil {
		err = prepare(file)
	}
	err = errors.Join(err, file.Close())
	if err == nil && c.isNew {
		err = dir.Rename(spare, dir, name)
	} else if err == nil {
		err = unix.Renameat(int(dir), spare, int(dir), name)
	}
	if err != nil {
		return errors.Join(err, dir.RemoveAll(spare))
	}
	return nil
}

func (c contents) fill(file *os.File) error {
	if _, err := file.Write(c.data); err != nil {
		return err
	}
	if c.perm != 0 {
		_ = unix.Fchmod(int(file.Fd()), c.perm&0o777|0o400) // a file system with no modes has lost nothing
	}
	if c.modified == 0 {
		return nil
	}
	stamp := unix.NsecToTimespec(c.modified)
	return unix.UtimesNano(fsat.Dir(file.Fd()).ProcPath(), []unix.Timespec{stamp, stamp})
}

func replace(dir fsat.Dir, name string, data []byte) error {
	return place(dir, name, contents{data: data}, nil)
}

// giveToOwner is for root, writing in somebody else's dir.
func giveToOwner(dir fsat.Dir, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	if owner, _ := dir.Stat(""); owner.UID != 0 {
		return unix.Fchownat(int(dir), name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	return nil
}
