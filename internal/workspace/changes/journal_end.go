package changes

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// NoteOthersChanges finds the files that somebody else has changed since the command did.
// It comes before cordon's own clean-up, whose changes count as the command's.
func (j *Journal) NoteOthersChanges() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.part != nil {
		j.part.noteOthersChanges()
	}
}

func (p *part) noteOthersChanges() {
	p.walk(func(n *node, _ step, at location) {
		if !n.inode.seen.IsDir() && n.inode.changedByOthers(statOrNone(at)) {
			n.inode.disputed = true
		}
	})
}

// Checkpoint puts the changes so far in the history, while the command goes on. NoteOthersChanges comes first.
func (j *Journal) Checkpoint() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sealPart(true)
}

// EndTurn is Checkpoint, after which the changes are those of another turn, with a label.
func (j *Journal) EndTurn(label string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.header.label, j.header.run = label, newRunID()
	j.endPart(true)
}

// Close puts the changes in the history. No process of the command's is left, and NoteOthersChanges has been called.
func (j *Journal) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sealPart(false)
	if j.ticker.timer != nil {
		j.ticker.timer.Stop()
	}
}

// Take returns what has gone into the history since the last Take, whether that list is cut short, and what the user must hear.
func (j *Journal) Take() (list []Change, cut bool, notes []error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	list, cut = j.ended.list()
	notes, j.notes, j.ended = j.notes, nil, netChanges{}
	return list, cut, notes
}

func (j *Journal) endPart(goesOn bool) {
	if j.part != nil {
		j.part.noteOthersChanges()
		j.sealPart(goesOn)
	}
}

// maxNotes bounds what a run that goes on for days keeps for its end.
const maxNotes = 20

func (j *Journal) note(notes ...error) {
	j.notes = append(j.notes, notes[:min(len(notes), maxNotes-len(j.notes))]...)
}

// sealPart writes the part's manifest, and files it in the history. If the command goes on, the next part
// begins with the files that it still has open, since it can write to those with no further call.
func (j *Journal) sealPart(goesOn bool) {
	p := j.part
	if p == nil {
		return
	}
	j.part = nil
	s := sealer{tree: &p.journalTree, dir: p.dir, began: p.began.UnixNano(), disputed: p.disputed}
	if goesOn {
		s.carried = j.carryOpenFiles(p)
	}
	t := s.seal(p.header)
	for _, st := range t.steps {
		j.ended.add(st)
	}
	if len(p.unsaved) > 0 {
		slices.Sort(p.unsaved)
		j.note(errors.New("the command removed or replaced these after somebody else had changed them, " +
			"and undo cannot bring those versions back: " + listPaths(slices.Compact(p.unsaved))))
	}
	j.ticker.syncing.Wait()
	err := saveJournal(j.state, p.name, t)
	p.close()
	if err != nil {
		j.note(fault.WithFix(fmt.Errorf("the command's changes are not in the history yet: %w", err),
			"put that right; the next cordon command then adds them"))
		return
	}
	j.note(catchUp(j.state, j.key)...)
}

// carryOpenFiles returns the versions with which the next part begins, and so with which p ends.
func (j *Journal) carryOpenFiles(p *part) map[*inode]file {
	p.noteClosed(len(p.writing))
	carried := map[*inode]file{}
	for _, in := range p.writing {
		version, err := j.carry(in)
		if err != nil {
			j.note(fmt.Errorf("what the command writes to %s from now on cannot be undone: %w", in.names[0].place().full(), err))
		} else if version.exists() {
			carried[in] = version
		}
	}
	if j.part != nil {
		j.part.behind = true
		j.note(fault.Flatten(j.part.flush())...)
		j.wake()
	}
	return carried
}

func (j *Journal) carry(in *inode) (version file, err error) {
	if err := j.beginPart(); err != nil {
		return file{}, err
	}
	var n *node
	twin := ""
	for _, name := range in.names {
		at := name.place()
		_, folder, err := j.find(step{root: at.root, path: path.Dir(at.path)}, nil)
		if err != nil || folder == nil || !j.part.isUntouched(folder, path.Base(at.path)) {
			return file{}, err
		}
		if n, err = j.addFound(at, nil, twin); err != nil || n == nil {
			return file{}, err
		}
		twin, n.inode.screened = at.path, in.screened
		j.part.disputed[n.old.full()] = in.screened
	}
	n.inode.open, j.part.writing = true, append(j.part.writing, n.inode)
	err = j.keepCopy(n, n.place())
	return n.inode.olds[0].before, err
}

// Hashing lets undo tell a file that was only touched from one that was edited. It is worth this much at the end of a run.
const maxHashedFiles, maxHashedBytes = 256, 8 << 20

// sealer makes the steps of a journal's tree.
type sealer struct {
	tree *journalTree
	// dir is the journal's folder.
	dir fsat.Dir
	// began is when it was made, or zero for a killed run.
	began    int64
	disputed map[string]bool
	carried  map[*inode]file

	steps                    stepIndex
	hashedFiles, hashedBytes int64
}

