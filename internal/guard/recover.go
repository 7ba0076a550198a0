package guard

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/quarantine"
	"github.com/cordon/cordon/internal/workspace/tmpfiles"
	"github.com/cordon/cordon/mounts"
)

// Recover does End for the runs that were killed before they could. It calls more after each.
func Recover(store state.Dir, more func()) (notes []error) {
	runs, err := store.Sub(runsDir)
	if err != nil {
		return nil // absent before the first run
	}
	defer runs.Close()
	entries, _ := runs.List(fsat.NoLimit) // what was missed waits for the next launch
	for _, entry := range entries {
		id, isScratch := strings.CutSuffix(entry.Name, scratchSuffix)
		if isScratch {
			// A journal is made before its scratch folder, and removed before it.
			if _, err := runs.Stat(id); fsat.Absent(err) {
				_ = runs.RemoveAll(entry.Name) // its run may be removing it too
			}
		} else if isDead(runs, id) {
			// Other launches wait here, or they would plan around what is about to go.
			_ = state.Lock(runs, unix.LOCK_EX) // without locks isDead says no
			notes = append(notes, recoverRun(store, id)...)
			more()
		}
	}
	return notes
}

func isDead(runs fsat.Dir, id string) bool {
	info, abandoned := state.Abandoned(runs, id)
	// A run that is starting has neither locked nor written its journal.
	return abandoned && (info.Size > 0 || time.Since(time.Unix(0, info.Modified)) > time.Hour)
}

func recoverRun(store state.Dir, id string) []error {
	file, _, err := store.OpenRegular(runsDir + "/" + id)
	if err != nil {
		return nil // another launch was quicker
	}
	fd := fsat.Dir(file.Fd())
	awaitWitness(fd)
	data, err := store.ReadFile(runsDir+"/"+id, maxJournal)
	stored, known := decodeJournal(data)
	if err != nil || !known {
		_ = file.Close() // it was only read
		return nil
	}
	stored.dropFree()
	info, _ := fd.Stat("")
	g := &Guard{id: id, journal: file, hasScratch: true, deadBy: stored.deadBy(fd, info)}
	suffix := " (found after a run was killed)"
	if !stored.isWitnessed() {
		suffix = " (found after a run was killed, and it may be your own)"
	}
	g.quarantine = quarantine.NewBatch(store, id, suffix)
	if g.runs, err = store.Sub(runsDir); err != nil {
		return []error{errors.Join(err, file.Close())}
	}
	g.paused = info.Perm() == pausedMode
	for _, failure := range g.open(stored.WatchList) {
		// A workspace that is gone needs no clean-up. One that is closed does.
		if !fsat.Absent(failure) && !errors.Is(failure, unix.ELOOP) && !errors.Is(failure, mounts.ErrChanged) {
			err = errors.Join(err, failure)
		}
	}
	g.gitDirs = stored.gitDirs
	err = errors.Join(err, g.saveStandIns(stored.Git), tmpfiles.Recover(g.runs, id+scratchSuffix+"/"+tmpfiles.JournalDir))
	notes, err := g.end(err)
	if err != nil {
		notes = append(notes, fault.WithFix(fmt.Errorf("cannot clean up after a killed run: %w", err),
			"mend that path, and the next run tries again; or give up with rm "+
				fault.ShellWord(store.Path+"/"+runsDir+"/"+id)))
	}
	return notes
}

// IsWatched reports whether a live run would take a file that appears at path.
func IsWatched(store state.Dir, path string) bool {
	runs, err := store.Sub(runsDir)
	if err != nil {
		return false // absent before the first run
	}
	defer runs.Close()
	entries, _ := runs.List(fsat.NoLimit) // at worst the file is quarantined again
	for _, run := range entries {
		info, _ := runs.Stat(run.Name)
		if !info.IsRegular() || info.Perm() == pausedMode || isDead(runs, run.Name) {
			continue
		}
		data, _ := runs.ReadFile(run.Name, maxJournal)
		stored, _ := decodeJournal(data)
		for _, r := range stored.Roots {
			for _, e := range r.Entries {
				if fsat.Within(path, filepath.Join(r.Path, e.Path)) {
					return true
				}
			}
		}
	}
	return false
}
