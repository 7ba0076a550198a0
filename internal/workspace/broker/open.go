package broker

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// openedFile is the outcome of an open.
type openedFile struct {
	// fd is the broker's descriptor, if given is set.
	fd    int
	given bool
	// created says that the file is new. truncate says that it is to be emptied once the caller has it.
	created, truncate bool
	// fifo says that fd is an O_PATH descriptor of a FIFO, whose open must wait for a reader.
	fifo bool
}

// unnamedFlag is the bit of O_TMPFILE that O_DIRECTORY lacks.
const unnamedFlag = unix.O_TMPFILE &^ unix.O_DIRECTORY

func (c *call) open() error {
	// The kernel takes a descriptor before it looks at the path. The broker mostly learns at the end that none is free.
	if c.flags&unix.O_TRUNC != 0 && !c.truncatesLater() && c.tableIsFull() {
		return errKernel
	}
	err := c.openPath()
	if _, failed := errors.AsType[unix.Errno](err); failed || err == nil && c.result.fifo {
		c.release()
		if c.tableIsFull() {
			c.dropResult()
			return errors.Join(errKernel, unix.EMFILE)
		}
	}
	return err
}

func (c *call) tableIsFull() bool { return c.thread != nil && c.thread.HasNoFreeDescriptor() }

func (c *call) dropResult() {
	if c.result.given {
		fsat.Dir(c.result.fd).Close()
	}
	c.result = openedFile{}
}

// truncatesLater reports whether ftruncate can stand in for O_TRUNC, once the caller has the descriptor.
func (c *call) truncatesLater() bool { return writesData(c.flags) && c.flags&unix.O_APPEND == 0 }

func (c *call) openPath() error {
	creates := c.flags&unix.O_CREAT != 0
	switch {
	case c.flags&writeFlags == 0, c.flags&unix.O_PATH != 0:
		return errKernel
	case creates && c.flags&unix.O_DIRECTORY != 0, c.at.unsafePath == "/dev/null":
		return errKernel
	case creates && strings.HasSuffix(c.at.unsafePath, "/"):
		return errKernel
	case c.flags&unnamedFlag != 0:
		return c.openUnnamed()
	}
	end := follow
	switch {
	case creates && c.flags&unix.O_EXCL != 0:
		end = entry
	case c.flags&unix.O_NOFOLLOW != 0:
		end = noFollow
	case creates:
		end = followToCreate
	}
	f, err := c.find(c.at, end)
	switch {
	case err != nil:
		return err
	case creates && f.slash:
		return errKernel // a link ends in one, and the call fails
	case f.file >= 0:
		return c.openExisting(f)
	case !creates:
		return unix.ENOENT
	}
	err = c.create(f)
	if errors.Is(err, unix.EEXIST) && end != entry {
		return errMoved
	}
	return err
}

func (c *call) create(f found) error {
	at, err := c.locateEntry(f)
	if err != nil {
		return err
	}
	if c.isTaken(&at) {
		return unix.EEXIST
	}
	change := writes.Change{Op: writes.Create, Flags: int(c.flags), Mode: c.fileMode(at)}
	return c.change(&change, &at, nil, func() error {
		// O_EXCL follows no link, and takes no file that another sandbox or the host has just put here.
		return c.openNew(f.dir, f.name, c.flags|unix.O_EXCL, change.Mode)
	})
}

// fileMode leaves out the setuid and setgid bits of the user's files. They do nothing in the sandbox, and would work on the host.
func (c *call) fileMode(at place) uint32 {
	if at.rule.Area == plan.InRoot || at.rule.Area == plan.Shared || at.onHost {
		return c.mode & 0o7777 &^ (unix.S_ISUID | unix.S_ISGID)
	}
	return c.mode & 0o7777
}

func (c *call) openNew(dir fsat.Dir, name string, flags, mode uint32) error {
	mode, lost := c.applyUmask(dir, mode)
	fd, err := openRetrying(dir, name, flags, mode)
	if err != nil {
		return err
	}
	if lost != 0 {
		_ = unix.Fchmod(fd, mode) // a file system with no modes has lost nothing
	}
	c.result = openedFile{fd: fd, given: true, created: flags&unix.O_CREAT != 0}
	return nil
}

func openRetrying(dir fsat.Dir, name string, flags, mode uint32) (int, error) {
	for {
		if fd, err := unix.Openat(int(dir), name, int(flags|unix.O_CLOEXEC|unix.O_NOCTTY), mode); err != unix.EINTR {
			return fd, err
		}
	}
}

// applyUmask returns the mode to ask for in dir, and the bits that the supervisor's own umask will wrongly take from it.
// Threads share their umask, so the broker cannot simply take on the caller's.
func (c *call) applyUmask(dir fsat.Dir, mode uint32) (masked, lost uint32) {
	umask := c.caller.Umask()
	if umask&mode == c.umask&mode {
		return mode, 0
	}
	if size, _ := unix.Getxattr(dir.ProcPath(), defaultACL, nil); size > 0 {
		return mode, 0 // which takes the place of any umask
	}
	return mode &^ umask, mode &^ umask & c.umask
}

