package changes

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Place is where a user stands. New changes go to the project's store. A subfolder can have a store too, from a
// time when it was in no project or from a release that gave one to every workspace, and that stays in reach.
type Place struct {
	State              state.Dir
	Workspace, Project string
	// Enclosing are the projects that hold this one, the nearest first.
	Enclosing []string
}

// subfolders returns the workspace and the folders above it, short of the project, whose store has an entry.
func (p Place) subfolders(entry string) (names []string) {
	for dir := p.Workspace; dir != p.Project && fsat.Within(dir, p.Project); dir = path.Dir(dir) {
		if _, err := p.State.Stat(path.Join(storesDir, state.Key(dir), entry)); err == nil {
			names = append(names, dir)
		}
	}
	return names
}

// Stage names the store of the staged changes: a subfolder's until they are applied or discarded, else the project's.
func (p Place) Stage() string { return append(p.subfolders(stageDir+"/"+manifestFile), p.Project)[0] }

// Histories names the stores whose turns can be undone from here, the project's first.
func (p Place) Histories() []string {
	names := append([]string{p.Project}, p.subfolders("")...)
	if len(p.Enclosing) > 0 && p.madeProject(p.Enclosing[0]) {
		names = append(names, p.Enclosing[0])
	}
	return names
}

// madeProject reports whether a turn in a store made the project one, as git init does. It must not put itself out of reach.
func (p Place) madeProject(name string) bool {
	s, err := Peek(p.State, name)
	if err != nil {
		return false
	}
	defer s.Close()
	turns, _ := s.History() // damage is reported in that project
	return slices.ContainsFunc(turns, func(turn Turn) bool {
		return slices.ContainsFunc(turn.Changes, func(c Change) bool {
			return c.Kind == "added" && (c.Path == p.Project+"/.git" || c.Path == p.Project+"/.cordon.json")
		})
	})
}

// LastUndone names the store with the newest undo.
func (p Place) LastUndone() string {
	newest, at := p.Project, int64(0)
	for _, name := range p.Histories() {
		s, err := Peek(p.State, name)
		if err != nil {
			continue
		}
		if undo, _, found := s.lastUndo(); found {
			var t transaction
			_, _ = s.load(undo.name, &t) // a damaged one counts as the oldest
			if t.time > at {
				newest, at = name, t.time
			}
		}
		s.Close()
	}
	return newest
}
