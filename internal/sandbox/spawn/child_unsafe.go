package spawn

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file is what the child runs. It has one thread of a runtime whose locks may be held, so its functions must not
// grow the stack, allocate, or store a pointer. They are small because the linker allows a chain of them 800 bytes of
// stack, also in a debugger's build, where nothing is inlined or kept in registers.

// memory is a Script in the kernel's forms, and all that the child writes to.
type memory struct {
	// calls has all the lists, so that a Note can name a call by its index.
	calls               []Call
	reaperAt, commandAt int
	registers           registers

	paths, args, env, shellArgs []*byte
	shell                       *byte
	pwdAt                       int

	note    Note
	message unix.Msghdr
	vector  unix.Iovec
	rights  []byte
	status  syscall.WaitStatus
	stack   *childStack
}

func (n *Note) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(n)), unsafe.Sizeof(*n)) }

//go:nosplit
func rightsData(rights []byte) *int32 {
	return (*int32)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(rights)), unix.SizeofCmsghdr))
}

func (m *memory) prepareNote() {
	m.rights = unix.UnixRights(0)
	m.vector = unix.Iovec{Base: &m.note.bytes()[0], Len: uint64(unsafe.Sizeof(m.note))}
	m.message = unix.Msghdr{Iov: &m.vector, Iovlen: 1, Control: &m.rights[0], Controllen: uint64(len(m.rights))}
}

// call makes a system call, and takes no stack.
func call(number, a, b, c, d, e uintptr) (result uintptr, errno syscall.Errno)

// clone returns what the kernel does: a pid, zero in the child, or an errno less than zero.
func clone(flags uintptr) int

// cloneOnto is clone for a child that has a stack of its own, on which it calls runChild.
func cloneOnto(flags uintptr, stack *byte, s *Script) int

// childStack is well above what the linker allows a chain of the child's functions. Its top has room for runChild's argument.
type childStack [2048]byte

func (s *childStack) top() *byte {
	const argument, alignment = 32, 16
	return &s[len(s)-argument-int(uintptr(unsafe.Pointer(s))%alignment)]
}

// BlockSignals blocks every signal in the calling thread, which must be locked, and returns how to undo that.
func BlockSignals() (restore func()) {
	all, old := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, new(unix.Sigset_t)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, old) // neither can fail
	return func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, old, nil) }
}

func (s *Script) fork() (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// The runtime's handlers must not run in the child.
	restore := BlockSignals()
	defer restore()
	var pid int
	if s.CloneFlags&(unix.CLONE_VM|unix.CLONE_VFORK) == unix.CLONE_VM { // the caller goes on using this stack
		s.stack = new(childStack)
		pid = cloneOnto(s.CloneFlags, s.stack.top(), s)
	} else {
		pid = s.cloneChild()
	}
	if pid < 0 {
		return 0, syscall.Errno(-pid)
	}
	return pid, nil
}

// cloneChild returns in the parent alone, which then must use nothing of this frame: the child may have.
//
//go:nosplit
//go:norace
//go:noinline
func (s *Script) cloneChild() int {
	if pid := clone(s.CloneFlags); pid != 0 {
		return pid
	}
	runChild(s)
	return 0
}

//go:nosplit
//go:norace
func runChild(s *Script) {
	s.run(0, s.reaperAt)
	if s.Reaper != nil {
		s.becomeReaper()
	}
	s.run(s.commandAt, len(s.calls))
	s.execute()
}

// cloneCommand is the same for a reaper.
//
//go:nosplit
//go:norace
//go:noinline
func (s *Script) cloneCommand() int {
	if pid := clone(s.Reaper.CloneFlags); pid != 0 {
		return pid
	}
	s.run(s.commandAt, len(s.calls))
	s.execute()
	return 0
}

//go:nosplit
//go:norace
func (s *Script) becomeReaper() {
	notes := s.registers[notesRegister]
	command := s.cloneCommand()
	s.registers[notesRegister] = notes // a child that shares this memory may have moved its own
	if command < 0 {
		s.fail(s.reaperAt, syscall.Errno(-command))
	}
	s.run(s.reaperAt+1, s.commandAt)
	s.reap(uintptr(command))
}

// run makes calls[from:to].
//
//go:nosplit
//go:norace
func (s *Script) run(from, to int) {
	for i := from; i < to && uint(i) < uint(len(s.calls)); i++ {
		c := &s.calls[i]
		if errno, ok := c.run(&s.registers); ok {
			s.after(c)
			i += c.alternatives
		} else if c.alternatives == 0 {
			s.fail(i, errno)
		}
	}
}

