package supervisor

import (
	"fmt"

	"github.com/cordon/cordon/internal/fault"
)

// collectUnsaved follows the broker's Stop. It keeps the writes that seemed to the command to succeed, and were dropped.
func (t *Task) collectUnsaved() {
	unsaved, abandoned := t.closeCheckouts()
	unsaved = append(unsaved, t.server.Unsaved()...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsaved, t.abandoned = append(t.unsaved, unsaved...), append(t.abandoned, abandoned...)
}

// AddUnsaved tells of those writes, once. A command that has lost one does not count as a success.
func (t *Task) AddUnsaved(result *Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if result.ExitCode != 0 {
		t.unsaved = append(t.unsaved, t.abandoned...)
	}
	t.abandoned = nil
	if len(t.unsaved) == 0 {
		return
	}
	first, others := t.unsaved[0], ""
	if len(t.unsaved) > 1 {
		others = fmt.Sprintf(" and %d more", len(t.unsaved)-1)
	}
	t.unsaved = nil
	err := fault.New("did not save "+first.Path+others+": "+first.Rule, t.Plan.Live().Narrow(first.Fix).Advice())
	if result.ExitCode == 0 {
		result.Fail(err)
	} else {
		result.AddNotes(err)
	}
}
