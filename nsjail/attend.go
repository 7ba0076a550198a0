package nsjail

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/signals"
)

// jobControl is the state of a command that stands in for the calling process.
type jobControl struct {
	caught chan os.Signal
	armed  chan struct{}
	// stopAsked is set from a SIGTSTP until the command has stopped.
	stopAsked bool
	// stopWithdrawn is set if a SIGCONT came in that time, so the news of that stop is stale.
	stopWithdrawn bool
	interrupted   bool
}

// catch begins to catch what is passed on, which takes a millisecond. Until arm, a
// signal still ends or stops this process. What the caller ignores, as nohup does, stays so.
func (j *jobControl) catch() {
	j.caught, j.armed = make(chan os.Signal, 32), make(chan struct{})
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
	}(j.armed)
}

// arm keeps signals for the command from now on.
func (j *jobControl) arm() {
	if j.armed != nil {
		j.armed <- struct{}{}
		j.armed = nil
	}
}

func (j *jobControl) release() {
	j.arm()
	if j.caught != nil {
		go signal.Stop(j.caught) // a program that exits now need not wait for that
	}
}

// attend passes signals on until the command has ended.
func (v *visit) attend() Result {
	select {
	case v.started <- struct{}{}:
	default: // nobody waits, or this is a second run
	}
	stops, end := make(chan struct{}), make(chan Result)
	go func() {
		for {
			if result, ended := v.next(); ended {
				end <- result
				return
			}
			stops <- struct{}{}
		}
	}()
	cancelled := v.context().Done()
	for {
		select {
		case result := <-end:
			if cancelled == nil && v.context().Err() != nil && result.Signal == unix.SIGKILL {
				result.errs = append(result.errs, v.context().Err())
			}
			v.ended(&result)
			return result
		case <-stops:
			v.stopped()
		case s := <-v.control.caught:
			v.forward(s.(syscall.Signal))
		case s := <-v.signals:
			v.signal(pid1.SignalCommand, s)
		case <-cancelled:
			cancelled = nil
			v.signal(pid1.SignalAll, unix.SIGKILL)
		}
	}
}

func (v *visit) ended(result *Result) {
	if v.control.caught == nil || v.streams.relay == nil || result.Signal != unix.SIGINT || len(result.errs) > 0 {
		return
	}
	typed := v.streams.relay.Typed(unix.VINTR)
	result.Interrupted = typed || v.control.interrupted
	if typed {
		v.streams.closeTerminal()
		signals.SendToGroup(unix.SIGINT) // raw mode kept it from the script that started us
	}
}

func (v *visit) forward(s syscall.Signal) {
	j, relay := &v.control, v.streams.relay
	switch {
	case s == unix.SIGWINCH && relay != nil:
		relay.Resize()
	case s == unix.SIGCONT:
		j.stopAsked, j.stopWithdrawn = false, j.stopAsked
		if relay != nil {
			relay.Resume()
		}
		v.signal(pid1.SignalGroup, s)
	case s == unix.SIGINT, s == unix.SIGQUIT, s == unix.SIGTSTP, s == unix.SIGWINCH:
		// A terminal sends these to the whole job.
		j.stopAsked = j.stopAsked || s == unix.SIGTSTP
		j.interrupted = j.interrupted || s == unix.SIGINT
		v.signal(pid1.SignalGroup, s)
	default:
		v.signal(pid1.SignalCommand, s)
	}
}

// stopped stops the calling process too, so that the shell sees the job stop.
// Unless a person asked for that, a command could stop itself to escape the timeout.
func (v *visit) stopped() {
	j := &v.control
	if j.caught == nil {
		return
	}
	relay := v.streams.relay
	typed := relay != nil && relay.Typed(unix.VSUSP)
	asked, withdrawn := typed || j.stopAsked, j.stopWithdrawn
	j.stopAsked, j.stopWithdrawn = false, false
	if !asked && (withdrawn || relay == nil || v.Timeout > 0) {
		return
	}
	// Nothing may run while nobody guards the workspace.
	v.signal(pid1.SignalAll, unix.SIGSTOP)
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
	v.signal(pid1.SignalAll, unix.SIGCONT)
}
