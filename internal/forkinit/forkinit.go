// Package forkinit starts a sandbox's first process, which then waits for its spec. Making namespaces and starting a
// second Go runtime take longer than planning, so they go on meanwhile. It runs on the host, and reads no input.
//
// It imports little, so that package ahead can call it before the program's other packages are initialised.
package forkinit

import (
	"runtime"
	"sync/atomic"
	"syscall"
)

const (
	// InitName is init's argv[0].
	InitName = "cordon-init"
	// ControlFD is the first process's end of its socket to the supervisor.
	ControlFD = 3
	// DevNull has ForkExec close a stream, in whose place the Go runtime opens /dev/null.
	DevNull = ^uintptr(0)
)

// Package syscall lacks these names.
const (
	capDACOverride, capSetpcap, capNetBindService, capNetAdmin, capSysAdmin, capSetfcap = 1, 8, 10, 12, 21, 31

	sysCloseRange, closeRangeCloexec = 436, 4
)

// Config is all that must be known of a sandbox before its first process is forked.
type Config struct {
	Argv0 string
	// Isolated asks for new namespaces.
	Isolated bool
}

// usual is what the default profile needs.
var usual = Config{Argv0: InitName, Isolated: true}

// Process is a first process that is being forked.
type Process struct {
	Config
	// Control is the supervisor's end of the socket.
	Control int
	// forked closes once pid and err are set. The thread that forked is held until done closes.
	forked, done chan struct{}
	pid          int
	err          error
}

// ahead is the process that nobody has asked for yet.
var ahead atomic.Pointer[Process]

// StartAhead starts the process that the next StartUsual returns. If none comes, it ends with this program.
// It marks every descriptor close-on-exec first.
func StartAhead() {
	if CloseInherited() == nil {
		p, _ := usual.Start() // the launch tries again, and tells
		ahead.Store(p)
	}
}

// StartUsual starts the init that the default profile needs. Release must follow.
func StartUsual() (*Process, error) {
	if p := ahead.Swap(nil); p != nil {
		return p, nil
	}
	return usual.Start()
}

// CloseInherited keeps whatever the caller left open, a directory above all, from reaching even init.
func CloseInherited() error {
	if _, _, errno := syscall.RawSyscall(sysCloseRange, 3, ^uintptr(0), closeRangeCloexec); errno != 0 {
		return errno
	}
	return nil
}

// Start begins the fork. Release must follow.
func (c Config) Start() (*Process, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	p := &Process{Config: c, Control: ends[0], forked: make(chan struct{}), done: make(chan struct{})}
	go func() {
		// Init gets its parent-death signal when this thread ends, as another goroutine could make it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		p.pid, p.err = c.fork(ends[1])
		_ = syscall.Close(ends[1]) // nothing was written to it
		close(p.forked)
		<-p.done
	}()
	return p, nil
}

// fork starts the process in its namespaces, with no stream and no variable of the caller's.
func (c Config) fork(control int) (int, error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	if c.Isolated {
		attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWCGROUP
		// Go leaves these out with a user namespace, in case the parent must write its maps; init writes its own.
		// A real fork would copy the page tables, and make the planner fault on each page again.
		attr.Cloneflags |= syscall.CLONE_VM | syscall.CLONE_VFORK
		// Only ambient capabilities outlast an exec by a uid that is not root in the namespace.
		attr.AmbientCaps = []uintptr{capSysAdmin, capNetAdmin, capNetBindService, capSetpcap, capDACOverride, capSetfcap}
		attr.Pdeathsig = syscall.SIGKILL
		addSlack(extraSlack)
		defer RestoreSlack()
	}
	return syscall.ForkExec("/proc/self/exe", []string{c.Argv0}, &syscall.ProcAttr{
		Files: []uintptr{DevNull, DevNull, DevNull, ControlFD: uintptr(control)}, Sys: attr,
	})
}

// Pid waits for the fork, and returns its outcome.
func (p *Process) Pid() (int, error) {
	<-p.forked
	return p.pid, p.err
}

// Failure returns the fork's error if that is known already. It may be called on nil.
func (p *Process) Failure() error {
	if p == nil {
		return nil
	}
	select {
	case <-p.forked:
		return p.err
	default:
		return nil
	}
}

// Release lets go of the process, which then exits. Unless it has been reaped, that follows in the background.
func (p *Process) Release(reaped bool) {
	if p == nil {
		return
	}
	<-p.forked
	_ = syscall.Close(p.Control) // init has been told all that it needs
	close(p.done)
	if p.pid != 0 && !reaped {
		// The kernel takes a millisecond or two over the namespaces. A program
		// that exits now leaves init, which can run nothing more, to be reaped for it.
		go Reap(p.pid)
	}
}

// Reap waits for a child to end.
func Reap(pid int) {
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); err != syscall.EINTR {
			return
		}
	}
}
