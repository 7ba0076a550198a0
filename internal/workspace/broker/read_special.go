package broker

import (
	gopath "path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/procfs"
)

// These files depend on who opens them, so the broker must not open them for a command as it would for itself.

// publicInProc are the files of a process that take no right to trace it, or ask that of whoever reads them.
var publicInProc = []string{
	"stat", "statm", "status", "cmdline", "comm", "cgroup", "cpuset", "limits", "mounts", "mountinfo", "uid_map", "gid_map",
	"oom_score", "oom_score_adj", "sched", "schedstat", "loginuid", "wchan", "children",
}

// mayReadInProc stands in for Landlock and Yama, which keep the command from tracing other processes.
func (c *call) mayReadInProc(f found, path string) bool {
	pid, _, _ := strings.Cut(strings.TrimPrefix(path, "/proc/"), "/")
	switch name := gopath.Base(path); {
	case c.thread == nil:
		return false
	case strings.Trim(pid, "0123456789") != "", f.info.IsDir(), slices.Contains(publicInProc, name):
		return true
	case name == "mem":
		own, _ := c.thread.OwnIDs()
		return pid == own
	}
	return c.isOfSandbox(f.file)
}

const (
	// ownTerminalMajor is that of /dev/tty, whose minor is 0, of the console and of /dev/ptmx.
	ownTerminalMajor = 5
	// terminalMajor is that of /dev/pts/N.
	terminalMajor = 136
)

// openOwnTerminal opens the caller's controlling terminal for /dev/tty. The supervisor's is the user's own.
func (c *call) openOwnTerminal(f found, rule plan.ReadRule) error {
	if !rule.Allowed || unix.Minor(f.info.Device) != 0 || c.thread == nil {
		return unix.EACCES
	}
	stat := procfs.ReadStat(c.thread.Proc(""))
	if !stat.Exists() {
		return unix.ESRCH
	}
	device := uint64(stat.Terminal)
	if unix.Major(device) != terminalMajor {
		return unix.ENXIO
	}
	terminal, err := c.lookup(c.root, "dev/pts/"+strconv.Itoa(int(unix.Minor(device))), 0, unix.RESOLVE_NO_SYMLINKS)
	if info, _ := terminal.Stat(""); err != nil || info.Device != device {
		return unix.ENXIO
	}
	return c.reopen(terminal, c.flags)
}
