// Package copyup makes a directory of an overlay renamable. An unprivileged
// overlay answers EXDEV for one that a lower layer has a part in.
//
// It runs in init, with no more rights than the command: in the sandbox's own
// mount namespace, where the kernel keeps protected and hidden paths in place.
// It trusts nothing in the tree.
package copyup

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// TempPrefix starts the name of the folder that holds a directory while Dir works on it.
const TempPrefix = ".cordon-moving-"

// Dir replaces the directory name by an equal one that lies wholly in the upper layer, but for its ACLs and
// attributes, which the host adds. If it cannot, all is as before, and the command's own rename fails.
func Dir(parent fsat.Dir, name string) {
	if info, err := parent.Stat(""); err == nil { // the command's rename may yet fail
		defer func() { _ = setTime(parent, info) }()
	}
	// The slow part comes first and moves nothing, so the run may end during it.
	if copyFiles(parent, name, 0) != nil {
		return
	}
	tempName := fsat.TempName(TempPrefix)
	temp, err := parent.Make(tempName)
	if err != nil {
		return
	}
	defer temp.Close()
	// A part that was moved comes back the same way as the whole.
	if err := move(parent, name, temp, name, 0); err == nil || errors.Is(err, errPartly) {
		_ = move(temp, name, parent, name, 0) // what stays there is not lost, and apply tells of it
	}
	_ = unix.Unlinkat(int(parent), tempName, unix.AT_REMOVEDIR)
}

// copyFiles copies up all below name in place, by setting access times.
func copyFiles(parent fsat.Dir, name string, depth int) error {
	return parent.Each(name, depth, func(dir fsat.Dir, e fsat.Entry) error {
		times := []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_OMIT}}
		err := unix.UtimesNanoAt(int(dir), e.Name, times, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && e.Type == unix.S_IFDIR {
			err = copyFiles(dir, e.Name, depth+1)
		}
		if fsat.Absent(err) { // the command has removed it meanwhile
			return nil
		}
		return err
	})
}

func setTime(dir fsat.Dir, info fsat.Info) error {
	return unix.UtimesNanoAt(int(dir), ".", []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(info.Modified)}, 0)
}

var errPartly = errors.New("only a part was moved")

// move is rename(2), done entry by entry where the overlay refuses.
func move(from fsat.Dir, name string, to fsat.Dir, newName string, depth int) error {
	err := from.Rename(name, to, newName)
	if !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EEXIST) {
		return err
	}
	info, statErr := from.Stat(name)
	if statErr != nil || !info.IsDir() {
		return err
	}
	perm := permWithoutACL(from, name, info)
	if err := to.Mkdir(newName); err != nil {
		return err
	}
	into, _, err := to.OpenForce(newName)
	if err == nil {
		defer into.Close()
		err = from.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error { return move(sub, e.Name, into, e.Name, depth+1) })
	}
	if err == nil {
		err = errors.Join(setTime(into, info), unix.Fchmod(int(into), perm), unix.Unlinkat(int(from), name, unix.AT_REMOVEDIR))
	}
	if err != nil {
		return errors.Join(errPartly, err)
	}
	return nil
}

// permWithoutACL returns the mode for a directory's replacement. With an ACL, the group's bits are its mask, and
// alone they could give the group more than it had. The host then sets the ACL, and with it those bits.
func permWithoutACL(parent fsat.Dir, name string, info fsat.Info) uint32 {
	dir, release, err := parent.OpenToRead(name)
	if err != nil {
		return info.Perm()
	}
	defer release()
	if _, err := unix.Fgetxattr(int(dir), "system.posix_acl_access", nil); err != nil {
		return info.Perm()
	}
	return info.Perm() &^ 0o070
}
