package supervisor

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/internal/workspace/broker"
	"github.com/cordon/cordon/internal/workspace/planted"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// AwaitExit returns the command's last event, or false if init died.
func (t *Task) AwaitExit(stopped func()) (protocol.Event, bool) {
	for {
		switch event, received := t.Next(); {
		case received && event.Kind == protocol.Stopped:
			stopped()
		case !received || event.Kind != protocol.Started:
			t.exited.Store(true)
			return event, received
		}
	}
}

// AwaitEnd waits for the last of the command's processes.
func (t *Task) AwaitEnd() {
	for received := true; received; {
		_, received = t.Next()
	}
}

// KillGrace is how long a command that is ended has between SIGTERM and SIGKILL.
const KillGrace = 2 * time.Second

// Task is one command in a sandbox, as the supervisor sees it.
type Task struct {
	*Sandbox
	*RunRequest
	observation
	command protocol.Command
	meter   *limits.Meter
	// server answers the command's calls, if any are handed over.
	server *broker.Server
	// planted is set under the broker.
	planted *planted.Recorder
	// polled is set for a single run that has a proxy.
	polled polledConn

	// mu guards conn, which is -1 once it is closed, the timers, and what collectUnsaved keeps.
	mu                 sync.Mutex
	unsaved, abandoned []*writes.Refusal
	conn               wire.Conn
	timers             []*time.Timer
	// timedOutAfter is the duration that has ended the command, or zero.
	timedOutAfter atomic.Int64
	exited        atomic.Bool
}

