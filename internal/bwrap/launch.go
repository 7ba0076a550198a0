// Package bwrap is bubblewrap's command line on cordon's mounts and spawn. It
// runs on the host, trusts its caller as bubblewrap does, and adds no policy.
//
//	monitor ─┬─ builder     makes the namespaces and the mounts, and ends (runInVfork)
//	         └─ first child waits for that, gives up its privileges (child.go), and
//	            └─ command  becomes the command, or its reaper
//
// Only the monitor has a Go runtime, which the builder borrows.
//
// # Where it differs from bubblewrap
//
// All 68 options work, with bubblewrap's descriptor protocols, exit status, messages and --version.
// GNOME's thumbnail programs, opam and Codex find it by PATH, but Codex ignores a bwrap below the current folder.
// The tests run Codex and sandbox-runtime on it. docs/bwrap.md has the differences that a caller must plan for.
//
// Because of the Go runtime:
//
//   - An ignored signal stays ignored only if it is SIGHUP, SIGINT or for job control. SIGHUP, SIGINT, SIGQUIT, SIGTERM,
//     SIGABRT, SIGURG, SIGPROF and the faults do not stay blocked.
//   - A closed standard stream becomes /dev/null.
//   - It reads GOMEMLIMIT and GODEBUG, and a bad value stops it. --setenv gives them to the command alone.
//
// By design:
//
//   - --cap-drop applies even if root asks for a capability that it lacks, where bubblewrap ignores every drop.
//   - Covered mounts below a bind get its flags too, so --not-a-security-boundary changes nothing.
//   - --remount-ro works on a --bind-data file.
//   - Under --seccomp, it calls only prctl, execve, wait4, write and exit_group.
//   - --lock-file is locked before the command starts.
//   - An id above 2147483647 gives "Invalid uid", and a failed overlay's message names its destination.
package bwrap

import (
	"errors"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/mounts"
)

// Main runs a command line on the main thread, and returns the exit status. Every failure of its own is 1.
func Main(args []string) int {
	stopCollector()
	// A signal does to the monitor what it would to a C program, and is not passed on.
	signals.DropHandlers()
	l := launch{mask: blockedSignals() &^ (1 << (unix.SIGCHLD - 1)), realUID: unix.Getuid(), realGID: unix.Getgid(), runtime: runtimeFiles()}
	if len(args) == 0 {
		args = []string{"bwrap"}
	}
	var err, privilegeErr error
	l.held, privilegeErr = ownCapabilities()
	l.request, err = parse(args[1:], syscall.Environ(), l.held, &l.log)
	switch {
	case errors.Is(err, errHelp):
		err = write(1, usage(args[0]))
	case errors.Is(err, errVersion):
		err = write(1, version)
	case err != nil:
	case privilegeErr != nil:
		err = privilegeErr
	case len(l.command) == 0:
		_ = write(2, usage(args[0]))
		return 1
	default:
		if err = l.start(); err == nil {
			return l.monitor()
		}
	}
	if err != nil {
		l.log.fail(err)
		return 1
	}
	return 0
}

type launch struct {
	*request
	log              logger
	realUID, realGID int
	// held are the caller's capabilities, and mask the signals that it had blocked.
	held, mask uint64
	// proc is the host's /proc, and runtime are the descriptors that are the Go runtime's.
	proc    int
	runtime []int
	child   *spawn.Child
	// pid is the sandbox's first process, once that waits: the child, or its child if it forksTwice.
	pid int
}

func (l *launch) start() error {
	if err := l.validate(l.realUID, l.realGID); err != nil {
		return err
	}
	// The filter comes first: a descriptor that is closed after we have opened some could be taken for one of those.
	if l.seccomp != none {
		filter, err := readFilter(l.seccomp)
		if err != nil {
			return err
		}
		l.filters = []spawn.Call{filter}
	}
	var err error
	if l.proc, err = spawn.OpenProc(); err != nil {
		return because("Can't open /proc", err)
	}
	script, err := l.script()
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return because("prctl(PR_SET_NO_NEW_PRIVS) failed", err)
	}
	if l.dieWithParent {
		dieWithParent()
	}
	// What already runs in a joined namespace must not trace the builder, whose memory is the monitor's.
	if l.userns != none {
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return because("can't set dumpable", err)
		}
	}
	built := false
	err = runInVfork(func() error {
		built = true
		return l.build(script)
	})
	switch {
	case !built:
		return namespaceError(err, false)
	case err == nil:
		// Only now: a command with capabilities could trace the builder, and so reach the monitor.
		l.child.Release()
	case l.child != nil:
		l.abandonChild()
	}
	return err
}

