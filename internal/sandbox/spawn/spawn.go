// Package spawn is the one way from fork to exec. The parent prepares a Script, which is lists of system calls and
// a program; the child makes those calls, and runs no Go runtime. So it can do what syscall.ForkExec cannot: enter
// cgroups and namespaces, give up privilege, load filters for the command alone, and stay on as a subreaper.
//
// It runs in init, the OCI shim and guest, the supervisor and cordon-bwrap, and trusts its caller. The child inherits
// the calling thread's credentials, Landlock domain and folder, so call it from the thread that has been confined.
package spawn

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Script is all that a child does. It starts with every signal blocked. A Script runs once.
type Script struct {
	// CloneFlags make the child. One that shares the caller's memory, and does not hold it up, gets a stack of its own.
	CloneFlags uintptr
	// Setup is run first.
	Setup []Call
	// Reaper, if set, then forks again, and the rest is the new child's.
	Reaper *Reaper
	// Command is run by the process that then executes Program.
	Command []Call
	Program Program
	// FailureStatus is the exit status after a failure, which also comes as a Note.
	FailureStatus uintptr

	memory
}

// Reaper is a process above the command that waits for every child it has or adopts, and ends with the last of them.
// It executes nothing, so it stays as hard to trace as the caller is.
type Reaper struct {
	// CloneFlags make the command's process. ForkFailure names that step.
	CloneFlags  uintptr
	ForkFailure string
	// Then the reaper closes all descriptors above 2 but Spared, and runs Calls.
	// From there on it calls only wait4, write and exit_group.
	Spared []int
	Calls  []Call
	// Accounts also reports stops and, by getrusage, usage. The reaper then exits 0, and not as the command did.
	Accounts bool
}

// Program is what to execute.
type Program struct {
	// Paths are tried as execvp(3) tries the entries of PATH.
	Paths     []string
	Args, Env []string
	// ShellArgs, if any, give a file of no known format to /bin/sh. Its path and Args[1:] follow them.
	ShellArgs []string
}

// Child is a forked process: the command, or its reaper. The caller waits for it.
type Child struct {
	Pid int
	// Socket brings the notes.
	Socket int
	script *Script
}

// Start forks. Close must follow.
func (s *Script) Start() (*Child, error) {
	return start(func(int) (*Script, error) { return s, nil })
}

// start tells build which descriptor the child has for its notes.
func start(build func(notes int) (*Script, error)) (*Child, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(ends[1]) }()
	child := &Child{Socket: ends[0]}
	s, err := build(ends[1])
	if err == nil {
		err = s.prepare(ends[0], ends[1])
	}
	if err == nil {
		child.script = s
		child.Pid, err = s.fork()
	}
	if err != nil {
		child.Close()
		return nil, err
	}
	return child, nil
}

// Next waits for a Note. It returns false once there can be no more: when the
// reaper has ended or, with no reaper, when the command has been executed.
func (c *Child) Next() (note Note, ok bool) {
	rights := make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsLen, _, _, err := unix.Recvmsg(c.Socket, note.bytes(), rights, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return Note{}, false
		}
		note.FD = -1
		if rightsLen > 0 {
			note.FD = *rightsData(rights)
		}
		return note, true
	}
}

// FailedCall returns the Call that a Failed note names, or nil if it was the exec.
// It does not trust the note: a command may be able to trace its reaper.
func (c *Child) FailedCall(note Note) *Failure {
	if uint(note.Call) >= uint(len(c.script.calls)) {
		return nil
	}
	return &Failure{c.script.calls[note.Call].what, note.Errno}
}

// Release ends the child's AwaitRelease.
func (c *Child) Release() {
	_ = unix.Sendto(c.Socket, []byte{0}, unix.MSG_NOSIGNAL, nil) // Next tells if the child has died
}

// Close gives up the notes. A child that has not been released exits. A Command's subreaper must have ended,
// since its stack and its script may be collected from here on.
func (c *Child) Close() {
	_ = unix.Close(c.Socket)
	runtime.KeepAlive(c.script)
}

// prepare fills the child's memory.
func (s *Script) prepare(parentEnd, childEnd int) error {
	s.registers[parentRegister], s.registers[notesRegister] = uintptr(parentEnd), uintptr(childEnd)
	var reaper []Call
	if r := s.Reaper; r != nil {
		// The first is never run. It is there to be named.
		reaper = slices.Concat([]Call{{what: r.ForkFailure}}, CloseAllBut(append(r.Spared, childEnd)...), r.Calls)
	}
	s.calls = slices.Concat(s.Setup, reaper, s.Command)
	s.reaperAt, s.commandAt = len(s.Setup), len(s.Setup)+len(reaper)
	s.prepareNote()
	return s.prepareProgram()
}

func (s *Script) prepareProgram() (err error) {
	p := &s.Program
	if s.paths, err = syscall.SlicePtrFromStrings(p.Paths); err != nil {
		return err
	}
	if s.args, err = syscall.SlicePtrFromStrings(p.Args); err != nil {
		return err
	}
	if s.env, err = syscall.SlicePtrFromStrings(p.Env); err != nil {
		return err
	}
	// Each of those ends in a nil. With one more, the first can take PWD.
	s.pwdAt = slices.IndexFunc(p.Env, func(variable string) bool { return strings.HasPrefix(variable, "PWD=") })
	if s.pwdAt < 0 {
		s.pwdAt, s.env = len(p.Env), append(s.env, nil)
	}
	if len(p.ShellArgs) == 0 {
		return nil
	}
	// Here too the nil's place is for the path.
	shell, err := syscall.SlicePtrFromStrings(p.ShellArgs)
	s.shell, s.shellArgs = cString("/bin/sh"), slices.Concat(shell, s.args[1:])
	return err
}
