package changes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
)

// A record keeps no blob for a file that was only renamed, or of which only the metadata changed, and lists nothing
// of what a renamed folder holds. It says where they went. An undo looks for them there: in the first later record
// that has changed that path, or else on the host.

// oldFile is where the contents of a version are: in a blob, or else on the host. The zero oldFile is nowhere.
type oldFile struct {
	blob string
	host step
	// borrowed says that the file stands for another version too, and has that one's metadata.
	borrowed bool
}

func (s *Store) locate(host *cursor, old oldFile) (location, error) {
	switch {
	case old.blob != "":
		return location{s.dir, old.blob}, nil
	case old.host.root == "":
		return location{dir: noDir}, nil
	}
	dir, name, err := host.at(old.host)
	if fsat.Absent(err) {
		return location{dir: noDir}, nil
	}
	return location{dir, name}, err
}

// describeOld returns the version that can be brought back for the one that was recorded, or none if it is gone.
// exact says that the file has that version's metadata too.
func (s *Store) describeOld(host *cursor, old oldFile, recorded file) (version file, exact bool, err error) {
	at, err := s.locate(host, old)
	if err != nil {
		return file{}, false, err
	}
	found, err := lstat(at.dir, at.name)
	switch {
	case err != nil || !found.hasBlob():
		return file{}, false, err
	case found.id == recorded.id && found.changed == recorded.changed && !recorded.isUnhashed():
		return recorded, true, nil
	case old.borrowed:
	case !found.isRegular(), found.links == 1 && found.size == recorded.size && found.modified == recorded.modified:
		recorded.id = found.id
		err = recorded.hash(at)
		return recorded, true, err
	}
	// The history has the file itself. Another hard link, or a descriptor, may have changed it since.
	found, err = describeAnySize(at.dir, at.name)
	if err != nil || !old.borrowed || found.kind() != recorded.kind() {
		return found, true, err
	}
	version = found
	version.mode, version.attrs, version.uid, version.gid = recorded.mode, recorded.attrs, recorded.uid, recorded.gid
	if found.size == recorded.size && (recorded.isUnhashed() || found.digest == recorded.digest) {
		version.modified = recorded.modified
	}
	return version, version.identical(found) && version.uid == found.uid && version.gid == found.gid, nil
}

func lostError(st step) error {
	if st.movedTo == st.full() {
		return fmt.Errorf("cannot bring back %s: its contents were not changed, and it has been removed since", st.full())
	}
	return fmt.Errorf("cannot bring back %s: it was renamed to %s, which has been removed since", st.full(), st.movedTo)
}

// pastTree is the roots as they were before some of the newest records.
type pastTree struct {
	store *Store
	host  *cursor
	// folders holds, by folder and name, the entries that those records have changed.
	folders map[string]map[string]pastEntry
}

type pastEntry struct {
	file
	old oldFile
}

// followMoves gives the records, which are the newest, a step for each entry of a renamed folder, and finds the contents
// of what has moved. Where named holds only one end of a move, the step gets a blob: those are returned.
func (s *Store) followMoves(records []loadedRecord, named selection) (added []string, err error) {
	first := slices.IndexFunc(records, func(r loadedRecord) bool {
		return slices.ContainsFunc(r.steps, func(st step) bool { return st.movedTo != "" })
	})
	if first < 0 {
		return nil, nil
	}
	past := pastTree{s, hostCursor(), map[string]map[string]pastEntry{}}
	defer past.host.close()
	for n, r := range slices.Backward(records[first:]) {
		if err := past.expand(r.transaction); err != nil {
			return added, err
		}
		overlapping := r.savedMeanwhile(records[:first+n])
		for i, st := range r.steps {
			if st.movedTo == "" {
				continue
			}
			r.moved[i] = past.find(st.root, st.movedTo)
			if other, found := overlapping[i]; found {
				r.moved[i] = other.old
			}
			if named.take(st.full(), false) == named.take(st.movedTo, false) {
				continue
			}
			added = append(added, blob(r.name+"/old", i))
			if err := past.giveBlob(&r.steps[i], r.moved[i], blob(r.name+"/old", i)); err != nil {
				return added, fmt.Errorf("nothing was changed: %s: %w", st.full(), err)
			}
		}
		past.goBefore(r)
	}
	return added, nil
}

