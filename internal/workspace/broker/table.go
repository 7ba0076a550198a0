package broker

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// kind is what a call does, whichever of its forms was used.
type kind uint8

// Landlock does not know the kinds from chmod on, so those never continue.
const (
	open kind = iota
	mkdir
	mknod
	symlink
	link
	unlink
	rename
	bind
	truncate
	landlock
	chmod
	chown
	utimes
	setxattr
	removexattr
)

// arg is what one argument of a call holds.
type arg uint8

const (
	unused arg = iota
	// dir and path name the file. fd stands for both.
	dir
	path
	fd
	// pathOrFD is a path that may be NULL, which means the descriptor before it.
	pathOrFD
	// fromDir and fromPath name what is linked or renamed.
	fromDir
	fromPath
	target
	flags
	mode
	device
	// how is a struct open_how, and its size follows.
	how
	// length is a long. lengthLow and lengthHigh are the halves of 64 bits.
	length
	lengthLow
	lengthHigh
	uid
	gid
	uid16
	gid16
	// These point to two times: seconds, struct timeval, struct timespec, and that with 64 bits in every ABI.
	seconds
	timevals
	timespecs
	timespecs64
	attribute
	// value is followed by its size and the flags. valueArgs is a struct xattr_args, and its size follows.
	value
	valueArgs
	// address is followed by its size. socketArgs points to all three of bind's arguments.
	address
	socketArgs
)

// The ABIs, as the columns of form.numbers.
const (
	amd64 = iota
	i386
	arm64
	arm
)

// none is the number of a call that an ABI lacks.
const none = -1

// form is one system call.
type form struct {
	// name is libseccomp's.
	name    string
	numbers [4]int16
	kind    kind
	args    [6]arg
	// implied are the flags that it has in place of an argument.
	implied uint32
}

