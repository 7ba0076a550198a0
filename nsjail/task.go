package nsjail

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

// killGrace is how long a command that is ended has between SIGTERM and SIGKILL.
const killGrace = 2 * time.Second

// order is one command, as its caller wants it.
type order struct {
	Args []string
	// From and Env are the caller's folder and variables. Dir is Cmd's.
	From, Dir string
	Env       []string
	EnvRules  []profiles.EnvRule
	// Locators are as in plan.Host. They are the calling process's, whatever Env is.
	Locators []string
	Secrets  []scrub.Secret
	// Descriptors, Terminals, Umask and Ignored are as in pid1.Command.
	Descriptors []int
	Terminals   uint8
	Umask       int
	Ignored     uint64
	Timeout     time.Duration
	Observe     Observation
	Turn        string
	// Approved is what the person has just allowed for the rest of the session.
	Approved []string
	Detach   bool
	// gateway is as in wish. A session always has one.
	gateway bool
}

// task is one command in a sandbox, as the supervisor sees it.
type task struct {
	*launch
	*order
	watch
	command pid1.Command
	meter   *limits.Meter

	// telling guards line, which is -1 once it is closed, and the timers.
	telling  sync.Mutex
	line     wire.Conn
	timers   []*time.Timer
	timedOut atomic.Bool
}

