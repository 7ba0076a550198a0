package bwrap

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/seccomp"
)

const forkFailure = "Can't fork"

// script lists all that the first child does. That process exists before its sandbox is built, as pid 1 of a new
// namespace must. The builder forks it as a child of the monitor. The order is the security argument.
func (l *launch) script() (*spawn.Script, error) {
	s := &spawn.Script{
		CloneFlags: unix.CLONE_PARENT, FailureStatus: 1,
		Program: spawn.Program{
			Paths: searchPath(l.command[0], l.env), Args: slices.Clone(l.command), Env: l.env, ShellArgs: []string{"/bin/sh"},
		},
	}
	if l.argv0 != nil {
		s.Program.Args[0] = *l.argv0
	}
	s.Setup = append(l.beforeRelease(), spawn.AwaitRelease()...)
	s.Setup = append(s.Setup, spawn.Must("chdir /", unix.SYS_CHDIR, spawn.Text("/")))
	s.Setup = l.dropCapabilities(l.finalUserns(s.Setup))
	if l.block != none {
		wait := spawn.Try(unix.SYS_READ, spawn.Int(l.block), spawn.Ref(new(byte)), spawn.Int(1))
		s.Setup = append(s.Setup, wait, spawn.Close(l.block))
	}
	if l.newSession {
		s.Setup = append(s.Setup, spawn.Must("setsid", unix.SYS_SETSID))
	}
	if l.execLabel != "" {
		s.Setup = append(s.Setup, spawn.WriteProc("label_exec "+l.command[0], l.proc, "thread-self/attr/exec", l.execLabel)...)
	}
	// The command can open what its reaper has open, and this is the host's.
	s.Setup = append(s.Setup, spawn.Close(l.proc))
	// A change of credentials clears the parent-death signal, and so does a fork.
	if l.dieWithParent {
		arm := spawn.DieWithParent("prctl")
		s.Setup, s.Command = append(s.Setup, arm), append(s.Command, arm)
	}
	if l.capabilitiesChosen {
		raise := spawn.Must("Adding ambient capability", unix.SYS_PRCTL,
			spawn.Int(unix.PR_CAP_AMBIENT), spawn.Int(unix.PR_CAP_AMBIENT_RAISE), spawn.Kept)
		s.Command = append(s.Command, raise.ForEach(l.capabilities).Excusing(unix.EPERM))
	}
	if !l.asPid1 && (l.unshare&unix.CLONE_NEWPID != 0 || l.locks != nil || l.sync != none) {
		if err := l.addReaper(s); err != nil {
			return nil, err
		}
	}
	var dirs []spawn.Call
	for _, dir := range l.dirs() {
		dirs = append(dirs, spawn.Chdir("Can't chdir to "+dir, dir))
	}
	s.Setup = append(s.Setup, spawn.FirstOf(dirs...)...)
	// The note also proves that the monitor outlived the arming of the parent-death signal.
	s.Command = append(append(s.Command, spawn.TellPid(spawn.Started)), l.filters...)
	return s, nil
}

// forksTwice reports whether a pid namespace is to be made below one that was joined, which only a member of that can do.
func (l *launch) forksTwice() bool { return l.pidns != none && l.unshare&unix.CLONE_NEWPID != 0 }

// beforeRelease is what the child does while the sandbox is built.
func (l *launch) beforeRelease() (calls []spawn.Call) {
	if l.forksTwice() {
		calls = append(calls, spawn.Must(forkFailure, unix.SYS_CLONE, spawn.Int(unix.CLONE_PARENT|unix.CLONE_NEWPID)).ContinueInChild())
	}
	calls = append(calls,
		// The kernel translates the pid of a socket's owner for whoever asks, as awaitChild does.
		spawn.Try(unix.SYS_GETPID).Keep(),
		spawn.Must("Can't tell the sandbox's pid", unix.SYS_FCNTL, spawn.ParentSocket, spawn.Int(unix.F_SETOWN), spawn.Kept),
		// These give back what the Go runtime and the monitor have changed.
		spawn.Mask(l.mask),
		spawn.FileLimit().Set("setrlimit"),
		spawn.Prctl("can't set dumpable", unix.PR_SET_DUMPABLE, 1))
	for _, fd := range append([]int{l.info, l.state}, l.consumed...) {
		if fd != none {
			calls = append(calls, spawn.Close(fd))
		}
	}
	// A procfs shows the pid namespace of whoever opens it, and the builder is not in that one.
	for i := range l.steps {
		if l.steps[i].Kind == mounts.Proc && l.ownProc() {
			open := spawn.Must("Can't mount proc on "+l.steps[i].Target, unix.SYS_FSOPEN, spawn.Text("proc"), spawn.Int(unix.FSOPEN_CLOEXEC))
			calls = append(calls, open.Pass())
		}
	}
	return calls
}

