//go:build e2e

package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// arguments are those of the call that is being put together.
type arguments struct {
	args []uintptr
	// words are how they are printed.
	words []string
	// dir and path are the last that were chosen, and socket is a new one, or -1.
	dir, socket, atFlags int
	path, attribute      string
	// setsTimes says that both times are given.
	setsTimes bool
}

// add chooses the next argument, or a few that belong together.
func (s *sequence) add(name string) {
	switch name {
	case "dir":
		s.dir = pick(s, unix.AT_FDCWD, unix.AT_FDCWD, firstSlot, firstSlot, s.anyDescriptor())
		s.number("%d", s.dir)
	case "fd":
		s.number("%d", max(s.anyDescriptor(), -1)) // some kernels take AT_FDCWD for the folder, by mistake
	case "path":
		s.path = s.anyPath()
		s.pointer(brief(s.path), []byte(s.path+"\x00"))
	case "new-path":
		s.path = s.newPath()
		s.pointer(brief(s.path), []byte(s.path+"\x00"))
	case "open-flags":
		s.number("%#o", s.openFlags()|s.rarely(1<<29))
	case "how":
		s.addHow()
	case "mode":
		s.number("%#o", s.mode()|s.rarely(unix.S_IFDIR|1<<20))
	case "folder-mode":
		s.number("%#o", pick(s, 0o777, 0o755, 0o7777, s.mode()))
	case "node":
		s.number("%#o", s.mode()|pick(s, 0, unix.S_IFREG, unix.S_IFIFO, unix.S_IFIFO, unix.S_IFSOCK,
			pick(s, unix.S_IFCHR, unix.S_IFBLK, unix.S_IFDIR, unix.S_IFLNK)))
		s.number("%#x", pick(s, 0, 0x103))
	case "at-flags":
		s.atFlags = s.some(3, unix.AT_SYMLINK_NOFOLLOW, unix.AT_EMPTY_PATH) | s.rarely(unix.AT_REMOVEDIR)
		s.number("%#x", s.atFlags)
	case "link-flags":
		flags := s.some(2, unix.AT_SYMLINK_FOLLOW) | s.rarely(unix.AT_SYMLINK_NOFOLLOW)
		if kernel >= 610 { // before that it takes a capability
			flags |= s.some(3, unix.AT_EMPTY_PATH)
		}
		s.number("%#x", flags)
	case "unlink-flags":
		s.number("%#x", s.some(2, unix.AT_REMOVEDIR)|s.rarely(unix.AT_EMPTY_PATH))
	case "rename-flags":
		s.number("%#x", pick(s, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE, unix.RENAME_EXCHANGE, s.IntN(9)))
	case "length":
		s.number("%d", pick(s, 0, 0, 1, 7, 5000, -1))
	case "high-length":
		s.number("%d", pick(s, 0, 0, 0, 1, -1))
	case "uid":
		s.number("%d", pick(s, -1, -1, unix.Getuid(), unix.Getuid(), pick(s, 0, 77, 0xffff)))
	case "gid":
		s.number("%d", pick(s, -1, -1, unix.Getgid(), unix.Getgid(), pick(s, 0, 77, 0xffff)))
	case "seconds", "timevals", "timespecs", "timespecs64":
		s.addTimes(name)
	case "attribute":
		s.attribute = pick(s, "user.a", "user.a", "user.a", "user.b", accessACL, defaultACL, defaultACL,
			pick(s, "", "user.", "other.a", "trusted.a", securityAttribute(), "user."+strings.Repeat("n", 250+s.IntN(2))))
		s.pointer(brief(s.attribute), []byte(s.attribute+"\x00"))
	case "value", "value-args":
		s.addValue(name == "value-args")
	case "socket":
		s.addSocket()
	case "address":
		s.path = s.newPath()
		address := append([]byte{byte(unix.AF_UNIX + s.rarely(1)), 0}, s.path+pick(s, "", "\x00", "\x00junk")...)
		if s.path == "" { // an abstract name could be taken
			address = address[:2]
		}
		s.pointer(brief(string(address)), address)
		s.number("%d", len(address))
	case "socketcall":
		const bind = 2
		s.args = []uintptr{bind, s.put(pack(4, int64(s.args[0]), int64(s.args[1]), int64(s.args[2])))}
	default:
		panic(name)
	}
}

func (s *sequence) number(format string, n int) {
	s.args, s.words = append(s.args, uintptr(n)), append(s.words, fmt.Sprintf(format, n))
}

