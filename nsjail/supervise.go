package nsjail

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/pid1"
	"github.com/cordon/cordon/internal/signals"
)

// killGrace is how long a command that timed out has between SIGTERM and SIGKILL.
const killGrace = 2 * time.Second

// catchSignals catches what is passed on. What the caller ignores, as nohup
// does, the command has inherited as ignored.
func catchSignals() chan os.Signal {
	caught := make(chan os.Signal, 32)
	for _, s := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT,
		unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH,
	} {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	return caught
}

// job is the state of a running command.
type job struct {
	*launch
	// stopAsked is set from a SIGTSTP until the command has stopped.
	stopAsked bool
	// stopWithdrawn is set if a SIGCONT came in that time, so the news of that stop is stale.
	stopWithdrawn         bool
	timedOut, interrupted bool
}

// supervise starts the command, and returns when every process has ended.
func (l *launch) supervise(caught <-chan os.Signal) (Result, error) {
	fallbacks, err := l.awaitReady()
	if err != nil {
		return Result{}, err
	}
	l.warn(l.plan.Warnings...)
	j := job{launch: l}
	l.started = true
	j.send(pid1.Start, 0)
	event, ok := j.wait(caught)
	typed := l.relay != nil && l.relay.Typed(unix.VINTR)
	if l.relay != nil {
		l.relay.Close()
	}
	l.emptied = ok && event.Kind == pid1.Exited
	result := Result{fallbacks: fallbacks, TimedOut: j.timedOut, ExitCode: event.Status.ExitStatus()}
	if event.Status.Signaled() {
		result.Signal, result.ExitCode = event.Status.Signal(), 128+int(event.Status.Signal())
	}
	switch {
	case len(l.breach) > 0:
		return Result{}, <-l.breach
	case j.timedOut:
		result.ExitCode = ExitTimedOut
		return result, fault.New(fmt.Sprintf("timed out after %s", l.profile.Timeout), "allow longer with --timeout")
	case !ok:
		return Result{}, fault.New("init was killed, and the command with it", "look for the killer, such as the kernel's out-of-memory handler, in dmesg")
	case event.Kind == pid1.Failed && event.Step == pid1.StepExec:
		return l.explainExec(event.Errno)
	case event.Kind == pid1.Failed:
		return Result{}, explainSetup(event)
	}
	if event.Offline && l.Observe == ObserveNothing {
		l.warn(fault.New("the command seems to have tried the network, which is off", "--allow-host HOST, or --net open; cordon learn -- COMMAND finds the hosts"))
	}
	if result.Signal == unix.SIGINT && l.relay != nil {
		if result.Interrupted = typed || j.interrupted; typed {
			signals.SendToGroup(unix.SIGINT) // raw mode kept it from the script that started us
		}
	}
	return result, nil
}

// wait returns init's last event, or false if init died.
func (j *job) wait(caught <-chan os.Signal) (pid1.Event, bool) {
	events := make(chan pid1.Event)
	go func() {
		defer close(events)
		for {
			var event pid1.Event
			if _, err := j.control.Receive(&event); err != nil {
				return
			}
			if events <- event; event.Kind != pid1.Stopped {
				return
			}
		}
	}()
	var deadline <-chan time.Time
	if j.profile.Timeout > 0 {
		deadline = time.After(j.profile.Timeout)
	}
	for {
		select {
		case event, ok := <-events:
			if event.Kind != pid1.Stopped {
				return event, ok
			}
			j.stopped()
		case s := <-caught:
			j.forward(s.(syscall.Signal))
		case <-deadline:
			if j.timedOut {
				j.send(pid1.SignalAll, unix.SIGKILL)
				continue
			}
			j.timedOut, deadline = true, time.After(killGrace)
			j.send(pid1.SignalAll, unix.SIGTERM)
			j.send(pid1.SignalAll, unix.SIGCONT)
		}
	}
}

func (j *job) send(verb pid1.Verb, s syscall.Signal) {
	_ = j.control.Send(&pid1.Request{Verb: verb, Signal: s}) // wait learns of a lost init
}

func (j *job) forward(s syscall.Signal) {
	switch {
	case s == unix.SIGWINCH && j.relay != nil:
		j.relay.Resize()
	case s == unix.SIGCONT:
		j.stopAsked, j.stopWithdrawn = false, j.stopAsked
		if j.relay != nil {
			j.relay.Resume()
		}
		j.send(pid1.SignalGroup, s)
	case s == unix.SIGINT, s == unix.SIGQUIT, s == unix.SIGTSTP, s == unix.SIGWINCH:
		// A terminal sends these to the whole job.
		j.stopAsked = j.stopAsked || s == unix.SIGTSTP
		j.interrupted = j.interrupted || s == unix.SIGINT
		j.send(pid1.SignalGroup, s)
	default:
		j.send(pid1.SignalCommand, s)
	}
}

// stopped stops the supervisor too, so that the shell sees the job stop.
// Unless a person asked for that, a command could stop itself to escape the timeout.
func (j *job) stopped() {
	typed := j.relay != nil && j.relay.Typed(unix.VSUSP)
	asked, withdrawn := typed || j.stopAsked, j.stopWithdrawn
	j.stopAsked, j.stopWithdrawn = false, false
	if !asked && (withdrawn || j.relay == nil || j.profile.Timeout > 0) {
		return
	}
	// Nothing may run while nobody guards the workspace.
	j.send(pid1.SignalAll, unix.SIGSTOP)
	if j.relay != nil {
		j.relay.Suspend()
	}
	if typed {
		signals.SendToGroup(unix.SIGTSTP)
	}
	signals.Suffer(unix.SIGTSTP)
	if j.relay != nil {
		j.relay.Resume()
	}
	j.send(pid1.SignalAll, unix.SIGCONT)
}
