package spawn

import "golang.org/x/sys/unix"

// Drop is how every process of a sandbox gives up privilege: a child between fork and exec, or through
// package threads one that runs Go. Landlock and seccomp filters come after it, since they need no_new_privs.
type Drop struct {
	// StayDumpable is for a process that no command can reach, and whose folder in /proc the supervisor reads.
	StayDumpable bool
	// NewKeyring swaps the caller's session keyring, which may hold tickets and disk keys, for an empty one.
	NewKeyring bool
	// Filtered says that commands get a built-in filter, which denies them the keyring.
	Filtered bool
	// MayLackSetpcap is for a process that may have no right to change its bounding set.
	// no_new_privs then does that set's work.
	MayLackSetpcap bool
	// DieWithParent arms the parent-death signal again.
	DieWithParent bool
	// FilterFollows saves a visit to the other threads: the kernel passes no_new_privs on to them with a filter.
	FilterFollows bool
}

// Calls returns the list. The order is the security argument.
func (d Drop) Calls() (calls []Call) {
	if !d.StayDumpable {
		// No command may trace the process, or open what it has open.
		calls = append(calls, Prctl("become non-dumpable", unix.PR_SET_DUMPABLE, 0))
	}
	if d.NewKeyring {
		// With ENOSYS or EPERM, the kernel or an outer filter denies the command the keyring too.
		join := Must("leave the session keyring", unix.SYS_KEYCTL, Int(unix.KEYCTL_JOIN_SESSION_KEYRING))
		excused := []unix.Errno{unix.ENOSYS, unix.EPERM}
		if d.Filtered {
			excused = append(excused, unix.EDQUOT) // a user gets 200 keys, and beyond that the filter stands alone
		}
		calls = append(calls, join.Excusing(excused...))
	}
	// The bounding set takes CAP_SETPCAP, so it goes first. It counts only in the thread that forks, which is this one.
	bounds := DropBounds(^uint64(0))
	if d.MayLackSetpcap {
		bounds = bounds.Excusing(unix.EPERM)
	}
	calls = append(calls, bounds, SetCapabilities("drop capabilities", 0).OnAllThreads())
	if d.DieWithParent {
		// A change of credentials can clear it.
		calls = append(calls, DieWithParent("arm the parent-death signal"))
	}
	noNewPrivs := Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1)
	if !d.FilterFollows {
		noNewPrivs = noNewPrivs.OnAllThreads()
	}
	return append(calls, noNewPrivs)
}

// DropBounds takes these capabilities out of the bounding set, which is what keeps uid 0 from getting them back at exec.
func DropBounds(capabilities uint64) Call {
	return Must("drop a capability from the bounding set", unix.SYS_PRCTL, Int(unix.PR_CAPBSET_DROP), Kept).ForEach(capabilities)
}

// SetCapabilities leaves these effective, permitted and inheritable. The ambient set shrinks with them.
// It is not inlined, so that what it points to is on the heap, where it stays put while other threads read it.
//
//go:noinline
func SetCapabilities(what string, capabilities uint64) Call {
	low, high := uint32(capabilities), uint32(capabilities>>32)
	sets := &[2]unix.CapUserData{
		{Effective: low, Permitted: low, Inheritable: low},
		{Effective: high, Permitted: high, Inheritable: high},
	}
	return Must(what, unix.SYS_CAPSET, Ref(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), Ref(sets))
}
