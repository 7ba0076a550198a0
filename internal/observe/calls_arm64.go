package observe

import "golang.org/x/sys/unix"

const ownArch = unix.AUDIT_ARCH_AARCH64

// This machine has only the common calls.
var (
	olderNames     []named
	olderPathCalls []pathCall
)
