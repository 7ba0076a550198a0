package broker

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
)

// Under the landlock engine the broker acts on the host's own mounts. These checks do the work of the sandbox's.

// isWith reports whether two places would be on one mount, so that a file may get from one to the other.
func (p place) isWith(other place) bool {
	return p.rule.Area == other.rule.Area && p.rule.Root == other.rule.Root
}

// leavesBrokeredArea reports whether a link would give a file of the broker's a name where the command writes by itself.
// Landlock refuses that too, but not always with the error that makes a program copy the file.
func (c *call) leavesBrokeredArea(source found, at place) bool {
	if at.rule.Area != plan.Direct {
		return false
	}
	from, err := c.locateFile(source)
	return err == nil && from.rule.Area.Brokered()
}

// isClosedInPlace reports whether a read-only mount would keep the length or the metadata of a file as it is.
// at and err are what locateFile has said of it.
func (c *call) isClosedInPlace(f found, at place, err error) bool {
	isDevice := f.info.Type() == unix.S_IFCHR || f.info.Type() == unix.S_IFBLK
	switch {
	case err != nil && !errors.Is(err, errElsewhere):
		return false
	case isDevice && isOn(f.file, unix.DEVPTS_SUPER_MAGIC):
		return !c.isOpenForWriting(f)
	case isDevice: // root owns the host's
		return !(c.kind == utimes && c.times == nil && at.rule.Area == plan.Direct)
	case err != nil:
		return !hasNoName(f)
	}
	return at.rule.Area == plan.ReadOnly
}

// hasNoName reports whether a file is a pipe, a socket or a memfd.
func hasNoName(f found) bool {
	return isOn(f.file, unix.PIPEFS_MAGIC) || isOn(f.file, unix.SOCKFS_MAGIC) || f.info.IsRegular() && f.info.Links == 0
}

func (c *call) refuseInPlace(found) error {
	if c.area = plan.ReadOnly; c.kind == truncate && c.mayContinue() {
		return errKernel
	}
	return unix.EROFS
}

func isOn(file fsat.Dir, magic int64) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(file), &system) == nil && system.Type == magic
}

// maxAncestors bounds the search for init among a process's parents.
const maxAncestors = 256

// isOfSandbox reports whether a folder of /proc is about a process below init. The others are not the command's to look into.
func (c *call) isOfSandbox(dir fsat.Dir) bool {
	path, _ := c.readPath(dir)
	rest, inProc := strings.CutPrefix(path, "/proc/")
	pid, _, _ := strings.Cut(rest, "/")
	for range maxAncestors {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil || !inProc {
			return false
		}
		_, rest, _ = strings.Cut(string(status), "\nPPid:\t")
		if pid, _, _ = strings.Cut(rest, "\n"); pid == strconv.Itoa(c.init) {
			return true
		}
	}
	return false
}
