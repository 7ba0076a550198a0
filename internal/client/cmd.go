// Package client is one command on its caller's side: its approval, its streams, its terminal and its signals.
// It runs in the calling process, and hands the command to a sandbox of its own or to a session.
// It trusts the caller, and takes what the command prints for data.
package client

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// Cmd is a command to run. The fields are those of nsjail.Cmd, which describes them.
type Cmd struct {
	options.Options
	Context        context.Context
	Args           []string
	Dir            string
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	ExtraFiles     []*os.File
	Embedded       bool
	Capture        bool
	Report         string
	Session        *session.Handle
	Detach         bool
	ExitTimeout    time.Duration
	Approve        approval.Approver
	Offer          bool
	Warn           func(error)
	Observe        observe.Level
	SkipChanges    bool
	Stage          supervisor.Staging
	Turn           string
	Err            error

	// FakeSecrets is for doctor's probes, and not in nsjail.Cmd. No secret is fetched, and each gets a made-up value.
	FakeSecrets bool

	learning bool
}

// Process is a command that Start has begun.
type Process struct {
	started, done chan struct{}
	signals       chan syscall.Signal
	result        supervisor.Result
	published     atomic.Pointer[[]profiles.Port]
}

// Run runs the command and waits for it; outside a session, for every process that it started.
func (c *Cmd) Run() supervisor.Result { return c.execute(&Process{}) }

// Start returns when the command has been handed to its sandbox, or with the error that came before that.
func (c *Cmd) Start() (*Process, error) {
	r := &Process{started: make(chan struct{}, 1), done: make(chan struct{}), signals: make(chan syscall.Signal)}
	go func() {
		defer close(r.done)
		r.result = c.execute(r)
	}()
	select {
	case <-r.started:
	case <-r.done:
		if len(r.started) == 0 {
			return r, r.result.Err()
		}
	}
	return r, nil
}

// Wait returns what Run would have.
func (r *Process) Wait() supervisor.Result {
	<-r.done
	return r.result
}

// Ports returns those that were published when the command started.
func (r *Process) Ports() []profiles.Port {
	if ports := r.published.Load(); ports != nil {
		return slices.Clone(*ports)
	}
	return nil
}

// Signal signals the command's process, unless it has ended.
func (r *Process) Signal(signal syscall.Signal) error {
	select {
	case r.signals <- signal:
		return nil
	case <-r.done:
		return os.ErrProcessDone
	}
}

func (c *Cmd) execute(r *Process) (result supervisor.Result) {
	began := time.Now()
	file, err := c.reserveReport()
	if err == nil {
		err = c.check()
	}
	if err == nil {
		result = c.runWithOffers(r)
	}
	result.Fail(err)
	result.Duration = time.Since(began)
	c.warn(result.Notes...)
	result.Notes = nil
	if file != nil {
		notes, err := file.Write(result.JSON())
		c.warn(notes...)
		result.Fail(err)
	}
	return result
}

func (c *Cmd) reserveReport() (*report.File, error) {
	if c.Report == "" {
		return nil, nil
	}
	request, _ := c.Request() // the run reports a workspace that is not there
	return report.Reserve(c.Report, append(request.Enclosing, request.Project, request.Workspace)...)
}

func (c *Cmd) check() error {
	switch {
	case c.Err != nil:
		return c.Err
	case len(c.Args) == 0:
		return fault.New("no command to run", "cordon -- COMMAND [ARG…]")
	case c.Turn != "" && c.Stage != supervisor.Undoable && c.Session == nil:
		return fault.New("--turn groups runs that can be undone", "add --undoable; or, for staged changes, give it to cordon apply")
	}
	return errors.Join(c.Context.Err(), supervisor.Preflight())
}

func (c *Cmd) warn(notes ...error) { fault.Tell(c.Warn, notes...) }
