package changes

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Redo takes back the last undo, and returns what it changed. The turns return to the history as they were.
// If the history or those files have changed since, the redo is one new turn in their place.
func (s *Store) Redo(force bool) ([]Change, error) {
	undo, isLatest, found := s.lastUndo()
	if !found {
		return nil, fault.New("there is no undo to take back in this project", "see cordon history; cordon undo takes back a turn")
	}
	records, err := s.loadRecords([]record{undo})
	if err != nil {
		return nil, err
	}
	if _, err := s.followMoves(records, newSelection(nil)); err != nil {
		return nil, err
	}
	back, err := s.reverse(spans(records), newSelection(nil))
	if err != nil {
		return nil, err
	}
	list := listChanges(back.found)
	if err := s.check(back, force, "redo", "the undo"); err != nil {
		return nil, err
	}
	t := newTransaction("cordon redo", back.found)
	restorable := false
	if isLatest {
		t.renames, restorable = s.restoration(records[0], back)
	}
	if !restorable {
		t.keepAs = s.nextRecord(t, nil).nameIn(turnsDir)
	}
	// A forced undo is a turn. It stays below a new one.
	goes := restorable || path.Dir(undo.name) == undoneDir
	if goes {
		t.drops = []string{undo.name}
	}
	return list, s.commitReversal(t, back, goes)
}

// lastUndo returns the undo that Redo is to take back, and whether no turn has been made since.
func (s *Store) lastUndo() (undo record, isLatest, found bool) {
	var turn record
	if turns := s.records(turnsDir); len(turns) > 0 {
		turn = turns[len(turns)-1]
	}
	undone := s.records(undoneDir)
	if len(undone) > 0 {
		undo = undone[len(undone)-1]
	}
	if turn.number > undo.number && strings.HasPrefix(turn.group, forcedUndoGroup) {
		return turn, true, true
	}
	return undo, undo.number > turn.number, len(undone) > 0
}

// restoration returns the renames that put back in the history what undo took out, and whether they make it whole.
// The blobs that the undo gave to the host come from the redo's own old versions.
func (s *Store) restoration(undo loadedRecord, back *reversal) (renames []renaming, whole bool) {
	for _, r := range undo.restores {
		if !s.has(path.Dir(r.to)) { // it was pruned
			return nil, false
		}
		renames = append(renames, renaming{undo.name + "/" + r.from, r.to})
	}
	owed := 0
	for _, st := range undo.steps {
		if st.origin != "" {
			owed++
		}
	}
	for i, c := range back.found {
		if c.conflict {
			return nil, false
		}
		origin := back.spans[c.full()].origin
		if origin != "" && c.replaces() && c.before.hasBlob() {
			renames = append(renames, renaming{blob(oldDir, i), origin})
			owed--
		}
	}
	if owed > 0 {
		return nil, false
	}
	return renames, true
}
