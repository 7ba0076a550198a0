package supervisor

import (
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/hint"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// observation is what a task keeps in order to say what happened.
type observation struct {
	observer *observe.Observer
	journal  report.Journal
	// network ends the record of what the proxy did.
	network func() proxy.Activity
	// daemons were killed when the command ended.
	daemons []protocol.Daemon
	servers servers
	// tracesAtStart is for unsignedNote.
	tracesAtStart []int64
}

// cannotExecute is a shell's exit status for a program that it has found and may not run.
const cannotExecute = 126

// AddObserved completes a result, once the guard has looked at what the command wrote.
func (t *Task) AddObserved(result *Result) {
	observed := t.observer != nil && t.observer.StopRecording() && t.server.Started()
	var network proxy.Activity
	if t.network != nil {
		network = t.network()
	}
	denials, failures := network.Denials, network.Failures
	result.Connections, result.Ports = network.Connections, t.Ports()
	if result.ExitCode != 0 || t.Observe != observe.Nothing {
		t.suggestSSH(denials)
	}
	told := len(result.Notes)
	switch {
	case t.Profile.Agent != nil && t.Observe != observe.Everything && (result.ExitCode != 0 || t.Terminals != 0):
		// At a terminal an agent goes on after a refusal, and ends with 0.
		result.AddNotes(explainAgentRefusals(t.Profile.Agent, result.ExitCode != 0, denials, failures)...)
		if t.observer != nil && result.ExitCode != 0 && len(result.Errors) == 0 && len(result.Notes) == told {
			result.AddNotes(t.observer.Hint())
		}
	case result.ExitCode == 0:
	case t.Observe != observe.Everything:
		result.AddNotes(explainRefusals(denials, failures)...)
		if t.observer != nil && len(result.Errors) == 0 {
			result.AddNotes(t.observer.Hint())
		}
	default: // whoever watches that closely shows the denials
		for _, d := range failures[:min(len(failures), maxRefusalsShown)] {
			result.AddNotes(fault.New("could not reach "+d.Target+": "+d.Rule, d.Remedy()))
		}
	}
	if result.ExitCode != 0 && len(result.Errors) == 0 {
		result.AddNotes(t.explainKeylessSSH(network.Connections))
	}
	if result.ExitCode == cannotExecute && len(result.Errors) == 0 {
		result.AddNotes(t.Plan.Reads.ExecuteLimit())
	}
	t.reportServices(result, t.Observe == observe.Everything)
	hints := t.findHints(result, len(result.Notes) > told)
	if t.Observe != observe.Everything {
		result.AddNotes(hint.Note(hints.paths), hint.Note(hints.variables), hint.Note(hints.daemons))
	}
	result.AddNotes(t.unsignedNote())
	t.AddUnsaved(result)
	t.hostGuards.reportTaken(&t.journal)
	var quarantined []string
	if t.Guard != nil {
		quarantined = t.Guard.Quarantined()
	}
	result.Route, result.WhyWatched = t.route, t.Plan.Writes.WhyWatched
	if t.Observe == observe.Nothing {
		return
	}
	live := t.Plan.Live()
	for _, d := range denials {
		t.journal.Add(report.Kind(d.Kind), d.Target, d.Count, d.Rule, report.NetworkFix(d.Fix)...)
	}
	for _, path := range quarantined {
		if !t.journal.Has(report.Write, path) {
			refusal := live.Quarantined(path)
			t.journal.Add(report.Write, path, 1, refusal.Rule, refusal.Remedy().Fix...)
		}
	}
	switch limit := time.Duration(t.timedOutAfter.Load()); {
	case !result.TimedOut:
	case limit != t.Timeout: // no flag lifts the caller's ExitTimeout
		t.journal.Add(report.Limit, "timeout", 1, "timeout "+limit.String())
	default:
		// How long the command would have taken cannot be known.
		longer := max(10*limit, limit, time.Minute).Round(time.Second)
		t.journal.Add(report.Limit, "timeout", 1, "timeout "+limit.String(),
			profiles.Flag{Name: "timeout", Value: longer.String()})
	}
	t.recordHints(hints, result.ExitCode != 0)
	result.Denials, result.Enforced, result.Live = t.journal.Denials(), t.enforced(), live
	result.Enforced.Observed = observed
	if t.Timeout > 0 || t.ExitTimeout > 0 {
		result.Enforced.Limits = slices.Insert(result.Enforced.Limits, 0, "timeout")
	}
}

func (s *Sandbox) enforced() report.Enforced {
	e := report.Enforced{
		Engine: string(s.Plan.Engine.Name), Network: string(s.networkMode), Limits: slices.Clone(s.limits.Enforced()),
		Seccomp: s.spec.Confined && s.Profile.Seccomp != profiles.SeccompNone, Writes: string(s.Plan.Writes.Mode),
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