// savedMeanwhile returns, for r's steps that have no blob, the first version of their file that another run saved
// while r's was under way. What lay there at r's end has that run's changes. earlier are the records before r.
func (r loadedRecord) savedMeanwhile(earlier []loadedRecord) map[int]span {
	saved, byTarget := map[int]span{}, map[string]int{}
	began := r.transaction.time
	for i, st := range r.steps {
		if st.movedTo != "" && st.since != 0 {
			byTarget[st.movedTo], began = i, min(began, st.since)
		}
	}
	for _, other := range earlier {
		if other.transaction.time < began {
			continue
		}
		for j, st := range other.steps {
			st.since = cmp.Or(st.since, other.transaction.time)
			i, found := byTarget[st.full()]
			if !found || !st.keepsOld() || st.movedTo != "" || !r.steps[i].encloses(st.since, r.transaction.time) {
				continue
			}
			if first, has := saved[i]; !has || st.since < first.since {
				saved[i] = span{step: st, old: oldFile{blob: other.oldFile(j).blob, borrowed: true}}
			}
		}
	}
	return saved
}

func (p pastTree) goBefore(r loadedRecord) {
	for i, st := range r.steps {
		if !st.touches() && !st.before.isDir() {
			continue
		}
		folder := path.Dir(st.full())
		if p.folders[folder] == nil {
			p.folders[folder] = map[string]pastEntry{}
		}
		p.folders[folder][path.Base(st.full())] = pastEntry{st.before, r.oldFile(i)}
	}
}

func (p pastTree) find(root, full string) oldFile {
	old := oldFile{host: stepAt(root, full)}
	if entry, changed := p.folders[path.Dir(full)][path.Base(full)]; changed && entry.hasBlob() {
		old = entry.old
	} else if changed {
		old = oldFile{}
	}
	old.borrowed = true
	return old
}

// list returns the entries of a folder, and whether there is one.
func (p pastTree) list(root, full string) (entries map[string]file, found bool, err error) {
	entries = map[string]file{}
	at, err := p.store.locate(p.host, oldFile{host: stepAt(root, full)})
	if err != nil {
		return nil, false, err
	}
	now, err := lstat(at.dir, at.name)
	if err == nil && now.isDir() {
		err = at.dir.EachToRead(at.name, 0, func(sub fsat.Dir, e fsat.Entry) (err error) {
			if _, changed := p.folders[full][e.Name]; !changed {
				entries[e.Name], err = describeAnySize(sub, e.Name)
			}
			return err
		})
	}
	for name, entry := range p.folders[full] {
		entries[name] = entry.file
	}
	return entries, now.isDir() || p.folders[path.Dir(full)][path.Base(full)].isDir(), err
}

// expand gives t, the next record back, the steps for what its renamed folders hold.
func (p pastTree) expand(t *transaction) error {
	steps := newStepIndex(t)
	// What the run itself recorded, at either end, did not simply move with its folder.
	hadBefore, hasAfter := map[string]bool{}, map[string]bool{}
	var folders []int
	for i, st := range t.steps {
		hadBefore[st.full()], hasAfter[st.full()] = st.before.exists(), st.after.exists()
		if st.movedTo != "" && st.before.isDir() {
			folders = append(folders, i)
		}
	}
	for ; len(folders) > 0; folders = folders[1:] {
		folder := t.steps[folders[0]]
		t.steps[folders[0]].movedTo = ""
		entries, found, err := p.list(folder.root, folder.movedTo)
		if err != nil {
			return fmt.Errorf("%s: %w", folder.movedTo, err)
		}
		if !found {
			p.store.Notes = append(p.store.Notes, lostError(folder))
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			from, to := path.Join(folder.full(), name), path.Join(folder.movedTo, name)
			if !entries[name].exists() || hadBefore[from] || hasAfter[to] {
				continue
			}
			i, j := steps.at(folder.root, from), steps.at(folder.root, to)
			t.steps[i].before, t.steps[i].movedTo, t.steps[j].after = entries[name], to, entries[name]
			t.steps[i].since, t.steps[j].since = folder.since, cmp.Or(t.steps[j].since, folder.since)
			if entries[name].isDir() {
				folders = append(folders, i)
			}
		}
		if len(t.steps) > 2*maxSteps {
			return fmt.Errorf("the renamed folders hold more than %d paths", maxSteps)
		}
	}
	return nil
}

// stepIndex finds the steps of a transaction by their host paths.
type stepIndex struct {
	t      *transaction
	byPath map[string]int
}

