package broker

import (
	"cmp"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

func (c *call) rename() error {
	source, err := c.find(c.from, entry)
	if err != nil {
		return err
	}
	target, err := c.find(c.at, entry)
	if err != nil {
		return cmp.Or(c.checkSearch(source), err)
	}
	err = c.move(source, target)
	if _, failed := errors.AsType[unix.Errno](err); failed {
		return cmp.Or(c.checkSearch(source), c.checkSearch(target), err)
	}
	if err == nil && c.flags&unix.RENAME_WHITEOUT != 0 {
		return c.leaveWhiteout(source)
	}
	return err
}

// leaveWhiteout is a change of its own, so that the gates see a name being made.
func (c *call) leaveWhiteout(f found) error {
	at, err := c.locateEntry(f)
	if err != nil || at.Info.Exists() { // a file was renamed to itself
		return err
	}
	return c.change(&writes.Change{Op: writes.Special}, &at, nil, func() error {
		return unix.Mknodat(int(at.Dir), at.Name, unix.S_IFCHR, 0)
	})
}

// locateBoth fails in the kernel's order: for two mounts, then for the source, and then for the target.
func (c *call) locateBoth(source, target found) (from, at place, err error) {
	if source.isDots() || target.isDots() {
		return from, at, errKernel
	}
	if from, err = c.locateName(source); err != nil {
		return from, at, err
	}
	if c.plan.Writes.InPlace {
		if at, err = c.locateName(target); err != nil {
			return from, at, err
		}
		if (from.rule.Area.Brokered() || at.rule.Area.Brokered()) && !from.isWith(at) {
			return from, at, unix.EXDEV
		}
	}
	if !from.rule.Area.Brokered() {
		err = from.lookUp()
		return from, at, err
	}
	if at, err = c.locateName(target); err != nil {
		return from, at, err
	}
	if err = from.lookUp(); err != nil {
		return from, at, err
	}
	if !from.Info.Exists() {
		return from, at, unix.ENOENT
	}
	err = at.lookUp()
	return from, at, err
}

func (c *call) move(source, target found) error {
	from, at, err := c.locateBoth(source, target)
	flags := c.flags &^ unix.RENAME_WHITEOUT
	exchange := flags&unix.RENAME_EXCHANGE != 0
	switch {
	case err != nil:
		return err
	case exchange && !at.Info.Exists():
		return unix.ENOENT
	case flags&unix.RENAME_NOREPLACE != 0 && at.Info.Exists():
		return unix.EEXIST
	case from.rule.Area != at.rule.Area:
		return unix.EXDEV
	}
	if at.rule.Area == plan.Shared && !at.Info.Exists() {
		flags |= unix.RENAME_NOREPLACE // another program may take the name first
	}
	same := from.inside == at.inside
	if err := cmp.Or(ruledBelow(from, from), ruledBelow(at, from)); err != nil && !same {
		return err
	}
	leadsToRules := len(at.rule.Below()) > 0 && !same
	switch {
	case exchange && !same && len(at.rule.Below())+len(from.rule.Below()) > 0:
		return unix.EINVAL
	case leadsToRules && from.Info.IsDir() && at.rule.Area == plan.InRoot && !from.Protected:
		return c.moveInSteps(from, at)
	}
	change := writes.Change{Op: writes.Rename, Flags: int(flags)}
	if exchange {
		change.Op = writes.Exchange
	}
	return c.change(&change, &at, &from, func() error {
		if from.isMountPoint() || at.isMountPoint() {
			return unix.EBUSY
		}
		err := unix.Renameat2(int(from.Dir), source.spelled(), int(at.Dir), target.spelled(), uint(flags))
		if err == nil && !exchange && !sameFile(from.Info, at.Info) {
			c.forgetLink(at.Info)
		}
		if err == nil && leadsToRules {
			err = undoSwap(from, at)
		}
		return err
	})
}

// ruledBelow refuses to move file if it holds something that has a rule at, or would get one there.
func ruledBelow(at, file place) error {
	if at.Protected { // which is refused as such
		return nil
	}
	for _, below := range at.rule.Below() {
		// A link on the way fails this with ELOOP, and counts too.
		fd, err := file.Dir.Open(file.Name+"/"+below, unix.O_PATH|unix.O_NOFOLLOW, 0)
		if err == nil {
			fsat.Dir(fd).Close()
		}
		if !fsat.Absent(err) {
			return refuse(at.inside + "/" + below)
		}
	}
	return nil
}

// undoSwap takes a rename back if another sandbox has put a folder or a link in the place of the file that was judged.
func undoSwap(from, at place) error {
	if now, _ := at.Dir.Stat(at.Name); !now.IsDir() && !now.IsLink() || now.IsDir() && from.Info.IsDir() {
		return nil
	}
	_ = unix.Renameat(int(at.Dir), at.Name, int(from.Dir), fsat.TempName(from.Name[:min(len(from.Name), 200)]+"."))
	return refuse(at.inside + "/" + at.rule.Below()[0])
}

// moveInSteps renames a folder to a name, such as .github, below which some names are protected.
// The folder itself must never get that name: another sandbox's broker may just have found that it can make
// "hooks" in it. So the entries move, each as a change of its own.
func (c *call) moveInSteps(from, at place) error {
	source, err := c.keep(from.Dir.Open(from.Name, unix.O_RDONLY|unix.O_DIRECTORY, 0))
	if err != nil {
		return err
	}
	entries, err := source.List(fsat.NoLimit)
	switch {
	case err != nil:
		return err
	case from.isMountPoint():
		return unix.EBUSY
	case strings.HasPrefix(at.inside, from.inside+"/"):
		return unix.EINVAL
	case at.Info.Exists():
		// This fails as the rename would, for a file or a folder that is not empty.
		if err := c.remove(&at, at.Name, unix.AT_REMOVEDIR); err != nil {
			return err
		}
		at.Info = fsat.Info{}
	}
	if err := c.makeFolder(&at, 0o700); err != nil {
		return err
	}
	target, err := c.keep(at.Dir.Open(at.Name, unix.O_RDONLY|unix.O_DIRECTORY, 0))
	for _, e := range entries {
		if err == nil {
			kept := len(c.opened)
			err = c.move(found{dir: source, name: e.Name}, found{dir: target, name: e.Name})
			c.closeSince(kept, -1)
		}
	}
	if err != nil {
		return err
	}
	copyMetadata(target, source, from.Info, unix.Timespec{Nsec: unix.UTIME_OMIT})
	if err := c.remove(&from, from.Name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
