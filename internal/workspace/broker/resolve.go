package broker

import (
	"cmp"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// found is where a path leads. Its descriptors last until the call ends.
type found struct {
	// dir holds name. It is -1 if the file was reached by a descriptor.
	dir  fsat.Dir
	name string
	// slash says that the path ends in one.
	slash bool
	// file is -1 if the name is free, or was not looked up.
	file fsat.Dir
	info fsat.Info
	// held says that file is a copy of one of the caller's descriptors. Any other is O_PATH.
	held bool
	// number is that descriptor's.
	number int32
}

// spelled returns the name with its slash, which some calls refuse.
func (f found) spelled() string {
	if f.slash {
		return f.name + "/"
	}
	return f.name
}

// isDots reports whether the path ends in no entry of a folder. Each call that changes an entry fails on that.
func (f found) isDots() bool { return f.name == "." || f.name == ".." }

// flagsOf returns those with which the caller has a file open, or 0.
func (c *call) flagsOf(f found) uint32 {
	if !f.held {
		return 0
	}
	if !c.thread.ByLink {
		flags, _ := unix.FcntlInt(uintptr(f.file), unix.F_GETFL, 0) // it is open
		return uint32(flags)
	}
	if flags, ok := c.thread.DescriptorFlags(f.number, f.info.MountID, f.info.Inode); ok {
		return flags
	}
	return 0
}

func (c *call) isOpenForWriting(f found) bool { return writesData(c.flagsOf(f)) }

// last says what to do with the last name of a path.
type last uint8

const (
	// entry does not look it up.
	entry last = iota
	noFollow
	// onTheWay is follow for a name that more of the path comes after.
	onTheWay
	follow
	// followToCreate follows links, and stops at a name with a slash after it, which no file can be given.
	followToCreate
)

// resolveCached is RESOLVE_CACHED, which asks for speed alone.
const resolveCached = 0x20

// maxLinks is the kernel's own bound.
const maxLinks = 40

// errElsewhere is a path through /proc that leads out of the sandbox's mounts, or that the broker cannot follow.
var errElsewhere = errors.New("the path leads out of the sandbox's mounts")

// keep has the call close a descriptor when it ends.
func (c *call) keep(fd int, err error) (fsat.Dir, error) {
	if err != nil {
		return -1, err
	}
	c.opened = append(c.opened, fd)
	return fsat.Dir(fd), nil
}

// find resolves an operand as the caller would. The kernel cannot be left to do that here: it would start an absolute
// link at the host's root, and take /proc/self for the supervisor. So it is given only paths with no link in them.
func (c *call) find(op operand, end last) (found, error) {
	c.links = 0
	if op.unreadable != nil {
		return found{}, op.unreadable
	}
	isEmpty := op.unsafePath == ""
	if isEmpty && !op.byFD && (c.flags&unix.AT_EMPTY_PATH == 0 || c.kind == open || end == entry) {
		return found{}, unix.ENOENT
	}
	start, err := c.root, error(nil)
	switch {
	case strings.HasPrefix(op.unsafePath, "/") && c.resolve&unix.RESOLVE_BENEATH != 0:
		err = unix.EXDEV
	case strings.HasPrefix(op.unsafePath, "/") && !c.isScoped():
	case op.dir == unix.AT_FDCWD && !op.byFD:
		start, err = c.keep(c.thread.OpenLink("cwd"))
	default:
		start, err = c.keep(c.thread.Descriptor(op.dir))
	}
	if err != nil {
		return found{}, err
	}
	if isEmpty {
		return describe(found{dir: -1, file: start, held: op.dir != unix.AT_FDCWD, number: op.dir})
	}
	return c.walk(start, op.unsafePath, end)
}

// isScoped reports whether openat2 confines the path to its first folder. The kernel can then follow the links.
func (c *call) isScoped() bool { return c.resolve&(unix.RESOLVE_BENEATH|unix.RESOLVE_IN_ROOT) != 0 }

func describe(f found) (_ found, err error) {
	f.info, err = f.file.Stat("")
	return f, err
}

// walk resolves a path that starts at start, unless it is absolute.
func (c *call) walk(start fsat.Dir, path string, end last) (found, error) {
	if strings.HasPrefix(path, "/") && !c.isScoped() {
		if f, own, err := c.walkOwnLink(path, end); own {
			return f, err
		}
		start, path = c.root, cmp.Or(strings.TrimLeft(path, "/"), ".")
	}
	trimmed := strings.TrimRight(path, "/")
	cut := strings.LastIndexByte(trimmed, '/') + 1
	f := found{dir: start, name: trimmed[cut:], slash: len(trimmed) < len(path), file: -1}
	folder := trimmed[:cut]
	if f.name == "" || f.isDots() && c.isScoped() { // only the kernel knows where these lead in a scope
		folder, f.name = path, "."
	}
	var err error
	if folder != "" {
		if f.dir, err = c.walkFolder(start, folder); err != nil {
			return f, err
		}
	}
	if c.visit != nil {
		c.visit(f.dir)
	}
	if end == entry || end == followToCreate && f.slash {
		return f, nil
	}
	follows := end != noFollow || f.slash
	f.file, err = c.lookup(f.dir, f.name, unix.O_NOFOLLOW, 0)
	switch {
	case err == unix.ENOENT:
		return f, nil
	case err == unix.EACCES && c.listsOwnDescriptors(f.dir):
		return c.walkClosedList(f, follows)
	case err != nil:
		return f, err
	}
	if f, err = describe(f); err != nil || !f.info.IsLink() || !follows {
		return f, err
	}
	if end == noFollow {
		end = follow
	}
	return c.walkLink(start, folder, f, end)
}

// checkSearch fails as the kernel does before it turns to the last name of a path, which entry leaves out.
func (c *call) checkSearch(f found) error {
	_, err := f.dir.Stat(".")
	if errors.Is(err, unix.EACCES) && c.listsOwnDescriptors(f.dir) {
		return nil
	}
	return err
}

func (c *call) lookup(dir fsat.Dir, path string, flags, resolve uint64) (fsat.Dir, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: resolve | c.resolve&unix.RESOLVE_NO_XDEV}
	for {
		if fd, err := unix.Openat2(int(dir), path, &how); err != unix.EINTR {
			return c.keep(fd, err)
		}
	}
}