// pointer adds the address of data, or now and then a bad one.
func (s *sequence) pointer(word string, data []byte) {
	address := s.put(data)
	switch s.IntN(120) {
	case 0:
		address, word = 0, "NULL"
	case 1:
		address, word = s.unmapped(), "UNMAPPED"
	case 2:
		address, word = s.unmapped()-1, "CUT SHORT"
	}
	s.args, s.words = append(s.args, address), append(s.words, word)
}

// some returns each flag with a chance of one in n.
func (s *sequence) some(n int, flags ...int) (set int) {
	for _, flag := range flags {
		if s.oneIn(n) {
			set |= flag
		}
	}
	return set
}

func (s *sequence) rarely(flag int) int { return s.some(30, flag) }

func (s *sequence) anyDescriptor() int {
	if s.oneIn(15) {
		return pick(s, -1, 99, unix.AT_FDCWD)
	}
	return firstSlot + s.IntN(slots)
}

// mode has no setuid or setgid bit, which the broker leaves out.
func (s *sequence) mode() int {
	return pick(s, 0o777, 0o777, 0o755, 0o755, 0o700, 0o1777, 0o666, s.IntN(0o2000))
}

func (s *sequence) anyName() string {
	if s.oneIn(8) {
		return pick(s, ".", ".", "..", "loop", "shut", "theirs", "a (deleted)", "\xff\n",
			strings.Repeat("n", 255), strings.Repeat("n", 256))
	}
	return pick(s, "a", "a", "b", "c", "d", "e", "f", "l", "m", "p")
}

func (s *sequence) anyPath() string {
	path := s.anyName()
	for s.oneIn(4) {
		path = pick(s, "d", "d", "e", "m", "theirs", s.anyName(), s.anyName()) + pick(s, "/", "/", "/", "//", "/./") + path
	}
	if s.oneIn(12) {
		path += pick(s, "/", "/", "//", "/.")
	}
	descriptors := pick(s, "/proc/self/fd/", "/proc/self/fd/", "/dev/fd/", "/proc/thread-self/fd/", "/proc/self//fd/./")
	switch s.IntN(40) {
	case 0, 1, 2:
		return s.home + "/" + path
	case 3, 4, 5:
		return fmt.Sprint(descriptors, s.anyDescriptor(), pick(s, "", "", "", "", "/"))
	case 6, 7:
		return fmt.Sprint(descriptors, pick(s, firstSlot, s.anyDescriptor()), "/", path)
	case 8:
		return pick(s, "/proc/self/cwd/", "/proc/thread-self/cwd/", "/proc/self/root"+s.home+"/") + path
	case 9:
		return pick(s, s.readOnly+"/", s.readOnly+"/", cmp.Or(ownRoot, "/")) + path
	case 10, 11:
		return ""
	case 12:
		start := pick(s, ".", s.home)
		return start + strings.Repeat("/", unix.PathMax-s.IntN(3)-len(start)-len(path)) + path
	}
	return path
}

// newPath is more often free.
func (s *sequence) newPath() string {
	if s.oneIn(2) {
		return s.anyPath()
	}
	return pick(s, "", "", "d/", "e/", "m/") + pick(s, "b", "c", "f", "g", "h", "i")
}

// isFIFO reports whether an open of the last path could wait.
func (s *sequence) isFIFO() bool {
	var info unix.Stat_t
	return unix.Fstatat(s.dir, s.path, &info, 0) == nil && info.Mode&unix.S_IFMT == unix.S_IFIFO
}

func (s *sequence) openFlags() int {
	flags := pick(s, unix.O_WRONLY, unix.O_WRONLY, unix.O_RDWR, unix.O_RDWR, unix.O_RDONLY, s.IntN(4)) |
		s.some(2, unix.O_CREAT, unix.O_CLOEXEC) | s.some(5, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW) |
		s.some(25, unix.O_DIRECTORY, unix.O_PATH, unix.O_NONBLOCK, unix.O_NOATIME, unix.O_DIRECT, unix.O_ASYNC,
			unix.O_NOCTTY, unix.O_TMPFILE&^unix.O_DIRECTORY) | s.some(100, unix.O_DSYNC)
	if s.oneIn(8) {
		flags = flags&^unix.O_CREAT | unix.O_TMPFILE
	}
	if s.isFIFO() {
		flags |= unix.O_NONBLOCK
	}
	if noIoctlOpens && flags&unix.O_ACCMODE == unix.O_ACCMODE {
		flags &^= unix.O_WRONLY
	}
	if access := flags & unix.O_ACCMODE; kernel < 602 && access != unix.O_WRONLY && access != unix.O_RDWR {
		flags &^= unix.O_TRUNC
	}
	if kernel < 604 && flags&unix.O_CREAT != 0 { // those make the file, and then fail
		flags &^= unix.O_DIRECTORY
	}
	return flags | unix.O_LARGEFILE
}

