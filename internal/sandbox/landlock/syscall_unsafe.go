package landlock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// OwnQuery is an argument that the kernel ignores. An outer cordon's broker tells every other program that there is no
// Landlock. It lets this query through, so that cordon check gives the same answers in a sandbox as outside.
const OwnQuery = 0x636f72646f6e

// ABI returns the kernel's Landlock version, or 0 if it has none.
func ABI() int {
	version, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION, OwnQuery, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(version)
}

func create(attr *unix.LandlockRulesetAttr) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr), 0)
	return int(fd), asError(errno)
}

func addRule(set, fd int, rights Rights) error {
	attr := unix.LandlockPathBeneathAttr{Allowed_access: uint64(rights), Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(set), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	return asError(errno)
}

func restrictSelf(set int) error {
	_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(set), 0, 0)
	return asError(errno)
}

func asError(errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
