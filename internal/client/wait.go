package client

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/internal/supervisor"
)

// jobControl is the state of a command that stands in for the calling process.
type jobControl struct {
	// catcher is nil for a command that does not.
	catcher *signals.Catcher
	// stopAsked is set from a SIGTSTP until the command has stopped.
	stopAsked bool
	// stopWithdrawn is set if a SIGCONT came in that time, so the news of that stop is stale.
	stopWithdrawn bool
	interrupted   bool
}

// startForwarding keeps signals for the command from now on.
func (j *jobControl) startForwarding() {
	if j.catcher != nil {
		j.catcher.Start()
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
	var caught <-chan os.Signal
	if catcher := inv.jobControl.catcher; catcher != nil {
		caught = catcher.C
	}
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
		case s := <-caught:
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
	if inv.jobControl.catcher == nil || inv.streams.relay == nil || result.Signal != unix.SIGINT || len(result.Errors) > 0 {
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
	if j.catcher == nil {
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
