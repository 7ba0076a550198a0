package supervisor

import (
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// observation is what a task keeps in order to say what happened.
type observation struct {
	observer *observe.Observer
	live     *plan.Live
	journal  report.Journal
	// network ends the record of what the proxy refused.
	network func() (denials, failures []proxy.Denial)
}

// prepareObserver gives the command the filter that notifies, if anything needs one.
func (t *Task) prepareObserver() (err error) {
	config := observe.Config{
		Level: t.Observe, Profile: t.Profile, Engine: t.Plan.Engine,
		Filter: t.spec.Filter, Network: t.Plan.Network, Journal: &t.journal,
	}
	if t.Stage != nil {
		config.BeforeRename = t.prepareRename
	}
	if t.Observe != observe.Nothing {
		t.live = t.Plan.Live()
		config.Live = t.live
	} else if t.Stage == nil {
		return nil
	}
	if !t.Confined() || slices.ContainsFunc(t.command.Filters, seccomp.Program.Traces) {
		return nil
	}
	if t.observer, err = observe.New(config); err == nil {
		t.command.Watching = t.observer.Program
	}
	return err
}

// AddObserved completes a result, once the guard has looked at what the command wrote.
func (t *Task) AddObserved(result *Result) {
	observed := t.observer != nil && t.observer.StopRecording()
	var denials, failures []proxy.Denial
	if t.network != nil {
		denials, failures = t.network()
	}
	switch {
	case result.ExitCode == 0:
	case t.Observe != observe.Everything:
		result.AddNotes(explainRefusals(denials, failures)...)
	default: // whoever watches that closely shows the denials
		for _, d := range failures[:min(len(failures), maxRefusalsShown)] {
			result.AddNotes(fault.New("could not reach "+d.Target+": "+d.Rule, d.Fix.String()))
		}
	}
	var quarantined []string
	if t.Guard != nil {
		quarantined = t.Guard.Quarantined()
	}
	result.Route = t.route
	if t.Observe == observe.Nothing {
		return
	}
	for _, d := range denials {
		t.journal.Add(report.Kind(d.Kind), d.Target, d.Count, d.Rule, report.NetworkFix(d.Fix)...)
	}
	for _, path := range quarantined {
		if !t.journal.Has(report.Write, path) {
			refusal := t.live.Quarantined(path)
			t.journal.Add(report.Write, path, 1, refusal.Rule, refusal.Fix()...)
		}
	}
	limit := t.Timeout
	if result.TimedOut {
		// How long the command would have taken cannot be known.
		longer := max(10*limit, limit, time.Minute).Round(time.Second)
		t.journal.Add(report.Limit, "timeout", 1, "timeout "+limit.String(),
			profiles.Flag{Name: "timeout", Value: longer.String()})
	}
	result.Denials, result.Enforced, result.Live = t.journal.Denials(), t.enforced(), t.live
	result.Enforced.Observed = observed
	if t.Timeout > 0 {
		result.Enforced.Limits = slices.Insert(result.Enforced.Limits, 0, "timeout")
	}
}

func (s *Sandbox) enforced() report.Enforced {
	e := report.Enforced{
		Engine: string(s.Plan.Engine.Name), Network: string(s.networkMode), Limits: slices.Clone(s.limits.Enforced()),
		Seccomp: s.spec.Confined && s.Profile.Seccomp != profiles.SeccompNone,
	}
	if rules := s.spec.Landlock; len(rules.Rules) > 0 || rules.ABI >= landlock.ScopeABI {
		e.Landlock = rules.ABI
	}
	for _, promise := range s.Plan.Unkept() {
		e.Waived = append(e.Waived, string(promise))
	}
	if s.fallbacks.Has(mounts.Proc) {
		e.Waived = append(e.Waived, string(profiles.PromisePrivateProc))
	}
	if s.limits.Waived() {
		e.Waived = append(e.Waived, string(profiles.PromiseLimits))
	}
	return e
}
