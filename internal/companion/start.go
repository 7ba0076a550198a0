package companion

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/wire"
)

const (
	// ControlFD is cordon-proxy's end of its socket to the supervisor.
	ControlFD = 3
	// Protocol is its second argument. It changes with any message of any mode.
	Protocol = "1"
	// maxComplaint bounds what is kept of its standard error.
	maxComplaint = 300
)

// Process is a running cordon-proxy.
type Process struct {
	// Conn leads to it, and reads io.EOF once it has ended. The caller closes it after Stop, when no goroutine uses it.
	Conn wire.Conn

	path string
	pid  int
	// mu keeps the pid from being signalled once it may be another process's.
	mu     sync.Mutex
	reaped bool
	// done is closed when err is set.
	done chan struct{}
	err  error
}

// Start runs cordon-proxy in a mode, for the feature that needs it, and does not wait for it to be ready.
// It gets no variable but env and no stream. It has a session of its own, so the terminal's signals miss it,
// and the kernel kills it if this process dies. Stop must follow.
func Start(mode, feature string, env []string) (*Process, error) {
	return start(mode, feature, env, unix.SIGKILL)
}

// StartLasting is Start for a task that must not be cut short. The process outlives this one, and has to end by itself.
func StartLasting(mode, feature string) (*Process, error) { return start(mode, feature, nil, 0) }

func start(mode, feature string, env []string, orphaned unix.Signal) (*Process, error) {
	path, err := Find("cordon-proxy", feature)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &Process{Conn: ours, path: path, done: make(chan struct{})}
	if err := p.start([]string{"cordon-proxy", mode, Protocol}, env, theirs, orphaned); err != nil {
		ours.Close()
		return nil, fault.WithFix(fmt.Errorf("%s needs %s, which cannot be started: %w", feature, path, err),
			"install it from the same release as cordon")
	}
	return p, nil
}

func (p *Process) start(args, env []string, control wire.Conn, orphaned unix.Signal) error {
	var stderr [2]int
	if err := unix.Pipe2(stderr[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer func() { _ = unix.Close(stderr[1]) }()
	forked := make(chan error)
	go func() {
		// The parent-death signal comes when this thread ends, as another goroutine could make it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		complaints := os.NewFile(uintptr(stderr[0]), "standard error")
		defer func() { _ = complaints.Close() }()
		const closed = ^uintptr(0) // the Go runtime opens /dev/null in its place
		var err error
		p.pid, err = syscall.ForkExec(p.path, args, &syscall.ProcAttr{
			Dir: "/", Env: env, Files: []uintptr{closed, closed, uintptr(stderr[1]), ControlFD: uintptr(control)},
			Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: orphaned},
		})
		forked <- err
		if err == nil {
			p.reap(complaints)
		}
	}()
	return <-forked
}

// reap waits for the process, and ends what it has started.
func (p *Process) reap(complaints io.Reader) {
	complaint, _ := io.ReadAll(io.LimitReader(complaints, maxComplaint))
	_, _ = io.Copy(io.Discard, complaints)
	for unix.Waitid(unix.P_PID, p.pid, nil, unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		continue
	}
	p.Kill()
	var status unix.WaitStatus
	p.mu.Lock()
	_, _ = unix.Wait4(p.pid, &status, 0, nil) // it has ended
	p.reaped = true
	p.mu.Unlock()

	line, _, _ := strings.Cut(string(complaint), "\n")
	switch {
	case line != "":
		p.err = fmt.Errorf("%s failed: %s", p.path, fault.Printable(line))
	case status.Signaled():
		p.err = fmt.Errorf("%s was ended by %s", p.path, unix.SignalName(status.Signal()))
	default:
		p.err = fmt.Errorf("%s exited with status %d", p.path, status.ExitStatus())
	}
	close(p.done)
}

// Kill ends the process and its children, and does not wait.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reaped {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
	}
}

// Wait returns, once the process has ended, an error that says how: by the first line of its standard error, if any.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop is Kill and then Wait. It may be called again.
func (p *Process) Stop() {
	p.Kill()
	<-p.done
}
