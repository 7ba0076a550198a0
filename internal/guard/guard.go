package guard

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/quarantine"
	"github.com/cordon/cordon/mounts"
)

// Each run has runs/ID, its journal, locked for as long as it lives, and
// perhaps runs/ID.d for its temporary folders and mount points.
const (
	runsDir       = "runs"
	scratchSuffix = ".d"
	maxJournal    = 64 << 20
)

// ScratchPath returns the path of one of a run's own folders.
func ScratchPath(statePath, id, name string) string {
	return statePath + "/" + runsDir + "/" + id + scratchSuffix + "/" + name
}

// Guard has one run's WatchList.
type Guard struct {
	id          string
	runs        fsat.Dir
	journal     *os.File
	hasScratch  bool
	roots       []root
	gitDirs     []git.Snapshot
	untracked   git.Untracked
	store       state.Dir
	quarantine  *quarantine.Batch
	watcher     *watcher
	subscribers subscribers
	paused      bool

	syncing *time.Timer
	witness *witness
	// witnessOffset and witnessSize say where in the journal the witness writes.
	witnessOffset, witnessSize int
	// deadBy is set, if it is known, for the clean-up of a killed run.
	deadBy int64
}

type root struct {
	Root
	dir fsat.Dir
}

// Begin records the watch list and makes the run's scratch folders. End must follow.
func Begin(store state.Dir, id string, list WatchList, scratch []string) (*Guard, error) {
	g := &Guard{id: id, runs: -1, store: store, quarantine: quarantine.NewBatch(store, id, "")}
	var err error
	if len(list.Git)+len(scratch) > 0 || slices.ContainsFunc(list.Roots, Root.isJournaled) {
		if g.runs, err = store.Make(runsDir); err != nil {
			return nil, err
		}
		err = g.writeJournal(list)
	}
	if err == nil {
		err = g.makeScratch(scratch)
	}
	if err == nil {
		err = errors.Join(g.open(list)...)
	}
	if err != nil {
		return nil, errors.Join(err, g.release(true))
	}
	return g, nil
}

func (g *Guard) makeScratch(names []string) error {
	g.hasScratch = len(names) > 0
	if !g.hasScratch {
		return nil
	}
	err := g.runs.Mkdir(g.id + scratchSuffix)
	for _, name := range names {
		err = errors.Join(err, g.runs.Mkdir(g.id+scratchSuffix+"/"+name))
	}
	return err
}

// open opens as much of the watch list as it can.
func (g *Guard) open(list WatchList) (failures []error) {
	g.untracked = list.Untracked
	for _, r := range list.Roots {
		fd, err := fsat.Host.Open(r.Path, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			failures = append(failures, err)
		} else if info, _ := fsat.Dir(fd).Stat(""); info.Inode != r.Inode {
			fsat.Dir(fd).Close()
			failures = append(failures, changed(r.Path))
		} else {
			g.roots = append(g.roots, root{r, fsat.Dir(fd)})
		}
	}
	return failures
}

func changed(path string) error { return fmt.Errorf("%s: %w", path, mounts.ErrChanged) }

// End does the last clean-up. Every process of the sandbox must have ended.
// It returns what the user must be told, each with its fix. After an error the
// journal stays, and the next launch tries again.
func (g *Guard) End() (notes []error, err error) { return g.end(nil) }

// end is End for a guard that may have failed already.
func (g *Guard) end(err error) ([]error, error) {
	var notes []error
	if g.watcher != nil {
		notes = g.watcher.stop()
	}
	if !g.paused {
		err = errors.Join(err, g.auditGit())
	}
	for _, r := range g.roots {
		for _, entry := range r.Entries {
			if g.paused {
				break
			}
			if entryErr := g.finishEntry(r, entry); entryErr != nil {
				err = errors.Join(err, entryErr)
			}
		}
	}
	notes = append(notes, g.quarantine.Close()...)
	return notes, errors.Join(err, g.release(err == nil))
}

func (g *Guard) release(forget bool) (err error) {
	for _, r := range g.roots {
		r.dir.Close()
	}
	if g.journal != nil {
		if forget {
			if err = g.runs.RemoveAll(g.id); err == nil && g.hasScratch {
				err = g.runs.RemoveAll(g.id + scratchSuffix)
			}
		}
		err = errors.Join(err, g.journal.Close())
	}
	if g.syncing != nil {
		g.syncing.Stop()
	}
	if g.witness != nil {
		g.witness.release(!forget)
	}
	if g.runs >= 0 {
		g.runs.Close()
	}
	return err
}
