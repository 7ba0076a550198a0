package observe

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

type named struct {
	number uint32
	name   string
}

// commonNames are the calls that a built-in filter refuses other than by ENOSYS.
var commonNames = []named{
	{unix.SYS_IOCTL, "ioctl"},
	{unix.SYS_CLONE, "clone"},
	{unix.SYS_UNSHARE, "unshare"},
	{unix.SYS_SETNS, "setns"},
	{unix.SYS_MOUNT, "mount"},
	{unix.SYS_UMOUNT2, "umount2"},
	{unix.SYS_PIVOT_ROOT, "pivot_root"},
	{unix.SYS_CHROOT, "chroot"},
	{unix.SYS_OPEN_TREE, "open_tree"},
	{unix.SYS_MOVE_MOUNT, "move_mount"},
	{unix.SYS_FSOPEN, "fsopen"},
	{unix.SYS_FSCONFIG, "fsconfig"},
	{unix.SYS_FSMOUNT, "fsmount"},
	{unix.SYS_FSPICK, "fspick"},
	{unix.SYS_MOUNT_SETATTR, "mount_setattr"},
	{unix.SYS_SOCKET, "socket"},
	{unix.SYS_SOCKETPAIR, "socketpair"},
	{unix.SYS_BPF, "bpf"},
	{unix.SYS_PERF_EVENT_OPEN, "perf_event_open"},
	{unix.SYS_USERFAULTFD, "userfaultfd"},
	{unix.SYS_OPEN_BY_HANDLE_AT, "open_by_handle_at"},
	{unix.SYS_SYSLOG, "syslog"},
	{unix.SYS_INIT_MODULE, "init_module"},
	{unix.SYS_FINIT_MODULE, "finit_module"},
	{unix.SYS_DELETE_MODULE, "delete_module"},
	{unix.SYS_KEXEC_LOAD, "kexec_load"},
	{unix.SYS_KEXEC_FILE_LOAD, "kexec_file_load"},
	{unix.SYS_SETTIMEOFDAY, "settimeofday"},
	{unix.SYS_CLOCK_SETTIME, "clock_settime"},
	{unix.SYS_REBOOT, "reboot"},
	{unix.SYS_SWAPON, "swapon"},
	{unix.SYS_SWAPOFF, "swapoff"},
	{unix.SYS_ACCT, "acct"},
	{unix.SYS_QUOTACTL, "quotactl"},
	{unix.SYS_QUOTACTL_FD, "quotactl_fd"},
	{unix.SYS_VHANGUP, "vhangup"},
}

func callName(number uint32) string {
	for _, call := range slices.Concat(commonNames, olderNames) {
		if call.number == number {
			return call.name
		}
	}
	return fmt.Sprint("number ", number)
}

// refused records a call that the filter refuses. Most need a capability, so
// that no other filter would let them succeed, and they get no fix.
func (o *Observer) refused(call *notify.Call) {
	name, first := callName(call.Number), uint32(call.Args[0])
	rule, filter := "seccomp "+o.Profile.Seccomp+" (built in)", ""
	switch {
	case call.Number == unix.SYS_SETSOCKOPT, call.Number == unix.SYS_SENDTO, call.Number == unix.SYS_SENDMSG, call.Number == unix.SYS_SENDMMSG:
		return // programs do without, as on an older kernel
	case (name == "socket" || name == "socketpair") && o.Plan.Engine.InPlace() && !o.Plan.Network.Shared:
		if first == unix.AF_INET || first == unix.AF_INET6 {
			o.Journal.Add(report.Syscall, "socket", 1, "network none, under the landlock engine",
				profiles.Flag{Name: "net", Value: string(profiles.NetworkHost)})
		}
		return
	case (name == "clone" || name == "unshare") && first&unix.CLONE_NEWUSER != 0:
		name, filter = name+"(CLONE_NEWUSER)", profiles.SeccompNested
	case name == "ioctl":
		name = fmt.Sprintf("ioctl(%#x)", uint32(call.Args[1]))
		rule += ": it types into a terminal"
	case (name == "socket" || name == "socketpair") && first != unix.AF_PACKET:
		name, filter = fmt.Sprintf("%s(family %d)", name, first), profiles.SeccompNone
	case name == "perf_event_open", name == "userfaultfd":
		filter = profiles.SeccompNone
	default:
		rule += "; it also needs a capability, which the command never has"
	}
	var fix []profiles.Flag
	if filter != "" {
		fix = append(fix, profiles.Flag{Name: "seccomp", Value: filter})
	}
	o.Journal.Add(report.Syscall, name, 1, rule, fix...)
}
