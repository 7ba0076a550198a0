package tracked

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// By the time that a checkout fails, git has changed ordinary files. A script that goes on with "commit -a"
// would commit half of another branch, so none of those files can be staged until it has been restored.

// leftover is such a file.
type leftover struct {
	// entry is what the index has for it. It is zero for a file that the checkout has added.
	entry git.IndexEntry
	// left is the file as git left it, and edited says that the sandbox has changed it since.
	left   fsat.Identity
	edited bool
}

const (
	// commitMessage is written before each commit. "commit -a" renames index.lock only afterwards.
	commitMessage = "COMMIT_EDITMSG"
	// stashIndex starts the name of the index from which git stash makes its commit.
	stashIndex = "index.stash."
	// maxLeftovers bounds a repository's leftovers, and maxWritten the bytes of the paths that one checkout adds to them.
	maxLeftovers = 200_000
	maxWritten   = 32 << 20
)

func runsAny(command []string, subcommands ...string) bool {
	return slices.ContainsFunc(command, func(word string) bool { return slices.Contains(subcommands, word) })
}

// stages reports whether a git command copies files to the index.
func stages(command []string) bool {
	return runsAny(command, "add", "stage", "commit", "update-index", "mv")
}

// checksOut reports whether a git command writes files from the index or a commit.
func checksOut(command []string) bool {
	return runsAny(command, "checkout", "switch", "restore", "reset", "merge", "rebase", "cherry-pick", "revert",
		"stash", "am", "apply", "read-tree", "checkout-index", "sparse-checkout")
}

// noteOrdinary comes before a change to a path that is not protected.
func (g *Gate) noteOrdinary(change *writes.Change, t target) {
	if left := t.repo.leftovers[t.name]; left != nil {
		if left.isRestored(t) {
			delete(t.repo.leftovers, t.name)
		}
		left.edited = true
	}
	// Git writes no file in place.
	isGits := change.Op == writes.Unlink || change.Op == writes.Symlink || change.Op == writes.Create && change.Flags&unix.O_EXCL != 0
	if lock := g.locks[t.repo]; lock != nil && isGits && lock.size < maxWritten {
		lock.written[t.name] = true
		lock.size += len(t.path)
	}
}

// isRestored reports whether the file is what the index has, or the user has replaced it.
func (l *leftover) isRestored(t target) bool {
	now, _ := fsat.Host.Stat(t.path)
	switch {
	case !now.Exists() || now.IsDir():
		return l.entry == git.IndexEntry{}
	case !l.edited && now.Identity != l.left:
		return true
	case l.entry == git.IndexEntry{}:
		return false
	}
	_, versions := t.onDisk()
	return isOneOf(l.entry, versions)
}

// noteLeftovers follows a git that has let go of the index. failed says that the index lacks what it has written.
func (g *Gate) noteLeftovers(repo *repository, lock *indexHold, failed bool) {
	if !checksOut(lock.command) {
		clear(lock.written) // by a hook, or by another process
	}
	for name := range lock.written {
		delete(repo.leftovers, name)
		if failed && len(repo.leftovers) < maxLeftovers {
			now, _ := fsat.Host.Stat(path.Join(repo.Worktree, name))
			repo.leftovers[name] = &leftover{left: now.Identity}
		}
	}
	if len(repo.leftovers) > 0 {
		entries := repo.leftoverEntries("index")
		for name, left := range repo.leftovers {
			left.entry = entries[name]
		}
	}
	g.hasLeftovers.Store(slices.ContainsFunc(g.list, func(r *repository) bool { return len(r.leftovers) > 0 }))
}

// checkCommit judges the change in a git directory that comes last before git commit or git stash makes a commit.
func (g *Gate) checkCommit(change *writes.Change) *writes.Refusal {
	for _, repo := range g.list {
		switch {
		case len(repo.leftovers) == 0 || repo.Dir != path.Dir(change.Path):
		case change.Name == commitMessage && repo.isLocked() && stages(change.Caller.Command()):
			return repo.vetLeftovers(indexLock)
		case change.Op == writes.Rename && strings.HasPrefix(change.Name, stashIndex):
			return repo.vetLeftovers(change.From.Name)
		}
	}
	return nil
}

// vetLeftovers refuses a new index in which the entry of a leftover changes.
func (r *repository) vetLeftovers(index string) *writes.Refusal {
	if len(r.leftovers) == 0 {
		return nil
	}
	before, after := r.leftoverEntries("index"), r.leftoverEntries(index)
	for _, name := range slices.Sorted(maps.Keys(r.leftovers)) {
		left, t := r.leftovers[name], target{repo: r, name: name, path: path.Join(r.Worktree, name)}
		left.entry = before[name]
		switch {
		case before[name] == after[name]:
		case left.isRestored(t):
			delete(r.leftovers, name)
		case left.entry == git.IndexEntry{}:
			return &writes.Refusal{Path: t.path, Rule: "a checkout that failed has added it; remove it first"}
		default:
			return &writes.Refusal{Path: t.path, Rule: "a checkout that failed has changed it; git restore takes that back"}
		}
	}
	return nil
}

func (r *repository) leftoverEntries(index string) map[string]git.IndexEntry {
	entries := map[string]git.IndexEntry{}
	for entry := range r.opened.Entries(index) {
		if r.leftovers[entry.Path] != nil {
			entries[entry.Path] = entry
		}
	}
	return entries
}
