package changes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// UndoOptions choose what is taken back.
type UndoOptions struct {
	// Turns counts back from the newest.
	Turns int
	// Paths are absolute. With some, the turns' other changes stay, and so does their place in the history.
	Paths []string
	// Force overwrites what the host has changed or holds open.
	Force bool
}

// Undo takes back the last turns, and returns what it changed. Redo takes that back in turn.
// An undo that overwrites the host's own changes leaves the turns in the history, and becomes one itself.
func (s *Store) Undo(options UndoOptions) ([]Change, error) {
	turns := s.turns()
	if options.Turns > len(turns) {
		return nil, fault.New(fmt.Sprintf("cannot undo %d: this project's history has %d turns", options.Turns, len(turns)),
			"see cordon history; runs with --undoable, and cordon apply, add to it")
	}
	records, err := s.loadRecords(slices.Concat(turns[len(turns)-options.Turns:]...))
	if err != nil {
		return nil, err
	}
	named := newSelection(options.Paths)
	added, err := s.followMoves(records, named)
	defer func() {
		for _, name := range added {
			_ = s.dir.RemoveAll(name) // one that stays only takes space
		}
	}()
	if err != nil {
		return nil, err
	}
	back, err := s.reverse(spans(records), named)
	if err != nil {
		return nil, err
	}
	if unmatched := named.unmatched(); len(unmatched) > 0 {
		return nil, s.refuseUnchanged(unmatched[0], turns, options.Turns)
	}
	list := listChanges(back.found)
	if err := s.check(back, options.Force, "undo", "the command's change was applied"); err != nil {
		return nil, err
	}
	t := newTransaction(fmt.Sprint("cordon undo ", options.Turns), back.found)
	own := s.nextRecord(t, nil)
	if len(back.conflicts()) > 0 {
		t.title += " --force"
		own.group = forcedUndoGroup + strconv.FormatInt(own.number, 10)
		t.keepAs = own.nameIn(turnsDir)
		return list, s.commitReversal(t, back, false)
	}
	own.size += t.takeOut(records, back, named)
	t.keepAs = own.nameIn(undoneDir)
	if err := s.syncBlobs(added); err != nil {
		return nil, err
	}
	added = nil // the manifests that the undo leaves have them
	return list, s.commitReversal(t, back, true)
}

// takeOut has the undo t take what it reverses out of the history, and keep it for Redo. It returns the size of that.
func (t *transaction) takeOut(records []loadedRecord, back *reversal, named selection) (size int64) {
	t.attachments = map[string]*transaction{}
	restored := map[string]file{} // the folders that come back because a chosen path lies in them
	for _, st := range t.steps {
		if _, passed := back.passed[st.full()]; passed && st.touches() {
			restored[st.full()] = st.after
		}
	}
	movedTo := map[string]string{}
	for i, r := range records {
		rest, changed := r.without(named, restored)
		saved := "turn-" + strconv.Itoa(i)
		switch {
		case named.isAll() || changed && !slices.ContainsFunc(rest.steps, step.touches):
			size += r.size
			movedTo[r.name] = pendingDir + "/" + saved
			t.renames = append(t.renames, renaming{r.name, movedTo[r.name]})
			t.restores = append(t.restores, renaming{saved, r.name})
		case changed:
			t.attachments[saved], t.attachments[saved+"-rest"] = r.transaction, rest
			t.renames = append(t.renames, renaming{pendingDir + "/" + saved + "-rest", r.name + "/" + manifestFile})
			t.restores = append(t.restores, renaming{saved, r.name + "/" + manifestFile})
		}
	}
	for i, st := range t.steps {
		if !st.replaces() || !st.after.hasBlob() || st.inPlace || back.found[i].copies || back.old(st).blob == "" {
			continue
		}
		// Redo leaves an object on the host, and so would have none to give back. Nothing writes one in place.
		if !st.before.exists() && back.isLastingObject(st.full(), nil) {
			continue
		}
		t.steps[i].origin = back.old(st).blob
		folder, index, _ := strings.Cut(t.steps[i].origin, "/old/")
		t.drops = append(t.drops, cmp.Or(movedTo[folder], folder)+"/old/"+index)
		size -= st.after.size
	}
	return max(size, 0)
}

// without returns the record's manifest less the named paths, and whether that leaves anything out.
// The steps keep their places, since those are the names of their blobs.
func (r loadedRecord) without(named selection, restored map[string]file) (rest *transaction, changed bool) {
	rest = &transaction{label: r.label, title: r.title, run: r.run, time: r.transaction.time, steps: slices.Clone(r.steps)}
	for i, st := range rest.steps {
		folder, isRestored := restored[st.full()]
		if isRestored || named.take(st.full(), false) {
			rest.steps[i] = step{root: st.root, path: st.path, before: folder, after: folder}
			changed = true
		}
	}
	return rest, changed
}

// refuseUnchanged is for a path that the last count turns did not change. It looks for the turn that did.
func (s *Store) refuseUnchanged(path string, turns [][]record, count int) error {
	cause := "the last turn changed nothing at " + path
	if count > 1 {
		cause = fmt.Sprintf("the last %d turns changed nothing at %s", count, path)
	}
	named := newSelection([]string{path})
	for n := count + 1; n <= len(turns); n++ {
		records, _ := s.loadRecords(turns[len(turns)-n]) // a damaged turn gives no hint
		for full, sp := range spansByPath(records) {
			if sp.touched && named.take(full, true) {
				return fault.New(cause, fmt.Sprintf("cordon undo %d %s", n, fault.ShellWord(path)))
			}
		}
	}
	return fault.New(cause, "cordon history --json lists each turn's paths")
}