// after does what follows a call's success.
//
//go:nosplit
//go:norace
func (s *Script) after(c *Call) {
	kept := s.registers[keptRegister]
	switch {
	case c.parentExits && kept != 0:
		exit(0)
	case c.pwd != nil:
		store(unsafe.SliceData(s.env), s.pwdAt, c.pwd)
	case c.tells == Passed:
		s.note.Kind, *rightsData(s.rights) = Passed, int32(kept)
		_, _ = call(unix.SYS_SENDMSG, s.registers[notesRegister], uintptr(unsafe.Pointer(&s.message)), unix.MSG_NOSIGNAL, 0, 0)
		// With no copy of a filter's listener here, watched calls fail rather than hang if nobody listens.
		_, _ = call(unix.SYS_CLOSE, kept, 0, 0, 0, 0)
	case c.tells != 0:
		s.note.Pid = int32(kept)
		if !s.tell(c.tells) {
			exit(s.FailureStatus)
		}
	}
}

// tell uses write, as a user's filter may allow little else.
//
//go:nosplit
//go:norace
func (s *Script) tell(kind Kind) (heard bool) {
	s.note.Kind = kind
	_, errno := call(unix.SYS_WRITE, s.registers[notesRegister], uintptr(unsafe.Pointer(&s.note)), unsafe.Sizeof(s.note), 0, 0)
	return errno == 0
}

//go:nosplit
//go:norace
func (s *Script) fail(index int, errno syscall.Errno) {
	s.note.Call, s.note.Errno = int32(index), errno
	s.tell(Failed)
	exit(s.FailureStatus)
}

//go:nosplit
//go:norace
func exit(status uintptr) {
	for {
		_, _ = call(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0)
	}
}

// reap tells what becomes of the command, and exits when the last process has.
//
//go:nosplit
//go:norace
func (s *Script) reap(command uintptr) {
	var options, code uintptr
	if s.Reaper.Accounts {
		options = unix.WUNTRACED
	}
	for {
		switch pid, errno := s.wait(options); {
		case errno == unix.EINTR:
		case errno != 0:
			exit(code)
		case pid == command && s.status&0xff == 0x7f:
			s.tell(Stopped)
		case pid == command:
			command, code = 0, s.tellExited()
		}
	}
}

// tellExited returns the reaper's own exit status.
//
//go:nosplit
//go:norace
func (s *Script) tellExited() (code uintptr) {
	s.note.Status = s.status
	switch {
	case s.Reaper.Accounts:
		pid, errno := s.wait(unix.WNOHANG)
		for pid != 0 && errno == 0 {
			pid, errno = s.wait(unix.WNOHANG)
		}
		s.note.Left = errno == 0
		_, _ = call(unix.SYS_GETRUSAGE, ^uintptr(0), uintptr(unsafe.Pointer(&s.note.Usage)), 0, 0, 0) // RUSAGE_CHILDREN
	case s.status&0x7f != 0: // killed by that signal
		code = 128 + uintptr(s.status&0x7f)
	default:
		code = uintptr(s.status >> 8 & 0xff)
	}
	s.tell(Exited)
	return code
}

//go:nosplit
//go:norace
func (s *Script) wait(options uintptr) (uintptr, syscall.Errno) {
	return call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&s.status)), options|unix.WALL, 0, 0)
}

// execute is execvp(3).
//
//go:nosplit
//go:norace
func (s *Script) execute() {
	errno, denied := unix.ENOENT, false
	for _, path := range s.paths {
		if path == nil {
			break
		}
		errno = s.execve(path, unsafe.SliceData(s.args))
		switch errno {
		case unix.EACCES:
			denied = true
			continue
		case unix.ENOENT, unix.ENOTDIR, unix.ESTALE, unix.ENODEV, unix.ETIMEDOUT:
			continue
		}
		if errno == unix.ENOEXEC && s.shell != nil {
			store(unsafe.SliceData(s.shellArgs), len(s.Program.ShellArgs), path)
			errno = s.execve(s.shell, unsafe.SliceData(s.shellArgs))
		}
		s.fail(ExecCall, errno)
	}
	if denied {
		errno = unix.EACCES
	}
	s.fail(ExecCall, errno)
}

//go:nosplit
//go:norace
func (s *Script) execve(path *byte, args **byte) syscall.Errno {
	env := unsafe.SliceData(s.env)
	_, errno := call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(args)), uintptr(unsafe.Pointer(env)), 0, 0)
	return errno
}

// store sets an element of an array of pointers. As a number, it meets no write barrier.
//
//go:nosplit
//go:norace
func store(array **byte, index int, pointer *byte) {
	*(*uintptr)(unsafe.Add(unsafe.Pointer(array), uintptr(index)*unsafe.Sizeof(pointer))) = uintptr(unsafe.Pointer(pointer))
}
