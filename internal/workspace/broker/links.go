package broker

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// A file with several hard links may have one outside the roots: pnpm, uv and local git clones link into stores that
// other projects share. So a name of such a file gets a copy of its own before it is changed. The links that the
// command makes between its own files work as ever.

// maxLinked bounds the files whose links are remembered as the command's. Beyond it they are copied like the others.
const maxLinked = 1 << 18

// maxSingle is far less, since git links and unlinks each object that it writes.
const maxSingle = 4096

func (c *call) link() error {
	end := noFollow
	if c.flags&unix.AT_SYMLINK_FOLLOW != 0 {
		end = follow
	}
	source, err := c.findFile(c.from, end)
	if err != nil {
		return err
	}
	target, err := c.find(c.at, entry)
	if err != nil {
		return err
	}
	at, err := c.locateFree(target, unix.EEXIST)
	mount := at.mount
	switch {
	case err == nil:
	case c.plan.Writes.InPlace && errors.Is(err, errKernel) && c.leavesBrokeredArea(source, at):
		return unix.EXDEV
	case c.plan.Writes.InPlace:
		return err
	case c.flags&unix.AT_EMPTY_PATH != 0 && (errors.Is(err, errKernel) || errors.Is(err, errElsewhere)):
		// With this flag the kernel would take no descriptor that the broker has opened.
		folder, statErr := target.dir.Stat(".")
		if statErr != nil || folder.MountID == source.info.MountID && !target.isDots() {
			return err
		}
		mount = folder.MountID
	default:
		return err
	}
	if mount != source.info.MountID || target.isDots() || target.slash {
		return c.linkFile(source.file, target) // which cannot succeed, and says why
	}
	from, err := c.locateFile(source)
	if err != nil {
		return err
	}
	if c.plan.Writes.InPlace && (from.rule.Top || !from.isWith(at)) {
		return unix.EXDEV
	}
	if below := at.rule.Below(); from.Info.IsLink() && len(below) > 0 {
		return refuse(at.inside + "/" + below[0])
	}
	isOwn := !c.isShared(source, from)
	if from.nameless {
		from.Place = writes.Place{Dir: -1, Info: from.Info}
	}
	return c.change(&writes.Change{Op: writes.Link}, &at, &from, func() error {
		err := c.linkFile(source.file, target)
		if err == nil && isOwn {
			c.rememberLink(from.Info)
		}
		return err
	})
}

func (c *call) linkFile(file fsat.Dir, target found) error {
	return unix.Linkat(int(c.ownFDs), strconv.Itoa(int(file)), int(target.dir), target.spelled(), unix.AT_SYMLINK_FOLLOW)
}

// ownLinks remembers the files that have no name but those that the command gave them.
type ownLinks struct {
	// counts holds the number of names, of those with several.
	counts map[fileKey]uint32
	// single holds some that have one. A descriptor may be of a name that they have lost, or from before they had one.
	single map[fileKey]bool
}

func (o *ownLinks) set(key fileKey, names uint32) {
	if o.counts == nil {
		o.counts, o.single = map[fileKey]uint32{}, map[fileKey]bool{}
	}
	delete(o.counts, key)
	delete(o.single, key)
	if len(o.single) == maxSingle {
		clear(o.single)
	}
	if names == 1 {
		o.single[key] = true
	} else if names > 1 && len(o.counts) < maxLinked {
		o.counts[key] = names
	}
}

func (o *ownLinks) count(key fileKey) uint32 {
	if o.single[key] {
		return 1
	}
	return o.counts[key]
}

// rememberLink counts one more name for a file that info describes without it.
func (b *Broker) rememberLink(info fsat.Info) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.links.set(keyOf(info), info.Links+1)
}

// forgetLink counts one name less for a file that info describes with it.
func (b *Broker) forgetLink(info fsat.Info) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if names := b.links.count(keyOf(info)); names > 0 {
		b.links.set(keyOf(info), names-1)
	}
}

// isShared reports whether a file in a root may have a name that the command did not give it.
func (c *call) isShared(f found, at place) bool {
	if at.rule.Area != plan.InRoot || !at.Info.IsRegular() || at.Info.Links == 0 || at.Info.Links == 1 && !at.nameless {
		return false
	}
	// A copy would part the name from what the caller is still writing, and it can change that file anyway.
	if c.isOpenForWriting(f) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return at.Info.Links > c.Broker.links.count(keyOf(at.Info))
}

