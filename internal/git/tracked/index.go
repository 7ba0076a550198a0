package tracked

import (
	"cmp"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// indexHold is what a git has done since it made index.lock.
type indexHold struct {
	command []string
	// written are the ordinary files that have been removed or made meanwhile, and size counts their paths' bytes.
	written map[string]bool
	size    int
	// installing says that git has asked for its index to be installed, and refused that it was refused a protected path.
	installing, refused bool
}

func (g *Gate) lockedBy(lock string) *repository {
	if i := slices.IndexFunc(g.list, func(r *repository) bool { return r.lockPath() == lock }); i >= 0 {
		return g.list[i]
	}
	return nil
}

// checkLock settles the held changes when git lets go of the index.
// git apply without --index takes no such lock, so it cannot change a protected file.
func (g *Gate) checkLock(change *writes.Change) *writes.Refusal {
	repo := g.lockedBy(cmp.Or(change.From.Path, change.Path))
	if repo == nil || change.Op != writes.Create && change.Op != writes.Rename && change.Op != writes.Unlink {
		return nil
	}
	defer repo.history().Release()
	changes := g.take(func(h *held) bool { return h.repo == repo })
	defer closeAll(changes)
	if change.Op == writes.Create || g.locks[repo] == nil {
		g.settleEarly(repo, false)
		g.locks[repo] = &indexHold{command: change.Caller.Command(), written: map[string]bool{}}
		g.locking.Store(true)
	}
	switch lock := g.locks[repo]; {
	case change.Op == writes.Create:
	case change.Op == writes.Rename && change.Path == repo.Dir+"/index":
		lock.installing = true
		refusal := g.settleWithIndex(repo, change, changes)
		if refusal != nil {
			g.release(repo, false)
		}
		return refusal
	case change.Op == writes.Unlink && !lock.installing && len(g.unsaved)+len(g.abandoned) < maxHeld:
		g.release(repo, g.settleWithoutIndex(change.Caller.Command(), changes) && !lock.refused)
	default:
		g.release(repo, false)
	}
	return nil
}

// release ends a hold on the index. Unless git has succeeded, the protected files go back to what they were.
func (g *Gate) release(repo *repository, succeeded bool) {
	g.settleEarly(repo, succeeded)
	if lock := g.locks[repo]; lock != nil {
		g.noteLeftovers(repo, lock, !succeeded)
	}
	delete(g.locks, repo)
	g.locking.Store(len(g.locks) > 0)
}

// Before implements writes.Recorder.
func (*Gate) Before(*writes.Change) error { return nil }

// After keeps a checkout once its index is installed. If that fails, git removes its lock next.
func (g *Gate) After(change *writes.Change, made bool) {
	if !made || change.From.Name != indexLock || change.Op != writes.Rename {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if repo := g.lockedBy(change.From.Path); repo != nil {
		g.release(repo, true)
	}
}

func (g *Gate) settleWithIndex(repo *repository, change *writes.Change, changes []*held) (refusal *writes.Refusal) {
	if len(repo.leftovers) > 0 && stages(change.Caller.Command()) {
		refusal = repo.vetLeftovers(indexLock)
	}
	if refusal == nil {
		refusal = g.vetIndex(repo)
	}
	if refusal == nil && len(changes) > 0 {
		refusal = g.gitGate.VetIndex(change)
	}
	if refusal == nil {
		refusal = g.apply(changes)
	}
	if refusal == nil {
		repo.patchIndex(g.stats)
	}
	return refusal
}

// settleWithoutIndex is for a git that only drops its lock. That is how git restore --source ends; any other has failed.
func (g *Gate) settleWithoutIndex(command []string, changes []*held) (applied bool) {
	isNew := func(h *held) bool { return h.mode != objects.Absent && !h.old.Exists() }
	switch i := slices.IndexFunc(changes, isNew); {
	case runsAny(command, "restore"):
		refusal := g.apply(changes)
		if refusal != nil {
			g.unsaved = append(g.unsaved, refusal)
		}
		return refusal == nil
	case i >= 0 && runsAny(command, "apply", "am"):
		// These look for a new file by its name as soon as they have written it.
		g.abandoned = append(g.abandoned, changes[i].refusal(notByPatch))
	}
	return false
}

// take removes some of the held changes. It returns them with each folder after what it holds.
func (g *Gate) take(wanted func(*held) bool) (changes []*held) {
	for path, h := range g.held {
		if wanted(h) {
			changes = append(changes, h)
			delete(g.held, path)
		}
	}
	slices.SortFunc(changes, func(a, b *held) int { return cmp.Compare(b.path, a.path) })
	return changes
}

// vetIndex refuses an index in which the entry of a refused path changes, to something that the file is not.
// Git carries on when it cannot replace a file, and the next "commit -a" would then undo the change.
func (g *Gate) vetIndex(repo *repository) *writes.Refusal {
	if len(g.refused) == 0 {
		return nil
	}
	before, after := g.refusedEntries(repo, "index"), g.refusedEntries(repo, indexLock)
	for hostPath, refusal := range g.refused {
		if slices.Equal(before[hostPath], after[hostPath]) {
			continue
		}
		entries := after[hostPath]
		// What a hidden file holds must not decide the answer.
		if !g.plan.IsHidden(hostPath) {
			_, versions := target{repo: repo, path: hostPath}.onDisk()
			if len(entries) == 1 && isOneOf(entries[0], versions) || len(entries) == 0 && slices.Contains(versions, objects.Version{}) {
				continue
			}
		}
		return cmp.Or(refusal, &writes.Refusal{Path: hostPath})
	}
	return nil
}

func (g *Gate) refusedEntries(repo *repository, index string) map[string][]git.IndexEntry {
	entries := map[string][]git.IndexEntry{}
	for entry := range repo.opened.Entries(index) {
		const maxStages = 4
		hostPath := path.Join(repo.Worktree, entry.Path)
		if _, isRefused := g.refused[hostPath]; isRefused && len(entries[hostPath]) < maxStages {
			entries[hostPath] = append(entries[hostPath], entry)
		}
	}
	return entries
}

func isOneOf(entry git.IndexEntry, versions []objects.Version) bool {
	return entry.Stage == 0 && slices.ContainsFunc(versions, func(v objects.Version) bool {
		return uint32(v.Mode) == entry.Mode && v.ID.String() == entry.Object
	})
}
