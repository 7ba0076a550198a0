package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/hint"
)

// hints are what a command that has ended is told of, besides the refusals that were seen.
type hints struct{ paths, variables, daemons []hint.Hint }

// findHints looks for the cause of a failure. explained says that a refusal may be that.
func (t *Task) findHints(result *Result, explained bool) (h hints) {
	// Whoever ended the command knows why. A program aborts itself, though.
	if len(result.Errors) > 0 || result.KilledBy != "" || result.Signal != 0 && result.Signal != unix.SIGABRT {
		return h
	}
	// An agent's arguments are prose, it is meant to lack the caller's other keys, and its servers end with it.
	if t.Profile.Agent != nil {
		return h
	}
	h.daemons = hint.Daemons(t.daemons, t.Profile.Commands.Background)
	if result.ExitCode == 0 || !t.Confined() {
		return h
	}
	command := hint.Parse(&t.command, t.Plan.Live())
	written := t.observer.RefusedWrites()
	h.paths = command.OutOfSight(written)
	guess := !explained && len(written) == 0 && len(h.paths) == 0
	h.variables = command.MissedVariables(t.Plan.DroppedFrom(t.Env, t.EnvRules, t.command.Env), guess)
	return h
}

// recordHints comes last, since the reads that are worth reporting depend on what else was refused.
func (t *Task) recordHints(h hints, failed bool) {
	hint.Record(&t.journal, slices.Concat(h.variables, t.servers.hints(), h.daemons)...)
	if failed && t.observer != nil {
		t.observer.ReportPending(h.paths)
	} else {
		hint.Record(&t.journal, h.paths...)
	}
}
