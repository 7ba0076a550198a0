package changes

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// record is a finished transaction, as its folder's name describes it, so that
// pruning reads no file.
type record struct {
	name string
	// number orders turns and undos alike. size is the disk space of the old versions.
	number, time, size int64
	// group is shared by the records of one labelled turn.
	group string
}

const (
	recordName = "%012d-%d-%d-%s"
	// forcedUndoGroup starts the group of a turn that is an undo. A label's group starts with its hexadecimal key.
	forcedUndoGroup = "u"
)

func (r record) nameIn(folder string) string {
	return folder + "/" + fmt.Sprintf(recordName, r.number, r.time, r.size, r.group)
}

func parseRecord(name string) (r record, ok bool) {
	r.name = name
	_, err := fmt.Sscanf(path.Base(name), recordName, &r.number, &r.time, &r.size, &r.group)
	return r, err == nil
}

// records returns those in folder, oldest first.
func (s *Store) records(folder string) (records []record) {
	entries, _ := s.dir.ListPath(folder, fsat.NoLimit) // absent until the first apply
	slices.SortFunc(entries, func(a, b fsat.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		if r, ok := parseRecord(folder + "/" + e.Name); ok {
			records = append(records, r)
		}
	}
	return records
}

// turns returns the history, oldest first. Each turn is one or more records.
func (s *Store) turns() (turns [][]record) {
	for _, r := range s.records(turnsDir) {
		if last := len(turns) - 1; last >= 0 && turns[last][0].group == r.group {
			turns[last] = append(turns[last], r)
		} else {
			turns = append(turns, []record{r})
		}
	}
	return turns
}

// nextRecord returns the record as which to keep t. spare are the steps whose old version is not kept.
func (s *Store) nextRecord(t *transaction, spare map[int]bool) record {
	next := record{number: 1, time: t.time / 1e9}
	for _, r := range slices.Concat(s.records(turnsDir), s.records(undoneDir)) {
		next.number = max(next.number, r.number+1)
	}
	for i, st := range t.steps {
		if st.keepsOld() && st.movedTo == "" && !spare[i] {
			next.size += st.before.allocated
		}
	}
	next.group = fmt.Sprint("n", next.number)
	if key := t.turnKey(); key != "" {
		next.group = fmt.Sprint(key, ".", next.number)
	}
	return next
}

// turnKey starts the group of the turn that t can be a part of. It is empty if t is a turn by itself.
func (t *transaction) turnKey() string {
	switch {
	case t.label != "":
		return state.Key(t.label)
	case t.run != "":
		return state.Key("\x00" + t.run)
	}
	return ""
}

// continuedTurn returns the group of the turn that t continues, or "" if it begins one. spare are the steps
// whose old version that turn made. A turn is undone whole, so only the version from before it is of any use.
// For the same reason an edit of the host's in between ends the turn: no undo could bring that version back.
func (s *Store) continuedTurn(t *transaction) (group string, spare map[int]bool) {
	if t.turnKey() == "" {
		return "", nil
	}
	turns := s.turns()
	if len(turns) == 0 || !strings.HasPrefix(turns[len(turns)-1][0].group, t.turnKey()) {
		return "", nil
	}
	records, err := s.loadRecords(turns[len(turns)-1])
	if err != nil { // a damaged turn is not built on
		return "", nil
	}
	earlier, spare := map[string]span{}, map[int]bool{}
	var arrivals []string
	for _, r := range records {
		r.extendSpans(earlier)
		r.forgetMoved(earlier)
		for _, st := range r.steps {
			if st.movedTo != "" {
				arrivals = append(arrivals, st.movedTo)
			}
		}
	}
	fillsLater, wasMovedThere := t.inMovedFolder(), isWithinAny(arrivals)
	// The turn has a span for all else that it put in such a folder.
	isInMadeFolder := func(st step) bool {
		folder := earlier[path.Dir(st.full())]
		return folder.touched && !folder.before.isDir() && isUsersWork(st)
	}
	for i, st := range t.steps {
		sp := earlier[st.full()]
		switch {
		case !sp.touched && st.before.exists() && isInMadeFolder(st) && !wasMovedThere(st.full()):
			return "", nil
		case !sp.touched || !st.touches():
		case !st.before.exists() && fillsLater(st.full()):
		case sp.interleaved, st.encloses(sp.since, t.time), !sp.after.same(st.before):
			return "", nil
		case st.keepsOld():
			spare[i] = true
		}
	}
	return records[0].group, spare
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
	if !s.peeking {
		if err := s.prune(); err != nil {
			return nil, err
		}
	}
	for _, parts := range slices.Backward(s.turns()) {
		records, err := s.loadRecords(parts)
		if err != nil && s.peeking && !s.has(parts[0].name) {
			continue // whoever has the lock has just pruned it
		}
		if err != nil {
			return nil, err
		}
		var turn Turn
		for i, r := range records {
			turn.Label, turn.Time = r.label, time.Unix(0, r.transaction.time)
			if i == 0 || r.run == "" || r.run != records[i-1].run {
				turn.Titles = append(turn.Titles, r.title)
			}
		}
		for _, span := range spans(records) {
			if change, differs := span.change(); differs {
				turn.Changes = append(turn.Changes, change)
			}
		}
		history = append(history, turn)
	}
	return history, nil
}
