package changes

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/procfs"
)

// A killed cordon's lock is free before its sandbox has died. What the command
// wrote in between would miss the screening, so the next cordon waits for that.
const (
	sandboxFile = "sandbox"
	// deathMillis is ample, unless a process hangs in a file system.
	deathMillis = 30_000
)

// Watch records the run's init, which outlives every process in its namespace.
func (s *Store) Watch(init int) error {
	record := fmt.Append(nil, init, " ", startTime(init))
	return s.cannotWrite(errors.Join(s.dir.RemoveAll(sandboxFile), s.dir.WriteFile(sandboxFile, record, 0o600)))
}

// startTime tells a process from a later one with its number. It is empty if there is none.
func startTime(pid int) string {
	if stat := procfs.ReadStat(procfs.Folder(pid)); stat.Exists() {
		return strconv.FormatInt(stat.Started, 10)
	}
	return ""
}

// awaitSandbox waits for the end of a killed run.
func (s *Store) awaitSandbox() error {
	var pid int
	var started string
	data, _ := s.dir.ReadFile(sandboxFile, 64) // absent unless a run was killed
	if _, err := fmt.Sscan(string(data), &pid, &started); err != nil {
		return nil
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil // it has gone
	}
	defer func() { _ = unix.Close(fd) }()
	for startTime(pid) == started {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, deathMillis); n > 0 {
			break
		} else if !errors.Is(err, unix.EINTR) {
			return fault.New(fmt.Sprintf("the sandbox of a killed run, process %d, has not ended", pid), "try again when it has")
		}
	}
	return nil
}
