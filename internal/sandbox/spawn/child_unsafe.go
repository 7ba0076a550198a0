package spawn

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// script is a Command in the kernel's forms, and all the memory that the child
// uses. The child has one thread of a runtime whose locks may be held, so its
// functions must not grow the stack, allocate, or store a pointer.
// They are small because the linker allows a chain of them 800 bytes of stack,
// also in a debugger's build, where nothing is inlined or kept in registers.
type script struct {
	Command
	executables []executable
	env         []*byte
	// filters are Watching, Unwatched and then Filters.
	filters []unix.SockFprog
	// spare is above every descriptor in use.
	notes, spare int
	self         byte

	note    Note
	message unix.Msghdr
	vector  unix.Iovec
	rights  []byte

	// mask is the empty set of signals.
	mask uint64
	// action is the kernel's struct sigaction, whose first word is the handler.
	action [4]uint64
	number int32
}

type executable struct {
	path *byte
	args []*byte
}

func (n *Note) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(n)), unsafe.Sizeof(*n)) }

//go:nosplit
func rightsData(rights []byte) *int32 {
	return (*int32)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(rights)), unix.SizeofCmsghdr))
}

func kernelForm(p seccomp.Program) unix.SockFprog {
	return unix.SockFprog{Len: uint16(len(p) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(p)))}
}

func (s *script) prepareNote() {
	s.rights = unix.UnixRights(0)
	s.vector = unix.Iovec{Base: &s.note.bytes()[0], Len: uint64(unsafe.Sizeof(s.note))}
	s.message = unix.Msghdr{Iov: &s.vector, Iovlen: 1, Control: &s.rights[0]}
}

// call makes a system call, and takes no stack.
func call(number, a, b, c, d, e uintptr) (result uintptr, errno syscall.Errno)

// fork blocks every signal meanwhile: the runtime's handlers must not run in the child.
func (s *script) fork() (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setMask(setMask(^uint64(0)))
	flags := uintptr(unix.SIGCHLD)
	// Sharing memory saves copying its tables, but holds this thread until the exec, which a watched command cannot reach alone.
	if !s.Keeper && len(s.Watching) == 0 && len(s.Cgroups) == 0 {
		flags |= unix.CLONE_VM | unix.CLONE_VFORK
	}
	split := s.splitCommand
	if s.Keeper {
		split = s.splitKeeper
	}
	pid := split(flags)
	if pid < 0 {
		return 0, syscall.Errno(-pid)
	}
	return pid, nil
}

// clone returns what the kernel does: a pid, zero in the child, or an errno less than zero.
func clone(flags uintptr) int

// splitCommand returns in the parent alone, which then must use nothing of this frame: the child may have.
//
//go:nosplit
//go:norace
//go:noinline
func (s *script) splitCommand(flags uintptr) int {
	if pid := clone(flags); pid != 0 {
		return pid
	}
	s.become()
	return 0
}

//go:nosplit
//go:norace
func (s *script) splitKeeper(flags uintptr) int {
	if pid := clone(flags); pid != 0 {
		return pid
	}
	s.keep()
	return 0
}

//go:nosplit
//go:norace
func (s *script) tell(kind Kind) {
	s.note.Kind = kind
	_, _ = call(unix.SYS_SENDMSG, uintptr(s.notes), uintptr(unsafe.Pointer(&s.message)), unix.MSG_NOSIGNAL, 0, 0)
}

// must makes a call, and ends the process if it fails.
//
//go:nosplit
//go:norace
func (s *script) must(step Step, number, a, b, c uintptr) uintptr {
	result, errno := call(number, a, b, c, 0, 0)
	if errno != 0 {
		s.fail(step, errno)
	}
	return result
}

//go:nosplit
//go:norace
func (s *script) fail(step Step, errno syscall.Errno) {
	s.note.Step, s.note.Errno = step, errno
	s.tell(Failed)
	exit(127)
}

