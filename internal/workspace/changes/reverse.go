package changes

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// reversal is the steps from what the host holds now to the first versions of some spans.
type reversal struct {
	found []staged
	// spans holds those that were chosen, by path.
	spans map[string]span
	// passed holds the spans of the folders that only lead to chosen paths.
	passed map[string]span
	// missingRoots are the roots that are gone from the host. Their spans are left out.
	missingRoots []string
	// sources opens the host's files that have the contents of a first version.
	sources *cursor
}

// reverse plans the way back for the spans that named holds.
func (s *Store) reverse(spans []span, named selection) (*reversal, error) {
	r := &reversal{spans: map[string]span{}, passed: map[string]span{}, sources: hostCursor()}
	defer r.sources.close()
	needed := map[string]bool{} // the folders that something comes back into
	var relevant []span
	for _, sp := range spans {
		full := sp.full()
		chosen := named.take(full, sp.touched)
		switch {
		case !chosen && !named.above[full], r.lacksRoot(sp):
			continue
		case !chosen:
			r.passed[full] = sp
		default:
			r.spans[full] = sp
			if sp.before.exists() {
				addParents(needed, full)
			}
		}
		relevant = append(relevant, sp)
	}
	host := hostCursor()
	defer host.close()
	folders := map[string]bool{} // for each path so far, whether it will be a folder
	for _, sp := range relevant {
		dir, name, err := host.at(sp.step)
		if err == nil {
			err = s.reverseSpan(r, sp, location{dir, name}, needed[sp.full()], folders)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", sp.full(), err)
		}
	}
	sortByPath(r.found)
	moving := r.movingFiles()
	err := chooseInPlace(r.found, func(c staged) bool {
		// A version with several links is the host's own inode, which its other names still lead to.
		keepsInode := (c.after.links < 2 || c.copies) && !c.relinks && !moving[c.full()]
		return keepsInode && (r.spans[c.full()].inPlace || c.before.sameContents(c.after))
	})
	r.planMoves()
	return r, err
}

// lacksRoot must see a root's own span before the others in it.
func (r *reversal) lacksRoot(sp span) bool {
	if sp.path == "." {
		if info, _ := fsat.Host.Stat(sp.root); !info.IsDir() {
			r.missingRoots = append(r.missingRoots, sp.root)
		}
	}
	return slices.Contains(r.missingRoots, sp.root)
}

// reverseSpan adds the steps for one span. needed says that something comes back below it.
func (s *Store) reverseSpan(r *reversal, sp span, at location, needed bool, folders map[string]bool) error {
	now, err := describeAnySize(at.dir, at.name)
	if err != nil {
		return err
	}
	full := sp.full()
	_, chosen := r.spans[full]
	isObject := r.isLastingObject(full, folders)
	c := staged{step: step{root: sp.root, path: sp.path, before: now, after: now}}
	switch {
	case !chosen && now.isDir():
		c.after.modified = time.Now().UnixNano()
	case !chosen && !needed, isObject && !now.exists() && !sp.before.exists():
		return nil
	case isObject && now.exists() && (!sp.before.exists() || sp.kept):
		c.kept = true
	default:
		if c, err = s.stepBack(r, sp, now, folders); err != nil {
			return err
		}
		c.conflict = c.conflict && (!isObject || now.exists()) // what git has pruned just comes back
		c.conflict = c.conflict && (c.after.exists() || !isToolCache(sp.path))
	}
	r.found, folders[full] = append(r.found, c), c.after.isDir()
	if now.isDir() && !c.after.isDir() {
		return r.removeHostsFiles(at, c.step)
	}
	return nil
}