// start starts a command. close must follow, unless it fails.
func (l *launch) start(o *order, streams []int) (*task, error) {
	t := &task{launch: l, order: o, line: -1}
	err := t.prepare()
	if err == nil {
		err = t.begin(streams)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *task) prepare() (err error) {
	if len(t.Descriptors) > 0 && promise.For(t.profile) == promise.Kernel {
		return fault.New(fmt.Sprintf("the %s engine cannot pass descriptor %d into its own kernel", t.profile.Engine, t.Descriptors[0]),
			"use a file or standard input, write <(…) inside bash -c '…', or use --engine namespaces")
	}
	t.command = pid1.Command{
		Args: t.Args, Dir: t.plan.Dir, Env: t.plan.Env, Terminals: t.Terminals, Umask: t.Umask, Ignored: t.Ignored,
		Filters: t.plan.Filters, MayLeave: t.profile.Commands.Background, Descriptors: t.Descriptors,
	}
	if t.session != nil || !slices.Equal(t.Env, t.host.Env) {
		if t.command.Dir, t.command.Env, err = t.plan.Setting(t.From, t.Env, t.EnvRules); err != nil {
			return err
		}
	}
	if t.Dir != "" {
		if filepath.IsAbs(t.Dir) {
			t.command.Dir = ""
		}
		t.command.Dir = filepath.Join(t.command.Dir, t.Dir)
		t.setenv("PWD", t.command.Dir)
	}
	for _, secret := range t.Secrets {
		t.setenv(secret.Name, secret.Value)
	}
	if len(t.ownFilter) > 0 {
		t.command.Filters = append(slices.Clip(t.command.Filters), t.ownFilter)
	}
	if t.meter, err = t.limits.Command(); err != nil {
		return err
	}
	t.command.Processes = uint64(t.meter.Processes)
	return t.prepareWatch()
}

func (t *task) setenv(name, value string) {
	t.command.Env = append(slices.DeleteFunc(slices.Clone(t.command.Env), func(variable string) bool {
		return len(variable) > len(name) && variable[:len(name)+1] == name+"="
	}), name+"="+value)
}

func (t *task) begin(streams []int) error {
	fds := slices.Concat(streams, t.meter.Procs)
	t.line = t.control
	if t.session != nil {
		ours, theirs, err := wire.Pair()
		t.line = -1
		if err != nil {
			return err
		}
		defer theirs.Close()
		t.line, fds = ours, append(fds, int(theirs))
	}
	if t.proxy != nil {
		t.network = t.proxy.Record()
	}
	if err := t.send(&pid1.Request{Verb: pid1.Run, Command: t.command}, fds...); err != nil {
		return err
	}
	if t.Timeout > 0 {
		t.after(t.Timeout, func() {
			t.timedOut.Store(true)
			t.end()
		})
	}
	return nil
}

// breached returns the error with which the guard ended the sandbox, for each who asks.
func (l *launch) breached() error {
	err := <-l.breach
	l.breach <- err
	return err
}

func (t *task) after(delay time.Duration, act func()) {
	t.telling.Lock()
	defer t.telling.Unlock()
	t.timers = append(t.timers, time.AfterFunc(delay, act))
}

// end ends all that the command has started, politely at first.
func (t *task) end() {
	t.signal(pid1.SignalAll, unix.SIGTERM)
	t.signal(pid1.SignalAll, unix.SIGCONT)
	t.after(killGrace, func() { t.signal(pid1.SignalAll, unix.SIGKILL) })
}

func (t *task) signal(verb pid1.Verb, s syscall.Signal) {
	_ = t.tell(&pid1.Request{Verb: verb, Signal: s}) // next learns of a lost init
}

func (t *task) tell(request *pid1.Request, fds ...int) error {
	t.telling.Lock()
	defer t.telling.Unlock()
	return t.line.Send(request, fds...)
}

// next returns the command's next event, or false once it has no process left.
func (t *task) next() (pid1.Event, bool) {
	for {
		var event pid1.Event
		fds, err := t.line.Receive(&event)
		if err != nil {
			return event, false
		}
		if event.Kind != pid1.Listening {
			return event, true
		}
		if err := t.observer.Start(fds[0], t.init); err != nil {
			return pid1.Event{Kind: pid1.Failed, Text: err.Error()}, true
		}
	}
}

// conclude says how the command ended, from its last event.
func (t *task) conclude(event pid1.Event, heard bool) (result Result) {
	result = Result{TimedOut: t.timedOut.Load(), ExitCode: event.Status.ExitStatus()}
	if event.Status.Signaled() {
		result.Signal, result.ExitCode = event.Status.Signal(), 128+int(event.Status.Signal())
	}
	switch {
	case len(t.breach) > 0:
		result = Result{}
		result.fail(t.breached())
	case result.TimedOut:
		result.ExitCode, result.KilledBy = ExitTimedOut, "timeout"
		result.errs = append(result.errs, fault.New(fmt.Sprintf("timed out after %s", t.Timeout), "allow longer with --timeout"))
	case !heard && t.session != nil && t.session.stopping.Load():
		result.fail(fault.New("the session was stopped, and the command with it", "run it again, which starts the session afresh"))
	case !heard:
		result.fail(fault.New("init was killed, and the command with it", "look for the killer, such as the kernel's out-of-memory handler, in dmesg"))
	case event.Kind == pid1.Failed && event.Step == pid1.StepExec:
		var err error
		result, err = t.explainExec(event.Errno)
		result.errs = append(result.errs, err)
	case event.Kind == pid1.Failed:
		result.fail(explainSetup(event))
	case event.Offline && t.Observe == ObserveNothing:
		result.note(fault.New("the command seems to have tried the network, which is off", "--allow-host HOST, or --net open; cordon learn -- COMMAND finds the hosts"))
	}
	result.fallbacks, result.Usage = t.fallbacks, Usage{CPUMs: int64(event.CPUMs), PeakMemoryBytes: int64(event.PeakKiB) << 10}
	reading := t.meter.Read()
	if t.observer != nil {
		t.observer.Conclude() // which frees the journal
	}
	accountLimits(reading, &t.journal, &result.Usage)
	if limit := reading.KilledBy(result.ExitCode); limit != "" && len(result.errs) == 0 {
		result.KilledBy = limit
		for _, hit := range reading.Hits {
			if hit.Limit == limit && t.Observe != ObserveEverything {
				result.note(fault.New("the command was ended by a limit: "+hit.Rule, "--"+hit.Fix.Name+" "+hit.Fix.Value))
			}
		}
	}
	return result
}

// close follows the end of the command's last process.
func (t *task) close() {
	if t.observer != nil {
		t.observer.Stop()
	}
	if t.meter != nil {
		t.meter.Close()
	}
	t.telling.Lock()
	defer t.telling.Unlock()
	for _, timer := range t.timers {
		timer.Stop()
	}
	if t.session != nil {
		t.line.Close()
	}
	t.line = -1
}
