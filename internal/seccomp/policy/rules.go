package policy

import "golang.org/x/sys/unix"

var namespaces = []Constant{
	{"CLONE_NEWUSER", unix.CLONE_NEWUSER},
	{"CLONE_NEWNS", unix.CLONE_NEWNS},
	{"CLONE_NEWPID", unix.CLONE_NEWPID},
	{"CLONE_NEWNET", unix.CLONE_NEWNET},
	{"CLONE_NEWIPC", unix.CLONE_NEWIPC},
	{"CLONE_NEWUTS", unix.CLONE_NEWUTS},
	{"CLONE_NEWCGROUP", unix.CLONE_NEWCGROUP},
}

var subvolumes = []Constant{
	{"BTRFS_IOC_SUBVOL_CREATE", 0x5000940e},
	{"BTRFS_IOC_SUBVOL_CREATE_V2", 0x50009418},
	{"BTRFS_IOC_SNAP_CREATE", 0x50009401},
	{"BTRFS_IOC_SNAP_CREATE_V2", 0x50009417},
	{"BTRFS_IOC_SNAP_DESTROY", 0x5000940f},
	{"BTRFS_IOC_SNAP_DESTROY_V2", 0x5000943f},
}

// Absent on purpose: ptrace, process_vm_readv, process_vm_writev and
// personality, which debuggers need; seccomp, prctl and landlock_*, with which
// a command confines itself further; and adjtimex and clock_adjtime, which also
// read the clock and cannot set it without a capability on the host.
var rules = []Rule{
	{
		Calls: []string{"ioctl"},
		When:  Condition{1, OneOf, []Constant{{"TIOCSTI", unix.TIOCSTI}, {"TIOCLINUX", unix.TIOCLINUX}}},
		Errno: unix.EPERM,
		Why:   "They type into a terminal, for a shell outside to read.",
	},
	{
		Calls:   []string{"ioctl"},
		When:    Condition{1, OneOf, subvolumes},
		Errno:   unix.EOPNOTSUPP,
		Nesting: true,
		Why:     "They make or remove a name in a folder, unseen by Landlock and by the write broker.",
	},
	{
		Calls:   []string{"clone", "unshare"},
		When:    Condition{0, AnyBit, namespaces},
		Errno:   unix.EPERM,
		Nesting: true,
		Why:     "A new user namespace gives capabilities back, and with them much more of the kernel to attack.",
	},
	{
		Calls:   []string{"unshare"},
		When:    Condition{0, AnyBit, []Constant{{"CLONE_NEWTIME", unix.CLONE_NEWTIME}}},
		Errno:   unix.EPERM,
		Nesting: true,
		Why:     "One more namespace. In clone this bit is part of the exit signal.",
	},
	{
		Calls:   []string{"clone3"},
		Errno:   unix.ENOSYS,
		Nesting: true,
		Why:     "Its flags are in memory, which a filter cannot read. C libraries fall back to clone.",
	},
	{
		Calls:   []string{"setns"},
		Errno:   unix.EPERM,
		Nesting: true,
		Why:     "It enters another namespace.",
	},
	{
		Calls: []string{
			"mount", "umount", "umount2", "pivot_root", "chroot",
			"open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr",
		},
		Errno:   unix.EPERM,
		Nesting: true,
		Why:     "Mounts are what hides and protects paths.",
	},
	{
		Calls: []string{"socket", "socketpair"},
		When: Condition{0, NoneOf, []Constant{
			{"AF_UNIX", unix.AF_UNIX},
			{"AF_INET", unix.AF_INET},
			{"AF_INET6", unix.AF_INET6},
			{"AF_NETLINK", unix.AF_NETLINK}, // getaddrinfo and ip list addresses with it
		}},
		Errno: unix.EAFNOSUPPORT,
		Why:   "AF_VSOCK reaches the hypervisor from inside a network namespace. AF_ALG and the other rare families load little-tested kernel code.",
	},
	{
		// An i386 program that makes its sockets this way, as Go's do, gets none at all.
		Calls: []string{"socketcall"},
		When:  Condition{0, OneOf, []Constant{{"SYS_SOCKET", 1}, {"SYS_SOCKETPAIR", 8}}},
		Errno: unix.EAFNOSUPPORT,
		Why:   "This i386 call keeps the family in memory, which a filter cannot read.",
	},
	{
		Calls: []string{"io_uring_setup", "io_uring_enter", "io_uring_register"},
		Errno: unix.ENOSYS,
		Why:   "A ring's operations, making sockets among them, pass no filter. Runtimes fall back to epoll and threads.",
	},
	{
		Calls: []string{"add_key", "request_key", "keyctl"},
		Errno: unix.ENOSYS,
		Why:   "Keyrings hold Kerberos tickets and disk keys, and request_key starts a helper on the host. Callers carry on as on a kernel without them.",
	},
	{
		Calls: []string{"bpf", "perf_event_open", "userfaultfd"},
		Errno: unix.EPERM,
		Why:   "Common tools of kernel exploits, open to any user on some hosts.",
	},
	{
		Calls: []string{"open_by_handle_at"},
		Errno: unix.EPERM,
		Why:   "It opens a file without its path, so past the mounts that hide it.",
	},
	{
		Calls: []string{"syslog"},
		Errno: unix.EPERM,
		Why:   "The kernel's log tells of the host and leaks addresses.",
	},
	{
		Calls: []string{"init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"},
		Errno: unix.EPERM,
		Why:   "They change the running kernel.",
	},
	{
		Calls: []string{"settimeofday", "stime", "clock_settime", "clock_settime64"},
		Errno: unix.EPERM,
		Why:   "The clock is the host's.",
	},
	{
		Calls: []string{"reboot", "swapon", "swapoff", "acct", "quotactl", "quotactl_fd", "iopl", "ioperm", "vhangup"},
		Errno: unix.EPERM,
		Why:   "They administer the machine.",
	},
}
