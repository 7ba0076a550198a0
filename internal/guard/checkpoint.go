package guard

import (
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
)

// Checkpoint does what End would, as far as that is sound while processes run. It is
// for the end of one of a session's commands. settled is false if End would do more.
func (g *Guard) Checkpoint() (notes []error, settled bool) {
	w := g.watcher
	if w == nil {
		return nil, true
	}
	w.looking.Lock()
	defer w.looking.Unlock()
	settled = true
	for _, r := range g.roots {
		for _, e := range r.Entries {
			if r.unchanged(e) {
				continue
			}
			// The watch ends the run over what patrol cannot mend.
			settled = false
			if g.patrol(r, e) == nil && e.Action == Repository {
				if err := g.settle(r, e); err != nil && !fsat.Absent(err) {
					notes = append(notes, errors.Join(errors.New("a new repository may still run programs on the host"), err))
				}
			}
		}
	}
	for _, mirror := range g.mirrors {
		settled = mirror.Flush() && settled
	}
	w.readConfigTries()
	// The file may be another command's, which still runs.
	g.followers.tell(g.bin.notes)
	notes = append(append(notes, w.notes()...), g.bin.notes...)
	g.bin.notes = nil
	return notes, settled && g.bin.count == 0
}

// restingMode marks the journal of a Guard that rests, for the clean-up after a crash.
const restingMode = 0o700

// Pause is for a settled sandbox in which nothing runs. What changes from now on
// is the host's doing, so nothing is quarantined, by End either.
func (g *Guard) Pause() {
	if w := g.watcher; w != nil {
		w.looking.Lock()
		defer w.looking.Unlock()
		g.resting = true
		_ = g.journal.Chmod(restingMode) // or else a crash costs a needless quarantine
	}
}

// Resume ends a rest. If the charge has changed meanwhile it reports false, and nothing may run before End.
func (g *Guard) Resume() bool {
	w := g.watcher
	if w == nil {
		return true
	}
	w.looking.Lock()
	defer w.looking.Unlock()
	if !g.resting {
		return true
	}
	for _, r := range g.roots {
		// The root itself may have been moved away, and another put in its place.
		if now, _ := fsat.Host.Stat(r.Path); now.Inode != r.Inode || slices.ContainsFunc(r.Entries, func(e Entry) bool { return !r.unchanged(e) }) {
			return false
		}
	}
	g.resting = g.journal.Chmod(0o600) != nil
	return !g.resting
}

// Quarantined returns the paths whose files were moved to quarantine since it was last called.
func (g *Guard) Quarantined() (paths []string) {
	if w := g.watcher; w != nil {
		w.looking.Lock()
		defer w.looking.Unlock()
	}
	paths, g.bin.paths = g.bin.paths, nil
	return paths
}
