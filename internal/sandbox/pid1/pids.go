package pid1

import (
	"bytes"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/spawn"
)

// reservedPids is the kernel's RESERVED_PIDS, where numbering starts again after pid_max.
const reservedPids = 300

// randomizePids makes the new pid namespace count on from a random number. Otherwise every run has
// the same pids, and a pid file or lock file that an earlier run left names a live process.
//
// It takes CAP_SYS_ADMIN, a writable /proc/sys and CONFIG_CHECKPOINT_RESTORE. No restriction
// depends on it, so without those the run goes on with the usual numbers.
//
// Under an OCI runtime pids start at 1, and the landlock and host engines use the host's.
func randomizePids() {
	proc, err := spawn.OpenProc()
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(proc) }()
	limit := pidMax(fsat.Dir(proc))
	if limit <= reservedPids {
		return
	}
	// The file stands for the writer's own pid namespace, whichever /proc it is in.
	last := strconv.Itoa(reservedPids + rand.IntN(limit-reservedPids))
	_ = spawn.Run(spawn.WriteProc("set the next pid", proc, "sys/kernel/ns_last_pid", last)...)
}

// pidMax returns 0 if it cannot be read. os.ReadFile would start the runtime's poller, which init seldom needs.
func pidMax(proc fsat.Dir) int {
	fd, err := proc.Open("sys/kernel/pid_max", unix.O_RDONLY, 0)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	var text [32]byte
	n, _ := unix.Read(fd, text[:]) // a sysctl must be read in one call
	limit, _ := strconv.Atoi(string(bytes.TrimSpace(text[:max(n, 0)])))
	return limit
}