// forms has every call that can change a file by its path, and those on a descriptor that need no right to write.
// Where mounts confine it futimens is not trapped, since tar and cp make one for each file.
// A call that the default filter refuses is not here either.
var forms = []form{
	{"open", [4]int16{2, 5, none, 5}, open, [6]arg{path, flags, mode}, 0},
	{"creat", [4]int16{85, 8, none, 8}, open, [6]arg{path, mode}, unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC},
	{"openat", [4]int16{257, 295, 56, 322}, open, [6]arg{dir, path, flags, mode}, 0},
	{"openat2", [4]int16{437, 437, 437, 437}, open, [6]arg{dir, path, how}, 0},
	{"mkdir", [4]int16{83, 39, none, 39}, mkdir, [6]arg{path, mode}, 0},
	{"mkdirat", [4]int16{258, 296, 34, 323}, mkdir, [6]arg{dir, path, mode}, 0},
	{"mknod", [4]int16{133, 14, none, 14}, mknod, [6]arg{path, mode, device}, 0},
	{"mknodat", [4]int16{259, 297, 33, 324}, mknod, [6]arg{dir, path, mode, device}, 0},
	{"symlink", [4]int16{88, 83, none, 83}, symlink, [6]arg{target, path}, 0},
	{"symlinkat", [4]int16{266, 304, 36, 331}, symlink, [6]arg{target, dir, path}, 0},
	{"link", [4]int16{86, 9, none, 9}, link, [6]arg{fromPath, path}, 0},
	{"linkat", [4]int16{265, 303, 37, 330}, link, [6]arg{fromDir, fromPath, dir, path, flags}, 0},
	{"unlink", [4]int16{87, 10, none, 10}, unlink, [6]arg{path}, 0},
	{"rmdir", [4]int16{84, 40, none, 40}, unlink, [6]arg{path}, unix.AT_REMOVEDIR},
	{"unlinkat", [4]int16{263, 301, 35, 328}, unlink, [6]arg{dir, path, flags}, 0},
	{"rename", [4]int16{82, 38, none, 38}, rename, [6]arg{fromPath, path}, 0},
	{"renameat", [4]int16{264, 302, 38, 329}, rename, [6]arg{fromDir, fromPath, dir, path}, 0},
	{"renameat2", [4]int16{316, 353, 276, 382}, rename, [6]arg{fromDir, fromPath, dir, path, flags}, 0},
	{"bind", [4]int16{49, 361, 200, 282}, bind, [6]arg{fd, address}, 0},
	{"socketcall", [4]int16{none, 102, none, none}, bind, [6]arg{unused, socketArgs}, 0},
	{"truncate", [4]int16{76, 92, 45, 92}, truncate, [6]arg{path, length}, 0},
	{"truncate64", [4]int16{none, 193, none, none}, truncate, [6]arg{path, lengthLow, lengthHigh}, 0},
	{"truncate64", [4]int16{none, none, none, 193}, truncate, [6]arg{path, unused, lengthLow, lengthHigh}, 0},
	{"landlock_create_ruleset", [4]int16{444, 444, 444, 444}, landlock, [6]arg{}, 0},
	{"chmod", [4]int16{90, 15, none, 15}, chmod, [6]arg{path, mode}, 0},
	{"fchmod", [4]int16{91, 94, 52, 94}, chmod, [6]arg{fd, mode}, 0},
	{"fchmodat", [4]int16{268, 306, 53, 333}, chmod, [6]arg{dir, path, mode}, 0},
	{"fchmodat2", [4]int16{452, 452, 452, 452}, chmod, [6]arg{dir, path, mode, flags}, 0},
	{"chown", [4]int16{92, none, none, none}, chown, [6]arg{path, uid, gid}, 0},
	{"chown", [4]int16{none, 182, none, 182}, chown, [6]arg{path, uid16, gid16}, 0},
	{"chown32", [4]int16{none, 212, none, 212}, chown, [6]arg{path, uid, gid}, 0},
	{"lchown", [4]int16{94, none, none, none}, chown, [6]arg{path, uid, gid}, unix.AT_SYMLINK_NOFOLLOW},
	{"lchown", [4]int16{none, 16, none, 16}, chown, [6]arg{path, uid16, gid16}, unix.AT_SYMLINK_NOFOLLOW},
	{"lchown32", [4]int16{none, 198, none, 198}, chown, [6]arg{path, uid, gid}, unix.AT_SYMLINK_NOFOLLOW},
	{"fchown", [4]int16{93, none, 55, none}, chown, [6]arg{fd, uid, gid}, 0},
	{"fchown", [4]int16{none, 95, none, 95}, chown, [6]arg{fd, uid16, gid16}, 0},
	{"fchown32", [4]int16{none, 207, none, 207}, chown, [6]arg{fd, uid, gid}, 0},
	{"fchownat", [4]int16{260, 298, 54, 325}, chown, [6]arg{dir, path, uid, gid, flags}, 0},
	{"utime", [4]int16{132, 30, none, none}, utimes, [6]arg{path, seconds}, 0},
	{"utimes", [4]int16{235, 271, none, 269}, utimes, [6]arg{path, timevals}, 0},
	{"futimesat", [4]int16{261, 299, none, 326}, utimes, [6]arg{dir, pathOrFD, timevals}, 0},
	{"utimensat", [4]int16{280, 320, 88, 348}, utimes, [6]arg{dir, pathOrFD, timespecs, flags}, 0},
	{"utimensat_time64", [4]int16{none, 412, none, 412}, utimes, [6]arg{dir, pathOrFD, timespecs64, flags}, 0},
	{"setxattr", [4]int16{188, 226, 5, 226}, setxattr, [6]arg{path, attribute, value}, 0},
	{"lsetxattr", [4]int16{189, 227, 6, 227}, setxattr, [6]arg{path, attribute, value}, unix.AT_SYMLINK_NOFOLLOW},
	{"fsetxattr", [4]int16{190, 228, 7, 228}, setxattr, [6]arg{fd, attribute, value}, 0},
	{"setxattrat", [4]int16{463, 463, 463, 463}, setxattr, [6]arg{dir, path, flags, attribute, valueArgs}, 0},
	{"removexattr", [4]int16{197, 235, 14, 235}, removexattr, [6]arg{path, attribute}, 0},
	{"lremovexattr", [4]int16{198, 236, 15, 236}, removexattr, [6]arg{path, attribute}, unix.AT_SYMLINK_NOFOLLOW},
	{"fremovexattr", [4]int16{199, 237, 16, 237}, removexattr, [6]arg{fd, attribute}, 0},
	{"removexattrat", [4]int16{466, 466, 466, 466}, removexattr, [6]arg{dir, path, flags, attribute}, 0},
}

// ownABI returns the machine's column. That of its 32-bit programs is the next.
func ownABI() int {
	if runtime.GOARCH == "arm64" {
		return arm64
	}
	return amd64
}

func abiOf(arch uint32) int {
	switch arch {
	case unix.AUDIT_ARCH_X86_64:
		return amd64
	case unix.AUDIT_ARCH_I386:
		return i386
	case unix.AUDIT_ARCH_AARCH64:
		return arm64
	}
	return arm
}

// findForm returns nil for a call that changes no file.
func findForm(abi int, number uint32) *form {
	for i := range forms {
		if int64(forms[i].numbers[abi]) == int64(number&^seccomp.X32Bit) {
			return &forms[i]
		}
	}
	return nil
}

// writeFlags are the flags of an open that can change something.
const writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// socketcallBind is SYS_BIND.
const socketcallBind = 2

// traps returns those that catch the wanted forms. With reads they catch every open, and with futimens that too.
func traps(wanted func(*form) bool, reads, futimens bool) (list []seccomp.Trap) {
	for i := range forms {
		f := &forms[i]
		if !wanted(f) {
			continue
		}
		var trap seccomp.Trap
		for at, a := range f.args {
			switch {
			case a == flags && f.kind == open && !reads:
				trap.Arg, trap.Bits = uint32(at), writeFlags
			case a == pathOrFD && !futimens:
				trap.Arg, trap.Bits, trap.High = uint32(at), ^uint32(0), true
			case a == socketArgs:
				trap.Is = socketcallBind
			}
		}
		for compat, number := range f.numbers[ownABI():][:2] {
			if number != none {
				trap.Number, trap.Compat = uint32(number), compat == 1
				list = append(list, trap)
			}
		}
	}
	return list
}
