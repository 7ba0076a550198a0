package logins

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// draftRoom is how much longer than the old file the new one may be, and still fit in what has been reserved.
const draftRoom = 3 * maxTokenSize

// draft is the next version of a login's file. It is made before the refresh token is spent, to prove that there is
// a place for the new one. Its name is fixed, so the holder of the lock removes what a power cut has left.
type draft struct {
	dir  fsat.Dir
	name string
	file *os.File
}

func (d *draft) tempName() string { return "." + d.name + ".cordon" }

func newDraft(dir fsat.Dir, name string) (*draft, error) {
	info, err := dir.Stat(name)
	if err != nil {
		return nil, err
	}
	// A file that a container has mounted read-only, in a folder that it can write.
	if err := unix.Faccessat(int(dir), name, unix.W_OK, 0); errors.Is(err, unix.EROFS) {
		return nil, err
	}
	d := &draft{dir: dir, name: name}
	_ = unix.Unlinkat(int(dir), d.tempName(), 0)
	if d.file, err = dir.Create(d.tempName(), 0o600); err != nil {
		return nil, err
	}
	// Only root can be refreshing another user's file. Anybody else may lack the group.
	err = d.file.Chown(info.UID, info.GID)
	if info.UID == os.Geteuid() {
		err = nil
	}
	if err == nil {
		err = unix.Fchmod(int(d.file.Fd()), info.Perm())
	}
	if err == nil {
		_, err = d.file.Write(make([]byte, info.Size+draftRoom))
	}
	if err != nil {
		d.discard()
		return nil, err
	}
	return d, nil
}

func (d *draft) commit(data []byte) error {
	if err := overwrite(d.file, data); err != nil {
		return err
	}
	err := unix.Renameat(int(d.dir), d.tempName(), int(d.dir), d.name)
	if err == nil {
		return d.dir.Sync(".")
	} else if !errors.Is(err, unix.EBUSY) {
		return err
	}
	// The file is a mount point, as with docker run -v FILE:FILE.
	fd, err := d.dir.Open(d.name, unix.O_WRONLY, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), d.name)
	return errors.Join(overwrite(file, data), file.Close())
}

func overwrite(file *os.File, data []byte) error {
	if _, err := file.WriteAt(data, 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(data))), file.Sync())
}

// discard does nothing to a draft that has been committed.
func (d *draft) discard() {
	_ = d.file.Close()
	_ = unix.Unlinkat(int(d.dir), d.tempName(), 0)
}
