package spawn

import (
	"math"
	"math/bits"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// Command is a sandbox's command, which leads a new process group. Start makes its Script.
type Command struct {
	Program
	// NewUserNamespace starts the process in one. It waits for Child.Release, before which the caller maps its ids,
	// and then runs Confine. Any other process is as confined as its caller. It does not go with Subreaper.
	NewUserNamespace bool
	Confine          []Call
	// Files become descriptors 0, 1 and so on, and Extra have higher numbers. No other is inherited.
	Files []int
	Extra []Descriptor
	// Terminals has bit N set if Files[N] is the controlling terminal.
	// Its session is the subreaper's; with no subreaper, the caller must lead one.
	Terminals uint8
	Umask     int
	// Ignored has bit N-1 set if signal N is to be ignored. The others get their default.
	Ignored uint64
	// Cgroups are open cgroup.procs files.
	Cgroups []int
	Limits  []Limit
	// Namespaces are open ones that the command enters, in order. Its subreaper stays outside.
	Namespaces []int
	// Watching is loaded first, and its listener is Passed. Where the kernel
	// gives none, Unwatched is loaded in its place. Filters come last.
	Watching, Unwatched seccomp.Program
	Filters             []seccomp.Program
	// MustWatch makes it a failure to get no listener. WatchesExec says that the exec notifies.
	MustWatch, WatchesExec bool
	// Measured says that its peak memory will be read. The kernel counts in it all that the process had before its exec.
	Measured bool
	// Subreaper puts a process between the caller and the command that adopts the command's orphans. So its
	// descendants are exactly what the command has started, however they detach themselves.
	// It reports Started, Stopped and Exited, and runs in the caller's memory.
	Subreaper bool
	// KeepsNotes gives the program, as the descriptor after Files, the socket on which a failure is told.
	KeepsNotes bool
	// DieWithParent kills the command when the thread that forked it ends.
	DieWithParent bool
}

// Descriptor is one of the caller's, FD, that the command gets as Number.
type Descriptor struct{ FD, Number int }

// Start forks. Close must follow.
func (c *Command) Start() (*Child, error) { return start(c.script) }

const takingTerminal = "take the terminal"

func (c *Command) script(notes int) (*Script, error) {
	watch, filters, err := c.filters()
	if err != nil {
		return nil, err
	}
	var limits []Call
	for _, limit := range c.Limits {
		limits = append(limits, limit.Set("set a limit"))
	}
	s := &Script{CloneFlags: uintptr(unix.SIGCHLD), Program: c.Program, FailureStatus: 127}
	// A user's filter may forbid any of the other calls, so those come last.
	s.Command = slices.Concat(c.join(), c.placeFiles(notes), c.resetState(s), watch, limits, []Call{Mask(0)}, filters)

	// Sharing memory saves copying its tables, but holds the parent until the exec.
	// A watched exec cannot go on without init, and entering a cgroup takes long.
	share := uintptr(unix.CLONE_VM | unix.CLONE_VFORK)
	if len(c.Cgroups) > 0 || c.Measured {
		share = 0
	}
	switch {
	case c.NewUserNamespace:
		s.CloneFlags |= unix.CLONE_NEWUSER
		s.Setup = append(AwaitRelease(), c.Confine...)
	case c.Subreaper:
		c.addSubreaper(s, s.CloneFlags|share)
		// It is no easier to trace than the caller, since a process is dumpable or not by its memory.
		s.CloneFlags |= unix.CLONE_VM
	case !c.WatchesExec:
		s.CloneFlags |= share
	}
	return s, nil
}

// addSubreaper leaves its signals blocked. It keeps no descriptor, since a reader must see the end of a pipe
// as soon as the command closes it.
func (c *Command) addSubreaper(s *Script, cloneFlags uintptr) {
	const what = "start a subreaper"
	s.Setup = []Call{Prctl(what, unix.PR_SET_CHILD_SUBREAPER, 1), Must(what, unix.SYS_SETSID)}
	if c.Terminals != 0 {
		terminal := c.Files[bits.TrailingZeros8(c.Terminals)]
		s.Setup = append(s.Setup, Must(takingTerminal, unix.SYS_IOCTL, Int(terminal), Int(unix.TIOCSCTTY)))
	}
	s.Reaper = &Reaper{
		CloneFlags: cloneFlags, ForkFailure: what, Accounts: true,
		Calls: []Call{Try(unix.SYS_CLOSE_RANGE, Int(0), Int(2))},
	}
}

// join enters the cgroups, the namespaces and a process group.
func (c *Command) join() (calls []Call) {
	for _, procs := range c.Cgroups {
		calls = append(calls, Must("enter the cgroup", unix.SYS_WRITE, Int(procs), Text("0"), Int(1)))
	}
	for _, namespace := range c.Namespaces {
		calls = append(calls, Must("enter a namespace", unix.SYS_SETNS, Int(namespace)))
	}
	if c.DieWithParent {
		calls = append(calls, DieWithParent("arm the parent-death signal"))
	}
	// A group with no parent in its session would ignore Ctrl-Z, so the command does not lead a session.
	calls = append(calls, Must("lead a process group", unix.SYS_SETPGID))
	if c.Subreaper { // which may be held until the exec
		calls = append(calls, TellPid(Started))
	}
	return calls
}

// placeFiles first moves every descriptor that it needs, the notes' too, clear of the numbers that are wanted.
func (c *Command) placeFiles(notes int) []Call {
	const what, closed = "pass the streams", -1
	files := slices.Clone(c.Files)
	if c.KeepsNotes {
		files = append(files, notes)
	}
	for _, extra := range c.Extra {
		for len(files) <= extra.Number {
			files = append(files, closed)
		}
		files[extra.Number] = extra.FD
	}
	// Whatever the child has open above this number, it is done with.
	highest := max(slices.Max(files), notes, len(files)-1)
	moveUp := func(fd int) Call {
		highest++
		return Must(what, unix.SYS_DUP3, Int(fd), Int(highest), Int(unix.O_CLOEXEC))
	}
	var moves, places []Call
	if notes < len(files) {
		moves = append(moves, moveUp(notes).into(notesRegister))
	}
	for number, fd := range files {
		if fd == closed {
			continue
		}
		if fd < len(files) {
			moves = append(moves, moveUp(fd))
			fd = highest
		}
		places = append(places, Must(what, unix.SYS_DUP3, Int(fd), Int(number)))
	}
	// No descriptor is higher than this, and gVisor takes no higher bound.
	closeOnExec := Must(what, unix.SYS_CLOSE_RANGE, Int(0), Int(math.MaxInt32), Int(unix.CLOSE_RANGE_CLOEXEC))
	return slices.Concat(moves, []Call{closeOnExec}, places)
}

// resetState replaces what the caller has set for itself: the foreground, the umask and signal handlers.
func (c *Command) resetState(s *Script) (calls []Call) {
	if c.Terminals != 0 {
		// The kernel reads 32 bits there, which on amd64 and arm64 are the low ones.
		pid := Ref(&s.registers[keptRegister])
		calls = append(calls, Try(unix.SYS_GETPID).Keep(),
			Must(takingTerminal, unix.SYS_IOCTL, Int(bits.TrailingZeros8(c.Terminals)), Int(unix.TIOCSPGRP), pid))
	}
	setAction := func(signals, handler uint64) Call {
		action := &[4]uint64{handler} // the kernel's struct sigaction
		return Try(unix.SYS_RT_SIGACTION, Kept, Ref(action), Int(0), Int(8)).forEach(signals, 1)
	}
	const sigDefault, sigIgnore = 0, 1
	return append(calls, Try(unix.SYS_UMASK, Int(c.Umask)), setAction(^c.Ignored, sigDefault), setAction(c.Ignored, sigIgnore))
}

// filters returns the calls that load the built-in filter, in either form, and those for the others.
func (c *Command) filters() (builtIn, others []Call, err error) {
	if builtIn, err = loadFilters(0, c.Unwatched); err != nil {
		return nil, nil, err
	}
	switch {
	case len(c.Watching) == 0:
	case c.MustWatch:
		builtIn, err = loadWatching(c.Watching, nil)
	case len(builtIn) == 0:
		builtIn, err = loadWatching(c.Watching, []Call{Try(unix.SYS_GETPID)}) // which does nothing
	default:
		builtIn, err = loadWatching(c.Watching, builtIn)
	}
	if err != nil {
		return nil, nil, err
	}
	others, err = loadFilters(0, c.Filters...)
	return builtIn, others, err
}

// Limit is a resource limit.
type Limit struct {
	Resource int
	unix.Rlimit
}

// FileLimit returns the limit on open files that this program was started with.
// The Go runtime has raised it, which programs that use select(2) do not
// survive, and gives the old one back only on the way into an exec.
var FileLimit = sync.OnceValue(func() Limit {
	var raised unix.Rlimit
	original := Limit{Resource: unix.RLIMIT_NOFILE}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised) // none of these can fail but the exec, which must
	_ = syscall.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &original.Rlimit)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
	return original
})

// Set returns the call that applies the limit.
func (l Limit) Set(what string) Call {
	return Must(what, unix.SYS_PRLIMIT64, Int(0), Int(l.Resource), Ref(&l.Rlimit))
}
