package changes

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/copyup"
)

// ApplyOptions choose what is applied, and how the history shows it.
type ApplyOptions struct {
	// Paths are absolute. With none, all is applied.
	Paths []string
	// Force overwrites what the host has changed or holds open. That is kept, for Undo.
	Force bool
	// Consecutive applies with one Label are one turn.
	Label, Title string
}

// Apply makes the staged changes on the host, as a new turn. It returns them
// also when a conflict has stopped it.
func (s *Store) Apply(options ApplyOptions) ([]Change, error) {
	_, found, err := s.refreshStage()
	if err != nil {
		return nil, err
	}
	chosen, err := choose(found, options.Paths)
	if err != nil || len(chosen) == 0 {
		return nil, err
	}
	list := listChanges(chosen)
	if err := chooseInPlace(chosen, editedInPlace(found)); err != nil {
		return list, err
	}
	if !options.Force {
		const fix = "cordon apply --force overwrites them and can be undone; or apply other paths, or cordon discard"
		err := cmp.Or(refuseConflicts(conflicting(list), "the command's change was staged", fix),
			refuseHalfMoved(found), refuseHeld(chosen, "apply"))
		if err != nil {
			return list, err
		}
	}
	t := newTransaction(options.Title, chosen)
	t.label = options.Label
	group, spare := s.continuedTurn(t)
	next := s.nextRecord(t, spare)
	next.group = cmp.Or(group, next.group)
	t.keepAs = next.nameIn(turnsDir)
	for i := range spare {
		t.drops = append(t.drops, blob(oldDir, i))
	}
	whole := len(options.Paths) == 0
	if whole {
		t.drops = append(t.drops, stageDir)
	}
	upper, copier := &cursor{base: s.upper}, s.newCopier()
	defer upper.close()
	err = s.commit(t, func(i int, name string) error { return s.fetchStaged(upper, copier, t.steps[i], name, whole) })
	if err == nil && !whole {
		upper.close()
		_, _, err = s.refreshStage()
	}
	return list, err
}

func newTransaction(title string, found []staged) *transaction {
	t := &transaction{title: title, time: time.Now().UnixNano(), steps: make([]step, len(found))}
	for i, c := range found {
		t.steps[i] = c.step
	}
	return t
}

// fetchStaged puts the staged version of st at name in the store. whole says that nothing stays staged.
func (s *Store) fetchStaged(upper *cursor, copier *blobCopier, st step, name string, whole bool) error {
	dir, source, err := upper.at(st)
	if err != nil {
		return err
	}
	from, to := location{dir, source}, location{s.dir, name}
	if st.inPlace && link(from, to) { // it is only read
		return nil
	}
	// What stays staged must not share a file with the host: the next run writes it in place.
	// Nor can the overlay's marks be taken off a file that may not be written.
	if whole && (!st.after.isRegular() || st.after.perm()&0o600 == 0o600) && link(from, to) {
		return errors.Join(stripOverlay(s.dir, name), setMetadata(s.dir, name, st.after))
	}
	return copier.copy(st.root, from, name, st.after)
}

// editedInPlace returns a test for the files that the command changed without replacing them.
func editedInPlace(found []staged) func(staged) bool {
	type version struct {
		digest   string
		modified int64
	}
	// A file of the host's is also copied up when it is renamed over another. It then keeps its time.
	hosts := map[version]bool{}
	for _, c := range found {
		if c.before.isRegular() {
			hosts[version{c.before.digest, c.before.modified}] = true
		}
	}
	return func(c staged) bool {
		edited := c.after.copiedUp && !hosts[version{c.after.digest, c.after.modified}]
		return c.after.links == 1 && (edited || c.before.sameContents(c.after))
	}
}

// choose returns what lies at or below paths, and the folders that lead there.
func choose(found []staged, paths []string) ([]staged, error) {
	named := newSelection(paths)
	chosen := make([]staged, 0, len(found))
	for _, c := range found {
		full := c.full()
		switch {
		case named.take(full, c.touches()):
		case !named.above[full]:
			continue
		case c.before.isDir(): // it stays as it is, even if all of it is to go later
			c.after, c.conflict = c.before, false
			c.after.modified = time.Now().UnixNano()
		}
		chosen = append(chosen, c)
	}
	return chosen, refuseUnstaged(named.unmatched())
}

func refuseUnstaged(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return fault.New("no change is staged at "+listPaths(paths), "see cordon diff --stat")
}

// refuseHalfMoved stops at a folder that a run's end caught in two places. Only
// a sandbox may join them: the command can fake the sign, and has mounts to get past.
func refuseHalfMoved(found []staged) error {
	for _, c := range found {
		if c.before.exists() || !c.after.isDir() {
			continue
		}
		aside := path.Dir(c.full())
		if !strings.HasPrefix(path.Base(aside), copyup.TempPrefix) {
			continue
		}
		join := fmt.Sprintf("cp -a %s %s && rm -rf %s", fault.ShellWord(c.full()), fault.ShellWord(path.Dir(aside)), fault.ShellWord(aside))
		return fault.New(fmt.Sprintf("the run ended while it renamed %s, part of which is in %s", path.Join(path.Dir(aside), path.Base(c.path)), aside),
			"cordon run --stage -c "+fault.ShellWord(join))
	}
	return nil
}

func conflicting(list []Change) (paths []string) {
	for _, c := range list {
		if c.Conflict {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

func refuseConflicts(paths []string, since, fix string) error {
	if len(paths) == 0 {
		return nil
	}
	cause := "conflict, so nothing was changed: these changed on the host after " + since + ": " + listPaths(paths)
	return fault.WithKind(fault.New(cause, fix), fault.Conflict)
}
