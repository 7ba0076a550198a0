package guard

import (
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
)

// Checkpoint does what End would, as far as that is sound while processes run. It is
// for the end of one of a session's commands. clean is false if End would do more.
func (g *Guard) Checkpoint() (notes []error, clean bool) {
	w := g.watcher
	if w == nil {
		return nil, true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	clean = true
	for _, r := range g.roots {
		for _, e := range r.Entries {
			if r.unchanged(e) {
				continue
			}
			// The watch ends the run over what checkEntry cannot mend.
			clean = false
			if g.checkEntry(r, e) == nil && e.Action == Repository {
				if err := g.finishEntry(r, e); err != nil && !fsat.Absent(err) {
					notes = append(notes,
						errors.Join(errors.New("a new repository may still run programs on the host"), err))
				}
			}
		}
	}
	if err := g.auditGit(); err != nil {
		clean = false
	}
	// The file may be another command's, which still runs.
	moved := g.quarantine.TakeNotes()
	g.subscribers.publish(moved)
	return slices.Concat(notes, w.notes(), moved), clean && g.quarantine.Count() == 0
}

// pausedMode marks the journal of a paused Guard, for the clean-up after a crash.
const pausedMode = 0o700

// Pause is for a sandbox in which nothing runs, after a clean Checkpoint. What changes from now on
// is the host's doing, so nothing is quarantined, by End either.
func (g *Guard) Pause() {
	if w := g.watcher; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		g.paused = true
		_ = g.journal.Chmod(pausedMode) // it may be nil; at worst a crash costs a needless quarantine
	}
}

// Resume ends a pause. If a watched path has changed meanwhile it reports false, and nothing may run before End.
func (g *Guard) Resume() bool {
	w := g.watcher
	if w == nil {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !g.paused {
		return true
	}
	for _, r := range g.roots {
		// The root itself may have been moved away, and another put in its place.
		if now, _ := fsat.Host.Stat(r.Path); now.Inode != r.Inode || slices.ContainsFunc(r.Entries, func(e Entry) bool {
			return !r.unchanged(e)
		}) {
			return false
		}
	}
	g.renewSnapshots()
	g.paused = g.journal != nil && g.journal.Chmod(0o600) != nil
	return !g.paused
}

// Quarantined returns the paths whose files were moved to quarantine since it was last called.
func (g *Guard) Quarantined() []string {
	if w := g.watcher; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
	}
	return g.quarantine.TakePaths()
}
