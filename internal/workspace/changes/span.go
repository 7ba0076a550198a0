package changes

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// span is what several transactions together did to one path.
type span struct {
	step
	// blob is the first version's file in the store.
	blob string
	// touched says that more than a folder's time changed.
	touched bool
	// interleaved says that the host changed it between two of them.
	interleaved bool
}

// extend adds the next step at the span's path, whose old file is blob.
func (sp *span) extend(st step, blob string) {
	switch {
	case sp.touched && st.touches():
		sp.interleaved = sp.interleaved || !sp.after.same(st.before)
		sp.after, sp.inPlace = st.after, sp.inPlace && st.inPlace
	case st.touches() || !sp.before.exists() && !sp.touched:
		// So far the turns have at most passed through a folder here, which changed only its time.
		if sp.before.isDir() && st.before.isDir() {
			st.before.modified = sp.before.modified
		}
		*sp = span{step: st, blob: blob, touched: st.touches()}
	case sp.after.isDir():
		sp.after.modified = st.after.modified
	}
}

// loadedRecord is a record with its manifest.
type loadedRecord struct {
	record
	*transaction
}

func (s *Store) loadRecords(records []record) ([]loadedRecord, error) {
	loaded := make([]loadedRecord, len(records))
	for i, r := range records {
		loaded[i] = loadedRecord{r, &transaction{}}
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
		for i, st := range r.steps {
			if st.touches() || st.before.isDir() || st.kept {
				sp := byPath[st.full()]
				sp.extend(st, blob(r.name+"/old", i))
				byPath[st.full()] = sp
			}
		}
	}
	return byPath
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
