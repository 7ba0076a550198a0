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

// A workspace's store is changes/KEY in the state folder:
//
//	stage/manifest            the roots, and what the host held when each path was staged
//	stage/KEY/upper           an overlay's upper layer, for each root
//	sandbox                   the init of a run that is under way, or was killed
//	pending/manifest, old, new   the apply, undo or redo that is under way
//	turns/NAME/manifest, old  one that is done, and can be undone
//	undone/NAME/manifest, old, turn-N   an undo that can be redone, with what it took out of turns
//
// unfinished/KEY marks a store that has something pending, for any later command to find.
const (
	storesDir     = "changes"
	unfinishedDir = "unfinished"
	stageDir      = "stage"
	pendingDir    = "pending"
	turnsDir      = "turns"
	undoneDir     = "undone"
	trashDir      = "trash"
)

// Store is one workspace's staged changes and history, locked.
type Store struct {
	state state.Dir
	dir   fsat.Dir
	key   string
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
var ErrBusy = fault.WithKind(errors.New("another cordon is staging, applying or undoing in this workspace"), fault.Busy)

// Peek opens a store that a session is staging in, for Staged, Diff and History
// alone. What they show has not been screened, and may change as they look.
func Peek(stateDir state.Dir, name string) (*Store, error) {
	key := state.Key(name)
	dir, err := stateDir.Sub(storesDir + "/" + key)
	return &Store{state: stateDir, dir: dir, key: key, peeking: true}, err
}

// Open locks the store that name, usually the workspace, stands for. It
// finishes what a killed command left under way. Close must follow.
func Open(stateDir state.Dir, name string) (*Store, error) {
	s, err := lock(stateDir, state.Key(name))
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fault.WithFix(ErrBusy, "wait for it to end; runs without --stage or --undoable can go on beside it")
	} else if err != nil {
		return nil, fmt.Errorf("open the workspace's changes: %w", err)
	}
	if err = s.awaitSandbox(); err == nil {
		err = s.recover()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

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
	if err := state.Lock(dir, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		return nil, err
	}
	return &Store{state: stateDir, dir: dir, key: key}, nil
}

// Close unlocks the store. No command may still be running in it.
func (s *Store) Close() {
	if s.began {
		_ = s.dir.RemoveAll(sandboxFile) // one that stays costs the next command a look
	}
	s.dir.Close()
}

// Recover finishes, or rolls back, each apply or undo that was killed.
func Recover(stateDir state.Dir) (notes []error) {
	marks, _ := stateDir.ListPath(unfinishedDir, fsat.NoLimit) // absent until the first apply
	for _, mark := range marks {
		if s, err := lock(stateDir, mark.Name); err == nil {
			err = s.recover()
			notes = append(notes, s.Notes...)
			if err != nil {
				notes = append(notes, err)
			}
			s.Close()
		}
	}
	return notes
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
	return s.state.Path + "/" + storesDir + "/" + s.key + "/" + name
}