// walkFolder opens a folder: with one call if there is no link on the way, and otherwise name by name.
func (c *call) walkFolder(start fsat.Dir, path string) (fsat.Dir, error) {
	if c.isScoped() {
		return c.lookup(start, path, unix.O_DIRECTORY, c.resolve&^resolveCached)
	}
	if c.visit == nil {
		dir, err := c.lookup(start, path, unix.O_DIRECTORY, unix.RESOLVE_NO_SYMLINKS)
		if err != unix.ELOOP && err != unix.EACCES { // see walkClosedList
			return dir, err
		}
	}
	kept := len(c.opened)
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		f, err := c.walk(start, name, onTheWay)
		switch {
		case err != nil:
			return -1, err
		case f.file < 0:
			return -1, unix.ENOENT
		case !f.info.IsDir():
			return -1, unix.ENOTDIR
		}
		start = f.file
		c.closeSince(kept, start)
	}
	return start, nil
}

// closeSince closes what was opened after the first kept descriptors, but for one. A path can have 2,000 names.
func (c *call) closeSince(kept int, spared fsat.Dir) {
	opened := c.opened[kept:]
	c.opened = c.opened[:kept]
	for _, fd := range opened {
		if fd == int(spared) {
			c.opened = append(c.opened, fd)
		} else {
			fsat.Dir(fd).Close()
		}
	}
}

// walkLink follows the link that folder, from start, holds.
func (c *call) walkLink(start fsat.Dir, folder string, link found, end last) (found, error) {
	const noSymlinks = 0x2000 // ST_NOSYMFOLLOW
	c.links++
	if c.links > maxLinks {
		return link, unix.ELOOP
	}
	if end != onTheWay && link.info.UID != c.plan.Writes.HostUID {
		// The kernel applies fs.protected_symlinks before it finds that it is to follow none.
		if _, err := c.lookup(link.dir, link.name, 0, unix.RESOLVE_NO_SYMLINKS); err == unix.EACCES {
			return link, err
		}
	}
	var system unix.Statfs_t
	if err := unix.Fstatfs(int(link.file), &system); err != nil {
		return link, err
	}
	if c.resolve&unix.RESOLVE_NO_SYMLINKS != 0 || system.Flags&noSymlinks != 0 {
		return link, unix.ELOOP
	}
	var text string
	var err error
	if system.Type != unix.PROC_SUPER_MAGIC {
		text, err = link.file.Readlink("")
	} else if text, err = c.readProcLink(link); text == "" && err == nil {
		return c.jump(link)
	}
	if err != nil {
		return link, err
	}
	if link.slash && !strings.HasSuffix(text, "/") {
		text += "/"
	}
	switch isAbsolute := strings.HasPrefix(text, "/"); {
	case isAbsolute && c.resolve&unix.RESOLVE_NO_XDEV != 0 && !c.isScoped():
		if root, _ := c.root.Stat(""); root.MountID != link.info.MountID {
			return link, unix.EXDEV
		}
	case !c.isScoped():
		start = link.dir
	case !isAbsolute:
		text = withSingleSlashes(folder) + text // which fails if the two together are longer than a path may be
	}
	return c.walk(start, text, end)
}

func withSingleSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// findFile resolves an operand that must exist.
func (c *call) findFile(op operand, end last) (found, error) {
	f, err := c.find(op, end)
	switch {
	case err != nil:
		return f, err
	case f.file < 0:
		return f, unix.ENOENT
	case f.slash && !f.info.IsDir():
		return f, unix.ENOTDIR
	}
	return f, nil
}