func (s *sealer) seal(t transaction) *transaction {
	t.time = time.Now().UnixNano()
	t.steps = make([]step, len(s.tree.olds), s.tree.nodes)
	for i, old := range s.tree.olds {
		t.steps[i] = old.step
		if old.linked && old.inode.retouched && old.before.links == 1 {
			_ = setMetadata(s.dir, blob(blobsDir, i), old.before) // undo then brings it back as it is
		}
	}
	s.steps = newStepIndex(&t)
	s.tree.walk(s.addAfter)
	for i, old := range s.tree.olds {
		s.compare(&t.steps[i], old)
	}
	for i := range t.steps {
		st := &t.steps[i]
		st.disputed = (st.disputed || s.disputed[st.full()]) && st.touches() && !st.after.isDir()
	}
	return &t
}

// addAfter records what a node's path holds now, and that the node's old versions are to be found there.
func (s *sealer) addAfter(n *node, place step, at location) {
	in, full := n.inode, place.full()
	if n.hasUnlisted && at.dir != noDir {
		s.tree.addUnlogged(n, at)
	}
	now, isCarried := s.carried[in]
	if !isCarried {
		now = s.describe(n, at)
	}
	stays := n.old != nil && n.old.path == place.path
	if stays && n.old.before.isDir() && (!in.retouched || !now.isDir()) {
		// The run only passed through, so whatever else has become of the folder is not its doing.
		now.mode, now.attrs, now.uid, now.gid = n.old.before.mode, n.old.before.attrs, n.old.before.uid, n.old.before.gid
		now.size, now.digest = 0, ""
	}
	if n.old != nil || now.exists() {
		i := s.steps.at(place.root, full)
		st := &s.steps.t.steps[i]
		st.after, st.disputed, st.since = now, in.disputed, cmp.Or(st.since, n.since)
	}
	for _, old := range in.olds {
		st := &s.steps.t.steps[old.index]
		if old.saved || old.before.isDir() && stays || st.movedTo != "" && old != n.old {
			continue
		}
		st.movedTo = full
		if st.before.isRegular() && !in.disputed && now.size == st.before.size {
			st.before.digest = now.digest
		}
	}
}

// describe returns as much of a file as is worth knowing, or can be known.
func (s *sealer) describe(n *node, at location) file {
	now, _ := lstat(at.dir, at.name) // what cannot be seen counts as gone
	if n.old != nil || !now.isRegular() && now.exists() || s.hashedFiles < maxHashedFiles {
		if fuller, err := describeUnhashed(at.dir, at.name); err == nil {
			now = fuller
		}
	}
	s.hashWithinBudget(&now, at)
	return now
}

func (s *sealer) hashWithinBudget(f *file, at location) {
	if f.isUnhashed() && s.hashedFiles < maxHashedFiles && s.hashedBytes+f.size <= maxHashedBytes {
		s.hashedFiles, s.hashedBytes = s.hashedFiles+1, s.hashedBytes+f.size
		_ = f.hash(at) // it then goes by its size and time
	}
}

// coarsestClock is the longest time in which a file system gives two changes the same stamp.
const coarsestClock = int64(2 * time.Second)

// compare completes the step of an old version, now that both of its ends are known.
func (s *sealer) compare(st *step, old *oldVersion) {
	if st.before.hasBlob() && !old.saved && st.movedTo == "" { // somebody else removed it, before the run had changed it
		st.before = file{}
	}
	if !st.before.hasBlob() || !st.after.hasBlob() && st.movedTo != st.full() {
		return
	}
	sameInode := st.before.id == st.after.id
	st.inPlace = sameInode && st.after.isRegular()
	st.relinks = !sameInode && st.before.links > 1 && st.after.exists()
	kept := location{s.dir, blob(blobsDir, old.index)}
	switch {
	case st.movedTo == st.full() && !old.inode.retouched:
		st.after, st.movedTo, st.relinks = st.before, "", false
	case st.movedTo == st.full(), !st.before.isRegular() || !st.after.isRegular() || st.before.size != st.after.size:
	case sameInode && st.before.changed == st.after.changed && st.before.changed < s.began-coarsestClock:
		st.after = st.before // it was opened for writing, and no more
	case st.before.modified == st.after.modified:
		s.hashBoth(st, kept)
	case old.saved && !st.after.isUnhashed():
		s.hashWithinBudget(&st.before, kept)
	}
}

// hashBoth is for two versions that their size and time cannot tell apart. If one cannot be read, they count as different.
func (s *sealer) hashBoth(st *step, kept location) {
	err := onHost(*st, st.after.hash)
	if st.movedTo == "" {
		err = errors.Join(err, st.before.hash(kept))
	} else {
		err = errors.Join(err, onHost(stepAt(st.root, st.movedTo), st.before.hash))
	}
	st.relinks = st.relinks || err != nil || st.before.isUnhashed() || st.after.isUnhashed()
}

// hasEffect reports whether a journal's record is worth a place in the history.
func (t *transaction) hasEffect() bool { return slices.ContainsFunc(t.steps, step.hasEffect) }

func (s step) hasEffect() bool {
	// A folder in which a file came and went is no change, but one that was given an earlier time is.
	setBack := s.before.isDir() && s.after.id == s.before.id && s.after.modified < s.before.modified
	return s.touches() || setBack || s.movedTo != "" && s.movedTo != s.full()
}
