package nsjail

import (
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// The exit statuses that are cordon's own.
const (
	ExitTimedOut      = supervisor.ExitTimedOut      // 124
	ExitFailed        = supervisor.ExitFailed        // 125
	ExitNotExecutable = supervisor.ExitNotExecutable // 126
	ExitNotFound      = supervisor.ExitNotFound      // 127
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
	Denials  []Denial
	Enforced Enforced
	Usage    Usage
	// Changes are the command's net changes to the writable roots; under Stage, all that is staged.
	// ChangesTruncated says that some are left out.
	Changes          []Change
	ChangesTruncated bool
	// Connections are those that the sandbox was allowed to make, by host and port.
	Connections []Connection
	// Ports are those that the sandbox publishes, with the host's numbers.
	Ports []profiles.Port
	// Job is set if the command was detached, or has left processes running in its session.
	Job string

	// failures are cordon's own, for JSON.
	failures []error
}

// Denial is one refusal, however often it recurred. Its text is safe to print.
type Denial struct {
	// Kind is "read", "write", "socket", "resolve", "connect", "request", "ssh", "syscall", "limit",
	// "command", "env", "publish" or "daemon".
	Kind string `json:"kind"`
	// Target is what was refused, or "*" for several.
	Target string `json:"target"`
	Count  int    `json:"count"`
	// Rule is the deciding rule, and where it was written.
	Rule string `json:"rule"`
	// Fix holds the flags that lift the refusal, quoted for a shell. It is empty
	// where no flag would, and for a credential.
	Fix string `json:"fix"`
	// First is a shell line to run on the host before that, if Fix names a path that is not there yet.
	First string `json:"first,omitempty"`
}

func (d Denial) internal() report.Denial {
	return report.Denial{Kind: report.Kind(d.Kind), Target: d.Target, Count: d.Count, Rule: d.Rule, Fix: d.Fix, First: d.First}
}

// Explain returns the denial as a message for people.
func (d Denial) Explain() error { return d.internal().Explain() }

// Enforced is what held during a run. It is zero if the command never started.
type Enforced struct {
	Engine string `json:"engine"`
	// Landlock is the ABI version in use, or zero.
	Landlock int      `json:"landlock"`
	Seccomp  bool     `json:"seccomp"`
	Network  string   `json:"network"`
	Limits   []string `json:"limits"`
	// Waived are the promises that were not kept.
	Waived []string `json:"waived"`
	// Writes is "broker" or "watched". It is empty if there is no sandbox.
	Writes string `json:"writes"`
	// Observed says that the command's calls were watched.
	Observed bool `json:"observed"`
}

// Usage is what the sandbox's processes used.
type Usage struct {
	CPUMs int64 `json:"cpuMs"`
	// PeakMemoryBytes is that of the largest single process, unless a cgroup counts them all.
	PeakMemoryBytes int64 `json:"peakMemoryBytes"`
}

// Change is one path that a staged run changed.
type Change struct {
	Path string `json:"path"`
	// Kind is "added", "modified" or "deleted".
	Kind string `json:"kind"`
	// Conflict says that the host has changed the path too.
	Conflict bool `json:"conflict,omitempty"`
}

// Connection sums up the connections to one host and port.
type Connection struct {
	// Host is "*" for all that come after the first 256.
	Host  string `json:"host"`
	Port  uint16 `json:"port"`
	Count int    `json:"count"`
	// Sent and Received are in bytes, as the command sees them.
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	// Secrets names those that the proxy added.
	Secrets []string `json:"secrets"`
}

func publicChanges(changes []report.Change) []Change {
	return convertAll(changes, func(c report.Change) Change { return Change(c) })
}

func publicResult(r supervisor.Result) (Result, error) {
	denials := convertAll(r.Denials, func(d report.Denial) Denial {
		return Denial{Kind: string(d.Kind), Target: d.Target, Count: d.Count, Rule: d.Rule, Fix: d.Fix, First: d.First}
	})
	return Result{
		ExitCode: r.ExitCode, Signal: r.Signal, TimedOut: r.TimedOut, KilledBy: r.KilledBy, Interrupted: r.Interrupted,
		Duration: r.Duration, Stdout: r.Stdout, Stderr: r.Stderr, Truncated: r.Truncated,
		Denials: denials, Enforced: Enforced(r.Enforced), Usage: Usage(r.Usage), Changes: publicChanges(r.Changes), Job: r.Job,
		ChangesTruncated: r.ChangesTruncated, Ports: r.Ports, failures: r.Errors,
		Connections: convertAll(r.Connections, func(c report.Connection) Connection { return Connection(c) }),
	}, r.Err()
}

// JSON returns the object that cordon run --json prints, as one line. docs/reports.md describes it.
func (r Result) JSON() []byte {
	return supervisor.Result{
		ExitCode: r.ExitCode, Signal: r.Signal, TimedOut: r.TimedOut, KilledBy: r.KilledBy,
		Duration: r.Duration, Stdout: r.Stdout, Stderr: r.Stderr, Truncated: r.Truncated,
		Denials: convertAll(r.Denials, Denial.internal), Enforced: report.Enforced(r.Enforced), Usage: report.Usage(r.Usage),
		Changes: convertAll(r.Changes, func(c Change) report.Change { return report.Change(c) }), Job: r.Job,
		ChangesTruncated: r.ChangesTruncated, Ports: r.Ports, Errors: r.failures,
		Connections: convertAll(r.Connections, func(c Connection) report.Connection { return report.Connection(c) }),
	}.JSON()
}
