package client

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/internal/supervisor"
)

// jobControl is the state of a command that stands in for the calling process.
type jobControl struct {
	caught     chan os.Signal
	forwarding chan struct{}
	// stopAsked is set from a SIGTSTP until the command has stopped.
	stopAsked bool
	// stopWithdrawn is set if a SIGCONT came in that time, so the news of that stop is stale.
	stopWithdrawn bool
	interrupted   bool
}

// notify begins to catch what is passed on, which takes a millisecond. Until startForwarding, a
// signal still ends or stops this process. What the caller ignores, as nohup does, stays so.
func (j *jobControl) notify() {
	j.caught, j.forwarding = make(chan os.Signal, 32), make(chan struct{})
	go func(armed <-chan struct{}) {
		for _, s := range []syscall.Signal{
			unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT,
			unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH,
		} {
			if !signal.Ignored(s) {
				signal.Notify(j.caught, s)
			}
		}
		for {
			select {
			case s := <-j.caught:
				signals.Raise(s.(syscall.Signal))
			case <-armed:
				return
			}
		}
	}(j.forwarding)
}

// startForwarding keeps signals for the command from now on.
func (j *jobControl) startForwarding() {
	if j.forwarding != nil {
		j.forwarding <- struct{}{}
		j.forwarding = nil
	}
}

func (j *jobControl) release() {
	j.startForwarding()
	if j.caught != nil {
		go signal.Stop(j.caught) // a program that exits now need not wait for that
	}
}

// wait passes signals on until the command has ended.
func (inv *invocation) wait() supervisor.Result {
	select {
	case inv.started <- struct{}{}:
	default: // nobody waits, or this is a second run
	}
	stops, end := make(chan struct{}), make(chan supervisor.Result)
	go func() {
		for {
			if result, ended := inv.next(); ended {
				end <- result
				return
			}
			stops <- struct{}{}
		}
	}()
	cancelled := inv.Context.Done()
	for {
		select {
		case result := <-end:
			if cancelled == nil && inv.Context.Err() != nil && result.Signal == unix.SIGKILL {
				result.Errors = append(result.Errors, inv.Context.Err())
			}
			inv.handleInterrupt(&result)
			return result
		case <-stops:
			inv.handleStop()
		case s := <-inv.jobControl.caught:
			inv.forward(s.(syscall.Signal))
		case s := <-inv.signals:
			inv.signal(protocol.SignalCommand, s)
		case <-cancelled:
			cancelled = nil
			inv.signal(protocol.SignalAll, unix.SIGKILL)
		}
	}
}

func (inv *invocation) handleInterrupt(result *supervisor.Result) {
	if inv.jobControl.caught == nil || inv.streams.relay == nil || result.Signal != unix.SIGINT || len(result.Errors) > 0 {
		return
	}
	typed := inv.streams.relay.Typed(unix.VINTR)
	result.Interrupted = typed || inv.jobControl.interrupted
	if typed {
		inv.streams.closeTerminal()
		signals.SendToGroup(unix.SIGINT) // raw mode kept it from the script that started us
	}
}

func (inv *invocation) forward(s syscall.Signal) {
	j, relay := &inv.jobControl, inv.streams.relay
	switch {
	case s == unix.SIGWINCH && relay != nil:
		relay.Resize()
	case s == unix.SIGCONT:
		j.stopAsked, j.stopWithdrawn = false, j.stopAsked
		if relay != nil {
			relay.Resume()
		}
		inv.signal(protocol.SignalGroup, s)
	case s == unix.SIGINT, s == unix.SIGQUIT, s == unix.SIGTSTP, s == unix.SIGWINCH:
		// A terminal sends these to the whole job.
		j.stopAsked = j.stopAsked || s == unix.SIGTSTP
		j.interrupted = j.interrupted || s == unix.SIGINT
		inv.signal(protocol.SignalGroup, s)
	default:
		inv.signal(protocol.SignalCommand, s)
	}
}

// handleStop stops the calling process too, so that the shell sees the job stop.
// Unless a person asked for that, a command could stop itself to escape the timeout.
func (inv *invocation) handleStop() {
	j := &inv.jobControl
	if j.caught == nil {
		return
	}
	relay := inv.streams.relay
	typed := relay != nil && relay.Typed(unix.VSUSP)
	asked, withdrawn := typed || j.stopAsked, j.stopWithdrawn
	j.stopAsked, j.stopWithdrawn = false, false
	if !asked && (withdrawn || relay == nil || inv.Timeout > 0 || inv.Cmd.ExitTimeout > 0) {
		return
	}
	// Nothing may run while nobody guards the workspace.
	inv.signal(protocol.SignalAll, unix.SIGSTOP)
	if relay != nil {
		relay.Suspend()
	}
	if typed {
		signals.SendToGroup(unix.SIGTSTP)
	}
	signals.Raise(unix.SIGTSTP)
	if relay != nil {
		relay.Resume()
	}
	inv.signal(protocol.SignalAll, unix.SIGCONT)
}
