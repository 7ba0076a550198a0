package limits

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/profiles"
)

// Meter puts one command under a Group's limits, and measures it.
type Meter struct {
	// Procs are open cgroup.procs files. Between fork and exec the command
	// writes "0" to each. If one fails, it must not run. Close closes them.
	Procs []int
	// Processes, unless zero, is what the command sets both values of RLIMIT_NPROC to.
	Processes int

	group *Group
	// cgroups are the Group's. The command's own is name in each.
	cgroups []*cgroup
	name    string
	// refusedBefore is how many forks the Group had refused when the command started.
	refusedBefore int64
}

// Reading is what a command used, and which limits it met.
type Reading struct {
	// CPU and PeakMemory cover all of the command's processes. Each is zero if no cgroup counted it.
	CPU        time.Duration
	PeakMemory int64
	Hits       []Hit
}

// Hit is a limit that refused something, in the terms of a denial.
type Hit struct {
	Limit string
	Count int
	Rule  string
	Fix   profiles.Flag
}

// KilledBy names the limit that ended a command with this exit status, if one did.
// A shell passes the status of a killed child on, and that counts.
func (r Reading) KilledBy(exitCode int) string {
	if exitCode == 128+int(unix.SIGKILL) && slices.ContainsFunc(r.Hits, func(h Hit) bool { return h.Limit == Memory }) {
		return Memory
	}
	return ""
}

// Command makes the cgroups of one more command. The Meter is never nil unless there is an error.
func (g *Group) Command() (*Meter, error) {
	if g == nil {
		return &Meter{}, nil
	}
	g.mu.Lock()
	g.commands++
	m := &Meter{group: g, cgroups: g.cgroups, name: "/" + strconv.Itoa(g.commands)}
	g.mu.Unlock()
	for _, c := range m.cgroups {
		fd, err := -1, unix.Mkdir(c.dir+m.name, 0o755)
		if err == nil {
			fd, err = unix.Open(c.dir+m.name+"/cgroup.procs", unix.O_WRONLY|unix.O_CLOEXEC, 0)
		}
		if err != nil {
			m.Close()
			return nil, fmt.Errorf("make the command's cgroup in %s: %w", c.dir, err)
		}
		m.Procs = append(m.Procs, fd)
		m.refusedBefore += readNumber(c.dir+"/pids.events", "max")
	}
	if g.usesRlimit {
		// The kernel counts the user namespace's threads, and so init's. No process may raise its limit.
		own := unix.Rlimit{Cur: maxProcesses}
		_ = unix.Getrlimit(unix.RLIMIT_NPROC, &own) // it has no way to fail
		threads := readNumber("/proc/"+strconv.Itoa(g.sandbox.Init)+"/status", "Threads:")
		m.Processes = int(max(min(uint64(g.want.Processes)+uint64(threads), own.Cur, maxProcesses), 1))
	}
	return m, nil
}

// Read returns the figures so far. It must come before Close.
func (m *Meter) Read() (r Reading) {
	if m == nil || m.group == nil {
		return r
	}
	var kills, refused int64
	for _, c := range m.cgroups {
		own := c.dir + m.name
		// The kills are also counted where the whole machine ran out, so the limit must have been met.
		if c.v2 {
			r.CPU += time.Duration(readNumber(own+"/cpu.stat", "usage_usec")) * time.Microsecond
			// The peak includes cached files. Before Linux 5.19 this file is missing, and the largest process stands in.
			r.PeakMemory += readNumber(own+"/memory.peak", "")
			if readNumber(c.dir+"/memory.events", "oom") > 0 {
				kills += readNumber(own+"/memory.events", "oom_kill")
			}
		} else {
			r.CPU += time.Duration(readNumber(own+"/cpuacct.usage", ""))
			r.PeakMemory += readNumber(own+"/memory.max_usage_in_bytes", "")
			// v1 does not count those times, but the peak is then near the limit.
			if readNumber(c.dir+"/memory.max_usage_in_bytes", "") > m.group.want.Memory/2 {
				kills += readNumber(own+"/memory.oom_control", "oom_kill")
			}
		}
		// Newer kernels count a refused fork where the limit is, older ones where the process is.
		if slices.Contains(c.controllers, "pids") {
			refused = max(readNumber(own+"/pids.events", "max"), readNumber(c.dir+"/pids.events", "max")-m.refusedBefore)
		}
	}
	want := m.group.want
	hit := func(limit string, count int64, flag, now, more string) {
		if count > 0 && slices.Contains(m.group.enforced, limit) {
			r.Hits = append(r.Hits, Hit{limit, int(count), limit + " " + now, profiles.Flag{Name: flag, Value: more}})
		}
	}
	// How much the command would have taken cannot be known.
	const more = 4
	hit(Memory, kills, "memory", formatSize(want.Memory), formatSize(more*want.Memory))
	hit(Processes, refused, "processes", strconv.Itoa(want.Processes), strconv.Itoa(more*want.Processes))
	m.group.mu.Lock()
	defer m.group.mu.Unlock()
	// The kernel counts no refused writes, so this is a hit only if the space is still full. Like a refused fork, it is
	// the whole Group's, and may be reported for each command of a session that was running.
	if m.group.temp.full() {
		hit(TmpSize, 1, "tmp-size", formatSize(want.TmpSize), formatSize(more*want.TmpSize))
	}
	return r
}

// formatSize spells a number of bytes exactly, in the largest unit that can.
func formatSize(bytes int64) string {
	unit := ""
	for _, next := range []string{"KiB", "MiB", "GiB"} {
		if bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, next
	}
	return strconv.FormatInt(bytes, 10) + unit
}

// Close removes the command's cgroups. It kills nothing: a process that the
// command left stays under the limits, and its cgroup goes later.
func (m *Meter) Close() {
	if m == nil || m.group == nil {
		return
	}
	for _, fd := range m.Procs {
		_ = unix.Close(fd)
	}
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range m.cgroups {
		g.lingering = append(g.lingering, c.dir+m.name)
	}
	g.lingering = slices.DeleteFunc(g.lingering, func(dir string) bool { return remove(dir) == nil })
	*m = Meter{}
}
