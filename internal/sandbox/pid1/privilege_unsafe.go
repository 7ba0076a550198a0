package pid1

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
)

// mapIDs maps the caller's ids to themselves or to root's, and nothing else.
func mapIDs(spec *protocol.Spec) error {
	proc, err := spawn.OpenProc()
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(proc) }()
	uid, gid := spec.UID, spec.GID
	if spec.AsRoot {
		uid, gid = 0, 0
	}
	return spawn.Run(spawn.MapIDs(proc, uid, spec.UID, gid, spec.GID)...)
}

// leaveKeyring swaps the caller's session keyring, which may hold tickets and
// disk keys, for an empty one.
func leaveKeyring(filtered bool) error {
	_, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	switch {
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM):
		// The kernel or an outer filter denies the command the keyring too.
		return nil
	case errors.Is(err, unix.EDQUOT) && filtered:
		// A user gets 200 keys. Beyond that the built-in filters stand alone.
		return nil
	}
	return err
}

// dropCapabilities empties every thread's sets, and the bounding set of this one, the only one that forks.
// mayLackRight is for a process without CAP_SETPCAP. no_new_privs then does the bounding set's work.
func dropCapabilities(mayLackRight bool) error {
	bounds := spawn.DropBounds(^uint64(0))
	if mayLackRight {
		bounds = bounds.Excusing(unix.EPERM)
	}
	if err := spawn.Run(bounds); err != nil {
		return err
	}
	// The ambient set empties with the permitted one.
	header, none := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	return onAllThreads(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)))
}

// forbidNewPrivileges sets no_new_privs. filterFollows saves the visit to the
// other threads, to which the kernel passes it on with a seccomp filter.
func forbidNewPrivileges(filterFollows bool) error {
	if filterFollows {
		return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	}
	return onAllThreads(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
}

// DropPrivileges leaves no thread of the process a capability, or a way to gain one by an exec.
func DropPrivileges() error {
	if err := errors.Join(dropCapabilities(true), forbidNewPrivileges(false)); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}