// openUnnamed serves O_TMPFILE. The file is a change only when it is linked.
func (c *call) openUnnamed() error {
	if c.flags&unix.O_DIRECTORY == 0 || c.flags&unix.O_ACCMODE == unix.O_RDONLY {
		return errKernel // which refuses these flags
	}
	end := follow
	if c.flags&unix.O_NOFOLLOW != 0 {
		end = noFollow
	}
	f, err := c.findFile(c.at, end)
	if err != nil {
		return err
	}
	if !f.info.IsDir() {
		return unix.ENOTDIR
	}
	at, err := c.locateFile(f)
	switch {
	case err != nil:
		return err
	case at.rule.Area == plan.ReadOnly && c.plan.Writes.InPlace && c.opensForIoctl():
		return unix.EROFS // Landlock would let it make a file, though one that it can neither write nor link
	case !at.rule.Area.Brokered():
		return errKernel
	case at.Protected:
		return refuse(at.inside)
	}
	err = c.asOwner(at, func() error { return c.openNew(f.file, ".", c.flags, c.fileMode(at)) })
	if err == nil && at.rule.Area == plan.Shared {
		info, _ := fsat.Dir(c.result.fd).Stat("") // it is open
		c.plan.Reads.Made.AddUnnamed(at.inside, info)
	}
	return err
}

func (c *call) openExisting(f found) error {
	switch {
	case f.info.IsDir():
		return unix.EISDIR
	case f.slash, c.flags&unix.O_DIRECTORY != 0:
		return unix.ENOTDIR
	case c.flags&unix.O_CREAT != 0 && c.isPlantedInSticky(f):
		return unix.EACCES
	case f.info.IsLink():
		return unix.ELOOP
	case f.info.Type() == unix.S_IFCHR, f.info.Type() == unix.S_IFBLK:
		return c.openDevice(f)
	case c.plan.Writes.InPlace && isOn(f.file, unix.PROC_SUPER_MAGIC):
		return errKernel // it has the supervisor's own memory, also where it is mounted in a root
	}
	at, err := c.locateFile(f)
	onlyReads := c.flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY
	switch {
	case err != nil:
		return err
	case !at.rule.Area.Brokered(), onlyReads && (at.Protected || !f.info.IsRegular()):
		return errKernel
	case onlyReads:
		return c.reopen(f.file, c.flags)
	case f.info.IsRegular():
		return c.openRegular(f, at)
	case at.Protected:
		return refuse(at.inside)
	}
	return c.openSpecial(f.file)
}

// isPlantedInSticky applies fs.protected_regular and fs.protected_fifos, which keep O_CREAT from taking
// a file that another user has put in a shared folder. The broker's own open does not pass that folder.
func (c *call) isPlantedInSticky(f found) bool {
	if f.info.UID == c.plan.Writes.HostUID || f.dir < 0 {
		return false
	}
	folder, _ := f.dir.Stat("")
	if folder.Mode&unix.S_ISVTX == 0 || folder.UID == f.info.UID {
		return false
	}
	level := "1"
	if name, ok := map[uint32]string{unix.S_IFREG: "regular", unix.S_IFIFO: "fifos"}[f.info.Type()]; ok {
		setting, _ := os.ReadFile("/proc/sys/fs/protected_" + name) // if that fails, the usual level holds
		level = cmp.Or(strings.TrimSpace(string(setting)), level)
	}
	return folder.Mode&unix.S_IWOTH != 0 && level != "0" || folder.Mode&unix.S_IWGRP != 0 && level == "2"
}

func (c *call) openRegular(f found, at place) error {
	change := writes.Change{Op: writes.Open, Flags: int(c.flags)}
	empties := c.flags&unix.O_TRUNC != 0
	return c.changeExisting(&change, f, at, empties, func(file fsat.Dir) error {
		flags, later := c.flags, empties && c.truncatesLater()
		if later {
			flags &^= unix.O_TRUNC
		}
		if err := c.reopen(file, flags); err != nil {
			return err
		}
		c.result.truncate = later
		// A write would clear these bits, but one through mmap does not.
		if perm := at.Info.Perm(); at.rule.Area == plan.InRoot && isSetID(perm) {
			_ = unix.Fchmod(c.result.fd, perm&^(unix.S_ISUID|unix.S_ISGID)) // only the owner may
		}
		return nil
	})
}

func isSetID(perm uint32) bool {
	return perm&unix.S_ISUID != 0 || perm&unix.S_ISGID != 0 && perm&unix.S_IXGRP != 0
}

// reopenFlags are the flags of an open that mean nothing once the file is found.
const reopenFlags = unix.O_CREAT | unix.O_EXCL | unix.O_NOFOLLOW

// reopen opens the very file that was judged, by its descriptor. It never waits, since the mount is locked.
func (c *call) reopen(file fsat.Dir, flags uint32) error {
	fd, err := openRetrying(c.ownFDs, strconv.Itoa(int(file)), flags&^reopenFlags|unix.O_NONBLOCK, 0)
	waits := flags&unix.O_NONBLOCK == 0
	if err == unix.EWOULDBLOCK && waits {
		return errLeased
	} else if err != nil {
		return err
	}
	if waits {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, int(flags)) // the open has allowed these
	}
	c.result = openedFile{fd: fd, given: true}
	return nil
}

// give ends an open that has succeeded.
func (c *call) give() {
	file := c.result
	number, err := c.thread.Install(file.fd, c.flags&unix.O_CLOEXEC != 0)
	if err == nil && file.truncate {
		err = unix.Ftruncate(file.fd, 0)
	}
	if err != nil && file.created {
		c.removeCreated()
	}
	// Before the caller goes on: while this copy is open, the file cannot be executed, and its locks stay.
	fsat.Dir(file.fd).Close()
	if err != nil {
		c.thread.Fail(errnoOf(err))
	} else {
		c.thread.Return(number)
	}
}

// removeCreated takes back a file that the caller could not be given. Its next try may be with O_EXCL.
func (c *call) removeCreated() {
	defer c.release()
	created, _ := fsat.Dir(c.result.fd).Stat("")
	f, err := c.find(c.at, follow)
	if err != nil || f.dir < 0 {
		return
	}
	if at, err := c.locateEntry(f); err == nil && sameFile(at.Info, created) && at.Info.Size == 0 {
		_ = c.remove(&at, at.Name, 0) // the caller learns of the first failure
	}
}
