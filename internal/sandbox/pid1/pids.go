package pid1

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
)

// reservedPids is the kernel's RESERVED_PIDS, where numbering starts again after pid_max.
const reservedPids = 300

// randomizePids makes the new pid namespace count on from a random number. Otherwise every run has
// the same pids, and a pid file or lock file that an earlier run left names a live process.
//
// It takes CAP_SYS_ADMIN, a writable /proc/sys and CONFIG_CHECKPOINT_RESTORE. No restriction
// depends on it, so without those the run goes on with the usual numbers.
func randomizePids() {
	text, _ := os.ReadFile("/proc/sys/kernel/pid_max")
	limit, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	if limit <= reservedPids {
		return
	}
	proc, err := spawn.OpenProc()
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(proc) }()
	// The file stands for the writer's own pid namespace, whichever /proc it is in.
	last := strconv.Itoa(reservedPids + rand.IntN(limit-reservedPids))
	_ = spawn.Run(spawn.WriteProc("set the next pid", proc, "sys/kernel/ns_last_pid", last)...)
}
