package bwrap

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/mounts"
)

// option is one row of the command line. Its operands are named as --help shows them.
type option struct {
	name, operands, help string
	// replaces is whether the last use replaces the others, with a warning.
	replaces bool
}

// options is the command line, in the order of --help. It holds no function, so that it costs nothing at start-up.
var options = [...]option{
	{name: "--help", help: "Show this list"},
	{name: "--version", help: "Show the version of bubblewrap that this stands in for"},
	{name: "--args", operands: "FD", help: "Read more options from FD, each ended by a NUL"},
	{name: "--argv0", operands: "VALUE", help: "Give the command VALUE as its own name"},
	{name: "--level-prefix", help: "Start each diagnostic with its syslog level, such as <3>"},
	{name: "--unshare-all", help: "All the namespaces below; user and cgroup where the host has them"},
	{name: "--share-net", help: "Undo an earlier --unshare-net, or that part of --unshare-all"},
	{name: "--unshare-user", help: "A new user namespace; implied for all but root"},
	{name: "--unshare-user-try", help: "The same, where the host has them"},
	{name: "--unshare-ipc", help: "A new ipc namespace"},
	{name: "--unshare-pid", help: "A new pid namespace"},
	{name: "--unshare-net", help: "A new network namespace, with loopback alone"},
	{name: "--unshare-uts", help: "A new uts namespace"},
	{name: "--unshare-cgroup", help: "A new cgroup namespace"},
	{name: "--unshare-cgroup-try", help: "The same, where the host has them"},
	{"--userns", "FD", "Join this user namespace in place of a new one", true},
	{"--userns2", "FD", "Join this user namespace once the mounts are made", true},
	{name: "--disable-userns", help: "Let the command make no user namespace"},
	{name: "--assert-userns-disabled", help: "Fail if the command could make a user namespace"},
	{"--pidns", "FD", "Join this pid namespace; with --unshare-pid, start one below it", true},
	{"--uid", "UID", "The command's uid, in a user namespace", true},
	{"--gid", "GID", "The command's gid, in a user namespace", true},
	{"--hostname", "NAME", "The host name, with --unshare-uts", true},
	{"--chdir", "DIR", "Start the command in DIR", true},
	{name: "--clearenv", help: "Drop every variable so far"},
	{name: "--setenv", operands: "VAR VALUE", help: "Set a variable"},
	{name: "--unsetenv", operands: "VAR", help: "Drop a variable"},
	{name: "--lock-file", operands: "DEST", help: "Hold a read lock on DEST for as long as the sandbox lasts"},
	{"--sync-fd", "FD", "Hold FD open for as long as the sandbox lasts", true},
	{name: "--bind", operands: "SRC DEST", help: "Show the host's SRC at DEST"},
	{name: "--bind-try", operands: "SRC DEST", help: "The same, if SRC exists"},
	{name: "--dev-bind", operands: "SRC DEST", help: "Show SRC at DEST, with usable devices"},
	{name: "--dev-bind-try", operands: "SRC DEST", help: "The same, if SRC exists"},
	{name: "--ro-bind", operands: "SRC DEST", help: "Show SRC at DEST, read-only"},
	{name: "--ro-bind-try", operands: "SRC DEST", help: "The same, if SRC exists"},
	{name: "--bind-fd", operands: "FD DEST", help: "Show the file or folder that FD has open at DEST"},
	{name: "--ro-bind-fd", operands: "FD DEST", help: "The same, read-only"},
	{name: "--remount-ro", operands: "DEST", help: "Make the mount at DEST read-only, but not those below it"},
	{name: "--overlay-src", operands: "SRC", help: "Add a layer to the next overlay, bottom first"},
	{name: "--overlay", operands: "RWSRC WORKDIR DEST", help: "An overlay whose changes go to RWSRC; WORKDIR is an empty folder beside it"},
	{name: "--tmp-overlay", operands: "DEST", help: "An overlay whose changes stay in memory"},
	{name: "--ro-overlay", operands: "DEST", help: "A read-only overlay of two or more layers"},
	{"--exec-label", "LABEL", "The command's SELinux context", true},
	{"--file-label", "LABEL", "The SELinux context of each tmpfs", true},
	{name: "--proc", operands: "DEST", help: "Mount procfs"},
	{name: "--dev", operands: "DEST", help: "Mount a small /dev with terminals of its own"},
	{name: "--tmpfs", operands: "DEST", help: "Mount an empty tmpfs"},
	{name: "--mqueue", operands: "DEST", help: "Mount the message queues"},
	{name: "--dir", operands: "DEST", help: "Make a folder"},
	{name: "--file", operands: "FD DEST", help: "Write what FD holds to DEST"},
	{name: "--bind-data", operands: "FD DEST", help: "Mount a copy of what FD holds on DEST"},
	{name: "--ro-bind-data", operands: "FD DEST", help: "The same, read-only"},
	{name: "--symlink", operands: "SRC DEST", help: "Make DEST a link to SRC"},
	{"--seccomp", "FD", "Load the compiled filter in FD", true},
	{name: "--add-seccomp-fd", operands: "FD", help: "Load the compiled filter in FD, after any earlier ones"},
	{"--block-fd", "FD", "Wait for a byte or the end of FD before the command starts", true},
	{"--userns-block-fd", "FD", "Wait on FD while the caller writes the id maps", true},
	{"--info-fd", "FD", "Write the sandbox's pid and namespaces to FD, as JSON", true},
	{"--json-status-fd", "FD", "Write those, and later the exit code, to FD as JSON lines", true},
	{name: "--new-session", help: "Leave the caller's session and its terminal"},
	{name: "--die-with-parent", help: "Kill the command when bwrap or its parent dies"},
	{name: "--as-pid-1", help: "Make the command pid 1, with no reaper above it"},
	{name: "--cap-add", operands: "CAP", help: "Give the command a capability, or ALL"},
	{name: "--cap-drop", operands: "CAP", help: "Take a capability away, or ALL"},
	{name: "--perms", operands: "OCTAL", help: "The mode of the next file, folder or tmpfs"},
	{name: "--size", operands: "BYTES", help: "The size of the next tmpfs"},
	{name: "--chmod", operands: "OCTAL PATH", help: "Change the mode of PATH"},
	{name: "--not-a-security-boundary", help: "Accepted; no step that it would excuse can fail here"},
}

