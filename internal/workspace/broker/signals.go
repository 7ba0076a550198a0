package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/seccomp"
)

// With no pid namespace, and a Landlock that has no scope for signals, "pkill node" would end the user's own server.
// So there the broker looks at each signal's target, and lets the call continue only for the sandbox's processes.
// It does not send the signal itself: programs check who the sender is, and no call signals a group by a descriptor.
// A command that makes the kernel reuse a pid between the check and the call can still reach a process that is new.

// signalArgument says which argument is the signal, for each call whose first argument is the target.
var signalArgument = map[uint32]uint32{
	unix.SYS_KILL: 1, unix.SYS_TKILL: 1, unix.SYS_RT_SIGQUEUEINFO: 1, unix.SYS_TGKILL: 2, unix.SYS_RT_TGSIGQUEUEINFO: 2,
}

const (
	lastSignal = 64
	// fiosetown is FIOSETOWN, and the next request is SIOCSPGRP. Like F_SETOWN, they say who gets a descriptor's signals.
	fiosetown = unix.SIOCSPGRP - 1
	// ownerTries is how often a process's ancestors are searched. The search fails if one of them is reaped meanwhile.
	ownerTries = 4
)

// signalTraps leaves out signal 0 and SIGURG. Those end no process, and Go and PostgreSQL send the latter all the time.
func (s *Server) signalTraps() []seccomp.Trap {
	if !s.plan.Writes.SignalsUnchecked {
		return nil
	}
	list := []seccomp.Trap{
		{Number: unix.SYS_PIDFD_SEND_SIGNAL},
		{Number: unix.SYS_FCNTL, Arg: 1, Is: unix.F_SETOWN},
		{Number: unix.SYS_FCNTL, Arg: 1, Is: unix.F_SETOWN_EX},
		{Number: unix.SYS_IOCTL, Arg: 1, Is: fiosetown, UpTo: unix.SIOCSPGRP},
	}
	for number, at := range signalArgument {
		list = append(list,
			seccomp.Trap{Number: number, Arg: at, Is: 1, UpTo: uint32(unix.SIGURG) - 1},
			seccomp.Trap{Number: number, Arg: at, Is: uint32(unix.SIGURG) + 1, UpTo: lastSignal})
	}
	return list
}

// answerSignal reports whether it has dealt with the call.
func (c *call) answerSignal() bool {
	thread := c.thread
	if !c.plan.Writes.SignalsUnchecked {
		return false
	}
	number, request := thread.Number, uint32(thread.Args[1])
	_, isSignal := signalArgument[number]
	var errno unix.Errno
	switch {
	case isSignal:
		errno = c.refuseTarget(int(int32(thread.Args[0])))
	case number == unix.SYS_FCNTL && request == unix.F_SETOWN:
		errno = c.refuseTarget(int(int32(thread.Args[2])))
	case number == unix.SYS_PIDFD_SEND_SIGNAL:
		errno = unix.ENOSYS // another thread could replace the descriptor; callers fall back to kill
	case number == unix.SYS_FCNTL && request == unix.F_SETOWN_EX,
		number == unix.SYS_IOCTL && (request == fiosetown || request == unix.SIOCSPGRP):
		errno = unix.EPERM // the target is in memory, where another thread could replace it
	default:
		return false
	}
	if errno != 0 {
		thread.Fail(errno)
	} else {
		thread.Continue()
	}
	return true
}

// refuseTarget takes a pid as kill(2) does, and returns 0 if that means only processes of the sandbox.
// init leads a session of its own, so no session or process group holds both those and others.
func (c *call) refuseTarget(pid int) unix.Errno {
	switch {
	case pid == 0:
		return 0
	case pid == -1:
		return unix.EPERM
	case pid > 0:
		return c.refuseProcess(pid)
	}
	return c.refuseGroup(-pid)
}

// refuseGroup goes by any one member.
func (c *call) refuseGroup(group int) unix.Errno {
	ask := func(pid int) unix.Errno {
		if found, err := unix.Getpgid(pid); err != nil || found != group {
			return unix.ESRCH
		}
		return c.refuseProcess(pid)
	}
	// The process that made the group has its number, but may have ended.
	errno := ask(group)
	if errno != unix.ESRCH || unix.Kill(-group, 0) == unix.ESRCH {
		return errno
	}
	for _, pid := range procfs.Numbers("/proc") {
		if errno = ask(pid); errno != unix.ESRCH {
			break
		}
	}
	return errno
}

// refuseProcess takes a thread's number too.
func (c *call) refuseProcess(pid int) unix.Errno {
	for range ownerTries {
		session, err := unix.Getsid(pid)
		if err != nil {
			return unix.ESRCH
		}
		if c.thread.IsInSession(session) || c.HasProcess(pid) {
			return 0
		}
	}
	return unix.EPERM
}
