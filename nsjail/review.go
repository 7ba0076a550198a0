package nsjail

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/workspace/changes"
)

// Review works on a project's staged changes and its history. Paths in the workspace are given relative to it.
// A method that takes paths works on what lies at or below them, and with none on everything.
type Review struct {
	// Workspace is any folder of the project. It is the current directory if empty.
	Workspace string
	// Force lets Apply, Undo and Redo overwrite what the host has changed since, or has open. That can be undone.
	Force bool
	// Unscrubbed has Diff leave in the values of stored secrets.
	Unscrubbed bool
	// Warn, if set, hears of what the user should know though a method succeeded.
	Warn func(error)
}

// Difference is one change, with its patch.
type Difference struct {
	Change
	// Patch is in git's format, from the top of the repository. It is empty where that cannot say the change.
	Patch string
	// Foreign says that git apply would refuse the path. Folder says that only a folder is concerned.
	Foreign, Binary, Folder bool
	Added, Removed          int
	// Attributes says that its ACL or extended attributes change, which no patch shows.
	Attributes bool
	// Mode is the new mode in octal, if the patch does not show it. For a new file it is set only if everybody may write that.
	Mode string
	// Scrubbed says that a stored secret's value was left out, so the patch does not give the staged file.
	Scrubbed bool
}

// Turn is one step of the history.
type Turn struct {
	// Label is the Turn that the commands were given, if any.
	Label    string
	Time     time.Time
	Commands []string
	Changes  []Change
}

// inPlace calls act with the state folder open.
func (r Review) inPlace(act func(changes.Place) error) error {
	request, err := Options{Workspace: r.Workspace}.Request()
	if err != nil {
		return err
	}
	stateDir, err := state.Open(request.StateDir)
	if err != nil {
		return err
	}
	defer stateDir.Close()
	// What a killed run planted must go to quarantine before undo takes it into the history, from which redo would bring it.
	fault.Tell(r.Warn, supervisor.RecoverKilled(stateDir)...)
	return act(changes.Place{State: stateDir, Workspace: request.Workspace, Project: request.Project, Enclosing: request.Enclosing})
}

// storeUse says which of a place's stores a method wants. One that only looks need not wait for a session's jobs.
type storeUse struct {
	name      func(changes.Place) string
	onlyLooks bool
}

func storeNamed(name string) func(changes.Place) string {
	return func(changes.Place) string { return name }
}

// with calls act with the store locked, and with the paths made absolute.
func (r Review) with(use storeUse, paths []string, act func(*changes.Store, changes.Place, []string) error) error {
	if slices.Contains(paths, "") { // an unset variable must not mean everything
		return fault.New("an empty path names no change", "give a path from cordon diff --stat, or none for all")
	}
	open := session.OpenChanges
	if use.onlyLooks {
		open = session.OpenChangesToRead
	}
	return r.inPlace(func(place changes.Place) error {
		store, err := open(place.State, use.name(place))
		if err != nil {
			return err
		}
		defer store.Close()
		absolute := make([]string, len(paths))
		for i, path := range paths {
			if !filepath.IsAbs(path) {
				path = filepath.Join(place.Workspace, path)
			} else if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
				path = filepath.Join(parent, filepath.Base(path))
			}
			absolute[i] = filepath.Clean(path)
		}
		err = act(store, place, absolute)
		fault.Tell(r.Warn, store.Notes...)
		return err
	})
}

func (r Review) list(use storeUse, paths []string, find func(*changes.Store, []string) ([]changes.Change, error)) (list []Change, err error) {
	err = r.with(use, paths, func(store *changes.Store, place changes.Place, paths []string) error {
		found, err := find(store, paths)
		list = relativeChanges(found, place.Workspace)
		return err
	})
	return list, err
}

// Staged lists the staged changes.
func (r Review) Staged(paths ...string) ([]Change, error) {
	return r.list(storeUse{changes.Place.Stage, true}, paths, func(store *changes.Store, paths []string) ([]changes.Change, error) {
		return store.Staged(paths...)
	})
}

// Diff shows each staged change to visit, scrubbed of every stored secret. For a person, a binary patch holds no data.
func (r Review) Diff(forPerson bool, visit func(Difference) error, paths ...string) error {
	return r.with(storeUse{changes.Place.Stage, true}, paths, func(store *changes.Store, place changes.Place, paths []string) error {
		repo := git.Enclosing(place.Workspace)
		options := changes.DiffOptions{Paths: paths, Base: place.Project, NewHash: repo.NewHash, ForPerson: forPerson, Secrets: r.secrets}
		if repo != nil { // git applies a patch from the top of the repository, wherever it is started
			options.Base = repo.Worktree
		}
		return store.Diff(options, func(d changes.Difference) error {
			return visit(Difference{
				Change: relativeChanges([]changes.Change{d.Change}, place.Workspace)[0], Patch: d.Patch,
				Foreign: d.Foreign, Binary: d.Binary, Folder: d.Folder, Added: d.Added, Removed: d.Removed,
				Attributes: d.Attributes, Mode: d.Mode, Scrubbed: d.Scrubbed,
			})
		})
	})
}

