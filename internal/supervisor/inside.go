package supervisor

import (
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/procfs"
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
	for pid := range procfs.Ancestors(os.Getpid()) {
		line, _ := os.ReadFile(procfs.Folder(pid) + "/cmdline") // if it has ended, so does the search
		program, _, _ := strings.Cut(string(line), "\x00")
		if program == protocol.InitName || path.Base(program) == oci.GuestName {
			return true
		}
	}
	return false
}