// finalUserns appends the move to the user namespace that the command runs in.
func (l *launch) finalUserns(calls []spawn.Call) []spawn.Call {
	if l.userns2 != none {
		calls = append(calls, spawn.Must("Setting userns2 failed", unix.SYS_SETNS, spawn.Int(l.userns2), spawn.Int(unix.CLONE_NEWUSER)))
	}
	// The one that is allowed is taken at once, and from within it the limit cannot be raised.
	if l.disableUserns {
		const limit = "sysctl user.max_user_namespaces = 1"
		calls = append(calls,
			spawn.Must(limit, unix.SYS_OPENAT, spawn.Int(l.proc), spawn.Text("sys/user/max_user_namespaces"), spawn.Int(unix.O_WRONLY|unix.O_CLOEXEC)).Keep(),
			spawn.Must(limit, unix.SYS_WRITE, spawn.Kept, spawn.Text("1"), spawn.Int(1)),
			spawn.Try(unix.SYS_CLOSE, spawn.Kept))
	}
	uid, gid := l.commandIDs()
	if outerUID, outerGID := l.buildingIDs(); l.mapsIDs() && (l.disableUserns || uid != outerUID || gid != outerGID) {
		calls = append(calls, spawn.Must("unshare user ns", unix.SYS_UNSHARE, spawn.Int(unix.CLONE_NEWUSER)))
		calls = append(calls, spawn.MapIDs(l.proc, uid, outerUID, gid, outerGID)...)
	}
	if l.disableUserns || l.assertUsernsDisabled {
		calls = append(calls, spawn.Must("creation of new user namespaces was not disabled as requested", unix.SYS_UNSHARE, spawn.Int(unix.CLONE_NEWUSER)).Refused())
	}
	return calls
}

// dropCapabilities appends the drop. It has spawn.Drop's two calls and not its list, which leaves nothing: here the
// caller chooses what stays, root keeps what it has unless it asks otherwise, and the process remains dumpable.
func (l *launch) dropCapabilities(calls []spawn.Call) []spawn.Call {
	// Where the bounding set stays, no_new_privs keeps even root from gaining at exec what it lacks now.
	switch {
	case l.userns2 != none:
	case l.unshare&unix.CLONE_NEWUSER == 0 && l.userns == none:
		l.capabilities &= l.held
	default:
		calls = append(calls, spawn.DropBounds(^l.capabilities))
	}
	if l.realUID != 0 || l.capabilitiesChosen {
		calls = append(calls, capset(l.capabilities))
	}
	return calls
}

func capset(capabilities uint64) spawn.Call {
	return spawn.SetCapabilities("capset failed", capabilities)
}

// dirs are where the command may start, best first.
func (l *launch) dirs() (dirs []string) {
	if l.dir != nil {
		return []string{*l.dir}
	}
	// A true PWD keeps its spelling.
	var here, there unix.Stat_t
	if pwd, _ := lookupEnv(l.env, "PWD"); unix.Stat(pwd, &there) == nil && unix.Stat(".", &here) == nil && here.Dev == there.Dev && here.Ino == there.Ino {
		dirs = append(dirs, pwd)
	} else if dir, err := unix.Getwd(); err == nil {
		dirs = append(dirs, dir)
	}
	if home, i := lookupEnv(l.env, "HOME"); i >= 0 {
		dirs = append(dirs, home)
	}
	return append(dirs, "/")
}

// addReaper gives it the locks and --sync-fd to hold. The locks are taken before the
// command starts, each under a number that is set aside here so that the reaper can spare it.
func (l *launch) addReaper(s *spawn.Script) error {
	s.Reaper = &spawn.Reaper{
		CloneFlags: uintptr(unix.SIGCHLD), ForkFailure: forkFailure,
		// It outlives a monitor that was killed.
		Calls: append([]spawn.Call{spawn.Mask(l.mask | 1<<(unix.SIGPIPE-1)), capset(0)}, l.filters...),
	}
	for _, name := range l.locks {
		slot, err := unix.FcntlInt(uintptr(l.proc), unix.F_DUPFD_CLOEXEC, 3)
		if err != nil {
			return because("Unable to open lock file "+name, err)
		}
		s.Reaper.Spared = append(s.Reaper.Spared, slot)
		s.Setup = append(s.Setup,
			spawn.Must("Unable to open lock file "+name, unix.SYS_OPENAT, spawn.Int(unix.AT_FDCWD), spawn.Text(name), spawn.Int(unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC)).Keep(),
			spawn.Must("Unable to open lock file "+name, unix.SYS_DUP3, spawn.Kept, spawn.Int(slot), spawn.Int(unix.O_CLOEXEC)),
			spawn.Try(unix.SYS_CLOSE, spawn.Kept),
			spawn.Must("Unable to lock file "+name, unix.SYS_FCNTL, spawn.Int(slot), spawn.Int(unix.F_SETLK), spawn.Ref(&unix.Flock_t{Type: unix.F_RDLCK})))
	}
	if l.sync != none {
		s.Reaper.Spared, s.Command = append(s.Reaper.Spared, l.sync), append(s.Command, spawn.Close(l.sync))
	}
	return nil
}

// readFilter returns the call that loads the filter in fd.
func readFilter(fd int) (spawn.Call, error) {
	data, err := readAndClose(fd)
	program := seccomp.Program(data)
	switch {
	case err != nil:
		return spawn.Call{}, because("Can't read seccomp data", err)
	case len(program)%unix.SizeofSockFilter != 0:
		return spawn.Call{}, message("Invalid seccomp data, must be multiple of 8")
	}
	filter, err := spawn.FilterArg(program)
	if err != nil {
		// bubblewrap leaves this refusal to the kernel, after every other, so that is given an empty program.
		filter = spawn.Ref(new(unix.SockFprog))
	}
	// Not seccomp(2): callers who stack filters allow prctl, which is what bubblewrap uses.
	return spawn.Must(loadingFilter, unix.SYS_PRCTL, spawn.Int(unix.PR_SET_SECCOMP), spawn.Int(unix.SECCOMP_MODE_FILTER), filter), nil
}