// build is the builder. It and child.go are all the code that uses capabilities.
func (l *launch) build(script *spawn.Script) (err error) {
	if err := l.enterNamespaces(); err != nil {
		return err
	}
	dieWithParent()
	if l.child, err = script.Start(); err != nil {
		return namespaceError(err, false)
	}
	if l.unshare&unix.CLONE_NEWNET != 0 {
		if err := raiseLoopback(); err != nil {
			return because("loopback: Failed RTM_NEWADDR", err)
		}
	}
	if l.mapsIDs() {
		uid, gid := l.buildingIDs()
		if err := spawn.Run(spawn.MapIDs(l.proc, uid, l.realUID, gid, l.realGID)...); err != nil {
			return err
		}
	}
	procs, err := l.awaitChild()
	if err != nil {
		return err
	}
	if err := l.announce(); err != nil {
		return err
	}
	if l.usernsBlock != none {
		_, _ = unix.Read(l.usernsBlock, make([]byte, 1)) // its end, or an error, also means go on
	}
	ops, err := l.tree()
	if err != nil {
		return err
	}
	if l.hostname != nil {
		if err := unix.Sethostname([]byte(*l.hostname)); err != nil {
			return because("Can't set hostname to "+*l.hostname, err)
		}
	}
	unix.Umask(0)
	// pivot_root takes the child along.
	if _, err := mounts.Apply(ops, procs); err != nil {
		return treeError(err)
	}
	return nil
}

func (l *launch) enterNamespaces() error {
	if l.userns != none {
		if err := unix.Setns(l.userns, unix.CLONE_NEWUSER); err == unix.EINVAL {
			return message("Joining the specified user namespace failed, it might not be a descendant of the current user namespace.")
		} else if err != nil {
			return because("Joining specified user namespace failed", err)
		}
	}
	flags := l.unshare
	if l.pidns != none {
		flags &^= unix.CLONE_NEWPID
	}
	if err := unix.Unshare(flags); err != nil {
		return namespaceError(err, flags&unix.CLONE_NEWUSER != 0)
	}
	var calls []spawn.Call
	if l.pidns != none {
		calls = append(calls, spawn.Must("Setting pidns failed", unix.SYS_SETNS, spawn.Int(l.pidns), spawn.Int(unix.CLONE_NEWPID)))
	}
	if l.userns != none && l.gid != none {
		calls = append(calls, spawn.Must("unable to switch to gid "+strconv.Itoa(l.gid), unix.SYS_SETGID, spawn.Int(l.gid)))
	}
	if l.userns != none && l.uid != none {
		calls = append(calls, spawn.Must("unable to switch to uid "+strconv.Itoa(l.uid), unix.SYS_SETUID, spawn.Int(l.uid)))
	}
	return spawn.Run(calls...)
}

// announce writes the layout that callers search for, not only JSON.
func (l *launch) announce() error {
	if l.info == none && l.state == none {
		return nil
	}
	pid := strconv.Itoa(l.pid)
	lines, line := "{\n    \"child-pid\": "+pid, `{ "child-pid": `+pid
	for _, namespace := range namespaces {
		var st unix.Stat_t
		if l.unshare&namespace.flag != 0 && unix.Fstatat(l.proc, pid+"/ns/"+namespace.name, &st, 0) == nil {
			member := `"` + namespace.name + `-namespace": ` + strconv.FormatUint(st.Ino, 10)
			lines, line = lines+",\n    "+member, line+", "+member
		}
	}
	var err error
	if l.info != none {
		err = write(l.info, lines+"\n}\n")
		if l.info != l.state {
			_ = unix.Close(l.info) // its reader waits for the end
		}
	}
	if l.state != none && err == nil {
		err = write(l.state, line+" }\n")
	}
	return because("Write to info_fd", err)
}

func (l *launch) mapsIDs() bool { return l.unshare&unix.CLONE_NEWUSER != 0 && l.usernsBlock == none }

func (l *launch) commandIDs() (uid, gid int) {
	uid = l.uid
	if uid == none {
		uid = l.realUID
	}
	gid = l.gid
	if gid == none {
		gid = l.realGID
	}
	return uid, gid
}

// buildingIDs are root's if there is a --dev, and a second user namespace then
// gives the command its own. Callers that join these namespaces count on that shape.
func (l *launch) buildingIDs() (uid, gid int) {
	if slices.ContainsFunc(l.steps, func(s step) bool { return s.Kind == mounts.Devpts }) {
		return 0, 0
	}
	return l.commandIDs()
}
