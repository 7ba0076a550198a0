package tracked

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

const (
	// maxFile bounds a protected file that is checked out, and maxHeld the paths of the checkouts that are under way.
	maxFile = 16 << 20
	maxHeld = 2000
	// These bound the refused and the installed paths that are remembered.
	maxRefused = 10_000
	maxStats   = 10_000
)

// Why a change is refused.
const (
	newContents = "it is protected, and no commit that existed at launch gives it these contents"
	notAbsent   = "it is protected, and every commit that existed at launch has it"
	noFolder    = "it is protected, and no commit that existed at launch has such a folder"
	notByPatch  = "it is protected, and only a checkout can add it"
	usersOwn    = "it is protected, and is untracked or has changes that were not committed at launch"
	linkEscapes = "it is protected, and would be a link to a path that is not"
)

// Gate serves one command. It must be its first writes.Recorder too, to learn that an index is installed. Close must follow.
type Gate struct {
	*Repositories
	recorders writes.Recorders
	// used is set before the first of the maps below is filled.
	used atomic.Bool
	// held are the changes that wait for an index, and refused says why others were not made. Both are by host path.
	held    map[string]*held
	refused map[string]*writes.Refusal
	// locks are the indexes that the command has locked, and locking says that there are any.
	locks   map[*repository]*indexHold
	locking atomic.Bool
	// stats are those of the installed files.
	stats map[string]statPair
	// reversals are for the changes that have been made, until git has succeeded.
	reversals []*reversal
	// unsaved and abandoned are for Close.
	unsaved, abandoned []*writes.Refusal
}

// target is a protected path in a working tree.
type target struct {
	repo *repository
	// path is the host's, root the writable root that holds it, and name is relative to the working tree.
	path, root, name string
	plan.Checkout
}

// refusal offers the whole protected path. A file below it would be a mount point, which git cannot remove.
func (t target) refusal(rule string) *writes.Refusal {
	return &writes.Refusal{Path: t.path, Rule: rule, Fix: profiles.Fix{{Name: string(profiles.Write), Value: t.Protected}}}
}

// NewGate returns a Gate that tells recorders of the changes which it makes.
func (all *Repositories) NewGate(recorders writes.Recorders) *Gate {
	return &Gate{
		Repositories: all, recorders: recorders, locks: map[*repository]*indexHold{},
		held: map[string]*held{}, refused: map[string]*writes.Refusal{}, stats: map[string]statPair{},
	}
}

// Check implements writes.Gate.
func (g *Gate) Check(change *writes.Change) writes.Decision {
	g.snapshotBefore(change)
	isLock := change.Name == indexLock || change.From.Name == indexLock
	switch {
	case change.Protected && !change.Git && !g.isInGitDir(change.Path):
		g.used.Store(true)
	case isLock, g.locking.Load(), g.hasLeftovers.Load():
	case !g.used.Load(), change.Op != writes.Rmdir:
		return writes.Decision{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch inGitDir := g.isInGitDir(change.Path); {
	case inGitDir && isLock:
		return writes.Decision{Refusal: g.checkLock(change)}
	case inGitDir:
		return writes.Decision{Refusal: g.checkCommit(change)}
	}
	t := target{path: change.Path, root: change.Root}
	t.repo, t.name = g.holding(change.Path)
	switch {
	case t.repo == nil, change.Git:
		return writes.Decision{}
	case change.Protected:
		return g.checkProtected(change, t)
	case change.Op == writes.Rmdir && g.holdsBelow(t.path) && isGit(change.Caller):
		return g.holdRmdir(change, t) // such as .github, which git expects to be empty by now
	}
	g.noteOrdinary(change, t)
	return writes.Decision{}
}

// Removed implements writes.Deferrer.
func (g *Gate) Removed(path string) bool {
	if !g.used.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held[path] != nil && g.held[path].mode == objects.Absent
}

func (g *Gate) holdsBelow(folder string) bool {
	for path := range g.held {
		if path != folder && fsat.Within(path, folder) {
			return true
		}
	}
	return false
}

// isGit is a hint, by which every other program is refused at once.
func isGit(caller writes.Caller) bool {
	name := path.Base(caller.Command()[0])
	return name == "git" || strings.HasPrefix(name, "git-")
}

func (g *Gate) checkProtected(change *writes.Change, t target) (decision writes.Decision) {
	t.Checkout = g.plan.DecideCheckout(t.path)
	isFolder := change.Op == writes.Mkdir || change.Op == writes.Rmdir
	isOpen := t.Protected != "" && !change.Hidden && (isFolder || !t.HoldsRules) &&
		!slices.ContainsFunc(strings.Split(t.name, "/"), func(name string) bool { return fsat.MayAlias(name, ".git") })
	// Without the lock no index follows, by which git could be told of a refusal.
	if isOpen && t.repo.isLocked() && isGit(change.Caller) {
		decision = g.checkCheckout(change, t)
	}
	if lock := g.locks[t.repo]; lock != nil && decision.Deferred == nil && change.Op != writes.Rmdir {
		lock.refused = true
	}
	switch {
	case decision.Deferred != nil:
		delete(g.refused, t.path)
	case !isFolder && len(g.refused) < maxRefused:
		g.refused[t.path] = decision.Refusal
	}
	return decision
}

func (g *Gate) checkCheckout(change *writes.Change, t target) writes.Decision {
	defer t.repo.history().Release()
	switch {
	case len(g.held)+len(g.reversals) >= maxHeld && g.held[t.path] == nil:
		return writes.Decision{Refusal: t.refusal(fmt.Sprintf("one checkout may change at most %d protected paths", maxHeld))}
	case change.Op == writes.Unlink && !change.Info.IsDir():
		return g.holdUnlink(change, t)
	case change.Op == writes.Rmdir:
		return g.holdRmdir(change, t)
	case change.Op == writes.Mkdir:
		return g.makeFolder(change, t)
	case change.Op == writes.Create && change.Flags&unix.O_EXCL != 0:
		return g.holdFile(change, t)
	case change.Op == writes.Symlink:
		return g.makeLink(change, t)
	}
	return writes.Decision{}
}

// Close drops the changes that still wait. It returns those that were not made although git reported
// success, and those that git gave up on because they were held back.
// The former end the run with 125. A refused git restore --source is one, since git cannot be made to fail there.
func (g *Gate) Close() (unsaved, abandoned []*writes.Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	closeAll(g.take(func(*held) bool { return true }))
	for _, repo := range g.list {
		if g.locks[repo] != nil || slices.ContainsFunc(g.reversals, func(r *reversal) bool { return r.repo == repo }) {
			g.release(repo, false)
			repo.history().Release()
		}
	}
	return g.unsaved, g.abandoned
}
