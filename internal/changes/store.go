// Package changes holds what commands wrote until it is applied, and what was
// replaced until it is undone. It runs on the host. The staged tree is the
// command's work and the roots may be changing under it, so it trusts neither:
// it goes by descriptor and follows no link.
package changes

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/state"
	"github.com/cordon/cordon/internal/wire"
)

// A workspace's store is changes/KEY in the state folder:
//
//	stage/manifest            the roots, and what the host held when each path was staged
//	stage/KEY/upper           an overlay's upper layer, for each root
//	sandbox                   the init of a run that is under way, or was killed
//	pending/manifest, old, new   the apply or undo that is under way
//	turns/NAME/manifest, old  one that is done
//
// unfinished/KEY marks a store that has something pending, for any later command to find.
const (
	storesDir     = "changes"
	unfinishedDir = "unfinished"
	stageDir      = "stage"
	pendingDir    = "pending"
	turnsDir      = "turns"
	trashDir      = "trash"
	manifestFile  = "manifest"

	// formatVersion is the first field of each manifest.
	formatVersion = 1
	maxManifest   = 1 << 30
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
	// Notes are what the user must hear of besides the outcome.
	Notes []error
}

// ErrBusy is why Open fails while another has the store open.
var ErrBusy = errors.New("another cordon is staging, applying or undoing in this workspace")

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
			if notes = append(notes, s.Notes...); err != nil {
				notes = append(notes, err)
			}
			s.Close()
		}
	}
	return notes
}

// discard removes a folder of the store: at one stroke, as far as a reader can tell.
func (s *Store) discard(name string) error {
	if err := s.dir.RemoveAll(trashDir); err != nil {
		return err
	}
	if err := s.dir.Rename(name, s.dir, trashDir); err != nil && !fsat.Absent(err) {
		return err
	}
	return s.dir.RemoveAll(trashDir)
}

// versioned puts the format's version before a manifest.
type versioned struct {
	version int
	body    wire.Message
}

func (v *versioned) Fields(c *wire.Codec) {
	if wire.Number(c, &v.version); v.version == formatVersion {
		v.body.Fields(c)
	}
}

// save writes a folder's manifest, whole or not at all.
func (s *Store) save(folder string, m wire.Message) error {
	data, err := wire.Encode(&versioned{formatVersion, m})
	if err != nil {
		return err
	}
	name := folder + "/" + manifestFile
	if err = s.dir.WriteFile(name+".new", data, 0o600); errors.Is(err, fs.ErrExist) {
		err = errors.Join(s.dir.RemoveAll(name+".new"), s.dir.WriteFile(name+".new", data, 0o600))
	}
	if err != nil {
		return err
	}
	return unix.Renameat(int(s.dir), name+".new", int(s.dir), name)
}

// load reads a folder's manifest, and reports whether there is one.
func (s *Store) load(folder string, m wire.Message) (bool, error) {
	data, err := s.dir.ReadFile(folder+"/"+manifestFile, maxManifest)
	if fsat.Absent(err) {
		return false, nil
	}
	stored := versioned{body: m}
	if err == nil {
		err = wire.Decode(data, &stored)
	}
	if err == nil && stored.version == 0 {
		err = errors.New("it has no format version")
	}
	if stored.version > formatVersion {
		return false, fault.New(fmt.Sprintf("%s has format version %d, and this cordon reads %d", s.path(folder), stored.version, formatVersion), "upgrade cordon")
	} else if err != nil {
		return false, s.damaged(folder, err)
	}
	return true, nil
}

func (s *Store) damaged(folder string, cause error) error {
	return fault.WithFix(fmt.Errorf("%s is damaged: %w", s.path(folder), cause), "save what you need from that folder, and remove it")
}

// path returns the host path of a name in the store.
func (s *Store) path(name string) string {
	return s.state.Path + "/" + storesDir + "/" + s.key + "/" + name
}
