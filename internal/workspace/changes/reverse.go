package changes

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"
)

// reversal is the steps from what the host holds now to the first versions of some spans.
type reversal struct {
	found []staged
	// spans holds those that were chosen, by path.
	spans map[string]span
	// passed holds the spans of the folders that only lead to chosen paths.
	passed map[string]span
}

// reverse plans the way back for the spans that named holds.
func (s *Store) reverse(spans []span, named selection) (*reversal, error) {
	r := &reversal{spans: map[string]span{}, passed: map[string]span{}}
	needed := map[string]bool{} // the folders that something comes back into
	for _, sp := range spans {
		full := sp.full()
		if named.take(full, sp.touched) {
			r.spans[full] = sp
			if sp.before.exists() {
				addParents(needed, full)
			}
		} else if named.above[full] {
			r.passed[full] = sp
		}
	}
	host := hostCursor()
	defer host.close()
	folders := map[string]bool{} // for each path so far, whether it will be a folder
	for _, sp := range spans {
		full := sp.full()
		_, chosen := r.spans[full]
		if !chosen && !named.above[full] {
			continue
		}
		dir, name, err := host.at(sp.step)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", full, err)
		}
		now, err := lstat(dir, name)
		stays := !chosen && (now.isDir() || !needed[full]) || chosen && r.keepsObject(sp, folders)
		if err == nil && stays && !now.isDir() {
			continue
		}
		if err == nil {
			now, err = describe(dir, name)
		}
		c := staged{step: step{root: sp.root, path: sp.path, before: now, after: now}}
		switch {
		case err != nil:
		case !stays:
			c, err = s.stepBack(sp, now, folders)
		case !chosen:
			c.after.modified = time.Now().UnixNano()
		}
		r.found, folders[full] = append(r.found, c), c.after.isDir()
		if err == nil && now.isDir() && !c.after.isDir() {
			err = r.removeHostsFiles(location{dir, name}, c.step)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", full, err)
		}
	}
	sortByPath(r.found)
	return r, chooseInPlace(r.found, func(c staged) bool {
		// A version with several links is the host's own inode, which its other names still lead to.
		return c.after.links < 2 && (r.spans[c.full()].inPlace || c.before.sameContents(c.after))
	})
}

// stepBack returns the step from now, which the host holds, to the span's first version.
func (s *Store) stepBack(sp span, now file, folders map[string]bool) (staged, error) {
	c := staged{step: step{root: sp.root, path: sp.path, before: now, after: sp.before}}
	switch {
	case sp.path != "." && sp.before.exists() && !folders[path.Dir(sp.full())]:
		// The host put it in a folder that one turn made, and a later turn came upon it.
		c.after, c.conflict = file{}, true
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
	if !c.after.hasBlob() || !c.replaces() {
		return c, nil
	}
	// The history has the file itself. Another hard link, or a descriptor, may have changed it since.
	kept, err := lstat(s.dir, sp.blob)
	switch {
	case err != nil:
	case !kept.exists():
		err = s.damaged(path.Dir(path.Dir(sp.blob)), errors.New("the earlier version is missing"))
	case kept.links > 1 || kept.size != c.after.size || kept.modified != c.after.modified:
		c.after, err = describe(s.dir, sp.blob)
	}
	return c, err
}

// removeHostsFiles adds what the host has put in a folder that goes.
func (r *reversal) removeHostsFiles(at location, folder step) error {
	hasSpan := func(name string) bool {
		_, known := r.spans[path.Join(folder.full(), name)]
		return known
	}
	return removals(at.dir, at.name, folder, hasSpan, func(st step) error {
		r.found = append(r.found, staged{step: st, conflict: true})
		return nil
	})
}

func (r *reversal) blob(st step) string { return r.spans[st.full()].blob }

func (r *reversal) hasConflict() bool {
	return slices.ContainsFunc(r.found, func(c staged) bool { return c.conflict && !c.before.same(c.after) })
}

// commitReversal carries out t, which has r's steps. With take, the blobs themselves go to the host.
// Otherwise it gets copies: a record that stays must not share a file with the host, which may write it in place.
func (s *Store) commitReversal(t *transaction, r *reversal, take bool) error {
	copier := s.newCopier()
	return s.commit(t, func(i int, name string) error {
		st := t.steps[i]
		from := location{s.dir, r.blob(st)}
		if (take || st.inPlace) && link(from, location{s.dir, name}) {
			return setMetadata(s.dir, name, st.after)
		}
		return copier.copy("", from, name, st.after)
	})
}