// namespaces are in the order of --info-fd, which leaves the user namespace out.
var namespaces = [...]struct {
	name string
	flag int
}{
	{"cgroup", unix.CLONE_NEWCGROUP},
	{"ipc", unix.CLONE_NEWIPC},
	{"mnt", unix.CLONE_NEWNS},
	{"net", unix.CLONE_NEWNET},
	{"pid", unix.CLONE_NEWPID},
	{"uts", unix.CLONE_NEWUTS},
}

// capabilityNames are in the kernel's order.
const capabilityNames = `chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable
	net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace sys_pacct
	sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control setfcap
	mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore`

// none is a descriptor, an id or a mode that was not given.
const none = -1

// request is a command line, parsed.
type request struct {
	command, env []string
	// argv0, dir and hostname are nil unless given: an empty one is valid.
	argv0, dir, hostname *string
	execLabel, fileLabel string

	unshare                               int
	tryUser, tryCgroup                    bool
	userns, userns2, pidns                int
	disableUserns, assertUsernsDisabled   bool
	uid, gid                              int
	newSession, dieWithParent, asPid1     bool
	sync, block, usernsBlock, info, state int

	// capabilities are for the command, and capabilitiesChosen says that an option named some.
	capabilities       uint64
	capabilitiesChosen bool

	steps []step
	locks []string
	// seccomp is the descriptor of --seccomp, and filters load what has been read.
	seccomp int
	filters []spawn.Call
	// consumed are the descriptors that an option has used up.
	consumed []int
}

// step is an option that changes the tree.
type step struct {
	mounts.Op
	// try excuses a missing source. A bind from fd has its path found later.
	try bool
	fd  int
	// layers are an overlay's folders, in the order of Op.Data.
	layers []layer
}

// layer is a folder on the host, or one in memory.
type layer struct {
	path     string
	inMemory bool
}