//go:nosplit
//go:norace
func exit(status uintptr) {
	for {
		_, _ = call(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0)
	}
}

// keep turns the process into a keeper. The keeper's signals stay blocked, and it
// stays as hard to trace as the caller is, since it executes nothing.
//
//go:nosplit
//go:norace
func (s *script) keep() {
	s.lead()
	flags, notes := uintptr(unix.SIGCHLD), s.notes
	if len(s.Cgroups) == 0 {
		flags |= unix.CLONE_VM | unix.CLONE_VFORK
	}
	forked := s.splitCommand(flags)
	s.notes = notes
	if forked < 0 { // the child may have moved its own
		s.fail(StepKeeper, syscall.Errno(-forked))
	}
	s.outlive(uintptr(forked))
}

//go:nosplit
//go:norace
func (s *script) lead() {
	s.must(StepKeeper, unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1, 0)
	s.must(StepKeeper, unix.SYS_SETSID, 0, 0, 0)
	for i, fd := range s.Files {
		if s.Terminal && i == s.TerminalFD {
			s.must(StepTerminal, unix.SYS_IOCTL, uintptr(fd), unix.TIOCSCTTY, 0)
		}
	}
}

// outlive tells what becomes of the command, and exits when the last process has.
//
//go:nosplit
//go:norace
func (s *script) outlive(command uintptr) {
	// A reader must see the end of a pipe as soon as the command closes it.
	if s.notes > 0 {
		_, _ = call(unix.SYS_CLOSE_RANGE, 0, uintptr(s.notes-1), 0, 0, 0)
	}
	_, _ = call(unix.SYS_CLOSE_RANGE, uintptr(s.notes+1), ^uintptr(0), 0, 0, 0)
	for {
		switch pid, errno := s.reap(unix.WUNTRACED); {
		case errno != 0:
			exit(0)
		case pid == command && s.number&0xff == 0x7f:
			s.tell(Stopped)
		case pid == command:
			s.note.Status, command = syscall.WaitStatus(s.number), 0
			for pid != 0 && errno == 0 {
				pid, errno = s.reap(unix.WNOHANG)
			}
			s.note.Left = errno == 0
			_, _ = call(unix.SYS_GETRUSAGE, ^uintptr(0), uintptr(unsafe.Pointer(&s.note.Usage)), 0, 0, 0) // RUSAGE_CHILDREN
			s.tell(Exited)
		}
	}
}

//go:nosplit
//go:norace
func (s *script) reap(options uintptr) (uintptr, syscall.Errno) {
	return call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&s.number)), options|unix.WALL, 0, 0)
}

// become turns the process into the command.
//
//go:nosplit
//go:norace
func (s *script) become() {
	s.join()
	s.placeFiles()
	s.resetState()
	s.watch()
	s.restrict()
	s.execute()
}

// join enters the cgroups, the namespaces and a process group.
//
//go:nosplit
//go:norace
func (s *script) join() {
	for _, procs := range s.Cgroups {
		s.must(StepCgroup, unix.SYS_WRITE, uintptr(procs), uintptr(unsafe.Pointer(&s.self)), 1)
	}
	for _, namespace := range s.Namespaces {
		s.must(StepNamespace, unix.SYS_SETNS, uintptr(namespace), 0, 0)
	}
	if s.DieWithParent {
		s.must(StepLimit, unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0)
	}
	// A group with no parent in its session would ignore Ctrl-Z, so the command does not lead one.
	s.must(StepTerminal, unix.SYS_SETPGID, 0, 0, 0)
	s.note.Pid = int32(s.must(StepTerminal, unix.SYS_GETPID, 0, 0, 0))
	if s.Keeper { // which is held until the exec
		s.tell(Started)
	}
}

