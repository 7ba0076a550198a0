package supervisor

import (
	"slices"

	"github.com/cordon/cordon/internal/fsat"
)

// commitTraces returns when each file that shows a commit last changed. Only a plan with Unsigned has any.
func (t *Task) commitTraces() (changed []int64) {
	for _, file := range t.Plan.Unsigned.Traces {
		info, _ := fsat.Host.Stat(file) // one that is missing has no time
		changed = append(changed, info.Changed)
	}
	return changed
}

// unsignedNote tells a user who signs that the command has committed with no key, or has tried to.
func (t *Task) unsignedNote() error {
	if slices.Equal(t.tracesAtStart, t.commitTraces()) {
		return nil
	}
	return t.Plan.Unsigned.Note
}
