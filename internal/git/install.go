package git

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// errBusy means that a git process holds the file's lock, or has just replaced the file.
var errBusy = errors.New("git holds its lock")

// install replaces name as git does, through name.lock, if it is still the
// version was. It returns the new version.
func install(dir fsat.Dir, name string, data []byte, modified int64, was version) (version, error) {
	lock := name + ".lock"
	info, err := create(dir, lock, data, modified)
	if errors.Is(err, unix.EEXIST) {
		return "", errBusy
	} else if err != nil {
		return "", err
	}
	if now, _ := versionOf(dir, name); now != was {
		err = errBusy
	} else if err = unix.Renameat(int(dir), lock, int(dir), name); err == nil {
		return newVersion(info, data), nil
	}
	return "", errors.Join(err, dir.RemoveAll(lock))
}

// rewrite replaces name whatever locks a git that is gone has left. A zero modified is now.
func rewrite(dir fsat.Dir, name string, data []byte, modified int64) error {
	draft := fsat.TempName("cordon-") + ".new"
	if _, err := create(dir, draft, data, modified); err != nil {
		return err
	}
	if err := unix.Renameat(int(dir), draft, int(dir), name); err != nil {
		return errors.Join(err, dir.RemoveAll(draft))
	}
	return nil
}

// create makes a new file. It is named last where the file system allows: git
// fails while a lock exists, and a kill would leave the lock behind.
func create(dir fsat.Dir, name string, data []byte, modified int64) (fsat.Info, error) {
	if fd, err := dir.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o666); err == nil {
		file := os.NewFile(uintptr(fd), name)
		info, err := fill(dir, file, data, modified)
		if err == nil {
			err = unix.Linkat(unix.AT_FDCWD, procPath(file), int(dir), name, unix.AT_SYMLINK_FOLLOW)
		}
		_ = file.Close() // only NFS reports errors here, and it has no O_TMPFILE
		if err == nil || errors.Is(err, unix.EEXIST) {
			return info, err
		}
	}
	file, err := dir.Create(name, 0o666)
	if err != nil {
		return fsat.Info{}, err
	}
	info, err := fill(dir, file, data, modified)
	if err = errors.Join(err, file.Close()); err != nil {
		return info, errors.Join(err, dir.RemoveAll(name))
	}
	return info, nil
}

func fill(dir fsat.Dir, file *os.File, data []byte, modified int64) (fsat.Info, error) {
	_, err := file.Write(data)
	if owner, other := otherOwner(dir); err == nil && other {
		err = file.Chown(owner.UID, owner.GID)
	}
	if err == nil && modified != 0 {
		// Git compares the index's time with its files' to catch racing edits.
		stamp := unix.NsecToTimespec(modified)
		err = unix.UtimesNano(procPath(file), []unix.Timespec{stamp, stamp})
	}
	if err != nil {
		return fsat.Info{}, err
	}
	return fsat.Dir(file.Fd()).Stat("")
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// otherOwner reports whether root is writing in somebody else's dir.
func otherOwner(dir fsat.Dir) (owner fsat.Info, other bool) {
	if os.Geteuid() == 0 {
		owner, _ = dir.Stat("")
	}
	return owner, owner.UID != 0
}

func giveToOwner(dir fsat.Dir, name string) error {
	if owner, other := otherOwner(dir); other {
		return unix.Fchownat(int(dir), name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	return nil
}

// makeShared opens a folder, making it first as git would.
func makeShared(dir fsat.Dir, name string) (fsat.Dir, error) {
	if unix.Mkdirat(int(dir), name, 0o777) == nil {
		if err := giveToOwner(dir, name); err != nil {
			return -1, err
		}
	}
	return dir.Sub(name)
}
