package nsjail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/report"
)

// Cmd is a command to run.
//
// One from Command is like os/exec's: a stream that is nil is /dev/null, and the
// calling process's signals are left alone. A Cmd literal stands in for the
// calling process, as cordon run does: it gets that process's streams where
// none is set, and its signals, and stops it on Ctrl-Z.
type Cmd struct {
	Options
	Args []string
	// Dir is where in the sandbox the command starts. It is relative to the
	// default: the current folder if that is in the workspace, else the workspace.
	Dir string
	// Env, unless nil, stands for the calling process's variables. The profile's rules apply to it.
	Env []string
	// A stream that is a terminal is relayed to a private one. Nothing waits for a Stdin that is no file.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles are passed as they are: entry i, unless nil, becomes descriptor 3+i. Secrets are not scrubbed
	// from what is written to them. A folder or a terminal is refused, and so is any under runsc and krun.
	ExtraFiles []*os.File
	// Capture keeps the start and the end of the output in the Result, in place of Stdout and Stderr.
	Capture bool
	// Report, if set, is a file that gets the Result's JSON, and that the command cannot forge.
	Report string

	// Session, if set, is the sandbox to enter. Options that name no policy then mean the session's.
	Session *Session
	// Detach makes the command a job, and returns once it has started. With no Session it gets one of its own.
	Detach bool

	// Approve, if set, asks the person. Without it the answer is no.
	Approve Approver
	// Offer asks too about what a failed command was denied, and runs it again with what is granted.
	// It takes a Cmd literal whose input is the terminal, and a profile or flag that sets approval.
	Offer bool
	// Warn, if set, hears of what the user should know though the run went on.
	Warn func(error)
	// Observe says how much to watch. It changes nothing of what is allowed.
	Observe Observation
	Stage   Staging
	// Turn makes one turn, for undo, of consecutive Undoable runs that share it.
	Turn string
	// Err, if set, fails the run before it starts, with a Result and a Report as for any other failure.
	Err error

	ctx      context.Context
	running  *running
	learning bool
}

// running joins Start to Wait and Signal.
type running struct {
	started, done chan struct{}
	signals       chan syscall.Signal
	result        Result
}

// Command returns a Cmd for the default profile, with the current folder as its
// workspace. When ctx ends, the command and all that it started are killed.
func Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), ctx: ctx}
}

func (c *Cmd) context() context.Context {
	if c.ctx == nil {
		return context.Background()
	}
	return c.ctx
}

// Run runs the command and waits for it; outside a session, for every process
// that it started. Unlike in os/exec, a command that fails is no error: see the
// ExitCode. An error is cordon's own, and the Result has an ExitCode all the same.
func (c *Cmd) Run() (Result, error) {
	result := c.execute(&running{})
	return result, result.err()
}

// Start starts the command. Unless it fails, Wait must follow, which also reports a command that is not found.
func (c *Cmd) Start() error {
	if c.running != nil {
		return errors.New("nsjail: already started")
	}
	r := &running{started: make(chan struct{}, 1), done: make(chan struct{}), signals: make(chan syscall.Signal)}
	c.running = r
	go func() {
		defer close(r.done)
		r.result = c.execute(r)
	}()
	select {
	case <-r.started:
	case <-r.done:
		if len(r.started) == 0 {
			return r.result.err()
		}
	}
	return nil
}

var errNotStarted = errors.New("nsjail: not started")

// Wait returns what Run would have.
func (c *Cmd) Wait() (Result, error) {
	if c.running == nil {
		return Result{ExitCode: ExitFailed}, errNotStarted
	}
	<-c.running.done
	return c.running.result, c.running.result.err()
}

// Signal signals the command's process, between Start and its end.
func (c *Cmd) Signal(signal syscall.Signal) error {
	if c.running == nil {
		return errNotStarted
	}
	select {
	case c.running.signals <- signal:
		return nil
	case <-c.running.done:
		return os.ErrProcessDone
	}
}

func (c *Cmd) execute(r *running) (result Result) {
	began := time.Now()
	file, err := c.reserveReport()
	if err == nil {
		err = c.check()
	}
	if err == nil {
		result = c.visitWhileGranted(r)
	}
	result.fail(err)
	result.Duration = time.Since(began)
	c.warn(result.notes...)
	result.notes = nil
	if file != nil {
		notes, err := file.Write(result.JSON())
		c.warn(notes...)
		result.fail(err)
	}
	return result
}

func (c *Cmd) reserveReport() (*report.File, error) {
	if c.Report == "" {
		return nil, nil
	}
	request, _ := c.Request() // the run reports a workspace that is not there
	return report.Reserve(c.Report, request.Workspace)
}

func (c *Cmd) check() error {
	switch {
	case c.Err != nil:
		return c.Err
	case len(c.Args) == 0:
		return fault.New("no command to run", "cordon -- COMMAND [ARG…]")
	case c.Turn != "" && c.Stage != Undoable && c.Session == nil:
		return fault.New("--turn groups runs that can be undone", "add --undoable; or, for staged changes, give it to cordon apply")
	}
	return errors.Join(c.context().Err(), preflight())
}

func preflight() error {
	// Whatever the caller left open, a directory above all, must not reach even init.
	if err := unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fault.WithFix(fmt.Errorf("cannot close inherited descriptors: %w", err), "use Linux 5.15 or later")
	}
	return refuseBorrowedPrivilege()
}

func (c *Cmd) warn(notes ...error) { warn(c.Warn, notes...) }

func warn(hear func(error), notes ...error) {
	for _, note := range notes {
		if hear != nil && note != nil {
			hear(note)
		}
	}
}
