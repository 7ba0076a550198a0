package observe

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
)

const ownArch = unix.AUDIT_ARCH_X86_64

// olderCalls are those that newer machines do without.
var olderCalls = []watched{
	{unix.SYS_OPEN, opens, []operand{{none, 0, plan.Write, none, false}}},
	{unix.SYS_CREAT, plain, []operand{{none, 0, plan.Write, none, false}}},
	{unix.SYS_MKDIR, plain, []operand{{none, 0, plan.Create, none, false}}},
	{unix.SYS_MKNOD, plain, []operand{{none, 0, plan.Create, none, false}}},
	{unix.SYS_SYMLINK, plain, []operand{{none, 1, plan.Create, none, false}}},
	{unix.SYS_LINK, plain, []operand{{none, 1, plan.Create, none, false}}},
	{unix.SYS_UNLINK, plain, []operand{{none, 0, plan.Remove, none, false}}},
	{unix.SYS_RMDIR, plain, []operand{{none, 0, plan.Remove, none, false}}},
	{unix.SYS_RENAME, renames, []operand{{none, 0, plan.Remove, none, false}, {none, 1, plan.Replace, none, false}}},
	{unix.SYS_CHMOD, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_CHOWN, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_LCHOWN, plain, []operand{{none, 0, plan.Modify, none, true}}},
	{unix.SYS_UTIME, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_UTIMES, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_FUTIMESAT, plain, []operand{{0, 1, plan.Modify, none, false}}},
}

var olderNames = []named{{unix.SYS_IOPL, "iopl"}, {unix.SYS_IOPERM, "ioperm"}}
