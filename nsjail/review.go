package nsjail

import (
	"cmp"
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

// Review works on a workspace's staged changes and its history. Paths in the workspace are given relative to it.
// A method that takes paths works on what lies at or below them, and with none on everything.
type Review struct {
	// Workspace is the current directory if empty.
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
	open := session.OpenChanges
	if onlyLooks {
		open = session.OpenChangesToRead
	}
	store, err := open(stateDir, request.Workspace)
	if err != nil {
		return err
	}
	defer store.Close()
	err = act(store, request.Workspace)
	fault.Tell(r.Warn, store.Notes...)
	return err
}

// withPaths is with for a method that takes paths, which it makes absolute.
func (r Review) withPaths(onlyLooks bool, paths []string, act func(store *changes.Store, workspace string, paths []string) error) error {
	if slices.Contains(paths, "") { // an unset variable must not mean everything
		return fault.New("an empty path names no change", "give a path from cordon diff --stat, or none for all")
	}
	return r.with(onlyLooks, func(store *changes.Store, workspace string) error {
		absolute := make([]string, len(paths))
		for i, path := range paths {
			if !filepath.IsAbs(path) {
				path = filepath.Join(workspace, path)
			} else if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
				path = filepath.Join(parent, filepath.Base(path))
			}
			absolute[i] = filepath.Clean(path)
		}
		return act(store, workspace, absolute)
	})
}

func (r Review) list(onlyLooks bool, paths []string, find func(*changes.Store, []string) ([]changes.Change, error)) (list []Change, err error) {
	err = r.withPaths(onlyLooks, paths, func(store *changes.Store, workspace string, paths []string) error {
		found, err := find(store, paths)
		list = relativeChanges(found, workspace)
		return err
	})
	return list, err
}

// Staged lists the staged changes.
func (r Review) Staged(paths ...string) ([]Change, error) {
	return r.list(true, paths, func(store *changes.Store, paths []string) ([]changes.Change, error) { return store.Staged(paths...) })
}

// Diff shows each staged change to visit, scrubbed of every stored secret. For a person, a binary patch holds no data.
func (r Review) Diff(forPerson bool, visit func(Difference) error, paths ...string) error {
	return r.withPaths(true, paths, func(store *changes.Store, workspace string, paths []string) error {
		repo := git.Enclosing(workspace)
		options := changes.DiffOptions{Paths: paths, Base: workspace, NewHash: repo.NewHash, ForPerson: forPerson, Secrets: r.secrets}
		if repo != nil { // git applies a patch from the top of the repository, wherever it is started
			options.Base = repo.Worktree
		}
		return store.Diff(options, func(d changes.Difference) error {
			return visit(Difference{
				Change: relativeChanges([]changes.Change{d.Change}, workspace)[0], Patch: d.Patch,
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
	return r.list(false, paths, func(store *changes.Store, paths []string) ([]changes.Change, error) {
		return store.Apply(changes.ApplyOptions{Paths: paths, Force: r.Force, Label: turn, Title: "cordon apply"})
	})
}

// Discard drops the staged changes.
func (r Review) Discard(paths ...string) error {
	return r.withPaths(false, paths, func(store *changes.Store, _ string, paths []string) error { return store.Discard(paths...) })
}

// Undo takes back the last turns.
func (r Review) Undo(turns int, paths ...string) ([]Change, error) {
	if turns < 1 {
		return nil, fault.New("there must be at least one turn to undo", "give a number from the first column of cordon history")
	}
	return r.list(false, paths, func(store *changes.Store, paths []string) ([]changes.Change, error) {
		return store.Undo(changes.UndoOptions{Turns: turns, Paths: paths, Force: r.Force})
	})
}

// Redo takes back the last Undo.
func (r Review) Redo() ([]Change, error) {
	return r.list(false, nil, func(store *changes.Store, _ []string) ([]changes.Change, error) { return store.Redo(r.Force) })
}

// History lists the turns that can be undone, newest first.
func (r Review) History() (history []Turn, err error) {
	err = r.with(true, func(store *changes.Store, workspace string) error {
		turns, err := store.History()
		for _, turn := range turns {
			history = append(history, Turn{turn.Label, turn.Time, turn.Titles, relativeChanges(turn.Changes, workspace)})
		}
		return err
	})
	return history, err
}

func relativeChanges(found []changes.Change, workspace string) []Change {
	return publicChanges(supervisor.RelativeChanges(found, workspace))
}
