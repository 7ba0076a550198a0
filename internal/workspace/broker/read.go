package broker

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/seccomp"
)

// Under the landlock engine the broker sees opens for reading too; see plan.Reads. It makes those that Landlock would
// wrongly refuse. Where Landlock covers a hidden file it makes them all, and so must refuse all that Landlock would.

// readTraps adds to the traps on opens that can change something. A signal can fail a trapped call with EINTR, and a
// shell then takes a glob for one with no match, so listings are left to Landlock if it can decide them.
func (s *Server) readTraps() (list []seccomp.Trap) {
	if !s.plan.Reads.Brokered {
		return nil
	}
	spared := uint32(unix.O_PATH | unix.O_DIRECTORY)
	if s.plan.Reads.Listings {
		spared = unix.O_PATH
	}
	for _, trap := range traps(func(f *form) bool { return f.kind == open }, false, false) {
		if trap.Bits != 0 && !trap.Compat { // the landlock engine runs no 32-bit program
			list = append(list, seccomp.Trap{Number: trap.Number, Arg: trap.Arg, Lacks: spared})
		}
	}
	return list
}

// readsExisting reports whether an open could give the contents of a file with no right to write it.
func (r *request) readsExisting() bool {
	const onlyNew = unix.O_CREAT | unix.O_EXCL
	return r.kind == open && r.flags&(unix.O_ACCMODE|unix.O_PATH|unnamedFlag) == unix.O_RDONLY && r.flags&onlyNew != onlyNew
}

// openOrRead is open where reads are brokered.
func (c *call) openOrRead() error {
	if !c.readsExisting() {
		return c.open()
	}
	if c.flags&(unix.O_CREAT|unix.O_TRUNC) != 0 {
		if err := c.open(); err != errKernel && err != errElsewhere {
			return err
		}
	}
	f, path, err := c.findToRead()
	if err == nil {
		err = c.checkKind(f)
	}
	isFound := err == nil
	switch {
	case isFound && f.file < 0:
		err = c.createToRead(f)
	case isFound:
		err = c.openToRead(f, path)
	}
	switch {
	case !c.mayContinue() && err == errElsewhere:
		return unix.EACCES
	case c.mayContinue() && c.thread != nil && (!isFound || errors.Is(err, unix.EACCES)):
		return errKernel // which also knows the rules on the command's streams
	}
	return err
}

// checkKind fails if the flags ask for another kind of file than was found.
func (c *call) checkKind(f found) error {
	creates := c.flags&unix.O_CREAT != 0
	switch {
	case creates && (f.slash || f.info.IsDir()):
		return unix.EISDIR
	case f.file < 0 && creates:
		return nil
	case f.file < 0:
		return unix.ENOENT
	case f.info.IsLink() && c.flags&unix.O_DIRECTORY == 0:
		return unix.ELOOP
	case !f.info.IsDir() && (f.slash || c.flags&unix.O_DIRECTORY != 0):
		return unix.ENOTDIR
	case f.info.IsRegular() && c.flags&unix.O_TRUNC != 0:
		return errKernel // open has found that it may not be written
	}
	return nil
}

func (c *call) openToRead(f found, path string) error {
	if f.info.Type() == unix.S_IFCHR && c.isOwnTerminal(f) {
		return c.reopen(f.file, c.flags)
	}
	rule := c.decideRead(path, f.info)
	if !rule.NeedsBroker && c.thread != nil && c.mayContinue() {
		return errKernel
	}
	switch {
	case f.info.Type() == unix.S_IFCHR && unix.Major(f.info.Device) == ownTerminalMajor:
		return c.openOwnTerminal(f, rule)
	case !c.mayRead(f, path, rule) && !c.isOpenForReading(f):
		return unix.EACCES
	case rule.IsCopy() && c.mountOf(f.file, f.info.MountID).ours:
		return c.openCopy(f, path, rule)
	case f.info.Type() == unix.S_IFIFO && c.flags&unix.O_NONBLOCK == 0 && !isOn(f.file, unix.PIPEFS_MAGIC):
		fd, err := unix.Openat(int(c.ownFDs), strconv.Itoa(int(f.file)), unix.O_PATH|unix.O_CLOEXEC, 0)
		c.result = openedFile{fd: fd, given: err == nil, fifo: true}
		return err
	}
	return c.reopen(f.file, c.flags)
}

