package pid1

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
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
	self := readProcess("self")
	level := len(self.pids) - 1
	if level < 0 {
		return false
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
	var visit func(parent string, below bool)
	visit = func(parent string, below bool) {
		list := children[parent]
		delete(children, parent) // a number that was used again must not make a loop
		for _, p := range list {
			pid, _ := strconv.Atoi(p.pids[level])
			if slices.Contains(spared, pid) || pid == 0 {
				continue
			}
			if below && !p.dead {
				found = unix.Kill(pid, signal) == nil || found
			}
			visit(p.pids[0], below || pid == root)
		}
	}
	visit(self.pids[0], root == unix.Getpid())
	return found
}

// foregroundGroup returns the group that Ctrl-C is meant for: the one that has the command's terminal.
func foregroundGroup(command int) int {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(command) + "/stat")
	const index = 5 // counted from after the name, which may hold anything
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) > index && len(readProcess("self").pids) == 1 {
		// Group 1 is init's own, and to kill(2) it means every process.
		if group, _ := strconv.Atoi(fields[index]); group > 1 && group != unix.Getpid() {
			return group
		}
	}
	return command
}
