package changes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// journals returns the state folder as a store, for reading and writing the manifests of journals.
func journals(stateDir state.Dir) *Store { return &Store{state: stateDir, dir: stateDir.Dir} }

// saveJournal gives a journal its manifest, or removes one that has changed nothing. From then on anybody may file it.
func saveJournal(stateDir state.Dir, name string, t *transaction) error {
	if !t.hasEffect() {
		return errors.Join(stateDir.RemoveAll(name+"/"+logFile), stateDir.RemoveAll(name))
	}
	dropIdleRoots(t)
	needs := []string{".", journalsDir, name + "/" + blobsDir}
	for i, st := range t.steps {
		// A blob that is the file itself is as much on disk as it was before.
		if st.keepsOld() && st.movedTo == "" && !st.linked {
			needs = append(needs, blob(name+"/"+blobsDir, i))
		}
	}
	return journals(stateDir).save(name, t, needs...)
}

// dropIdleRoots blanks the steps of each root with no change, so that what becomes of it cannot hinder an undo.
func dropIdleRoots(t *transaction) {
	changed := map[string]bool{}
	for _, st := range t.steps {
		changed[st.root] = changed[st.root] || st.hasEffect()
	}
	for i, st := range t.steps {
		if !changed[st.root] {
			t.steps[i] = step{root: st.root, path: st.path}
		}
	}
}

// lockEnded locks a journal whose run is over, or has finished with it. The lock is shared,
// so that one who only looks does not make it seem live. It is the store's lock that lets only one file it.
func lockEnded(stateDir state.Dir, name string) (dir fsat.Dir, ended bool) {
	dir, err := stateDir.Sub(name)
	if err != nil {
		return noDir, false
	}
	if state.Lock(dir, unix.LOCK_SH|unix.LOCK_NB) != nil {
		dir.Close()
		return noDir, false
	}
	return dir, true
}

// storesWithEndedJournals returns their keys.
func storesWithEndedJournals(stateDir state.Dir) (keys []string) {
	entries, _ := stateDir.ListPath(journalsDir, fsat.NoLimit) // absent until the first undoable run
	for _, e := range entries {
		key, _, _ := strings.Cut(e.Name, ".")
		if slices.Contains(keys, key) {
			continue
		}
		if dir, ended := lockEnded(stateDir, journalsDir+"/"+e.Name); ended {
			dir.Close()
			keys = append(keys, key)
		}
	}
	return keys
}

// fileJournals moves the store's ended journals to the history, in the order in which they ended.
// One that cannot be filed stays, with a note.
func (s *Store) fileJournals() {
	type ended struct {
		name string
		*transaction
	}
	var found []ended
	entries, _ := s.state.ListPath(journalsDir, fsat.NoLimit) // absent until the first undoable run
	for _, e := range entries {
		if !strings.HasPrefix(e.Name, s.key+".") {
			continue
		}
		name := journalsDir + "/" + e.Name
		t, err := s.loadJournal(name)
		if t != nil {
			found = append(found, ended{name, t})
		}
		s.noteUnfiled(name, err)
	}
	slices.SortFunc(found, func(a, b ended) int { return cmp.Or(cmp.Compare(a.time, b.time), strings.Compare(a.name, b.name)) })
	for _, journal := range found {
		s.noteUnfiled(journal.name, s.fileJournal(journal.name, journal.transaction))
	}
	if len(found) > 0 {
		s.Notes = append(s.Notes, fault.Flatten(s.prune())...)
	}
}

func (s *Store) noteUnfiled(name string, err error) {
	if err != nil {
		s.Notes = append(s.Notes, fault.WithFix(fmt.Errorf("an undoable run is not in the history yet: %w", err),
			"put that right, such as by freeing disk space; or remove "+fault.ShellWord(s.state.Path+"/"+name)))
	}
}

// loadJournal returns nil for a journal that is in use, or has changed nothing.
func (s *Store) loadJournal(name string) (*transaction, error) {
	t := &transaction{}
	if sealed, err := journals(s.state).load(name, t); err != nil {
		return nil, err
	} else if sealed {
		return t, nil
	}
	dir, ended := lockEnded(s.state, name)
	if !ended {
		return nil, nil
	}
	defer dir.Close()
	if statOrNone(location{dir, manifestFile}).Exists() { // its run has sealed it just now
		return s.loadJournal(name)
	}
	t, lost, err := replay(dir)
	if err == nil {
		err = saveJournal(s.state, name, t)
	}
	if len(lost) > 0 {
		s.Notes = append(s.Notes, errors.New("the old versions of these did not reach the disk, so undo leaves them: "+listPaths(lost)))
	}
	if err != nil || !t.hasEffect() {
		return nil, err
	}
	s.Notes = append(s.Notes, fault.New("an undoable run was cut short, and what it changed is now in the history: "+t.title,
		"see cordon history in its project"))
	return t, nil
}

// fileJournal makes a record of a journal that has its manifest.
func (s *Store) fileJournal(name string, t *transaction) error {
	group, spare := s.continuedTurn(t)
	blobs, err := s.state.ListPath(name+"/"+blobsDir, fsat.NoLimit)
	if err != nil {
		return err
	}
	unneeded := []string{logFile}
	for _, e := range blobs {
		i, err := strconv.Atoi(e.Name)
		if err != nil || i < 0 || i >= len(t.steps) || spare[i] || !t.steps[i].keepsOld() || t.steps[i].movedTo != "" {
			unneeded = append(unneeded, blobsDir+"/"+e.Name)
		} else if kept, err := lstat(s.state.Dir, name+"/"+blobsDir+"/"+e.Name); err == nil {
			t.steps[i].before.allocated = kept.allocated
		}
	}
	next := s.nextRecord(t, spare)
	next.group, next.time = cmp.Or(group, next.group), time.Now().Unix()
	record := next.nameIn(turnsDir)
	store := storesDir + "/" + s.key
	if next.number == 1 || !s.has(turnsDir) { // the way there may not be on disk yet
		if err := errors.Join(s.dir.Mkdir(turnsDir), s.state.Sync(".", storesDir, store)); err != nil {
			return err
		}
	}
	if err := s.state.Rename(name, s.dir, record); err != nil {
		return err
	}
	// A blob is spare only in this place in the history.
	if err := s.state.Sync(journalsDir, store+"/"+turnsDir); err != nil {
		return err
	}
	for _, name := range unneeded {
		_ = s.dir.RemoveAll(record + "/" + name) // it goes with the record at the latest
	}
	return nil
}
