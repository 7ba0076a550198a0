package pid1

import (
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// The command chooses how many processes it leaves, and how long their arguments are.
const (
	maxDaemons     = 16
	maxCommandLine = 4096
)

// hasChildren reaps none.
func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

// findDaemons looks among the orphans that reaper has adopted from a command that has ended.
func findDaemons(reaper, command int) (daemons []protocol.Daemon) {
	own, _ := unix.Getsid(reaper) // if it has gone, so have its children
	ended := time.Now()
	visitDescendants(reaper, nil, func(pid int, p process, depth int) {
		if depth > 1 || len(daemons) == maxDaemons {
			return
		}
		// The process runs on meanwhile. In this order a fork's arguments are still its parent's,
		// and one that leaves the session and then executes a program is seen before the one step or after the other.
		line := readCommandLine(p.pids[0])
		stat := procfs.ReadStat("/proc/" + p.pids[0])
		session, err := unix.Getsid(pid)
		detached := session != own && session != command
		// A nested cordon does not wait for its own init.
		isEnding := strings.HasPrefix(line, protocol.InitName+"\x00") || strings.HasPrefix(line, protocol.WatchdogName+"\x00")
		if err == nil && stat.Name != "" && !isEnding && (detached || stat.Flags&forkedOnly != 0) && stays(p.pids[0], ended) {
			daemons = append(daemons, protocol.Daemon{Name: stat.Name, CommandLine: line, Detached: detached})
		}
	})
	return daemons
}

// A run's end waits this long for daemons that may be about to exit: for any, and for those that are busy.
const idleGrace, busyGrace = 100 * time.Millisecond, 300 * time.Millisecond

// stays reports whether a process lives on. The command may just have told it to stop, as fakeroot does its daemon.
func stays(number string, ended time.Time) bool {
	for {
		state := procfs.ReadStat("/proc/" + number).State
		switch waited := time.Since(ended); {
		case state == 0 || state == 'Z' || state == 'X':
			return false
		case waited > busyGrace, waited > idleGrace && state != 'R' && state != 'D':
			return true
		}
		time.Sleep(time.Millisecond)
	}
}

// forkedOnly is PF_FORKNOEXEC, the flag of a process that has executed no program.
const forkedOnly = 0x40

func readCommandLine(number string) string {
	file, err := os.Open("/proc/" + number + "/cmdline")
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	line, _ := io.ReadAll(io.LimitReader(file, maxCommandLine)) // a process that has gone has none
	return string(line)
}
