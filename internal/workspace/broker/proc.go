package broker

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
)

// readProcLink returns what a link in /proc means to the caller, or "" for a magic link, which has no text.
func (c *call) readProcLink(link found) (string, error) {
	const procRootInode = 1
	if folder, err := link.dir.Stat(""); err != nil || folder.Inode != procRootInode {
		return "", err
	}
	pid, tid := c.thread.OwnIDs()
	switch link.name {
	case "self":
		return pid + "/.", nil
	case "thread-self":
		return pid + "/task/" + tid, nil
	}
	return link.file.Readlink("")
}

// jump follows a magic link of any process. The supervisor may follow init's, which the command may not, so it goes
// only to the sandbox's own mounts, and no failure tells what lay there.
func (c *call) jump(link found) (found, error) {
	switch {
	case c.resolve&(unix.RESOLVE_NO_MAGICLINKS|unix.RESOLVE_NO_SYMLINKS) != 0:
		return link, unix.ELOOP
	case c.isScoped(), c.resolve&unix.RESOLVE_NO_XDEV != 0:
		return link, unix.EXDEV
	case c.listsOwnDescriptors(link.dir):
		return c.ownDescriptor(link.name, link.slash)
	case c.plan.Writes.InPlace && !c.isOfSandbox(link.dir):
		return link, errElsewhere
	}
	file, err := c.lookup(link.dir, link.name, 0, 0)
	if err != nil {
		return link, errElsewhere
	}
	f, err := describe(found{dir: -1, file: file, slash: link.slash})
	if err != nil || !c.mountOf(file, f.info.MountID).ours {
		return link, errElsewhere
	}
	return f, nil
}

// listsOwnDescriptors reports whether dir is the caller's fd folder in /proc.
func (c *call) listsOwnDescriptors(dir fsat.Dir) bool {
	path, _ := c.readPath(dir)
	if c.thread == nil || !strings.HasPrefix(path, "/proc/") || !strings.HasSuffix(path, "/fd") {
		return false
	}
	pid, tid := c.thread.OwnIDs()
	return path == "/proc/"+pid+"/fd" || path == "/proc/"+pid+"/task/"+tid+"/fd"
}

// walkClosedList looks a name up in the fd folder of a caller that is not dumpable, which only it may search.
func (c *call) walkClosedList(f found, follows bool) (found, error) {
	if f.name == "." {
		return describe(found{dir: -1, file: f.dir})
	}
	if _, err := c.ownDescriptor(f.name, false); err != nil && f.name != ".." {
		return f, err
	}
	if f.name == ".." || !follows {
		return f, errElsewhere
	}
	return c.jump(f)
}

// ownDescriptor returns the caller's descriptor with that name in /proc.
// Unlike a magic link, it may lead to a pipe, or to a file of the host's that the caller was given.
func (c *call) ownDescriptor(name string, slash bool) (found, error) {
	number, err := strconv.ParseUint(name, 10, 31)
	if err != nil || strconv.FormatUint(number, 10) != name {
		return found{}, unix.ENOENT
	}
	file, err := c.keep(c.thread.Descriptor(int32(number)))
	if err == unix.EBADF {
		err = unix.ENOENT
	}
	if err != nil {
		return found{}, err
	}
	f, err := describe(found{dir: -1, file: file, held: true, number: int32(number)})
	f = c.insideCopy(f)
	f.slash = slash
	return f, err
}

// ownFolders are the usual names for the caller's descriptors.
var ownFolders = []string{"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"}

// walkOwnLink is the quick way for a path that begins with one of ownFolders, and reports whether it has taken it.
func (c *call) walkOwnLink(path string, end last) (f found, own bool, err error) {
	for _, folder := range ownFolders {
		after, isOwn := strings.CutPrefix(path, folder)
		name, rest, below := strings.Cut(after, "/")
		rest = strings.TrimLeft(rest, "/")
		isNumber := name != "" && strings.Trim(name, "0123456789") == ""
		if !isOwn || !isNumber || c.resolve != 0 || c.visit != nil || rest == "" && (below || end <= noFollow) {
			continue
		}
		c.links += 2
		f, err = c.ownDescriptor(name, false)
		if err == nil && below {
			f, err = c.walk(f.file, rest, end)
		}
		return f, true, err
	}
	return f, false, nil
}

// insideCopy finds a stream that the caller of cordon opened in a writable root, as in 2>log, on the sandbox's own mount.
// It returns any other file as it is.
func (c *call) insideCopy(f found) found {
	if !f.info.IsRegular() || c.mountOf(f.file, f.info.MountID).ours {
		return f
	}
	path, err := c.readPath(f.file)
	if err != nil || c.plan.DecideWrite(path).Area != plan.InRoot {
		return f
	}
	file, info, err := c.openInside(path)
	if _, err := c.keep(int(file), err); err != nil {
		return f
	}
	var given, inside unix.Stat_t
	if unix.Fstat(int(f.file), &given) != nil || unix.Fstat(int(file), &inside) != nil || given.Dev != inside.Dev || given.Ino != inside.Ino {
		return f
	}
	return found{dir: -1, file: file, info: info}
}
