package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// held is a Sandbox in the kernel's forms. What is said of script holds for it too.
type held struct {
	*script
	// paths are where name may be. The one executable is the shell, with the command's arguments after its own name.
	name   string
	paths  []*byte
	nested bool
	// forked is the pid of the first fork.
	forked int
	// calls has all the lists, so that a Note can name a call by its index, in Pid.
	calls                                        []Call
	first, released, dirs, reaper, command, last span
	// forking is the index that stands for a failed fork, and pwd is PWD's in env.
	forking, pwd int
	kept         uintptr
}

type span struct{ from, to int }

// fork needs no mask of its own: an Aside has every signal blocked.
//
//go:norace
//go:noinline
func (h *held) fork() error {
	if errno := h.split(); errno != 0 {
		return errno
	}
	return nil
}

//go:nosplit
//go:norace
//go:noinline
func (h *held) split() syscall.Errno {
	if pid, errno := call(unix.SYS_CLONE, unix.CLONE_PARENT, 0, 0, 0, 0); errno != 0 || pid != 0 {
		h.forked = int(pid)
		return errno
	}
	// Only a member of a pid namespace can make one below it.
	if h.nested && h.clone(unix.CLONE_PARENT|unix.CLONE_NEWPID) != 0 {
		exit(0)
	}
	h.run(&h.first)
	h.awaitRelease()
	h.run(&h.released)
	h.enterDir()
	if h.reaper.to != 0 {
		if command := h.clone(uintptr(unix.SIGCHLD)); command != 0 {
			h.run(&h.reaper)
			h.run(&h.last)
			h.reapAll(command)
		}
	}
	h.run(&h.command)
	// This also proves that the program outlived the arming of a parent-death signal.
	h.say(Started)
	h.run(&h.last)
	h.execvp()
	return 0
}

//go:nosplit
//go:norace
func (h *held) awaitRelease() {
	h.say(Stopped)
	if n, _ := call(unix.SYS_READ, uintptr(h.notes), uintptr(unsafe.Pointer(&h.number)), 1, 0, 0); n != 1 {
		exit(1)
	}
}

// say uses write, as a user's filter may allow little else.
//
//go:nosplit
//go:norace
func (h *held) say(kind Kind) {
	h.note.Kind = kind
	if _, errno := call(unix.SYS_WRITE, uintptr(h.notes), uintptr(unsafe.Pointer(&h.note)), unsafe.Sizeof(h.note), 0, 0); errno != 0 && kind != Exited {
		exit(1)
	}
}

//go:nosplit
//go:norace
func (h *held) stop(index int, errno syscall.Errno) {
	h.note.Pid, h.note.Errno = int32(index), errno
	h.say(Failed)
	exit(1)
}

//go:nosplit
//go:norace
func (h *held) clone(flags uintptr) uintptr {
	pid, errno := call(unix.SYS_CLONE, flags, 0, 0, 0, 0)
	if errno != 0 {
		h.stop(h.forking, errno)
	}
	return pid
}

//go:nosplit
//go:norace
func (h *held) run(calls *span) {
	for i := range h.calls {
		if i < calls.from || i >= calls.to {
			continue
		}
		if errno, ok := h.calls[i].run(&h.kept); !ok {
			h.stop(i, errno)
		}
		if h.calls[i].pass {
			*rightsData(h.rights), h.message.Controllen = int32(h.kept), uint64(len(h.rights))
			h.tell(Listening)
		}
	}
}

//go:nosplit
//go:norace
func (h *held) enterDir() {
	for i := range h.calls {
		if i < h.dirs.from || i >= h.dirs.to {
			continue
		}
		errno, ok := h.calls[i].run(&h.kept)
		if ok {
			store(unsafe.Pointer(unsafe.SliceData(h.env)), h.pwd, h.calls[i].args[1].pointer)
			return
		}
		if i == h.dirs.to-1 {
			h.stop(i, errno)
		}
	}
}

// reapAll tells how the command ended, and exits in the same way when the last process has.
//
//go:nosplit
//go:norace
func (h *held) reapAll(command uintptr) {
	code := uintptr(1)
	for {
		switch pid, errno := h.reap(0); {
		case errno == unix.EINTR:
		case errno != 0:
			exit(code)
		case pid == command:
			code = uintptr(h.number >> 8 & 0xff)
			if h.number&0x7f != 0 {
				code = 128 + uintptr(h.number&0x7f)
			}
			h.note.Status, command = syscall.WaitStatus(h.number), 0
			h.say(Exited)
		}
	}
}

// execvp gives a script with no #! line to the shell.
//
//go:nosplit
//go:norace
func (h *held) execvp() {
	var errno, denied syscall.Errno
	shell := unsafe.SliceData(h.executables)
	args := unsafe.Pointer(unsafe.SliceData(shell.args))
	for _, path := range h.paths {
		if path == nil {
			break
		}
		if errno = h.execve(path, unsafe.Add(args, pointerSize)); errno == unix.ENOEXEC {
			store(args, 1, unsafe.Pointer(path))
			errno, denied = h.execve(shell.path, args), 0
			break
		}
		if errno == unix.EACCES {
			denied = errno
		} else if errno != unix.ENOENT && errno != unix.ENOTDIR && errno != unix.ESTALE && errno != unix.ENODEV && errno != unix.ETIMEDOUT {
			denied = 0
			break
		}
	}
	h.note.Step = StepExec
	if denied != 0 {
		errno = denied
	}
	h.stop(0, errno)
}

//go:nosplit
//go:norace
func (h *held) execve(path *byte, args unsafe.Pointer) syscall.Errno {
	_, errno := call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(path)), uintptr(args), uintptr(unsafe.Pointer(unsafe.SliceData(h.env))), 0, 0)
	return errno
}

const pointerSize = int(unsafe.Sizeof(uintptr(0)))

// store sets an element of an array of pointers. As a number, it meets no write barrier.
//
//go:nosplit
//go:norace
func store(array unsafe.Pointer, index int, pointer unsafe.Pointer) {
	*(*uintptr)(unsafe.Add(array, index*pointerSize)) = uintptr(pointer)
}