// Start starts a command. Close must follow, unless it fails.
func (s *Sandbox) Start(request *RunRequest, streams []int) (*Task, error) {
	t := &Task{Sandbox: s, RunRequest: request, conn: -1}
	err := t.prepare()
	if err == nil {
		err = t.logStart()
	}
	if err == nil {
		err = t.sendCommand(streams)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Task) prepare() (err error) {
	if err := t.Plan.Engine.CheckDescriptors(t.Descriptors); err != nil {
		return err
	}
	t.command = protocol.Command{
		Args: t.Args, Dir: t.Plan.Dir, Env: t.Plan.Env, Terminals: t.Terminals, Umask: t.Umask, Ignored: t.Ignored,
		Filters: t.Plan.Filters, MayLeave: t.Profile.Commands.Background, Descriptors: t.Descriptors, Measured: t.ListChanges,
	}
	if t.Session != nil || !slices.Equal(t.Env, t.Host.Env) {
		if t.command.Dir, t.command.Env, err = t.Plan.ForCaller(t.From, t.Env, t.EnvRules); err != nil {
			return err
		}
	}
	if t.Dir != "" {
		t.command.Dir = plan.Chdir(t.command.Dir, t.Dir)
		t.setenv("PWD", t.command.Dir)
	}
	if err := t.prepareSecrets(); err != nil {
		return err
	}
	if len(t.ownFilter) > 0 {
		t.command.Filters = append(slices.Clip(t.command.Filters), t.ownFilter)
	}
	if t.meter, err = t.limits.Command(); err != nil {
		return err
	}
	t.command.Processes = uint64(t.meter.Processes)
	t.prepareServers()
	t.tracesAtStart = t.commitTraces()
	err = t.prepareBroker()
	t.observer.Describe(&t.command)
	return err
}

func (t *Task) setenv(name, value string) {
	t.command.Env = append(slices.DeleteFunc(slices.Clone(t.command.Env), func(variable string) bool {
		return len(variable) > len(name) && variable[:len(name)+1] == name+"="
	}), name+"="+value)
}

func (t *Task) sendCommand(streams []int) error {
	fds := slices.Concat(streams, t.meter.Procs)
	t.conn = t.control
	if t.Session != nil {
		ours, theirs, err := wire.Pair()
		t.conn = -1
		if err != nil {
			return err
		}
		defer theirs.Close()
		t.conn, fds = ours, append(fds, int(theirs))
	}
	t.services.beginRecord(t)
	if t.proxy != nil {
		t.network = t.proxy.Record()
	}
	if t.proxy != nil && t.Session == nil {
		t.polled = newPolledConn(t.conn)
	}
	if err := t.send(&protocol.Request{Verb: protocol.Run, Command: t.command}, fds...); err != nil {
		return err
	}
	if t.Timeout > 0 {
		t.after(t.Timeout, func() { t.timeOut(t.Timeout) })
	}
	if t.ExitTimeout > 0 && (t.Timeout == 0 || t.ExitTimeout < t.Timeout) {
		t.after(t.ExitTimeout, func() {
			if !t.exited.Load() {
				t.timeOut(t.ExitTimeout)
			}
		})
	}
	return nil
}

func (t *Task) timeOut(after time.Duration) {
	if t.timedOutAfter.CompareAndSwap(0, int64(after)) {
		t.Terminate()
	}
}

func (t *Task) after(delay time.Duration, act func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timers = append(t.timers, time.AfterFunc(delay, act))
}

// Terminate ends all that the command has started, politely at first.
func (t *Task) Terminate() {
	t.Signal(protocol.SignalAll, unix.SIGTERM)
	t.Signal(protocol.SignalAll, unix.SIGCONT)
	t.after(KillGrace, func() { t.Signal(protocol.SignalAll, unix.SIGKILL) })
}

func (t *Task) Signal(verb protocol.Verb, s syscall.Signal) {
	_ = t.sendRequest(&protocol.Request{Verb: verb, Signal: s}) // Next learns of a lost init
}

func (t *Task) sendRequest(request *protocol.Request, fds ...int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.conn.Send(request, fds...)
}

// Next returns the command's next event, or false once it has no process left.
func (t *Task) Next() (protocol.Event, bool) {
	for {
		var event protocol.Event
		t.polled.wait()
		fds, err := t.conn.Receive(&event)
		if err != nil {
			return event, false
		}
		if event.Kind != protocol.Listening {
			return event, true
		}
		if err := t.startBroker(fds[0]); err != nil {
			return protocol.Event{Kind: protocol.Failed, Text: err.Error()}, true
		}
	}
}

// Outcome says how the command ended, from its last event.
func (t *Task) Outcome(event protocol.Event, received bool) (result Result) {
	result = Result{TimedOut: t.HasTimedOut(), ExitCode: event.Status.ExitStatus()}
	if event.Status.Signaled() {
		result.Signal, result.ExitCode = event.Status.Signal(), 128+int(event.Status.Signal())
	}
	event.Offline = event.Offline || t.triedToLeave() && event.Status != 0
	switch {
	case len(t.guardFailure) > 0:
		result = Result{}
		result.Fail(t.awaitGuardError())
	case result.TimedOut:
		result.ExitCode, result.KilledBy = ExitTimedOut, "timeout"
		after, fix := time.Duration(t.timedOutAfter.Load()), "allow longer with --timeout"
		if after != t.Timeout {
			fix = "set a longer Cmd.ExitTimeout"
		}
		err := fault.New(fmt.Sprintf("timed out after %s", after), fix)
		result.Errors = append(result.Errors, fault.WithKind(err, fault.TimedOut))
	case !received && t.Session != nil && t.Session.Stopping.Load():
		result.Fail(fault.New("the session was stopped, and the command with it",
			"run it again, which starts the session afresh"))
	case !received:
		result.Fail(fault.New("init was killed, and the command with it",
			"look for the killer, such as the kernel's out-of-memory handler, in dmesg"))
	case event.Kind == protocol.Failed && event.Step == protocol.StepExec:
		var err error
		result, err = t.explainExec(event.Errno)
		kind := fault.NotExecutable
		if result.ExitCode == ExitNotFound {
			kind = fault.NotFound
		}
		result.Errors = append(result.Errors, fault.WithKind(err, kind))
	case event.Kind == protocol.Failed:
		result.Fail(explainSetup(event))
	case event.Offline && t.Observe == observe.Nothing:
		result.AddNotes(t.explainOffline())
	}
	t.daemons = event.Daemons
	result.Fallbacks, result.Usage = t.fallbacks, report.Usage{CPUMs: int64(event.CPUMs), PeakMemoryBytes: int64(event.PeakKiB) << 10}
	reading := t.meter.Read()
	if t.observer != nil {
		t.observer.StopRecording() // which frees the journal
	}
	accountLimits(reading, &t.journal, &result.Usage)
	if limit := reading.KilledBy(result.ExitCode); limit != "" && len(result.Errors) == 0 {
		result.KilledBy = limit
		for _, hit := range reading.Hits {
			if hit.Limit == limit && t.Observe != observe.Everything {
				result.AddNotes(fault.New("the command was ended by a limit: "+hit.Rule, profiles.Fix{hit.Fix}.String()))
			}
		}
	}
	t.logExit(result.ExitCode)
	return result
}

// Close follows the end of the command's last process.
func (t *Task) Close() {
	if t.server != nil {
		t.server.Stop()
		t.collectUnsaved()
	}
	if t.planted != nil {
		t.planted.End()
	}
	if t.meter != nil {
		t.meter.Close()
	}
	t.polled.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, timer := range t.timers {
		timer.Stop()
	}
	if t.Session != nil {
		t.conn.Close()
	}
	t.conn = -1
}

// HasTimedOut reports whether the timeout has begun to end the command.
func (t *Task) HasTimedOut() bool { return t.timedOutAfter.Load() != 0 }
