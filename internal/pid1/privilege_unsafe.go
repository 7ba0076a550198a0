package pid1

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/spawn"
)

// mapIDs maps the caller's ids to themselves or to root's, and nothing else.
func mapIDs(spec *Spec) error {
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

// dropCapabilities empties all five sets. Only this thread ever forks.
func dropCapabilities(isolated bool) error {
	bounds := spawn.DropBounds(^uint64(0))
	if !isolated {
		bounds = bounds.Excusing(unix.EPERM) // no_new_privs then keeps them away
	}
	if err := spawn.Run(bounds); err != nil {
		return err
	}
	// The ambient set empties with the permitted one.
	header, none := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if !isolated {
		// These are the user's own, which the supervisor has too.
		return unix.Capset(&header, &none[0])
	}
	return onAllThreads(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)))
}
