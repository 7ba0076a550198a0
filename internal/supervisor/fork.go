package supervisor

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	_ "github.com/cordon/cordon/internal/sandbox" // which takes over in the process that fork starts
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

// cloneConfig is all that must be known of a sandbox before its first process is forked.
type cloneConfig struct {
	// argv0 is that process's argv[0].
	argv0    string
	isolated bool
}

// ForkEarly forks the init that the default profile needs, for Config.Early. Release must follow, unless Launch does.
func ForkEarly() (*InitProcess, error) {
	return cloneConfig{argv0: protocol.InitName, isolated: true}.start()
}

// InitProcess is a first process that is being forked. Making namespaces and starting
// a second Go runtime take longer than planning, so they go on meanwhile.
type InitProcess struct {
	cloneConfig
	control wire.Conn
	// forked closes once pid and err are set. The thread that forked is held until done closes.
	forked, done chan struct{}
	pid          int
	err          error
}

// start begins the fork. Release must follow.
func (c cloneConfig) start() (*InitProcess, error) {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	p := &InitProcess{cloneConfig: c, control: ours, forked: make(chan struct{}), done: make(chan struct{})}
	go func() {
		// Init gets its parent-death signal when this thread ends, as another goroutine could make it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		p.pid, p.err = c.fork(theirs)
		theirs.Close()
		close(p.forked)
		<-p.done
	}()
	runtime.Gosched() // so the fork need not wait for another thread to start
	return p, nil
}

// fork starts the process in its namespaces, with no stream and no variable of the caller's.
func (c cloneConfig) fork(control wire.Conn) (int, error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	if c.isolated {
		attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
		// Go leaves these out with a user namespace, in case the parent must write its maps; init writes its own.
		// A real fork would copy the page tables, and make the planner fault on each page again.
		attr.Cloneflags |= unix.CLONE_VM | unix.CLONE_VFORK
		// Only ambient capabilities outlast an exec by a uid that is not root in the namespace.
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE, unix.CAP_SETFCAP}
		attr.Pdeathsig = unix.SIGKILL
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{c.argv0}, &syscall.ProcAttr{
		Files: []uintptr{DevNull, DevNull, DevNull, protocol.ControlFD: uintptr(control)}, Sys: attr,
	})
	if err != nil {
		return 0, explainNamespaces(err, "/")
	}
	return pid, nil
}

// DevNull has ForkExec close a stream, in whose place the Go runtime opens /dev/null.
const DevNull = ^uintptr(0)

// Release lets go of the process, which then exits. Unless it has been reaped, that follows in the background.
func (p *InitProcess) Release(reaped bool) {
	if p == nil {
		return
	}
	<-p.forked
	p.control.Close()
	close(p.done)
	if p.pid != 0 && !reaped {
		// The kernel takes a millisecond or two over the namespaces. A program
		// that exits now leaves init, which can run nothing more, to be reaped for it.
		go Reap(p.pid)
	}
}
