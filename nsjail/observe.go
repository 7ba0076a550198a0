package nsjail

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/pid1"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// Observation is how much of a run is watched, to fill the Result in.
type Observation = observe.Level

// The observations. Each includes the one before.
const (
	// ObserveNothing costs nothing, and leaves Denials, Enforced and Usage empty.
	ObserveNothing = observe.Nothing
	// ObserveWrites covers writes, connections, lookups, refused calls and limits.
	ObserveWrites = observe.Writes
	// ObserveEverything covers reads too.
	ObserveEverything = observe.Everything
)

// The parts of a Result.
type (
	// Denial is one refusal, however often it recurred.
	Denial = report.Denial
	// Enforced is what held during a run.
	Enforced = report.Enforced
	// Usage is what the sandbox's processes used.
	Usage = report.Usage
	// Change is one path that a staged run changed.
	Change = report.Change
)

// watch is what a launch keeps in order to say what happened.
type watch struct {
	observer *observe.Observer
	live     *plan.Live
	journal  report.Journal
	usage    unix.Rusage
	// listening is set once the sandbox's calls are trapped; observed, if none was missed.
	listening, observed bool
}

// prepareWatch adds the filter that notifies to spec, if anything needs one.
func (l *launch) prepareWatch(spec *pid1.Spec) (err error) {
	if l.Observe != ObserveNothing {
		l.live = l.plan.Live(l.profile, l.host)
	} else if l.beforeRename == nil {
		return nil
	}
	if spec.Command.Filter.Traces() {
		return nil
	}
	l.observer, err = observe.New(observe.Config{
		Level: l.Observe, Profile: l.profile, Filter: spec.Filter, Live: l.live, Network: l.plan.Network,
		Journal: &l.journal, BeforeRename: l.beforeRename,
	})
	if err == nil {
		spec.Watching = l.observer.Program
	}
	return err
}

// startWatch takes the listener, which comes last, from a Ready event's descriptors.
func (l *launch) startWatch(ready pid1.Event, fds []int) (rest []int, err error) {
	if l.listening = ready.Listening; !l.listening {
		return fds, nil
	}
	return fds[:len(fds)-1], l.observer.Start(fds[len(fds)-1], l.init)
}

// stopWatch returns when no hook runs, and nothing of the sandbox is held open.
func (l *launch) stopWatch() {
	if l.observer != nil {
		l.observed = l.observer.Stop()
	}
}

// networkNotes says why a command that failed may not have reached a host.
func (l *launch) networkNotes() (notes []error) {
	if l.Observe != ObserveEverything {
		return explainRefusals(l.proxy)
	}
	// Whoever watches that closely shows the denials.
	for _, d := range l.proxy.Failures()[:min(len(l.proxy.Failures()), maxRefusalsShown)] {
		notes = append(notes, fault.New("could not reach "+d.Target+": "+d.Rule, d.Fix))
	}
	return notes
}

// account completes the result of a launch that has been cleaned up.
func (l *launch) account(result *Result) {
	if l.Observe == ObserveNothing || !l.started {
		return
	}
	if l.proxy != nil {
		for _, d := range l.proxy.Denials() {
			l.journal.Add(report.Kind(d.Kind), d.Target, d.Count, d.Rule, report.HostFlags(d.Fix)...)
		}
	}
	if l.guard != nil {
		for _, path := range l.guard.Quarantined() {
			if !l.journal.Has(report.Write, path) {
				refusal := l.live.Quarantined(path)
				l.journal.Add(report.Write, path, 1, refusal.Rule, refusal.Fix...)
			}
		}
	}
	if limit := l.profile.Timeout; result.TimedOut {
		// How long the command would have taken cannot be known.
		longer := max(10*limit, limit, time.Minute).Round(time.Second)
		l.journal.Add(report.Limit, "timeout", 1, "timeout "+limit.String(), profiles.Flag{Name: "timeout", Value: longer.String()})
	}
	result.Denials, result.Enforced, result.live = l.journal.Denials(), l.enforced(result.fallbacks), l.live
	result.Usage = Usage{CPUMs: (l.usage.Utime.Nano() + l.usage.Stime.Nano()) / 1e6, PeakMemoryBytes: l.usage.Maxrss << 10}
}

func (l *launch) enforced(fallbacks string) Enforced {
	e := Enforced{Engine: string(profiles.EngineHost), Network: string(profiles.NetworkHost), Observed: l.observed}
	if l.plan.Isolated {
		e.Engine, e.Network, e.Seccomp = string(profiles.EngineNamespaces), string(l.profile.Network), l.profile.Seccomp != profiles.SeccompNone
	}
	if rules := l.plan.Landlock; len(rules.Rules) > 0 || rules.ABI >= landlock.ScopeABI {
		e.Landlock = rules.ABI
	}
	if l.profile.Timeout > 0 {
		e.Limits = append(e.Limits, "timeout")
	}
	for _, promise := range l.plan.Unkept(l.profile) {
		e.Waived = append(e.Waived, string(promise))
	}
	if strings.Contains(fallbacks, "proc /proc") {
		e.Waived = append(e.Waived, string(profiles.PromisePrivateProc))
	}
	return e
}
