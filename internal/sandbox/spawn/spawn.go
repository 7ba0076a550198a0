// Package spawn forks and executes a command, with the steps between the two
// that syscall.ForkExec lacks: cgroups, limits and seccomp filters that are for
// the command alone, and a keeper. It runs in init, and trusts its caller. The
// parent prepares everything; the child makes system calls and runs no Go runtime.
//
// Hold is the same for a command whose sandbox is still to be built, by an Aside.
//
// The child inherits the calling thread's credentials, Landlock domain and
// folder, so call it from the thread that has been confined.
package spawn

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// Program is a file to execute.
type Program struct {
	Path string
	Args []string
}

// Command is what Start runs, as the leader of a new process group.
type Command struct {
	// Programs are tried in order, for as long as the kernel knows no such format.
	Programs []Program
	Env      []string
	// Files become descriptors 0, 1 and so on, and Extra have higher numbers. No other is inherited.
	Files []int
	Extra []Descriptor
	// Terminal says that Files[TerminalFD] is to be the controlling terminal.
	// Its session is the keeper's; with no keeper, the caller must lead one.
	Terminal   bool
	TerminalFD int
	Umask      int
	// Ignored has bit N-1 set if signal N is to be ignored. The others get their default.
	Ignored uint64
	// Cgroups are open cgroup.procs files.
	Cgroups []int
	Limits  []Limit
	// Namespaces are open ones that the command enters, in order. Its keeper stays outside.
	Namespaces []int
	// Watching is loaded first, and its listener comes as a Note. Where the
	// kernel gives none, Unwatched is loaded in its place. Filters come last.
	Watching, Unwatched seccomp.Program
	Filters             []seccomp.Program
	// Keeper puts a process between the caller and the command that adopts the
	// command's orphans, and ends with the last of them. So its descendants are
	// exactly what the command has started, however they detach themselves.
	Keeper bool
	// KeepsNotes gives the program, as the descriptor after Files, the socket on which a failure is told.
	KeepsNotes bool
	// DieWithParent kills the command when the thread that forked it ends.
	DieWithParent bool
}

// Descriptor is one of the caller's, FD, that the command gets as Number.
type Descriptor struct{ FD, Number int }

// noFile marks a number in Files that stays closed.
const noFile = -1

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

// Kind is what a Note tells.
type Kind uint32

// The notes. Those from Started on come only with a keeper.
const (
	// Failed says that Step failed with Errno.
	Failed Kind = iota + 1
	// Listening carries the Listener.
	Listening
	// Started gives the command's Pid.
	Started
	// Stopped says that a signal stopped the command.
	Stopped
	// Exited gives its Status, and says whether it has Left processes running.
	Exited
)

// Step is a part of the start.
type Step uint32

// The steps.
const (
	StepKeeper Step = iota
	StepCgroup
	StepLimit
	StepTerminal
	StepFiles
	StepFilter
	StepExec
	StepNamespace
)

func (s Step) String() string {
	return [...]string{"start a keeper", "enter the cgroup", "set a limit", "take the terminal", "pass the streams", "load the seccomp filter", "execute", "enter a namespace"}[s]
}

// Note is news of a command. The child writes it as it lies in memory.
type Note struct {
	Kind     Kind
	Step     Step
	Errno    syscall.Errno
	Pid      int32
	Listener int32
	Status   syscall.WaitStatus
	Left     bool
	// Usage is that of the processes which have ended.
	Usage unix.Rusage
}

// Child is a forked process: the command, or its keeper. The caller reaps it.
type Child struct {
	Pid   int
	notes int
}

// Start forks. Close must follow.
func Start(command *Command) (*Child, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(ends[1]) }()
	child := &Child{notes: ends[0]}
	s, err := prepare(command, ends[1])
	if err == nil {
		child.Pid, err = s.fork()
	}
	if err != nil {
		child.Close()
		return nil, err
	}
	return child, nil
}

// Next waits for a Note. It returns false once there can be no more: when the
// keeper has ended or, with no keeper, when the command has been executed.
func (c *Child) Next() (note Note, ok bool) {
	rights := make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsLen, _, _, err := unix.Recvmsg(c.notes, note.bytes(), rights, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return Note{}, false
		}
		note.Listener = -1
		if rightsLen > 0 {
			note.Listener = *rightsData(rights)
		}
		return note, true
	}
}

// Close gives up the notes.
func (c *Child) Close() { _ = unix.Close(c.notes) }

func prepare(command *Command, notes int) (s *script, err error) {
	s = &script{Command: *command, notes: notes, self: '0'}
	s.Files = slices.Clone(command.Files)
	if s.KeepsNotes {
		s.Files = append(s.Files, notes)
	}
	for _, extra := range command.Extra {
		for len(s.Files) <= extra.Number {
			s.Files = append(s.Files, noFile)
		}
		s.Files[extra.Number] = extra.FD
	}
	s.spare = max(slices.Max(append(s.Files, notes))+1, len(s.Files))
	if s.env, err = syscall.SlicePtrFromStrings(command.Env); err != nil {
		return nil, err
	}
	for _, program := range command.Programs {
		var e executable
		if e.path, err = syscall.BytePtrFromString(program.Path); err != nil {
			return nil, err
		}
		if e.args, err = syscall.SlicePtrFromStrings(program.Args); err != nil {
			return nil, err
		}
		s.executables = append(s.executables, e)
	}
	for _, filter := range slices.Concat([]seccomp.Program{command.Watching, command.Unwatched}, command.Filters) {
		// The kernel's length field has 16 bits: a long program would load in part.
		if len(filter) > 0 {
			if err := filter.Validate(); err != nil {
				return nil, fmt.Errorf("%s: %w", StepFilter, err)
			}
		}
		s.filters = append(s.filters, kernelForm(filter))
	}
	s.prepareNote()
	return s, nil
}
