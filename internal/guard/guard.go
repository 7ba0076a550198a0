package guard

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/state"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
)

// Each run has runs/ID, its journal, locked for as long as it lives, and
// perhaps runs/ID.d for its private git directories and mount points.
const (
	runsDir       = "runs"
	scratchSuffix = ".d"
	maxJournal    = 64 << 20
)

// ScratchPath returns the path of one of a run's own folders.
func ScratchPath(statePath, id, name string) string {
	return statePath + "/" + runsDir + "/" + id + scratchSuffix + "/" + name
}

// StandInName is the scratch folder of a Charge's private git directory number i.
func StandInName(i int) string { return "git" + strconv.Itoa(i) }

// Guard has one run's Charge.
type Guard struct {
	id        string
	runs      fsat.Dir
	journal   *os.File
	roots     []root
	mirrors   []*git.Mirror
	untracked git.Untracked
	bin       quarantine
	watcher   *watcher
}

type root struct {
	Root
	dir fsat.Dir
}

// Begin records the charge and makes the run's scratch folders. End must follow.
func Begin(store state.Dir, id string, charge Charge, scratch []string) (*Guard, error) {
	runs, err := store.Make(runsDir)
	if err != nil {
		return nil, err
	}
	g := &Guard{id: id, runs: runs, bin: quarantine{store: store, id: id}}
	if err = g.record(charge); err == nil {
		err = g.makeScratch(charge, scratch)
	}
	if err == nil {
		err = g.open(charge)
	}
	for _, mirror := range g.mirrors {
		for name, why := range mirror.Sync() {
			err = errors.Join(err, fmt.Errorf("copy %s/%s: %w", mirror.Dir, name, errors.Join(why, mounts.ErrChanged)))
		}
	}
	if err != nil {
		return nil, errors.Join(err, g.release(true))
	}
	return g, nil
}

func (g *Guard) record(charge Charge) (err error) {
	// After a kill the host is free to change what existed, so only the
	// names that were absent go on record.
	stored := journal{journalVersion, Charge{Git: charge.Git, Untracked: charge.Untracked}}
	for _, r := range charge.Roots {
		r.Entries = slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return e.Duty < Protected })
		stored.Roots = append(stored.Roots, r)
	}
	data, err := wire.Encode(&stored)
	if err != nil {
		return err
	}
	if g.journal, err = g.runs.Create(g.id, 0o600); err != nil {
		return err
	}
	// Locked first: Recover passes over a journal that is still empty.
	if err := state.Lock(fsat.Dir(g.journal.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	_, err = g.journal.Write(data)
	return err
}

func (g *Guard) makeScratch(charge Charge, names []string) error {
	for i := range charge.Git {
		names = append(slices.Clip(names), StandInName(i))
	}
	for _, name := range names {
		if err := errors.Join(g.runs.Mkdir(g.id+scratchSuffix), g.runs.Mkdir(g.id+scratchSuffix+"/"+name)); err != nil {
			return err
		}
	}
	return nil
}

// open opens as much of the charge as it can.
func (g *Guard) open(charge Charge) (failed error) {
	g.untracked = charge.Untracked
	for _, r := range charge.Roots {
		fd, err := fsat.Host.Open(r.Path, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			failed = errors.Join(failed, err)
		} else if info, _ := fsat.Dir(fd).Stat(""); info.Inode != r.Inode {
			fsat.Dir(fd).Close()
			failed = errors.Join(failed, changed(r.Path))
		} else {
			g.roots = append(g.roots, root{r, fsat.Dir(fd)})
		}
	}
	for i, private := range charge.Git {
		real, err := fsat.Host.Sub(private.Dir)
		if err != nil {
			failed = errors.Join(failed, err)
			continue
		}
		standIn, _, err := g.runs.Seize(g.id + scratchSuffix + "/" + StandInName(i))
		if err != nil {
			real.Close()
			failed = errors.Join(failed, err)
			continue
		}
		g.mirrors = append(g.mirrors, git.NewMirror(private, real, standIn, charge.Untracked))
	}
	return failed
}

func changed(path string) error { return fmt.Errorf("%s: %w", path, mounts.ErrChanged) }

// End does the last clean-up. Every process of the sandbox must have ended.
// It returns what the user must hear of, each with its fix. After an error the
// journal stays, and the next launch tries again.
func (g *Guard) End() (notes []error, err error) {
	if g.watcher != nil {
		notes = g.watcher.stop()
	}
	for _, mirror := range g.mirrors {
		err = errors.Join(err, mirror.Finish(g.bin.confiscateFromGit))
	}
	for _, r := range g.roots {
		for _, entry := range r.Entries {
			err = errors.Join(err, g.settle(r, entry))
		}
	}
	notes = append(notes, g.bin.close()...)
	return notes, errors.Join(err, g.release(err == nil))
}

func (g *Guard) release(forget bool) (err error) {
	for _, r := range g.roots {
		r.dir.Close()
	}
	for _, mirror := range g.mirrors {
		mirror.Close()
	}
	if g.journal != nil {
		if forget {
			err = errors.Join(g.runs.RemoveAll(g.id+scratchSuffix), g.runs.RemoveAll(g.id))
		}
		err = errors.Join(err, g.journal.Close())
	}
	g.runs.Close()
	return err
}

// Recover does End for the runs that were killed before they could.
func Recover(store state.Dir) (notes []error) {
	entries, _ := store.ListPath(runsDir, fsat.NoLimit) // absent before the first run
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, scratchSuffix) {
			continue
		}
		g, charge := adopt(store, entry.Name)
		if g == nil {
			continue
		}
		_ = g.open(charge) // a workspace that is gone needs no clean-up
		for _, mirror := range g.mirrors {
			mirror.Resume()
		}
		ended, err := g.End()
		if notes = append(notes, ended...); err != nil {
			notes = append(notes, fmt.Errorf("cannot clean up after a killed run: %w", err))
		}
	}
	return notes
}

// adopt returns the guard of a run that is dead, or nil.
func adopt(store state.Dir, id string) (*Guard, Charge) {
	file, _, err := store.OpenRegular(runsDir + "/" + id)
	if err != nil {
		return nil, Charge{}
	}
	var stored journal
	if state.Lock(fsat.Dir(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		// Read by name: if that is gone, the run ended well just now.
		data, _ := store.ReadFile(runsDir+"/"+id, maxJournal)
		if wire.Decode(data, &stored) == nil && stored.version == journalVersion {
			if runs, err := store.Sub(runsDir); err == nil {
				return &Guard{id: id, runs: runs, journal: file, bin: quarantine{store: store, id: id, late: true}}, stored.Charge
			}
		}
	}
	_ = file.Close()
	return nil, Charge{}
}
