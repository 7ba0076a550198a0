package nsjail

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/cordon/cordon/internal/changes"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/state"
)

// Review works on a workspace's staged changes and its history. Paths in the workspace are given relative to it.
type Review struct {
	// Workspace is the current directory if empty.
	Workspace string
	// Force lets Apply and Undo overwrite what the host has changed since. That can be undone.
	Force bool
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
}

// Turn is one step of the history.
type Turn struct {
	// Label is the Turn that the commands were given, if any.
	Label    string
	Time     time.Time
	Commands []string
	Changes  []Change
}

// openChanges locks a workspace's store, and asks a session that has it to let go.
func openChanges(stateDir state.Dir, workspace string) (*changes.Store, error) {
	store, err := changes.Open(stateDir, workspace)
	if !errors.Is(err, changes.ErrBusy) {
		return store, err
	}
	for _, name := range session.Names(stateDir) {
		l, err := dial{name: name, brief: true}.connect()
		if err != nil {
			continue // then it has no lock
		}
		var r reply
		if l.stage != Direct && l.workspace == workspace {
			r, _, _ = l.ask(&call{errand: callRelease}) // nor has one that has just ended
		}
		if l.close(); r.result.err() != nil {
			return nil, sessionBusy{r.result.err()}
		}
	}
	return changes.Open(stateDir, workspace)
}

// sessionBusy is the refusal of a session in which something runs.
type sessionBusy struct{ error }

func (e sessionBusy) Unwrap() error { return e.error }

// with calls act with the store locked. What only looks need not wait for a session's jobs.
func (r Review) with(onlyLooks bool, act func(store *changes.Store, workspace string) error) error {
	request, err := Options{Workspace: r.Workspace}.Request()
	if err != nil {
		return err
	}
	stateDir, err := state.Open(request.StateDir)
	if err != nil {
		return err
	}
	defer stateDir.Close()
	store, err := openChanges(stateDir, request.Workspace)
	if _, busy := errors.AsType[sessionBusy](err); busy && onlyLooks {
		store, err = changes.Peek(stateDir, request.Workspace)
	}
	if err != nil {
		return err
	}
	defer store.Close()
	err = act(store, request.Workspace)
	warn(r.Warn, store.Notes...)
	return err
}

func (r Review) list(onlyLooks bool, find func(*changes.Store, string) ([]changes.Change, error)) (list []Change, err error) {
	err = r.with(onlyLooks, func(store *changes.Store, workspace string) error {
		found, err := find(store, workspace)
		list = relative(found, workspace)
		return err
	})
	return list, err
}

// Staged lists the staged changes.
func (r Review) Staged() ([]Change, error) {
	return r.list(true, func(store *changes.Store, _ string) ([]changes.Change, error) { return store.Staged() })
}

// Diff shows each staged change to visit. For a person, a binary patch holds no data.
func (r Review) Diff(forPerson bool, visit func(Difference) error) error {
	return r.with(true, func(store *changes.Store, workspace string) error {
		// Git applies a patch from the top of the repository, wherever it is started.
		base := workspace
		if repo := git.Enclosing(workspace); repo != nil {
			base = repo.Worktree
		}
		return store.Diff(base, forPerson, func(d changes.Difference) error {
			return visit(Difference{relative([]changes.Change{d.Change}, workspace)[0], d.Patch, d.Foreign, d.Binary, d.Folder, d.Added, d.Removed})
		})
	})
}

// Apply makes the staged changes, or those at some paths, on the host. Consecutive ones with one turn are undone together.
func (r Review) Apply(turn string, paths ...string) ([]Change, error) {
	return r.list(false, func(store *changes.Store, workspace string) ([]changes.Change, error) {
		options := changes.ApplyOptions{Force: r.Force, Label: turn, Title: "cordon apply"}
		for _, path := range paths {
			if path == "" { // an unset variable must not mean everything
				return nil, fault.New("an empty path names no change", "give a path from cordon diff --stat, or none to apply all")
			} else if !filepath.IsAbs(path) {
				path = filepath.Join(workspace, path)
			} else if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
				path = filepath.Join(parent, filepath.Base(path))
			}
			options.Paths = append(options.Paths, filepath.Clean(path))
		}
		return store.Apply(options)
	})
}

// Discard drops the staged changes.
func (r Review) Discard() error {
	return r.with(false, func(store *changes.Store, _ string) error { return store.Discard() })
}

// Undo takes back the last turns.
func (r Review) Undo(turns int) ([]Change, error) {
	if turns < 1 {
		return nil, fault.New("there must be at least one turn to undo", "give a number from the first column of cordon history")
	}
	return r.list(false, func(store *changes.Store, _ string) ([]changes.Change, error) { return store.Undo(turns, r.Force) })
}

// History lists the turns that can be undone, newest first.
func (r Review) History() (history []Turn, err error) {
	err = r.with(true, func(store *changes.Store, workspace string) error {
		turns, err := store.History()
		for _, turn := range turns {
			history = append(history, Turn{turn.Label, turn.Time, turn.Titles, relative(turn.Changes, workspace)})
		}
		return err
	})
	return history, err
}
