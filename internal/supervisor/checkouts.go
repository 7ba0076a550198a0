package supervisor

import (
	"slices"

	"github.com/cordon/cordon/internal/git/tracked"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// openCheckouts prepares to let git check protected files out, under --git commit.
func (s *Sandbox) openCheckouts() {
	if s.Plan.Writes.Brokered() && s.Plan.Git.Commit {
		s.checkouts = tracked.New(s.Plan, s.git)
	}
}

// withCheckouts adds that gate before git's, which must see the index as this one leaves it.
func (s *Sandbox) withCheckouts(gates []writes.Gate, recorders writes.Recorders) ([]writes.Gate, writes.Recorders) {
	if s.checkouts == nil {
		return gates, recorders
	}
	last := slices.Index(gates, writes.Gate(s.git))
	if last < 0 {
		last = len(gates)
	}
	gate := s.checkouts.NewGate(recorders)
	return slices.Insert(gates, last, writes.Gate(gate)), append(writes.Recorders{gate}, recorders...)
}

// closeCheckouts returns what tracked.Gate's Close does.
func (t *Task) closeCheckouts() (unsaved, abandoned []*writes.Refusal) {
	for _, gate := range t.server.Gates {
		if own, ok := gate.(*tracked.Gate); ok {
			return own.Close()
		}
	}
	return nil, nil
}
