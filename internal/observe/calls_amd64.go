package observe

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
)

const ownArch = unix.AUDIT_ARCH_X86_64

// olderNames are of the calls that newer machines do without.
var olderNames = []named{{unix.SYS_IOPL, "iopl"}, {unix.SYS_IOPERM, "ioperm"}}

var olderPathCalls = []pathCall{
	{number: unix.SYS_STAT, probe: plan.ProbeName},
	{number: unix.SYS_LSTAT, probe: plan.ProbeName, noFollow: true},
	{number: unix.SYS_READLINK, probe: plan.ProbeName, noFollow: true},
	{number: unix.SYS_ACCESS, probe: plan.ProbeAccess, mode: 1},
}
