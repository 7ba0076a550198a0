// Package audit appends a sandbox's decisions to the file that --log names, as lines of JSON. It runs in the supervisor.
// Targets come from the command, and are only ever text. docs/reports.md describes the lines.
package audit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/scrub"
)

const (
	version = 1
	// The command chooses how many decisions there are, and how long their targets are.
	maxBytes = 256 << 20
	maxText  = 4096
)

// Outcome is what became of an act.
type Outcome string

// The outcomes.
const (
	Allowed Outcome = "allowed"
	Refused Outcome = "refused"
	// Failed is an act that was allowed, and could not be carried out.
	Failed Outcome = "failed"
	// Ended closes an earlier entry: a connection or a command.
	Ended Outcome = "ended"
)

// Entry is one line.
type Entry struct {
	Kind    string  `json:"kind"`
	Target  string  `json:"target"`
	Outcome Outcome `json:"outcome"`
	// Rule is the deciding rule, or the cause of a failure.
	Rule string `json:"rule,omitempty"`
	// Secrets are the names of those that the proxy added.
	Secrets  []string `json:"secrets,omitempty"`
	Sent     *int64   `json:"sent,omitempty"`
	Received *int64   `json:"received,omitempty"`
	ExitCode *int     `json:"exitCode,omitempty"`
}

type line struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Run     string    `json:"run"`
	Entry
}

// Log is safe for concurrent use. A nil Log records nothing.
type Log struct {
	run     string
	abort   func(error)
	secrets scrub.Registry

	mu   sync.Mutex
	file *os.File
	left int
	err  error
}

// New takes over a file that is open for appending. abort is called when a line cannot be written.
func New(file *os.File, run string, abort func(error)) *Log {
	return &Log{file: file, run: run, abort: abort, left: maxBytes}
}

// Scrub keeps these secrets out of all later lines.
func (l *Log) Scrub(secrets []scrub.Secret) {
	if l != nil {
		l.secrets.Add(secrets)
	}
}

// Add appends a line. If it fails, so do all later calls, and the act must not go ahead.
func (l *Log) Add(entry Entry) error {
	if l == nil {
		return nil
	}
	entry.Target, entry.Rule = l.text(entry.Target), l.text(entry.Rule)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = l.write(line{version, time.Now().UTC(), l.run, entry})
		if l.err != nil {
			l.abort(l.err)
		}
	}
	return l.err
}

// text scrubs before it cuts, as a part of a secret would not be found.
func (l *Log) text(unsafe string) string {
	text := l.secrets.Set().String(unsafe)
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return fault.Printable(text)
}

// write makes one call, so that the lines of runs that share the file stay whole.
func (l *Log) write(next line) error {
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	l.left -= len(data) + 1
	if l.left < 0 {
		return fault.New(fmt.Sprintf("the sandbox has added %d MiB to %s, which is the limit", maxBytes>>20, l.file.Name()),
			"look there for what the command keeps trying")
	}
	if _, err := l.file.Write(append(data, '\n')); err != nil {
		return fault.WithFix(fmt.Errorf("cannot add to the log: %w", err), "free some disk space, or name another file with --log")
	}
	return nil
}

// Close returns the error that has kept a line out, if one has. Later lines are dropped.
func (l *Log) Close() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := cmp.Or(l.err, l.file.Close())
	l.err = os.ErrClosed
	return err
}
