package spawn

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sandbox is a command whose process exists before its sandbox is built, as
// pid 1 of a new namespace must. It is forked from an Aside, as a child of the
// program itself, and inherits all that the Calls do not change.
type Sandbox struct {
	// Nested forks once more, into a pid namespace below the one that was joined.
	Nested bool
	// First is run at once, and Released when the sandbox is built.
	First, Released []Call
	// Dirs are tried in order. The first that can be entered becomes PWD.
	Dirs []string
	// Reaper, if it has any Call, puts a process above the command that adopts the orphans of a pid
	// namespace. It starts the command, closes all descriptors but Spared, runs Reaper and then Last.
	Reaper []Call
	Spared []int
	// Command is run by the command alone. Last follows, after which the only
	// calls are execve, wait4, write and exit_group.
	Command, Last []Call
	// Name is found as execvp finds it, by the PATH in Env.
	Name      string
	Args, Env []string
}

// Held is a forked Sandbox.
type Held struct {
	Child
	plan *held
}

// Hold forks, and the child starts on First.
func Hold(sandbox *Sandbox) (*Held, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(ends[1]) }()
	h := &Held{Child: Child{notes: ends[0]}}
	if h.plan, err = prepareHeld(sandbox, ends); err == nil {
		err = h.plan.fork()
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Ready waits for the end of First, sets Pid, and returns the descriptors that were passed.
func (h *Held) Ready() (passed []int, err error) {
	for {
		switch note, ok := h.Next(); {
		case !ok:
			return nil, errors.New("the sandbox's process has died")
		case note.Kind == Failed:
			return nil, h.failure(note)
		case note.Kind == Listening:
			passed = append(passed, int(note.Listener))
		default:
			// The kernel gives the owner's pid as this namespace sees it.
			h.Pid, err = unix.FcntlInt(uintptr(h.notes), unix.F_GETOWN, 0)
			return passed, err
		}
	}
}

// Abandon makes the child exit, and waits until it has.
func (h *Held) Abandon() {
	h.Close()
	if h.Pid != 0 {
		_, _ = syscall.Wait4(h.Pid, nil, 0, nil) // how it ended is no news
	}
}

// Release lets the child go on.
func (h *Held) Release() {
	_ = unix.Sendto(h.notes, []byte{0}, unix.MSG_NOSIGNAL, nil) // Wait tells if the child has died
}

// Wait returns when the command ends, which can be long before its reaper does,
// and says whether it was executed. It closes every descriptor but those spared.
func (h *Held) Wait(report func(*Failure), spared ...int) (status syscall.WaitStatus, executed bool) {
	_ = Run(CloseAllBut(append(spared, h.notes)...)...) // all are a Try
	if h.plan.nested {
		_, _ = syscall.Wait4(h.plan.forked, nil, 0, nil) // it only forked again
	}
	failed := false
	for {
		note, ok := h.Next()
		switch {
		case !ok:
			for err := error(unix.EINTR); err == unix.EINTR; {
				_, err = syscall.Wait4(h.Pid, &status, 0, nil)
			}
			return status, executed && !failed
		case note.Kind == Exited:
			return note.Status, executed && !failed
		case note.Kind == Started:
			executed = true
		case note.Kind == Failed:
			failed = true
			report(h.failure(note))
		}
	}
}

// failure does not trust the note: a command may be able to trace its reaper.
func (h *Held) failure(note Note) *Failure {
	failure := &Failure{"execvp " + h.plan.name, note.Errno}
	if calls := h.plan.calls; note.Step != StepExec && uint(note.Pid) < uint(len(calls)) {
		failure.What = calls[note.Pid].what
	}
	return failure
}

func prepareHeld(sandbox *Sandbox, ends [2]int) (*held, error) {
	command := &Command{Env: slices.Clone(sandbox.Env), Programs: []Program{{"/bin/sh", append([]string{"/bin/sh"}, sandbox.Args...)}}}
	_, pwd := Lookup(command.Env, "PWD")
	if pwd < 0 {
		pwd, command.Env = len(command.Env), append(command.Env, "")
	}
	s, err := prepare(command, ends[1])
	if err != nil {
		return nil, err
	}
	h := &held{script: s, name: sandbox.Name, nested: sandbox.Nested, pwd: pwd}
	if h.paths, err = syscall.SlicePtrFromStrings(searchPath(sandbox.Name, sandbox.Env)); err != nil {
		return nil, err
	}
	h.calls = make([]Call, 0, 16+len(sandbox.First)+len(sandbox.Released))
	add := func(lists ...[]Call) span {
		from := len(h.calls)
		for _, list := range lists {
			h.calls = append(h.calls, list...)
		}
		return span{from, len(h.calls)}
	}
	h.forking = add([]Call{Must("Can't fork", unix.SYS_CLONE)}).from
	h.first = add([]Call{
		Try(unix.SYS_GETPID).Keep(), Must("Can't tell the sandbox's pid", unix.SYS_FCNTL, Int(ends[0]), Int(unix.F_SETOWN), Kept), Close(ends[0]),
	}, sandbox.First)
	h.released = add(sandbox.Released)
	h.dirs.from = len(h.calls)
	for _, dir := range sandbox.Dirs {
		// The second argument is for the child, not for the kernel.
		h.dirs.to = add([]Call{Must("Can't chdir to "+dir, unix.SYS_CHDIR, Text(dir), Text("PWD="+dir))}).to
	}
	if len(sandbox.Reaper) > 0 {
		h.reaper = add(CloseAllBut(append(sandbox.Spared, ends[1])...), sandbox.Reaper)
	}
	h.command, h.last = add(sandbox.Command), add(sandbox.Last)
	return h, nil
}

// Lookup finds a variable as getenv(3) does. Its index is -1 if there is none.
func Lookup(env []string, name string) (value string, index int) {
	for i, variable := range env {
		if key, value, ok := strings.Cut(variable, "="); ok && key == name {
			return value, i
		}
	}
	return "", -1
}

func searchPath(name string, env []string) (paths []string) {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	dirs, i := Lookup(env, "PATH")
	if i < 0 {
		dirs = "/bin:/usr/bin"
	}
	for dir := range strings.SplitSeq(dirs, ":") {
		if dir != "" {
			dir += "/"
		}
		paths = append(paths, dir+name)
	}
	return paths
}
