package changes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/state"
)

// A workspace's turns are pruned, oldest first, beyond any of these. The
// newest is pruned only for its age.
const (
	MaxTurns = 100
	MaxBytes = 1 << 30
	MaxAge   = 14 * 24 * time.Hour
)

// record is a finished transaction, as its folder's name describes it, so that
// pruning reads no file.
type record struct {
	name               string
	number, time, size int64
	// group is shared by the records of one labelled turn.
	group string
}

const recordName = "%012d-%d-%d-%s"

// turns returns the history, oldest first. Each turn is one or more records.
func (s *Store) turns() (turns [][]record) {
	entries, _ := s.dir.ListPath(turnsDir, fsat.NoLimit) // absent until the first apply
	slices.SortFunc(entries, func(a, b fsat.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		r := record{name: turnsDir + "/" + e.Name}
		if _, err := fmt.Sscanf(e.Name, recordName, &r.number, &r.time, &r.size, &r.group); err != nil {
			continue
		}
		if last := len(turns) - 1; last >= 0 && turns[last][0].group == r.group {
			turns[last] = append(turns[last], r)
		} else {
			turns = append(turns, []record{r})
		}
	}
	return turns
}

// nextTurn returns the name under which to keep t.
func (s *Store) nextTurn(t *transaction) string {
	var number, size int64
	if turns := s.turns(); len(turns) > 0 {
		last := turns[len(turns)-1]
		number = last[len(last)-1].number
	}
	for _, st := range t.steps {
		if st.replaces() {
			size += st.before.size
		}
	}
	group := fmt.Sprint("n", number+1)
	if t.label != "" {
		group = state.Key(t.label)
	}
	return fmt.Sprintf(recordName, number+1, t.time/1e9, size, group)
}

func (s *Store) prune() (err error) {
	var size int64
	turns := s.turns()
	for i, turn := range slices.Backward(turns) {
		for _, r := range turn {
			size += r.size
		}
		newer := len(turns) - 1 - i
		if newer < MaxTurns && (size <= MaxBytes || newer == 0) && time.Since(time.Unix(turn[len(turn)-1].time, 0)) < MaxAge {
			continue
		}
		for _, r := range slices.Concat(turns[:i+1]...) {
			err = errors.Join(err, s.discard(r.name))
		}
		break
	}
	return err
}

// pruneOthers ages the history of workspaces that are no longer used. Staged
// changes are somebody's work, and stay.
func pruneOthers(stateDir state.Dir) {
	entries, _ := stateDir.ListPath(storesDir, fsat.NoLimit) // absent at first
	for _, e := range entries {
		if info, err := stateDir.Stat(storesDir + "/" + e.Name); err != nil || time.Since(time.Unix(0, info.Modified)) < MaxAge {
			continue
		}
		if s, err := lock(stateDir, e.Name); err == nil {
			_ = s.prune() // that workspace's next apply tries again
			s.Close()
		}
	}
}

// Turn is one entry of the history.
type Turn struct {
	Label string
	// Time is when its last part was applied.
	Time time.Time
	// Titles say what its parts were.
	Titles  []string
	Changes []Change
}

// History returns the turns, newest first.
func (s *Store) History() (history []Turn, err error) {
	if err := s.prune(); err != nil {
		return nil, err
	}
	for _, records := range slices.Backward(s.turns()) {
		var turn Turn
		spans, err := s.spans(records, func(t *transaction) {
			turn.Label, turn.Time, turn.Titles = t.label, time.Unix(0, t.time), append(turn.Titles, t.title)
		})
		if err != nil {
			return nil, err
		}
		for _, span := range spans {
			if change, differs := span.change(); differs {
				turn.Changes = append(turn.Changes, change)
			}
		}
		history = append(history, turn)
	}
	return history, nil
}
