package observe

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/seccomp"
)

// form says how a call's arguments are to be read.
type form uint8

const (
	// plain has only its paths.
	plain form = iota
	// opens has open's flags after its path, and opensHow a struct open_how.
	opens
	opensHow
	renames
	// connects and binds have an address in arguments 1 and 2, and sends in 4 and 5.
	connects
	binds
	sends
)

// none stands for an argument that a call lacks.
const none = -1

// operand is a path among a call's arguments. The first field is the argument
// with its folder, and the last the one with its AT_ flags.
type operand struct {
	dir, path int
	act       plan.Act
	flags     int
	noFollow  bool
}

type watched struct {
	number   uint32
	form     form
	operands []operand
}

// commonCalls are watched on every machine. Calls on a descriptor are not: it
// was opened under watch. Nor is sendmsg, with which init hands the listener over.
var commonCalls = []watched{
	{unix.SYS_OPENAT, opens, []operand{{0, 1, plan.Write, none, false}}},
	{unix.SYS_OPENAT2, opensHow, []operand{{0, 1, plan.Write, none, false}}},
	{unix.SYS_EXECVE, plain, []operand{{none, 0, plan.Read, none, false}}},
	{unix.SYS_EXECVEAT, plain, []operand{{0, 1, plan.Read, 4, false}}},
	{unix.SYS_MKDIRAT, plain, []operand{{0, 1, plan.Create, none, false}}},
	{unix.SYS_MKNODAT, plain, []operand{{0, 1, plan.Create, none, false}}},
	{unix.SYS_SYMLINKAT, plain, []operand{{1, 2, plan.Create, none, false}}},
	{unix.SYS_LINKAT, plain, []operand{{2, 3, plan.Create, none, false}}},
	{unix.SYS_UNLINKAT, plain, []operand{{0, 1, plan.Remove, none, false}}},
	{unix.SYS_RENAMEAT, renames, []operand{{0, 1, plan.Remove, none, false}, {2, 3, plan.Replace, none, false}}},
	{unix.SYS_RENAMEAT2, renames, []operand{{0, 1, plan.Remove, none, false}, {2, 3, plan.Replace, none, false}}},
	{unix.SYS_TRUNCATE, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_FCHMODAT, plain, []operand{{0, 1, plan.Modify, none, false}}},
	{unix.SYS_FCHMODAT2, plain, []operand{{0, 1, plan.Modify, 3, false}}},
	{unix.SYS_FCHOWNAT, plain, []operand{{0, 1, plan.Modify, 4, false}}},
	{unix.SYS_UTIMENSAT, plain, []operand{{0, 1, plan.Modify, 3, false}}},
	{unix.SYS_SETXATTR, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_LSETXATTR, plain, []operand{{none, 0, plan.Modify, none, true}}},
	{unix.SYS_REMOVEXATTR, plain, []operand{{none, 0, plan.Modify, none, false}}},
	{unix.SYS_LREMOVEXATTR, plain, []operand{{none, 0, plan.Modify, none, true}}},
	{unix.SYS_CONNECT, connects, nil},
	{unix.SYS_BIND, binds, nil},
	{unix.SYS_SENDTO, sends, nil},
}

// writeFlags are the flags of an open that can change something.
const writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// choose returns the calls to watch, and the traps that catch them.
func choose(level Level, hooksRenames bool) (calls map[uint32]watched, traps []seccomp.Trap) {
	calls = map[uint32]watched{}
	for _, call := range slices.Concat(commonCalls, olderCalls) {
		trap := seccomp.Trap{Number: call.number}
		switch {
		case call.form == renames && hooksRenames:
		case level == Nothing, level < Everything && len(call.operands) > 0 && call.operands[0].act == plan.Read:
			continue
		case call.form == opens && level < Everything:
			trap.Arg, trap.Bits = uint32(call.operands[0].path+1), writeFlags
		case call.form == sends: // send(2) is sendto with no address
			trap.Arg, trap.Bits = 5, ^uint32(0)
		}
		calls[call.number], traps = call, append(traps, trap)
	}
	return calls, traps
}

// openAct returns what an open with these flags does.
func openAct(flags uint64) plan.Act {
	switch {
	case flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0:
		return plan.Create
	case flags&unix.O_CREAT != 0:
		return plan.Write
	case flags&writeFlags != 0:
		return plan.Modify
	}
	return plan.Read
}
