package nsjail

import (
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// Observation is how much of a run is watched, to fill the Result in.
type Observation = observe.Level

// The observations. Each includes the one before.
const (
	// ObserveNothing costs nothing, and leaves Denials and Enforced empty.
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

// watch is what a task keeps in order to say what happened.
type watch struct {
	observer *observe.Observer
	live     *plan.Live
	journal  report.Journal
	// network ends the record of what the proxy refused.
	network func() (denials, failures []proxy.Denial)
}

// prepareWatch gives the command the filter that notifies, if anything needs one.
func (t *task) prepareWatch() (err error) {
	config := observe.Config{Level: t.Observe, Profile: t.profile, Filter: t.filter, Network: t.plan.Network, Journal: &t.journal}
	if t.stage != nil {
		config.BeforeRename = t.loosen
	}
	if t.Observe != ObserveNothing {
		t.live = t.plan.Live(t.profile, t.host)
		config.Live = t.live
	} else if t.stage == nil {
		return nil
	}
	if !t.confined() || slices.ContainsFunc(t.command.Filters, seccomp.Program.Traces) {
		return nil
	}
	if t.observer, err = observe.New(config); err == nil {
		t.command.Watching = t.observer.Program
	}
	return err
}

// account completes a result, once the guard has looked at what the command wrote.
func (t *task) account(result *Result) {
	observed := t.observer != nil && t.observer.Conclude()
	var denials, failures []proxy.Denial
	if t.network != nil {
		denials, failures = t.network()
	}
	switch {
	case result.ExitCode == 0:
	case t.Observe != ObserveEverything:
		result.note(explainRefusals(denials, failures)...)
	default: // whoever watches that closely shows the denials
		for _, d := range failures[:min(len(failures), maxRefusalsShown)] {
			result.note(fault.New("could not reach "+d.Target+": "+d.Rule, d.Fix))
		}
	}
	var quarantined []string
	if t.guard != nil {
		quarantined = t.guard.Quarantined()
	}
	result.route = t.route
	if t.Observe == ObserveNothing {
		return
	}
	for _, d := range denials {
		t.journal.Add(report.Kind(d.Kind), d.Target, d.Count, d.Rule, report.HostFlags(d.Fix)...)
	}
	for _, path := range quarantined {
		if !t.journal.Has(report.Write, path) {
			refusal := t.live.Quarantined(path)
			t.journal.Add(report.Write, path, 1, refusal.Rule, refusal.Fix...)
		}
	}
	limit := t.Timeout
	if result.TimedOut {
		// How long the command would have taken cannot be known.
		longer := max(10*limit, limit, time.Minute).Round(time.Second)
		t.journal.Add(report.Limit, "timeout", 1, "timeout "+limit.String(), profiles.Flag{Name: "timeout", Value: longer.String()})
	}
	result.Denials, result.Enforced, result.live = t.journal.Denials(), t.enforced(), t.live
	result.Enforced.Observed = observed
	if t.Timeout > 0 {
		result.Enforced.Limits = slices.Insert(result.Enforced.Limits, 0, "timeout")
	}
}

func (l *launch) enforced() Enforced {
	e := Enforced{Limits: slices.Clone(l.limits.Enforced())}
	l.describeEngine(&e)
	if l.offline {
		e.Network = string(profiles.NetworkNone)
	}
	if rules := l.plan.Landlock; len(rules.Rules) > 0 || rules.ABI >= landlock.ScopeABI {
		e.Landlock = rules.ABI
	}
	for _, promise := range l.plan.Unkept() {
		e.Waived = append(e.Waived, string(promise))
	}
	if strings.Contains(l.fallbacks, "proc /proc") {
		e.Waived = append(e.Waived, string(profiles.PromisePrivateProc))
	}
	if l.limits.Unkept() {
		e.Waived = append(e.Waived, string(profiles.PromiseLimits))
	}
	return e
}
