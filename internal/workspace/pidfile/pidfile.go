// Package pidfile keeps a command from the pid file of a server that runs outside its sandbox. The command sees no
// such process, so it would take the file for stale, and start a second server on the same data.
// It runs on the host. It prevents an accident, and is no wall: the command can still write that data.
package pidfile

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// Keeper is a writes.Gate, and the writes.Recorder that tells it which files a sandbox wrote.
type Keeper struct {
	Store state.Dir
	// InitPID is the host's pid of the sandbox's first process.
	InitPID int
	// IsOwn reports whether a pid of the host's is how the sandbox knows one of its own processes.
	IsOwn func(pid int) bool
	// Granted returns the paths that a rule makes writable by name.
	Granted func() []string
}

// isPidFile goes by the usual names, and MongoDB's.
func isPidFile(name string) bool {
	return strings.HasSuffix(name, ".pid") || name == "pid" || name == "pidfile" || name == "mongod.lock"
}

// Check implements writes.Gate.
func (k Keeper) Check(c *writes.Change) writes.Decision {
	if c.Op == writes.SetMode || c.Op == writes.SetAttributes {
		return writes.Decision{}
	}
	for _, p := range []*writes.Place{&c.Place, &c.From} {
		if !p.Info.IsRegular() || p.Protected || !isPidFile(p.Name) {
			continue
		}
		if holder := k.holderOf(p); holder != "" && !slices.Contains(k.Granted(), p.Path) {
			return writes.Decision{Refusal: &writes.Refusal{
				Path: p.Path, Rule: "it is the pid file of " + holder + "; stop that first, or remove a stale file on the host",
				Fix: profiles.Fix{{Name: string(profiles.Write), Value: p.Path}},
			}}
		}
	}
	return writes.Decision{}
}

const (
	// clockSlack allows for file times that are coarse, and for small steps of the clock.
	clockSlack = 2 * time.Second
	// markedSlack is one tick of the kernel's clock, for a file that a sandbox wrote. Any host process that began
	// within it may have the number of the sandbox's by chance.
	markedSlack = 10 * time.Millisecond
)

// holderOf describes the live process outside this sandbox that a file names, or returns "".
func (k Keeper) holderOf(p *writes.Place) string {
	start, _, _ := p.Dir.Peek(p.Name, 32) // one that cannot be read names nobody
	first, _, _ := strings.Cut(string(start), "\n")
	// PostgreSQL negates the pid of a server in single-user mode.
	pid, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(first), "-"))
	// A server in a container is often its first process, and no pid file is that of the host's.
	if err != nil || pid <= 1 || k.IsOwn(pid) {
		return ""
	}
	last, isMarked := k.markOf(p)
	slack := clockSlack
	if isMarked {
		slack = markedSlack
	}
	written := time.Unix(0, p.Info.Modified).Add(slack)
	// A process that began after the file was written has only been given the same number.
	began, lives := startOf("/proc", pid)
	if lives && began.Before(written) && (!isMarked || began.After(last.time)) &&
		!isBystander("/proc", pid, written.Sub(began), p.Root) {
		return fmt.Sprintf("process %d, which runs on the host", pid)
	}
	if !isMarked || last.initPID == k.InitPID {
		return ""
	}
	if began, lives := startOf("/proc", last.initPID); !lives || began.After(last.time) {
		return ""
	}
	if _, lives := startOf("/proc/"+strconv.Itoa(last.initPID)+"/root/proc", pid); lives {
		return "a process that runs in another sandbox"
	}
	return ""
}

const (
	// lowPids are those that a container's processes and the host's system services both tend to have.
	lowPids = 1000
	// startUp is how long a server may take to write its pid file.
	startUp = time.Minute
)

// isBystander reports whether a process only shares its number with one in a container: it has a low pid, had run
// for long when the file was written, and does not work in the file's root.
func isBystander(proc string, pid int, age time.Duration, root string) bool {
	if pid >= lowPids || age < startUp {
		return false
	}
	folder, err := os.Readlink(proc + "/" + strconv.Itoa(pid) + "/cwd")
	return err != nil || !fsat.Within(folder, root)
}

// kernelThread is PF_KTHREAD, among a process's flags.
const kernelThread = 0x200000

// ticksPerSecond is USER_HZ, in which /proc gives times.
const ticksPerSecond = 100

// startOf returns when a process began. A thread, a kernel thread and a zombie do not count as one.
func startOf(proc string, pid int) (began time.Time, lives bool) {
	stat := procfs.ReadStat(proc + "/" + strconv.Itoa(pid))
	if !stat.Exists() || stat.State == 'Z' || stat.IsThread || stat.Flags&kernelThread != 0 {
		return began, false
	}
	var uptime unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return began, false
	}
	return time.Now().Add(time.Duration(stat.Started)*(time.Second/ticksPerSecond) - time.Duration(uptime.Nano())), true
}

// A sandbox's pids are another namespace's, and one may equal a live pid of the host's by chance. So each pid file
// that a sandbox writes gets a mark, which outlasts a kill. Paths share 4,096 names, so nothing needs pruning.
const marksDir = "pidfiles-v1"

type mark struct {
	file    fsat.Identity
	time    time.Time
	initPID int
}

func markName(path string) string { return state.Key(path)[:3] }

func (k Keeper) markOf(p *writes.Place) (m mark, ok bool) {
	data, _ := k.Store.ReadFile(marksDir+"/"+markName(p.Path), 128) // most have none
	var nanoseconds int64
	_, err := fmt.Sscan(string(data), &m.file.Inode, &m.file.Born, &nanoseconds, &m.initPID)
	m.time = time.Unix(0, nanoseconds)
	return m, err == nil && m.file == p.Info.Identity
}

// Before implements writes.Recorder.
func (Keeper) Before(*writes.Change) error { return nil }

// After implements writes.Recorder.
func (k Keeper) After(c *writes.Change, made bool) {
	fills := c.Op == writes.Open || c.Op == writes.Create || c.Op == writes.Link || c.Op == writes.Rename
	if !made || !fills || !isPidFile(c.Name) {
		return
	}
	if now, _ := c.Dir.Stat(c.Name); now.IsRegular() {
		k.Store.WriteCache(marksDir, markName(c.Path), fmt.Appendln(nil, now.Inode, now.Born, time.Now().UnixNano(), k.InitPID))
	}
}
