package observe

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/seccomp"
)

// pathCall is a call that takes a path, and neither opens nor changes the file.
type pathCall struct {
	number uint32
	probe  plan.ProbeKind
	// at says that a folder's descriptor comes before the path. noFollow is for a call that never follows the last link.
	at, noFollow bool
	// mode and flags are the places of access's mode and of the AT_ flags among the arguments, or 0.
	mode, flags int
}

var commonPathCalls = []pathCall{
	{number: unix.SYS_EXECVE},
	{number: unix.SYS_EXECVEAT, at: true, flags: 4},
	{number: unix.SYS_NEWFSTATAT, probe: plan.ProbeName, at: true, flags: 3},
	{number: unix.SYS_STATX, probe: plan.ProbeName, at: true, flags: 2},
	{number: unix.SYS_STATFS, probe: plan.ProbeName},
	{number: unix.SYS_READLINKAT, probe: plan.ProbeName, at: true, noFollow: true},
	{number: unix.SYS_FACCESSAT, probe: plan.ProbeAccess, at: true, mode: 2},
	{number: unix.SYS_FACCESSAT2, probe: plan.ProbeAccess, at: true, mode: 2, flags: 3},
	{number: unix.SYS_CHDIR, probe: plan.ProbeAccess},
}

// Traps returns those for the calls that change no file. The broker has the others.
// sendmsg is not among them, since init hands the listener over with it.
func (o *Observer) Traps() (traps []seccomp.Trap) {
	if o.Level() >= Writes {
		// send(2) is sendto with no address.
		traps = append(traps, seccomp.Trap{Number: unix.SYS_CONNECT}, seccomp.Trap{Number: unix.SYS_SENDTO, Arg: 5, Bits: ^uint32(0)})
	}
	if o.Level() == Everything {
		for _, c := range slices.Concat(commonPathCalls, olderPathCalls) {
			traps = append(traps, seccomp.Trap{Number: c.number})
		}
	}
	return traps
}

// Look records what would refuse a call that Traps has caught. The caller waits, so it sees the files as the call will.
func (o *Observer) Look(call *notify.Call) {
	if call.Arch != ownArch {
		return
	}
	switch call.Number {
	case unix.SYS_CONNECT:
		o.record(func() { o.lookAtAddress(call, false) })
	case unix.SYS_SENDTO:
		o.record(func() { o.lookAtAddress(call, true) })
	}
	for _, list := range [][]pathCall{commonPathCalls, olderPathCalls} {
		if i := slices.IndexFunc(list, func(c pathCall) bool { return c.number == call.Number }); i >= 0 {
			o.lookAtPath(call, list[i])
		}
	}
}

func (o *Observer) lookAtPath(call *notify.Call, c pathCall) {
	dir, address := int32(unix.AT_FDCWD), call.Args[0]
	if c.at {
		dir, address = int32(call.Args[0]), call.Args[1]
	}
	unsafePath, err := call.String(address)
	// Until its first exec the command is a copy of init, which is not dumpable. The supervisor explains that exec itself.
	if err != nil && call.Number == unix.SYS_EXECVE && call.Command()[0] == protocol.InitName {
		return
	}
	if !o.readable(err) || unsafePath == "" { // the C library's fstat
		return
	}
	attempt := plan.Attempt{Act: plan.Read, UnsafePath: unsafePath, Probe: c.probe}
	attempt.NoFollow = c.noFollow || c.flags > 0 && call.Args[c.flags]&unix.AT_SYMLINK_NOFOLLOW != 0
	switch mode := uint32(call.Args[c.mode]); {
	case c.mode == 0:
	case mode == unix.F_OK:
		attempt.Probe = plan.ProbeName
	case mode&unix.W_OK != 0:
		attempt.Act = plan.Modify
	}
	o.Attempt(call, dir, attempt)
}
