package supervisor

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/commands"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
)

// The exit statuses that are cordon's own.
const (
	ExitTimedOut      = 124
	ExitFailed        = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// Result is how a command ended.
type Result struct {
	// ExitCode is the command's, 128+N for signal N, or one of cordon's own.
	ExitCode int
	// Signal is the one that ended the command, or zero.
	Signal   syscall.Signal
	TimedOut bool
	// KilledBy is "timeout", or the limit that ended the command, such as "memory".
	KilledBy string
	// Interrupted says that Ctrl-C ended the command. A shell leaves a loop or
	// a script only if its own child then dies of SIGINT too.
	Interrupted bool
	Duration    time.Duration
	// Stdout and Stderr are filled in under Cmd.Capture. Truncated says that the middle of one is left out.
	Stdout, Stderr string
	Truncated      bool
	// Denials and Enforced are filled in if the run was observed.
	Denials  []report.Denial
	Enforced report.Enforced
	Usage    report.Usage
	// Changes are the command's, or all that are staged. ChangesTruncated says that some are left out.
	Changes          []report.Change
	ChangesTruncated bool
	Connections      []report.Connection
	// Ports are those that the sandbox publishes.
	Ports []profiles.Port
	// Job is set if the command was detached, or has left processes running in its session.
	Job string

	// Errors are cordon's own failures, and Notes what Cmd.Warn is to be given.
	Errors, Notes []error
	// Fallbacks names the mounts that had to be made another way.
	Fallbacks protocol.Fallbacks
	Route     netns.Sockets
	// WhyWatched says what kept the broker from serving the run, if anything did.
	WhyWatched string
	Live       *plan.Live
}

func (r *Result) AddNotes(notes ...error) {
	for _, note := range notes {
		r.Notes = append(r.Notes, fault.Flatten(note)...)
	}
}

// Fail records that cordon could not do what was asked, or that the command policy refused.
func (r *Result) Fail(err error) {
	if err != nil {
		r.ExitCode, r.Errors = ExitFailed, append(r.Errors, fault.Flatten(err)...)
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		r.ExitCode, r.Denials = ExitNotExecutable, append(r.Denials, refused.denial)
	}
}

func (r *Result) hasError(err error) bool {
	return slices.ContainsFunc(r.Errors, func(told error) bool { return errors.Is(told, err) })
}

// refusal is the error of a command that the command policy keeps from starting.
type refusal struct {
	error
	denial report.Denial
}

func (r refusal) Unwrap() error { return r.error }

// Refuse returns the error for a command that may not start. A Result that fails with it has the denial too.
func Refuse(args []string, rule, fix string) error {
	return refusal{
		fault.WithKind(fault.New("refused to run the command: "+rule, fix), fault.Refused),
		report.Denial{Kind: "command", Target: fault.Printable(commands.Quote(args)), Count: 1, Rule: fault.Printable(rule)},
	}
}

func (r *Result) Err() error {
	if len(r.Errors) == 1 {
		return r.Errors[0]
	}
	return errors.Join(r.Errors...)
}

// Scrub takes secrets out of what the command may have chosen: paths, hosts, and messages that name them.
func (r *Result) Scrub(secrets *scrub.Set) {
	if secrets == nil {
		return
	}
	for i := range r.Denials {
		d := &r.Denials[i]
		if target, fix := secrets.String(d.Target), secrets.String(d.Fix); target != d.Target || fix != d.Fix {
			*d = report.Denial{Kind: d.Kind, Target: target, Count: d.Count, Rule: d.Rule} // no flag that would work can be shown
		}
		d.Rule = secrets.String(d.Rule)
	}
	for i := range r.Changes {
		r.Changes[i].Path = secrets.String(r.Changes[i].Path)
	}
	for i := range r.Connections {
		r.Connections[i].Host = secrets.String(r.Connections[i].Host)
	}
	for _, list := range [][]error{r.Errors, r.Notes} {
		for i, err := range list {
			if text, fix := secrets.String(err.Error()), secrets.String(fault.Fix(err)); text != err.Error() ||
				fix != fault.Fix(err) {
				list[i] = fault.WithKind(fault.New(text, fix), fault.KindOf(err))
			}
		}
	}
}

// JSON returns the object that cordon run --json prints, as one line. docs/reports.md describes it.
func (r Result) JSON() []byte {
	object := report.Result{
		ExitCode: r.ExitCode, TimedOut: r.TimedOut, DurationMs: r.Duration.Milliseconds(), Stdout: r.Stdout, Stderr: r.Stderr, Truncated: r.Truncated,
		Enforced: r.Enforced, KilledBy: r.KilledBy, Usage: r.Usage, Denials: r.Denials, Changes: r.Changes, Job: r.Job,
		ChangesTruncated: r.ChangesTruncated, Connections: r.Connections, Ports: r.Ports,
	}
	if r.Signal != 0 {
		object.Signal = cmp.Or(unix.SignalName(r.Signal), r.Signal.String())
	}
	failures := r.Errors
	if r.TimedOut { // that is a denial, and comes first
		failures = failures[min(1, len(failures)):]
	}
	var causes []string
	for _, failure := range failures {
		causes, object.Fix = append(causes, fault.Printable(failure.Error())), cmp.Or(object.Fix,
			fault.Printable(fault.Fix(failure)))
	}
	object.Error = strings.Join(causes, "; ")
	return object.JSON()
}