// secrets returns all that are stored: a file may hold one that an earlier, unstaged run wrote.
func (r Review) secrets() (*scrub.Set, error) {
	if r.Unscrubbed {
		return nil, nil
	}
	stored, err := options.SecretStore().All()
	if err != nil {
		fix := cmp.Or(fault.Fix(err), "put that right") + "; or cordon diff --unscrubbed"
		return nil, fault.New("cannot scrub the stored secrets from the diff: "+err.Error(), fix)
	}
	return scrub.New(stored), nil
}

// Apply makes the staged changes on the host. Consecutive ones with one turn are undone together.
func (r Review) Apply(turn string, paths ...string) ([]Change, error) {
	return r.list(storeUse{name: changes.Place.Stage}, paths, func(store *changes.Store, paths []string) ([]changes.Change, error) {
		return store.Apply(changes.ApplyOptions{Paths: paths, Force: r.Force, Label: turn, Title: "cordon apply"})
	})
}

// Discard drops the staged changes.
func (r Review) Discard(paths ...string) error {
	return r.with(storeUse{name: changes.Place.Stage}, paths, func(store *changes.Store, _ changes.Place, paths []string) error {
		return store.Discard(paths...)
	})
}

// Undo takes back the last turns.
func (r Review) Undo(turns int, paths ...string) ([]Change, error) {
	if turns < 1 {
		return nil, fault.New("there must be at least one turn to undo", "give a number from the first column of cordon history")
	}
	name, err := r.storeToUndo(turns)
	if err != nil {
		return nil, err
	}
	return r.list(storeUse{name: storeNamed(name)}, paths, func(store *changes.Store, paths []string) ([]changes.Change, error) {
		return store.Undo(changes.UndoOptions{Turns: turns, Paths: paths, Force: r.Force})
	})
}

// Redo takes back the last Undo.
func (r Review) Redo() ([]Change, error) {
	return r.list(storeUse{name: changes.Place.LastUndone}, nil, func(store *changes.Store, _ []string) ([]changes.Change, error) {
		return store.Redo(r.Force)
	})
}

// History lists the turns that can be undone, newest first.
func (r Review) History() (history []Turn, err error) {
	names, err := r.histories()
	if err != nil {
		return nil, err
	}
	stored, err := r.turnsIn(names)
	return convertAll(stored, func(t storedTurn) Turn { return t.Turn }), err
}

func (r Review) histories() (names []string, err error) {
	err = r.inPlace(func(place changes.Place) error {
		names = place.Histories()
		return nil
	})
	return names, err
}

type storedTurn struct {
	Turn
	store string
}

// turnsIn merges the histories of some stores, newest first. Each keeps its own order, whatever the clock did.
func (r Review) turnsIn(names []string) (merged []storedTurn, err error) {
	for _, name := range names {
		err = r.with(storeUse{storeNamed(name), true}, nil, func(store *changes.Store, place changes.Place, _ []string) error {
			turns, err := store.History()
			at := 0
			for _, turn := range turns {
				for at < len(merged) && !merged[at].Time.Before(turn.Time) {
					at++
				}
				public := Turn{turn.Label, turn.Time, turn.Titles, relativeChanges(turn.Changes, place.Workspace)}
				merged = slices.Insert(merged, at, storedTurn{public, name})
				at++
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return merged, nil
}

// storeToUndo names the store that has the last turns. One undo is all or nothing, so it cannot span two.
func (r Review) storeToUndo(turns int) (string, error) {
	names, err := r.histories()
	if err != nil {
		return "", err
	}
	var history []storedTurn
	if len(names) > 1 {
		history, err = r.turnsIn(names)
	}
	if len(history) == 0 {
		return names[0], err
	}
	for i, turn := range history[:min(turns, len(history))] {
		if turn.store != history[0].store {
			return "", fault.New(fmt.Sprintf("turn %d is in the history of %s, and those after it in that of %s", i+1, turn.store, history[0].store),
				fmt.Sprintf("cordon undo %d, and then the rest", i))
		}
	}
	return history[0].store, nil
}

func relativeChanges(found []changes.Change, workspace string) []Change {
	return publicChanges(supervisor.RelativeChanges(found, workspace))
}