func newStepIndex(t *transaction) stepIndex {
	index := stepIndex{t, make(map[string]int, len(t.steps))}
	for i, st := range t.steps {
		index.byPath[st.full()] = i
	}
	return index
}

// at adds the step if there is none.
func (x stepIndex) at(root, full string) int {
	i, found := x.byPath[full]
	if !found {
		i = len(x.t.steps)
		x.byPath[full], x.t.steps = i, append(x.t.steps, stepAt(root, full))
	}
	return i
}

// giveBlob makes a step independent of the path that it moved to.
func (p pastTree) giveBlob(st *step, old oldFile, name string) error {
	version, exact, err := p.store.describeOld(p.host, old, st.before)
	if err != nil {
		return err
	}
	if !version.exists() {
		p.store.Notes = append(p.store.Notes, lostError(*st))
		st.before, st.movedTo = file{}, ""
		return nil
	}
	st.before, st.movedTo = version, ""
	from, err := p.store.locate(p.host, old)
	if err = errors.Join(err, p.store.dir.RemoveAll(name)); err != nil {
		return err
	}
	// A file that has no other link must not get one: the host may write it in place.
	if to := (location{p.store.dir, name}); !exact || version.links < 2 || !link(from, to) {
		return duplicate(from, to, version)
	}
	return nil
}

func (s *Store) syncBlobs(names []string) error {
	paths := slices.Clone(names)
	for _, name := range names {
		paths = append(paths, path.Dir(name))
	}
	slices.Sort(paths)
	return s.dir.Sync(slices.Compact(paths)...)
}

// movingFiles returns the host's paths whose files go back to another name.
func (r *reversal) movingFiles() map[string]bool {
	moving := map[string]bool{}
	for _, c := range r.found {
		if old := r.old(c.step); old.host.root != "" && old.host.full() != c.full() && !c.copies {
			moving[old.host.full()] = true
		}
	}
	return moving
}

// planMoves lets a borrowed file itself go back, if nothing else needs it. Its present name is then recorded as moved.
func (r *reversal) planMoves() {
	byPath, ownBlobs := map[string]*staged{}, map[string]bool{}
	for i, c := range r.found {
		byPath[c.full()] = &r.found[i]
		if old := r.old(c.step); !old.borrowed {
			ownBlobs[old.blob] = true
		}
	}
	for i := range r.found {
		c := &r.found[i]
		old := r.old(c.step)
		switch source := byPath[old.host.full()]; {
		case !old.borrowed || c.copies || !c.replaces() || !c.after.hasBlob():
		case old.blob != "":
			c.copies = ownBlobs[old.blob]
		case c.inPlace || source == nil || source == c || source.inPlace || !source.replaces():
			c.copies = true
		default:
			source.movedTo = c.full()
		}
	}
}

// inMovedFolder returns a test for the paths at or below the old name of a folder that t has renamed.
func (t *transaction) inMovedFolder() func(full string) bool {
	var paths []string
	for _, st := range t.steps {
		if st.movedTo != "" && st.before.isDir() {
			paths = append(paths, st.full())
		}
	}
	return isWithinAny(paths)
}

func isWithinAny(paths []string) func(full string) bool {
	set := newSelection(paths)
	return func(full string) bool { return !set.isAll() && set.take(full, false) }
}

// emptyMovedFolders ends the earlier spans in the folders that r has renamed. After followMoves there are none.
func (r loadedRecord) emptyMovedFolders(byPath map[string]span) {
	if !slices.ContainsFunc(r.steps, func(st step) bool { return st.movedTo != "" && st.before.isDir() }) {
		return
	}
	moved, own := r.inMovedFolder(), newStepIndex(r.transaction).byPath
	for full, sp := range byPath {
		if _, has := own[full]; !has && sp.touched && moved(full) {
			sp.after = file{}
			byPath[full] = sp
		}
	}
}

// forgetMoved removes the spans whose later versions r depends on, and those that it has changed without a step.
func (r loadedRecord) forgetMoved(byPath map[string]span) {
	var paths []string
	for _, st := range r.steps {
		if st.movedTo != "" {
			paths = append(paths, st.movedTo)
		}
		if st.movedTo != "" && st.before.isDir() {
			paths = append(paths, st.full())
		}
	}
	if len(paths) > 0 {
		moved := isWithinAny(paths)
		maps.DeleteFunc(byPath, func(full string, _ span) bool { return moved(full) })
	}
}