// stepBack returns the step from now, which the host holds, to the span's first version.
func (s *Store) stepBack(r *reversal, sp span, now file, folders map[string]bool) (staged, error) {
	c := staged{step: step{root: sp.root, path: sp.path, before: now, after: sp.before}}
	switch {
	case sp.path != "." && sp.before.exists() && !folders[path.Dir(sp.full())]:
		// The host put it in a folder that one turn made, and a later turn came upon it.
		c.after, c.conflict = file{}, true
		sp.interleaved = sp.interleaved || isUsersWork(sp.step) && !sp.before.isDir() // also if that turn has removed it
		r.spans[sp.full()] = sp
	case now.isDir() && sp.before.isDir() && sp.after.isDir():
		// What the host did to a folder that the turns only passed through stays.
		if sp.before.same(sp.after) {
			c.after.mode, c.after.attrs = now.mode, now.attrs
		}
		if now.modified != sp.after.modified {
			c.after.modified = now.modified
		}
		c.conflict = !now.same(sp.after)
	default:
		c.conflict = sp.interleaved || !now.same(sp.after)
	}
	if !c.after.hasBlob() || !c.replaces() && !c.after.isUnhashed() && !sp.relinks {
		return c, nil
	}
	old, exact, err := s.describeOld(r.sources, sp.old, c.after)
	switch {
	case err != nil:
		return c, err
	case old.exists():
		c.after, c.copies = old, !exact
		c.relinks = sp.relinks && now.identical(old) && now.id != old.id
	case !c.replaces():
	case sp.old.borrowed:
		s.Notes = append(s.Notes, lostError(sp.step))
		c.after = now
	default:
		return c, s.damaged(path.Dir(path.Dir(sp.old.blob)), errors.New("the earlier version is missing"))
	}
	return c, nil
}

// removeHostsFiles adds what the host has put in a folder that goes.
func (r *reversal) removeHostsFiles(at location, folder step) error {
	hasSpan := func(name string) bool {
		_, known := r.spans[path.Join(folder.full(), name)]
		return known
	}
	return removals(at.dir, at.name, folder, hasSpan, func(st step) error {
		r.found = append(r.found, staged{step: st, conflict: !r.isDepartingObject(st.full()) && !isToolCache(st.path)})
		return nil
	})
}

// toolCaches are what programs leave beside the files that they have only read. Removing one is no conflict.
var toolCaches = []string{"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}

func isToolCache(relative string) bool {
	return slices.ContainsFunc(strings.Split(relative, "/"), func(name string) bool { return slices.Contains(toolCaches, name) })
}

// isUsersWork reports whether a file that the host has made at a path is worth a turn or a conflict.
func isUsersWork(at step) bool { return !isToolCache(at.path) && !isInGitDir(at) }

func (r *reversal) old(st step) oldFile { return r.spans[st.full()].old }

// conflicts returns the paths at which going back would put a version of the host's out of reach.
func (r *reversal) conflicts() (paths []string) {
	for _, c := range r.found {
		if c.conflict && (!c.before.same(c.after) || r.spans[c.full()].interleaved) {
			paths = append(paths, c.full())
		}
	}
	return paths
}

// check refuses what only force may do. verb is "undo" or "redo", and since is when the host's changes began to count.
func (s *Store) check(r *reversal, force bool, verb, since string) error {
	if force {
		for _, root := range r.missingRoots {
			s.Notes = append(s.Notes, errors.New("left out the changes in "+root+", which is gone"))
		}
		return nil
	}
	if len(r.missingRoots) > 0 {
		cause := "conflict, so nothing was changed: " + listPaths(r.missingRoots) + " is gone from the host"
		return fault.WithKind(fault.New(cause, "put it back; or cordon "+verb+" --force leaves it out"), fault.Conflict)
	}
	fix := "cordon " + verb + " --force overwrites them, and can itself be undone"
	return cmp.Or(refuseConflicts(r.conflicts(), since, fix), refuseHeld(r.found, verb))
}

// commitReversal carries out t, which has r's steps. With take, the blobs themselves go to the host.
// Otherwise it gets copies: a record that stays must not share a file with the host, which may write it in place.
func (s *Store) commitReversal(t *transaction, r *reversal, take bool) error {
	for i, st := range t.steps {
		if st.movedTo != "" {
			t.drops = append(t.drops, blob(oldDir, i))
		}
	}
	copier := s.newCopier()
	defer r.sources.close()
	return s.commit(t, func(i int, name string) error {
		st, old := t.steps[i], r.old(t.steps[i])
		from, err := s.locate(r.sources, old)
		if err != nil {
			return err
		}
		if !r.found[i].copies && (take || st.inPlace || old.blob == "") && link(from, location{s.dir, name}) {
			return setMetadata(s.dir, name, st.after)
		}
		return copier.copy("", from, name, st.after)
	})
}