// changeExisting is change for a file that exists. act gets the file, or the copy that has taken its name.
// empties says that the contents are about to go.
func (c *call) changeExisting(change *writes.Change, f found, at place, empties bool, act func(file fsat.Dir) error) error {
	change.Copies = c.isShared(f, at)
	switch {
	case change.Copies && (at.nameless || at.isSingleFile()):
		return &writes.Refusal{Path: at.inside, Rule: "it has a hard link elsewhere, and cannot be given a copy of its own"}
	case at.nameless && at.Info.Links > 0 && change.Op == writes.Open && !c.isOpenForWriting(f):
		// No gate or recorder could be told which name it is that changes.
		return &writes.Refusal{Path: at.inside, Rule: "this name of it has been removed, and it has another"}
	case at.nameless:
		at.rule.Area = plan.AboveRoot // no name of the user's changes
	}
	return c.change(change, &at, nil, func() (err error) {
		file := f.file
		if change.Copies {
			if file, err = c.unshare(change.Op, f.file, at, empties); err != nil {
				return err
			}
		}
		return act(file)
	})
}

// isSingleFile reports whether the place is a writable root by itself, which is a mount point.
func (p place) isSingleFile() bool {
	folder, _ := p.Dir.Stat("")
	return p.rule.Top || folder.MountID != p.Info.MountID
}

// unshare puts a copy of a file in its place, and returns that.
func (c *call) unshare(op writes.Op, file fsat.Dir, at place, empties bool) (fsat.Dir, error) {
	// The copy is the command's own, so the call would succeed on it whoever owns the original.
	if op == writes.Open || at.Info.UID != c.plan.Writes.HostUID {
		if err := unix.Faccessat2(int(file), "", unix.W_OK, unix.AT_EMPTY_PATH|unix.AT_EACCESS); err != nil {
			return -1, err
		}
	}
	spare := fsat.TempName(".cordon-copy-")
	copied, err := at.Dir.Create(spare, 0o600)
	if err != nil {
		return -1, err
	}
	defer func() { _ = copied.Close() }() // a failed write has shown by then, but on NFS
	var unread unix.Stat_t
	err = unix.Fstat(int(file), &unread)
	if err == nil && !empties {
		err = copyContents(copied, file, at.Info.Size)
	}
	handle := fsat.Dir(-1)
	if err == nil {
		copyMetadata(fsat.Dir(copied.Fd()), file, at.Info, unread.Atim)
		handle, err = c.keep(unix.Openat(int(c.ownFDs), strconv.Itoa(int(copied.Fd())), unix.O_PATH|unix.O_CLOEXEC, 0))
	}
	if err == nil {
		err = unix.Renameat(int(at.Dir), spare, int(at.Dir), at.Name)
	}
	if err != nil {
		return -1, errors.Join(err, unix.Unlinkat(int(at.Dir), spare, 0))
	}
	return handle, nil
}

func copyContents(target *os.File, file fsat.Dir, size int64) error {
	source, err := os.OpenFile(file.ProcPath(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errLeased
	} else if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return fsat.CopyContents(target, source, size)
}

// copyMetadata gives target what it can of the group, attributes, mode and times of source, which info describes.
func copyMetadata(target, source fsat.Dir, info fsat.Info, accessed unix.Timespec) {
	_ = unix.Fchown(int(target), -1, info.GID)
	buffer := make([]byte, maxValue)
	size, _ := unix.Listxattr(source.ProcPath(), buffer)
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		if size, err := unix.Getxattr(source.ProcPath(), name, buffer); err == nil && !needsCapability(name) {
			_ = unix.Fsetxattr(int(target), name, buffer[:size], 0)
		}
	}
	perm := info.Perm()
	if !info.IsDir() {
		perm &^= unix.S_ISUID | unix.S_ISGID
	}
	_ = unix.Fchmod(int(target), perm)
	times := []unix.Timespec{accessed, unix.NsecToTimespec(info.Modified)}
	_ = unix.UtimesNanoAt(int(target), "", times, unix.AT_EMPTY_PATH)
}