// findToRead resolves the call's path, and says what the plan calls the file that is there.
func (c *call) findToRead() (f found, path string, err error) {
	end, flags := follow, uint64(0)
	switch {
	case c.flags&unix.O_CREAT != 0 && (c.flags&unix.O_NOFOLLOW == 0 || strings.HasSuffix(c.at.unsafePath, "/")):
		end = followToCreate
	case c.flags&unix.O_NOFOLLOW != 0:
		end, flags = noFollow, unix.O_NOFOLLOW
	}
	// The broker has the caller's root, so the kernel can follow links for it, as long as none is in /proc.
	spelled := c.at.unsafePath
	if strings.HasPrefix(spelled, "/") && !strings.HasPrefix(spelled, "/proc/") && c.resolve == 0 && end != followToCreate {
		if file, err := c.lookup(c.root, spelled, flags, unix.RESOLVE_NO_MAGICLINKS); err == nil {
			if path, err = c.pathToRead(file); err == nil && !strings.HasPrefix(path, "/proc/") {
				f, err = describe(found{dir: -1, file: file})
				return f, path, err
			}
		}
	}
	if f, err = c.find(c.at, end); err != nil || f.file < 0 {
		return f, "", err
	}
	if path, err = c.pathToRead(f.file); err == unix.ENAMETOOLONG && f.dir >= 0 {
		path, err = c.pathToRead(f.dir)
		path += "/" + f.name
	}
	return f, path, err
}

// pathToRead follows a root that the host has moved only where Landlock does not keep the hidden paths closed.
func (c *call) pathToRead(file fsat.Dir) (string, error) {
	if c.plan.Reads.Unchecked() {
		path, err := c.pathOf(file, &mount{})
		if _, isRefusal := errors.AsType[*writes.Refusal](err); isRefusal { // which would be reported as a write's
			return "", unix.EACCES
		}
		return path, err
	}
	path, err := c.readPath(file)
	if err == unix.ENAMETOOLONG {
		return c.longPath(file)
	}
	return path, err
}

// decideRead allows for a file that has lost its name, which the kernel's path does not tell from a name that ends so.
func (c *call) decideRead(path string, info fsat.Info) plan.ReadRule {
	former, isMarked := strings.CutSuffix(path, removedSuffix)
	rule := c.plan.DecideRead(former, info)
	if isMarked && rule.Allowed && !rule.IsCopy() {
		if named, _ := fsat.Host.Stat(path); sameFile(named, info) {
			return c.plan.DecideRead(path, info)
		}
	}
	return rule
}

// createToRead serves an open for reading that has found its name free, as flock(1) makes its locks.
func (c *call) createToRead(f found) error {
	if c.mayContinue() {
		return errKernel
	}
	if c.flags&unix.O_DIRECTORY != 0 {
		return unix.EINVAL
	}
	at, err := c.locateName(f)
	if err != nil {
		return err
	}
	if at.rule.Area != plan.Direct && at.rule.Area != plan.PrivateDirect {
		return unix.EACCES
	}
	if err = c.openNew(f.dir, f.name, c.flags|unix.O_EXCL, c.mode&0o777); errors.Is(err, unix.EEXIST) {
		return errMoved
	}
	return err
}

// mayRead adds to the plan's rule what a path does not tell.
func (c *call) mayRead(f found, path string, rule plan.ReadRule) bool {
	// The files of a process have no size. Where procfs is mounted a second time, it stays closed.
	inProc := fsat.Within(path, "/proc")
	if (inProc || f.info.Size == 0) && isOn(f.file, unix.PROC_SUPER_MAGIC) {
		return rule.Allowed && inProc && c.mayReadInProc(f, path)
	}
	if !c.mountOf(f.file, f.info.MountID).ours {
		return f.held && hasNoName(f)
	}
	return rule.Allowed
}

// isOpenForReading reports whether the caller has named a descriptor of its own, by which it can read the file already.
func (c *call) isOpenForReading(f found) bool {
	if !f.held {
		return false
	}
	flags, ok := c.thread.DescriptorFlags(f.number, f.info.MountID, f.info.Inode)
	mode := flags & (unix.O_ACCMODE | unix.O_PATH)
	return ok && (mode == unix.O_RDONLY || mode == unix.O_RDWR)
}

var errNoFile = errors.New("it is neither a regular file nor a folder")

// Open opens a regular file or a folder for an agent's file tools to read, as the command could.
// The path holds no link. The caller closes the file.
func (s *Server) Open(path string) (fd int, err error) {
	err = s.ownCall(func(c *call) error {
		// Opening a device can be an act.
		if info, err := fsat.Host.Stat(path); err == nil && !info.IsRegular() && !info.IsDir() {
			return errNoFile
		}
		err := c.performAt(request{kind: open, flags: unix.O_RDONLY | unix.O_NONBLOCK}, path)
		fd = c.result.fd
		return err
	})
	if err != nil {
		return -1, err
	}
	if info, err := fsat.Dir(fd).Stat(""); !info.IsRegular() && !info.IsDir() {
		fsat.Dir(fd).Close()
		return -1, cmp.Or(err, errNoFile)
	}
	return fd, nil
}
