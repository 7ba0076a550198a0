// Package tracked lets git check out protected files, such as .envrc and .vscode/settings.json, under --git commit.
// Such a file may get the contents and mode, or the absence, that it has in a commit which existed at launch.
//
// Git locks the index, removes each old file, writes the new one, and renames index.lock. The Gate holds those changes
// back: git writes to memory, and the old file stays. When git renames index.lock, the Gate checks them all, and then
// either makes them all or refuses the index. So a git that fails leaves the protected files as they were.
//
// It runs on the host. It trusts the plan, and the refs as they were before the sandbox first changed a git directory.
// That the caller is git, and what the index says, only serve to keep honest programs from harm.
package tracked

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// Repositories are those in which one sandbox may commit. All its commands share them,
// so that what one commits is not taken for the user's by the next.
type Repositories struct {
	plan *plan.Plan
	// gitGate has the last word on an index.
	gitGate *git.Gate
	list    []*repository
	// hasLeftovers is set while a repository may have some.
	hasLeftovers atomic.Bool
	// gitDirs are the outermost git directories.
	gitDirs []string
	// mu guards the repositories' histories, installed files and leftovers, and all their Gates.
	mu sync.Mutex
}

type repository struct {
	git.Directory
	// history reads the refs on first use, and sets the two fields after it.
	history func() *objects.History
	opened  *git.Repo
	objects objects.Repository
	// installed has the last version that a Gate gave each path.
	installed map[string]objects.Version
	// leftovers are what failed checkouts have done to ordinary files, by their paths in the working tree.
	leftovers map[string]*leftover
}

// New opens and reads nothing.
func New(p *plan.Plan, gitGate *git.Gate) *Repositories {
	all := &Repositories{plan: p, gitGate: gitGate}
	for _, dir := range p.Git.Dirs {
		if dir.Worktree == "" {
			continue
		}
		r := &repository{Directory: dir, installed: map[string]objects.Version{}, leftovers: map[string]*leftover{}}
		r.history = sync.OnceValue(r.snapshot)
		all.list = append(all.list, r)
		if !all.isInGitDir(dir.Common) {
			all.gitDirs = append(all.gitDirs, dir.Common)
		}
	}
	return all
}

func (r *repository) snapshot() *objects.History {
	r.opened = r.Open()
	r.objects = objects.Repository{Dir: r.Dir, Common: r.Common, NewHash: r.opened.NewHash}
	return objects.Snapshot(r.objects)
}

func (all *Repositories) isInGitDir(path string) bool {
	return slices.ContainsFunc(all.gitDirs, func(dir string) bool { return fsat.Within(path, dir) })
}

// snapshotBefore reads the refs that a change could alter, unless they have been read.
func (all *Repositories) snapshotBefore(change *writes.Change) {
	moves := change.Op == writes.Rename || change.Op == writes.Exchange
	for _, path := range [...]string{change.Path, change.From.Path} {
		touches := func(dir string) bool { return fsat.Within(path, dir) || moves && fsat.Within(dir, path) }
		if path == "" || !slices.ContainsFunc(all.gitDirs, touches) {
			continue
		}
		for _, r := range all.list {
			if touches(r.Common) {
				r.history()
			}
		}
	}
}

// holding returns the innermost repository with a path in its working tree, and the path relative to that.
func (all *Repositories) holding(path string) (holder *repository, name string) {
	for _, r := range all.list {
		rest, isBelow := strings.CutPrefix(path, strings.TrimSuffix(r.Worktree, "/")+"/")
		if isBelow && (holder == nil || len(rest) < len(name)) {
			holder, name = r, rest
		}
	}
	return holder, name
}

const indexLock = "index.lock"

func (r *repository) lockPath() string { return r.Dir + "/" + indexLock }

func (r *repository) isLocked() bool {
	lock, _ := fsat.Host.Stat(r.lockPath())
	return lock.Exists()
}
