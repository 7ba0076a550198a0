package changes

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// A workspace's turns, and apart from them its undos, are pruned, oldest first, beyond any of these limits.
const (
	maxTurns = 100
	maxAge   = 14 * 24 * time.Hour
	// maxBytes does not count the largest turn, since one large mistake is what undo is for.
	maxBytes = 1 << 30
	// The newest turns are never pruned for their size, so no turn is pruned by the one that follows it.
	alwaysKept = 2
	// recent is the age below which a turn that is pruned for the count is reported.
	recent = time.Hour
	// Recent turns go this many at a time, so that a busy workspace does not get a message for every run.
	recentBatch = 20
)

func lastOf(turn []record) record { return turn[len(turn)-1] }

// prune counts the undos apart, so that going back never costs the turns that lie further back.
func (s *Store) prune() error {
	undos := slices.Collect(slices.Chunk(s.records(undoneDir), 1))
	return errors.Join(s.pruneList(s.turns(), "undone"), s.pruneList(undos, "redone"))
}

// pruneList takes entries oldest first. lost is what can no longer be done with one that goes.
func (s *Store) pruneList(entries [][]record, lost string) error {
	var total, largest int64
	for i, turn := range slices.Backward(entries) {
		var size int64
		for _, r := range turn {
			size += r.size
		}
		total, largest = total+size, max(largest, size)
		newer, age := len(entries)-1-i, time.Since(time.Unix(lastOf(turn).time, 0))
		switch {
		case age >= maxAge, newer >= maxTurns && age >= recent:
		case newer >= maxTurns && len(entries) >= maxTurns+recentBatch:
			s.notePruned(turn, i, lost, fmt.Sprintf("%d turns", maxTurns))
		case newer >= alwaysKept && total-largest > maxBytes:
			s.notePruned(turn, i, lost, fmt.Sprintf("%d GiB beside its largest turn", maxBytes>>30))
		default:
			continue
		}
		var err error
		for _, r := range slices.Concat(entries[:i+1]...) {
			err = errors.Join(err, s.discard(r.name))
		}
		return err
	}
	return nil
}

// notePruned tells of the newest turn that goes, and of how many older ones go with it.
func (s *Store) notePruned(turn []record, older int, lost, limit string) {
	var t transaction
	_, _ = s.load(turn[0].name, &t) // a damaged one goes without its title
	what := fmt.Sprintf("the turn of %s (%s)", time.Unix(lastOf(turn).time, 0).Format(time.DateTime), t.title)
	if older > 0 {
		what += fmt.Sprintf(" and the %d before it", older)
	}
	s.Notes = append(s.Notes, fmt.Errorf("%s can no longer be %s: the history keeps %s", what, lost, limit))
}

// pruneOthers ages the history of workspaces that are no longer used. Staged
// changes are somebody's work, and stay.
func pruneOthers(stateDir state.Dir) {
	entries, _ := stateDir.ListPath(storesDir, fsat.NoLimit) // absent at first
	for _, e := range entries {
		info, err := stateDir.Stat(storesDir + "/" + e.Name)
		if err != nil || time.Since(time.Unix(0, info.Modified)) < maxAge {
			continue
		}
		if s, err := lock(stateDir, e.Name); err == nil {
			_ = s.prune() // that workspace's next apply tries again
			s.Close()
		}
	}
}