func (s *sequence) addHow() {
	const resolveCached = 0x20
	flags, mode := s.openFlags(), s.rarely(0o600)
	resolve := pick(s, 0, unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT) | s.rarely(unix.RESOLVE_BENEATH) | s.rarely(1<<20) |
		s.some(5, unix.RESOLVE_NO_XDEV, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS)
	if flags&unix.O_CREAT != 0 {
		mode, resolve = s.mode(), resolve|s.rarely(resolveCached)
	}
	if resolve&unix.RESOLVE_IN_ROOT != 0 { // isFIFO may have looked elsewhere
		flags |= unix.O_NONBLOCK
	}
	s.addExtensible(fmt.Sprintf("{%#o %#o %#x}", flags, mode, resolve), pack(8, int64(flags), int64(mode), int64(resolve)))
}

// addExtensible adds a struct that later kernels may make longer, and its size.
func (s *sequence) addExtensible(word string, data []byte) {
	size := len(data)
	if s.oneIn(15) {
		size = pick(s, 0, size-1, size+8, size+16, 5000)
	}
	s.pointer(word, append(data, pack(8, 0, 1)...))
	s.number("%d", size)
}

func (s *sequence) addTimes(layout string) {
	if s.oneIn(6) {
		s.number("%d", 0)
		return
	}
	var numbers []int64
	for range 2 {
		numbers = append(numbers, pick[int64](s, 0, -5, 1e6, 1e9))
		switch layout {
		case "timevals":
			numbers = append(numbers, pick[int64](s, 0, 5, 999999, 7, 8, pick[int64](s, -1, 1e6)))
		case "timespecs", "timespecs64":
			numbers = append(numbers, pick[int64](s, 0, 999999999, unix.UTIME_NOW, unix.UTIME_OMIT, unix.UTIME_OMIT,
				pick[int64](s, -1, 1e9, 1<<32|5)))
		}
	}
	s.setsTimes = !slices.Contains(numbers, unix.UTIME_OMIT)
	size := bits.UintSize / 8
	if layout == "timespecs64" {
		size = 8
	}
	s.pointer(fmt.Sprint(numbers), pack(size, numbers...))
}

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// addValue follows an attribute's name.
func (s *sequence) addValue(inStruct bool) {
	value := []byte(pick(s, "", "one", "another"))
	if s.attribute == accessACL || s.attribute == defaultACL {
		const owner, user, ownGroup, group, mask, others = 1, 2, 4, 8, 0x10, 0x20
		entry := func(tag int64) int64 { return tag | pick[int64](s, 7, 7, 5, 0)<<16 }
		value = pack(4, int64(2+s.rarely(1)), owner|7<<16, -1, entry(user), int64(unix.Getuid()+s.rarely(1)), entry(ownGroup), -1,
			entry(group), int64(unix.Getgid()+s.rarely(1)), entry(mask), -1, entry(others), -1)
	}
	size, flags := len(value)+s.rarely(1<<17), pick(s, 0, 0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)|s.rarely(4)
	if inStruct {
		data := append(pack(8, int64(s.put(value))), pack(4, int64(size), int64(flags))...)
		s.addExtensible(fmt.Sprintf("{%x %d %d}", value, size, flags), data)
		return
	}
	s.pointer(fmt.Sprintf("%x", value), value)
	s.number("%d", size)
	s.number("%d", flags)
}

func (s *sequence) addSocket() {
	if s.oneIn(15) {
		s.number("%d", s.anyDescriptor())
		return
	}
	family := unix.AF_UNIX
	if s.oneIn(15) {
		family = unix.AF_NETLINK
	}
	// unix.Socket would use socketcall on i386, which the filter refuses.
	fd, _, errno := unix.Syscall(unix.SYS_SOCKET, uintptr(family), unix.SOCK_DGRAM, 0)
	if errno != 0 {
		panic(errno)
	}
	s.socket = int(fd)
	if s.oneIn(8) {
		check(unix.Fchmod(s.socket, uint32(s.mode())))
	}
	s.number("socket %d", s.socket)
}

// pack lays numbers out with size bytes each.
func pack(size int, numbers ...int64) (data []byte) {
	for _, n := range numbers {
		data = append(data, binary.LittleEndian.AppendUint64(nil, uint64(n))[:size]...)
	}
	return data
}

// securityAttribute returns a name that takes a capability. Debian's Linux 6.1 lets a file's owner set one of
// "security.", which the broker never does.
func securityAttribute() string {
	if kernel < 613 {
		return "trusted.b"
	}
	return "security.a"
}
