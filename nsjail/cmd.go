package nsjail

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/client"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// MaxDescriptor is the highest number that one of Cmd.ExtraFiles can have in the command: 1023.
const MaxDescriptor = client.MaxDescriptor

// Staging says what becomes of the command's changes to the writable roots.
type Staging int

// The ways to stage.
const (
	// Direct lets the command change the host's files.
	Direct = Staging(supervisor.Direct)
	// Stage holds the changes for review.
	Stage = Staging(supervisor.Stage)
	// Undoable makes them, and keeps what they replace.
	Undoable = Staging(supervisor.Undoable)
	// StageAndDiscard throws them away.
	StageAndDiscard = Staging(supervisor.StageAndDiscard)
)

// Observation is how much of a run is watched, to fill the Result in.
type Observation int

// The observations. Each includes the one before.
const (
	// ObserveNothing costs nothing, and leaves Denials and Enforced empty.
	ObserveNothing = Observation(observe.Nothing)
	// ObserveWrites covers writes, connections, lookups, refused calls and limits.
	ObserveWrites = Observation(observe.Writes)
	// ObserveEverything covers reads too.
	ObserveEverything = Observation(observe.Everything)
)

// Cmd is a command to run.
type Cmd struct {
	Options
	Args []string
	// Dir is where in the sandbox the command starts. It is relative to the
	// default: the current folder if that is in the workspace, else the workspace.
	Dir string
	// Env, unless nil, stands for the calling process's variables. The profile's rules apply to it.
	// A home or an image keeps it too; but if it holds all of the process's variables, only what it adds or changes.
	Env []string
	// A stream that is a terminal is relayed to a private one. Nothing waits for a Stdin that is no file.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles are passed as they are: entry i, unless nil, becomes descriptor 3+i. Secrets are not scrubbed
	// from what is written to them. A folder or a terminal is refused, and so is any under runsc and krun.
	ExtraFiles []*os.File
	// Embedded makes it like a command of os/exec: a stream that is nil is /dev/null, and the calling process's
	// signals are left alone. Command sets it. Without it the command stands in for the calling process, as under
	// cordon run: it gets that process's streams where none is set, and its signals, and stops it on Ctrl-Z.
	Embedded bool
	// Capture keeps the start and the end of the output in the Result, in place of Stdout and Stderr.
	Capture bool
	// Report, if set, is a file that gets the Result's JSON, and that the command cannot forge.
	Report string

	// Session, if set, is the sandbox to enter. Options that name no policy then mean the session's.
	Session *Session
	// Detach makes the command a job, and returns once it has started. With no Session it gets one of its own.
	Detach bool
	// ExitTimeout, if set, ends the command as the Timeout flag does, unless its own process has exited by then.
	// So what it has left in a session goes on as a job, which the flag would end too.
	ExitTimeout time.Duration

	// Approve, if set, asks the person. Without it the answer is no.
	Approve Approver
	// Offer asks too about what a failed command was denied, and runs it again with what is granted.
	// It takes a Cmd that is not Embedded and whose input is the terminal, and a profile or flag that sets approval.
	Offer bool
	// Warn, if set, hears of what the user should know though the run went on.
	// It may be called from another goroutine, so a writer that it shares with Stderr needs a lock.
	Warn func(error)
	// Observe says how much to watch. It changes nothing of what is allowed.
	Observe Observation
	// SkipChanges saves the work of listing the Result's Changes, for a run that is neither staged nor undoable.
	// It also starts the command in a faster way, after which PeakMemoryBytes is at least cordon's own 10 MB or so.
	SkipChanges bool
	Stage       Staging
	// Turn makes one turn, for undo, of consecutive Undoable runs that share it.
	Turn string
	// Err, if set, fails the run before it starts, with a Result and a Report as for any other failure.
	Err error

	ctx     context.Context
	process *client.Process
}

// Command returns an Embedded Cmd for the default profile, with the current folder as its
// workspace. When ctx ends, the command and all that it started are killed.
func Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), Embedded: true, ctx: ctx}
}

func (c *Cmd) internal() *client.Cmd {
	cmd := &client.Cmd{
		Options: options.Options(c.Options), Context: cmp.Or(c.ctx, context.Background()),
		Args: c.Args, Dir: c.Dir, Env: c.Env, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, ExtraFiles: c.ExtraFiles,
		Embedded: c.Embedded, Capture: c.Capture, Report: c.Report, Detach: c.Detach, Offer: c.Offer, Warn: c.Warn,
		Observe: observe.Level(c.Observe), Stage: supervisor.Staging(c.Stage), Turn: c.Turn, Err: c.Err,
		SkipChanges: c.SkipChanges, ExitTimeout: c.ExitTimeout,
	}
	if c.Session != nil {
		cmd.Session = c.Session.handle
	}
	if approve := c.Approve; approve != nil {
		cmd.Approve = func(ctx context.Context, q approval.Question) approval.Answer {
			return approval.Answer(approve(ctx, Question(q)))
		}
	}
	return cmd
}

// Run runs the command and waits for it; outside a session, for every process
// that it started. Unlike in os/exec, a command that fails is no error: see the
// ExitCode. An error is cordon's own, and the Result has an ExitCode all the same.
func (c *Cmd) Run() (Result, error) { return publicResult(c.internal().Run()) }

// Start starts the command. Unless it fails, Wait must follow, which also reports a command that is not found.
func (c *Cmd) Start() (err error) {
	if c.process != nil {
		return errors.New("nsjail: already started")
	}
	c.process, err = c.internal().Start()
	return err
}

var errNotStarted = errors.New("nsjail: not started")

// Wait returns what Run would have.
func (c *Cmd) Wait() (Result, error) {
	if c.process == nil {
		return Result{ExitCode: ExitFailed}, errNotStarted
	}
	return publicResult(c.process.Wait())
}

// Ports returns the sandbox's published ports, with the host's numbers, from Start on.
// Session.Info has those that are added later too.
func (c *Cmd) Ports() []profiles.Port {
	if c.process == nil {
		return nil
	}
	return c.process.Ports()
}

// Signal signals the command's process, between Start and its end. After SIGTERM, SIGINT, SIGHUP, SIGQUIT
// or SIGKILL, what the command leaves running in a session is ended with it.
func (c *Cmd) Signal(signal syscall.Signal) error {
	if c.process == nil {
		return errNotStarted
	}
	return c.process.Signal(signal)
}

// Lesson is the smallest addition to a profile that lifts a run's denials.
type Lesson struct {
	// Withheld has a message for each denial that the addition leaves in place.
	Withheld []error

	learned report.Lesson
}

// Flags returns the addition as flags, quoted for a shell.
func (l Lesson) Flags() string { return l.learned.Flags() }

// JSON returns the addition as a profile.
func (l Lesson) JSON() []byte { return l.learned.JSON() }

// Learn runs the command, throws its changes away, and works out what the
// profile lacks. The Lesson is nil if the run cannot teach that.
func (c Cmd) Learn() (lesson *Lesson, result Result, err error) {
	learned, outcome, err := c.internal().Learn()
	if learned != nil {
		lesson = &Lesson{learned.Withheld, *learned}
	}
	result, _ = publicResult(outcome) // err says that, and more
	return lesson, result, err
}
