package supervisor

import (
	"bytes"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/oci"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// InSandbox reports whether the calling process runs in one of cordon's sandboxes: an init is among its ancestors.
// It serves messages, and no restriction rests on it.
func InSandbox() bool {
	// Every engine with a wall sets this, and the one without has an init too.
	if set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err == nil && set == 0 {
		return false
	}
	for pid := strconv.Itoa(os.Getppid()); pid != "0"; {
		line, _ := os.ReadFile("/proc/" + pid + "/cmdline") // if it has ended, so does the search
		program, _, _ := strings.Cut(string(line), "\x00")
		if program == protocol.InitName || path.Base(program) == oci.GuestName {
			return true
		}
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		// The state and the parent follow the name, which may hold anything.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 2 {
			return false
		}
		pid = string(fields[1])
	}
	return false
}