// resetState replaces what the caller has set for itself: the foreground, the umask and signal handlers.
//
//go:nosplit
//go:norace
func (s *script) resetState() {
	if s.Terminal {
		s.must(StepTerminal, unix.SYS_IOCTL, uintptr(s.TerminalFD), unix.TIOCSPGRP, uintptr(unsafe.Pointer(&s.note.Pid)))
	}
	_, _ = call(unix.SYS_UMASK, uintptr(s.Umask), 0, 0, 0, 0)
	for signal := range uintptr(64) {
		s.action[0] = s.Ignored >> signal & 1 // SIG_DFL is 0, and SIG_IGN is 1
		_, _ = call(unix.SYS_RT_SIGACTION, signal+1, uintptr(unsafe.Pointer(&s.action)), 0, 8, 0)
	}
}

//go:nosplit
//go:norace
func (s *script) restrict() {
	for i := range s.Limits {
		s.must(StepLimit, unix.SYS_PRLIMIT64, 0, uintptr(s.Limits[i].Resource), uintptr(unsafe.Pointer(&s.Limits[i].Rlimit)))
	}
	_, _ = call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&s.mask)), 0, 8, 0)
	// A user's filter may forbid any call so far, so these come last.
	for i := 2; i < len(s.filters); i++ {
		s.load(&s.filters[i])
	}
}

//go:nosplit
//go:norace
func (s *script) execute() {
	errno := unix.ENOEXEC
	for i := 0; i < len(s.executables) && errno == unix.ENOEXEC; i++ {
		e := &s.executables[i]
		_, errno = call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(e.path)), uintptr(unsafe.Pointer(unsafe.SliceData(e.args))), uintptr(unsafe.Pointer(unsafe.SliceData(s.env))), 0, 0)
	}
	s.fail(StepExec, errno)
}

// placeFiles first lifts every descriptor clear of the numbers that are wanted.
//
//go:nosplit
//go:norace
func (s *script) placeFiles() {
	if s.notes < len(s.Files) {
		s.notes = int(s.must(StepFiles, unix.SYS_FCNTL, uintptr(s.notes), unix.F_DUPFD_CLOEXEC, uintptr(s.spare)))
	}
	for i, fd := range s.Files {
		if fd != noFile && fd < len(s.Files) {
			s.Files[i] = int(s.must(StepFiles, unix.SYS_FCNTL, uintptr(fd), unix.F_DUPFD_CLOEXEC, uintptr(s.spare)))
		}
	}
	s.must(StepFiles, unix.SYS_CLOSE_RANGE, 0, ^uintptr(0), unix.CLOSE_RANGE_CLOEXEC)
	for i, fd := range s.Files {
		if fd != noFile {
			s.must(StepFiles, unix.SYS_DUP3, uintptr(fd), uintptr(i), 0)
		}
	}
}

// Without SPEC_ALLOW, kernels before 5.16 turn on speculation mitigations that slow every filtered process.
const filterFlags = unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW

//go:nosplit
//go:norace
func (s *script) load(filter *unix.SockFprog) {
	if filter.Len > 0 {
		s.must(StepFilter, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, filterFlags, uintptr(unsafe.Pointer(filter)))
	}
}

// watch makes no watched call before the listener is on its way.
//
//go:nosplit
//go:norace
func (s *script) watch() {
	if len(s.filters) < 2 {
		return
	}
	// From Linux 5.19, a call that the listener has taken up is safe from EINTR.
	for extra := uintptr(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV); s.filters[0].Len > 0; extra = 0 {
		listener, errno := call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, filterFlags|unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|extra, uintptr(unsafe.Pointer(&s.filters[0])), 0, 0)
		if errno == 0 {
			*rightsData(s.rights), s.message.Controllen = int32(listener), uint64(len(s.rights))
			s.tell(Listening)
			s.message.Controllen = 0
			// With no copy here, the calls fail rather than hang if nobody listens.
			_, _ = call(unix.SYS_CLOSE, listener, 0, 0, 0, 0)
			return
		}
		if extra == 0 {
			break
		}
	}
	s.load(&s.filters[1])
}
