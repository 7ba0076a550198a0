package broker

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/internal/workspace/writes"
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
	switch {
	case err != nil && !errors.Is(err, errElsewhere):
		return false
	case f.info.Type() == unix.S_IFCHR || f.info.Type() == unix.S_IFBLK:
		// Root owns the host's devices. The command may change its own terminal, and "touch /dev/null".
		isHarmless := c.kind == utimes && c.times == nil || isOn(f.file, unix.DEVPTS_SUPER_MAGIC) && !isMultiplexer(f.info)
		return !at.rule.Area.Brokered() && (!isHarmless || !c.isOpenForWriting(f)) && !c.isOwnTerminal(f)
	case err != nil:
		return !hasNoName(f)
	}
	return at.rule.Area == plan.ReadOnly
}

// opensForIoctl reports whether an open has the access mode that allows neither reading nor writing.
// Landlock asks no right for that, so it would open any device, and below ABI 5 allows all ioctls on it.
func (r *request) opensForIoctl() bool {
	return r.kind == open && r.flags&(unix.O_ACCMODE|unix.O_PATH) == unix.O_ACCMODE
}

// hasNoName reports whether a file is a pipe, a socket or a memfd.
func hasNoName(f found) bool {
	return isOn(f.file, unix.PIPEFS_MAGIC) || isOn(f.file, unix.SOCKFS_MAGIC) || f.info.IsRegular() && f.info.Links == 0
}

func (c *call) refuseAsReadOnly() error {
	c.area = plan.ReadOnly
	if c.kind == truncate && c.mayContinue() {
		return errKernel
	}
	return unix.EROFS
}

func isOn(file fsat.Dir, magic int64) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(file), &system) == nil && system.Type == magic
}

// staysClosed reports whether a rule holds for a file that has lost its name. Landlock lets a command take an O_PATH
// descriptor of a hidden file, which it could keep until the host replaces that.
func (c *call) staysClosed(at place) bool {
	rule := c.plan.DecideWrite(strings.TrimSuffix(at.inside, removedSuffix))
	return rule.Hidden || rule.Protected && !rule.Git && at.Info.Links > 0
}

// holdRoots opens the roots that are folders, so that the host may move one during the run.
func (b *Broker) holdRoots() {
	for _, path := range b.plan.Writes.Roots {
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
		fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
		if err == unix.ENOTDIR {
			continue
		}
		root := &mount{handle: fsat.Dir(fd), planned: path}
		if info, _ := root.handle.Stat(""); !b.plan.DecideWrite(path).MayBe(info) {
			root.handle.Close()
			root.handle = -1 // it has been replaced already
		}
		b.roots = append(b.roots, root)
	}
}

// pathBeforeMove returns the path that a file had at the launch, if it lies in a root that has been moved since.
// Whatever has taken that root's place was never granted.
func (b *Broker) pathBeforeMove(file fsat.Dir, path string) (string, error) {
	holder := slices.IndexFunc(b.roots, func(root *mount) bool { return fsat.Within(path, root.planned) })
	if holder < 0 && b.plan.DecideWrite(path).Area != plan.ReadOnly {
		return path, nil
	}
	if holder >= 0 {
		if top, _ := b.readPath(b.roots[holder].handle); top == b.roots[holder].planned {
			return path, nil
		}
	}
	for _, root := range b.roots {
		top, err := b.readPath(root.handle)
		if err != nil || !fsat.Within(path, top) {
			continue
		}
		// Another sandbox can move it again between the two readings.
		if below := path[len(top):]; root.holds(file, cmp.Or(below, "/.")) {
			return root.planned + below, nil
		}
	}
	if holder >= 0 {
		return "", &writes.Refusal{Path: path, Rule: "the writable folder has been replaced since the launch"}
	}
	return path, nil
}

// isOfSandbox reports whether a folder of /proc is about a process of the sandbox. The others are not the command's to look into.
func (c *call) isOfSandbox(dir fsat.Dir) bool {
	path, _ := c.readPath(dir)
	rest, inProc := strings.CutPrefix(path, "/proc/")
	name, _, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(name)
	return inProc && err == nil && c.HasProcess(pid)
}

// HasProcess reports whether a pid of the host's is one by which the command knows a process of its own.
func (b *Broker) HasProcess(pid int) bool {
	if !b.plan.Writes.InPlace {
		return false
	}
	for ancestor := range procfs.Ancestors(pid) {
		if ancestor == b.init {
			return true
		}
	}
	return false
}
