package pid1

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// mapIDs maps the caller's ids to themselves or to root's, and nothing else.
func mapIDs(spec *Spec) error {
	proc, err := unix.Open("/proc", unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /proc: %w", err)
	}
	defer func() { _ = unix.Close(proc) }()
	var fs unix.Statfs_t
	if err := unix.Fstatfs(proc, &fs); err != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		return errors.New("/proc is not procfs")
	}
	single := func(id int) string {
		if spec.AsRoot {
			return "0 " + strconv.Itoa(id) + " 1"
		}
		return strconv.Itoa(id) + " " + strconv.Itoa(id) + " 1"
	}
	// Without "deny" a process could shed a group that is there to keep it out.
	for _, file := range [][2]string{{"setgroups", "deny"}, {"gid_map", single(spec.GID)}, {"uid_map", single(spec.UID)}} {
		// NO_XDEV proves that no mount redirects the write (runc's CVE-2025-52881).
		fd, err := unix.Openat2(proc, "self/"+file[0], &unix.OpenHow{
			Flags:   unix.O_WRONLY | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS,
		})
		if err == nil {
			_, err = unix.Write(fd, []byte(file[1]))
			_ = unix.Close(fd) // procfs reports its errors from write
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", file[0], err)
		}
	}
	return nil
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

// dropCapabilities empties all five sets. The bounding set is what keeps
// uid 0 from getting them back at exec; only this thread ever forks.
func dropCapabilities(isolated bool) error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break
		} else if errors.Is(err, unix.EPERM) && !isolated {
			break // no_new_privs then keeps them away
		} else if err != nil {
			return err
		}
	}
	// The ambient set empties with the permitted one.
	if !isolated {
		// These are the user's own, which the supervisor has too.
		return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
	}
	return clearCapabilitiesOnAllThreads()
}
