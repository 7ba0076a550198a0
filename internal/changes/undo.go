package changes

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
)

// span is what several transactions together did to one path.
type span struct {
	step
	// source is the first version's file in the store.
	source string
	// touched says that more than a folder's time changed.
	touched bool
	// interleaved says that the host changed it between two of them.
	interleaved bool
}

// extend adds the next step at the span's path, whose old file is source.
func (sp *span) extend(st step, source string) {
	switch {
	case sp.touched && st.touches():
		sp.interleaved = sp.interleaved || !sp.after.same(st.before)
		sp.after = st.after
	case st.touches() || !sp.before.exists() && !sp.touched:
		// So far the turns have at most passed through a folder here, which changed only its time.
		if sp.before.isDir() && st.before.isDir() {
			st.before.modified = sp.before.modified
		}
		*sp = span{step: st, source: source, touched: st.touches()}
	case sp.after.isDir():
		sp.after.modified = st.after.modified
	}
}

// spans merges records, which are oldest first, and shows each to visit.
func (s *Store) spans(records []record, visit func(*transaction)) ([]span, error) {
	byPath := map[string]span{}
	for _, r := range records {
		var t transaction
		if found, err := s.load(r.name, &t); err != nil {
			return nil, err
		} else if !found {
			return nil, s.damaged(r.name, errors.New("it has no manifest"))
		}
		visit(&t)
		for i, st := range t.steps {
			if st.touches() || st.before.isDir() {
				sp := byPath[st.full()]
				sp.extend(st, blob(r.name+"/old", i))
				byPath[st.full()] = sp
			}
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b span) int { return strings.Compare(a.full(), b.full()) }), nil
}

// Undo takes back the last count turns, and returns what it changed. With
// force it overwrites the host's own changes, and is then a turn itself.
func (s *Store) Undo(count int, force bool) ([]Change, error) {
	turns := s.turns()
	if count > len(turns) {
		return nil, fault.New(fmt.Sprintf("cannot undo %d: this workspace's history has %d turns", count, len(turns)),
			"see cordon history; runs with --undoable, and cordon apply, add to it")
	}
	records := slices.Concat(turns[len(turns)-count:]...)
	spans, err := s.spans(records, func(*transaction) {})
	if err != nil {
		return nil, err
	}
	found, sources, err := reverse(spans)
	if err != nil {
		return nil, err
	}
	list := listChanges(found)
	if err := refuseConflicts(list, force, "was applied", "cordon undo --force overwrites them, and can itself be undone"); err != nil {
		return nil, err
	}
	t := &transaction{title: fmt.Sprint("cordon undo ", count), time: time.Now().UnixNano()}
	for _, c := range found {
		t.steps = append(t.steps, c.step)
	}
	forced := slices.ContainsFunc(list, func(c Change) bool { return c.Conflict })
	if forced {
		t.title += " --force"
		t.keepAs = s.nextTurn(t)
	} else {
		for _, r := range slices.Backward(records) {
			t.drops = append(t.drops, r.name)
		}
	}
	return list, s.commit(t, func(i int, name string) error {
		// A turn that stays must not share a file with the host, which may write it in place.
		return duplicate(s.dir, sources[t.steps[i].full()], s.dir, name, t.steps[i].after, !forced)
	})
}

// reverse returns the steps from what the host holds now to the spans' first versions.
func reverse(spans []span) (found []staged, sources map[string]string, err error) {
	host := hostCursor()
	defer host.close()
	sources = map[string]string{}
	for _, sp := range spans {
		sources[sp.full()] = sp.source
	}
	folders := map[string]bool{} // those that there will be
	for _, sp := range spans {
		now, err := host.describe(sp.step)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", sp.full(), err)
		}
		c := staged{step: step{sp.root, sp.path, now, sp.before}}
		switch {
		case sp.path != "." && sp.before.exists() && !folders[path.Dir(sp.full())]:
			// The host put it in a folder that one turn made, and a later turn came upon it.
			c.after, c.conflict = file{}, true
		case now.isDir() && sp.before.isDir() && sp.after.isDir():
			// What the host did to a folder that the turns only passed through stays.
			if sp.before.same(sp.after) {
				c.after.mode = now.mode
			}
			if now.modified != sp.after.modified {
				c.after.modified = now.modified
			}
			c.conflict = !now.same(sp.after)
		default:
			c.conflict = sp.interleaved || !now.same(sp.after)
		}
		found, folders[sp.full()] = append(found, c), c.after.isDir()
		if !now.isDir() || c.after.isDir() {
			continue
		}
		// The folder goes, and the host may have put things in it.
		dir, name, err := host.at(sp.step)
		if err == nil {
			err = removals(dir, name, c.step, func(name string) bool {
				_, known := sources[path.Join(sp.full(), name)]
				return known
			}, func(st step) error {
				found = append(found, staged{step: st, conflict: true})
				return nil
			})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	slices.SortFunc(found, func(a, b staged) int { return strings.Compare(a.full(), b.full()) })
	return found, sources, nil
}
