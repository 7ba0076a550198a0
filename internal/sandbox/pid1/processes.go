package pid1

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/procfs"
)

// process is what /proc says of one. That may be the host's /proc, whose numbers are not init's.
type process struct {
	// parent is as /proc numbers it. pids has its number in each namespace, from /proc's inwards.
	parent string
	pids   []string
	dead   bool
}

func readProcess(name string) (p process) {
	status, _ := os.ReadFile("/proc/" + name + "/status") // a process that has gone has no numbers
	threads := ""
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(line, ":"); key {
		case "State":
			p.dead = strings.HasPrefix(value, "\tZ")
		case "PPid":
			p.parent = strings.TrimSpace(value)
		case "NSpid":
			p.pids = strings.Fields(value)
		case "Threads":
			threads = strings.TrimSpace(value)
		}
	}
	// A process whose first thread has ended looks dead too.
	p.dead = p.dead && threads == "1"
	return p
}

// signalDescendants signals all below root, but for the spared and what is
// below those. It reports whether it found any that lived.
func signalDescendants(root int, signal syscall.Signal, spared []int) (found bool) {
	visitDescendants(root, spared, func(pid int, _ process, _ int) { found = unix.Kill(pid, signal) == nil || found })
	return found
}

// visitDescendants calls see for each of those that lives, with init's number for it. root's children have depth 1.
func visitDescendants(root int, spared []int, see func(pid int, p process, depth int)) {
	self := readProcess("self")
	level := len(self.pids) - 1
	if level < 0 {
		return
	}
	entries, _ := os.ReadDir("/proc") // with no /proc there is nobody to find
	children := map[string][]process{}
	for _, entry := range entries {
		if name := entry.Name(); name[0] >= '0' && name[0] <= '9' {
			if p := readProcess(name); len(p.pids) > level {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	// depth is 0 for root, and outside its tree.
	var visit func(parent string, parentPID, depth int)
	visit = func(parent string, parentPID, depth int) {
		if depth > 0 || parentPID == root {
			depth++
		}
		list := children[parent]
		delete(children, parent) // a number that was used again must not make a loop
		for _, p := range list {
			pid, _ := strconv.Atoi(p.pids[level])
			if slices.Contains(spared, pid) || pid == 0 {
				continue
			}
			if depth > 0 && !p.dead {
				see(pid, p, depth)
			}
			visit(p.pids[0], pid, depth)
		}
	}
	visit(self.pids[0], unix.Getpid(), 0)
}

// foregroundGroup returns the group that Ctrl-C is meant for: the one that has the command's terminal.
func foregroundGroup(command int) int {
	group := procfs.ReadStat(procfs.Folder(command)).ForegroundGroup
	// Group 1 is init's own, and to kill(2) it means every process.
	if group > 1 && group != unix.Getpid() && len(readProcess("self").pids) == 1 {
		return group
	}
	return command
}
