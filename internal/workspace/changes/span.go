package changes

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// span is what several transactions together did to one path.
type span struct {
	step
	// old has the first version's contents.
	old oldFile
	// touched says that more than a folder's time changed.
	touched bool
	// interleaved says that the host changed it between two of them, or during one.
	interleaved bool
}

// extend adds the next step at the span's path, whose version before is in old. ended is the time of its record.
func (sp *span) extend(st step, old oldFile, ended int64) {
	st.since = cmp.Or(st.since, ended)
	switch {
	case sp.touched && st.touches() && st.encloses(sp.since, ended):
		st.relinks, st.inPlace = sp.relinks || st.relinks, sp.inPlace && st.inPlace
		*sp = span{step: st, old: old, touched: true, interleaved: true}
	case sp.touched && st.touches():
		sp.interleaved = sp.interleaved || st.disputed || !sp.after.same(st.before)
		sp.relinks = sp.relinks || st.relinks
		sp.after, sp.inPlace = st.after, sp.inPlace && st.inPlace
	case st.touches() || !sp.before.exists() && !sp.touched:
		// So far the turns have at most passed through a folder here, which changed only its time.
		if sp.before.isDir() && st.before.isDir() {
			st.before.modified = sp.before.modified
		}
		*sp = span{step: st, old: old, touched: st.touches(), interleaved: st.disputed}
	case sp.after.isDir():
		sp.after.modified = st.after.modified
	}
}

// encloses reports whether the step's run had begun on its path at a moment, and had not ended. Its version before
// is then older than what another run found at that moment. Both ends count, since the clock can be set back.
func (s step) encloses(moment, ended int64) bool {
	return s.since != 0 && s.since < moment && moment <= ended
}

// loadedRecord is a record with its manifest.
type loadedRecord struct {
	record
	*transaction
	// moved has the contents of the steps that have no blob, after followMoves.
	moved map[int]oldFile
}

func (r loadedRecord) oldFile(i int) oldFile {
	if r.steps[i].movedTo != "" {
		return r.moved[i]
	}
	return oldFile{blob: blob(r.name+"/old", i)}
}

func (s *Store) loadRecords(records []record) ([]loadedRecord, error) {
	loaded := make([]loadedRecord, len(records))
	for i, r := range records {
		loaded[i] = loadedRecord{r, &transaction{}, map[int]oldFile{}}
		found, err := s.load(r.name, loaded[i].transaction)
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, s.damaged(r.name, errors.New("it has no manifest"))
		}
	}
	return loaded, nil
}

// spansByPath merges records, which are oldest first.
func spansByPath(records []loadedRecord) map[string]span {
	byPath := map[string]span{}
	for _, r := range records {
		r.extendSpans(byPath)
		r.emptyMovedFolders(byPath)
	}
	return byPath
}

func (r loadedRecord) extendSpans(byPath map[string]span) {
	for i, st := range r.steps {
		if st.touches() || st.before.isDir() || st.kept {
			sp := byPath[st.full()]
			sp.extend(st, r.oldFile(i), r.transaction.time)
			byPath[st.full()] = sp
		}
	}
}

// spans is spansByPath in the order of the paths.
func spans(records []loadedRecord) []span {
	byPath := spansByPath(records)
	list := make([]span, 0, len(byPath))
	for _, full := range slices.Sorted(maps.Keys(byPath)) {
		list = append(list, byPath[full])
	}
	return list
}

func sortByPath(found []staged) {
	slices.SortFunc(found, func(a, b staged) int { return strings.Compare(a.full(), b.full()) })
}
