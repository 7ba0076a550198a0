// Package changes holds what commands wrote until it is applied, and what was
// replaced until it is undone. It runs on the host. The staged tree is the
// command's work and the roots may be changing under it, so it trusts neither:
// it goes by descriptor and follows no link.
package changes

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// A project's store is changes/KEY in the state folder:
//
//	stage/manifest            the roots, and what the host held when each path was staged
//	stage/KEY/upper           an overlay's upper layer, for each root
//	sandbox                   the init of a run that is under way, or was killed
//	pending/manifest, old, new   the apply, undo or redo that is under way
//	turns/NAME/manifest, old  one that is done, and can be undone
//	undone/NAME/manifest, old, turn-N   an undo that can be redone, with what it took out of turns
//	gate                      locked by whoever takes the store's lock only for a moment
//
// unfinished/KEY marks a store that has something pending, for any later command to find.
// journals/KEY.RUN is an undoable run's log and old, and at its end its manifest. It then moves to turns.
const (
	storesDir     = "changes"
	unfinishedDir = "unfinished"
	journalsDir   = "journals"
	gateFile      = "gate"
	stageDir      = "stage"
	pendingDir    = "pending"
	turnsDir      = "turns"
	undoneDir     = "undone"
	trashDir      = "trash"
)

// Store is one project's staged changes and history, locked.
type Store struct {
	state state.Dir
	dir   fsat.Dir
	key   string
	// gate is open, and locked, for a holder whom others wait for. Otherwise it is -1.
	gate fsat.Dir
	// began says that this process has begun a run.
	began bool
	// peeking says that the store is not locked, so nothing in it may be changed.
	peeking bool
	// firstCtimes is for hideOwnChmods.
	firstCtimes map[inodeKey]int64
	// Notes are what the user must hear of besides the outcome.
	Notes []error
}

// ErrBusy is why Open fails while another has the store open.
var ErrBusy = fault.WithKind(errors.New("another cordon is staging, applying or undoing in this project"), fault.Busy)

// Peek opens a store that a session is staging in, for Staged, Diff and History
// alone. What they show has not been screened, and may change as they look.
func Peek(stateDir state.Dir, name string) (*Store, error) {
	key := state.Key(name)
	dir, err := stateDir.Sub(storesDir + "/" + key)
	return &Store{state: stateDir, dir: dir, key: key, gate: -1, peeking: true}, err
}

// Open locks the store that name, usually the project, stands for. It
// finishes what a killed command left under way. Close must follow.
func Open(stateDir state.Dir, name string) (*Store, error) {
	s, err := lock(stateDir, state.Key(name))
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fault.WithFix(ErrBusy, "wait for it to end; runs that stage nothing can go on beside it")
	} else if err != nil {
		return nil, fmt.Errorf("open the project's changes: %w", err)
	}
	s.openGate()
	if err = s.awaitSandbox(); err == nil {
		err = s.recover()
	}
	if err == nil {
		s.fileJournals()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// lock waits for a holder that has kept the gate, and fails with EWOULDBLOCK for any other.
func lock(stateDir state.Dir, key string) (*Store, error) {
	dir, err := stateDir.Sub(storesDir + "/" + key)
	if fsat.Absent(err) {
		pruneOthers(stateDir)
		if err = stateDir.Mkdir(storesDir); err == nil {
			dir, err = stateDir.Make(storesDir + "/" + key)
		}
	}
	if err != nil {
		return nil, err
	}
	s := &Store{state: stateDir, dir: dir, key: key, gate: -1}
	// A full disk may have no room for the gate. Without it a second caller is refused, where it would have waited.
	if gate, err := dir.Open(gateFile, unix.O_RDWR|unix.O_CREAT, 0o600); err == nil {
		s.gate = fsat.Dir(gate)
		_ = state.Lock(s.gate, unix.LOCK_EX)
	}
	if err := state.Lock(dir, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// openGate has others refused, and not kept waiting, for as long as the store is locked.
func (s *Store) openGate() {
	if s.gate >= 0 {
		_ = state.Lock(s.gate, unix.LOCK_UN) // a child that has yet to execute shares it
		s.gate.Close()
		s.gate = -1
	}
}

// Close unlocks the store. No command may still be running in it.
func (s *Store) Close() {
	if s.began {
		_ = s.dir.RemoveAll(sandboxFile) // one that stays costs the next command a look
	}
	_ = state.Lock(s.dir, unix.LOCK_UN) // as for the gate
	s.dir.Close()
	s.openGate()
}

// Recover finishes, or rolls back, each apply or undo that was killed, and makes a turn of each killed run's journal.
func Recover(stateDir state.Dir) (notes []error) {
	marks, _ := stateDir.ListPath(unfinishedDir, fsat.NoLimit) // absent until the first apply
	for _, mark := range marks {
		notes = append(notes, catchUp(stateDir, mark.Name)...)
	}
	for _, key := range storesWithEndedJournals(stateDir) {
		notes = append(notes, catchUp(stateDir, key)...)
	}
	return notes
}

// catchUp does what Open would, unless the store is in use. Whoever opens it next does it then.
func catchUp(stateDir state.Dir, key string) []error {
	s, err := lock(stateDir, key)
	if err != nil {
		return nil
	}
	defer s.Close()
	if err := s.recover(); err != nil {
		return append(s.Notes, err)
	}
	s.fileJournals()
	return s.Notes
}

// discard removes a folder of the store: at one stroke, as far as a reader can tell, also after a power cut.
func (s *Store) discard(name string) error {
	if err := s.dir.RemoveAll(trashDir); err != nil {
		return err
	}
	err := s.dir.Rename(name, s.dir, trashDir)
	if fsat.Absent(err) {
		return nil
	}
	if err == nil {
		err = s.dir.Sync(".", path.Dir(name))
	}
	if err != nil {
		return err
	}
	return s.dir.RemoveAll(trashDir)
}

// path returns the host path of a name in the store.
func (s *Store) path(name string) string {
	if s.key == "" { // see journals
		return s.state.Path + "/" + name
	}
	return s.state.Path + "/" + storesDir + "/" + s.key + "/" + name
}
