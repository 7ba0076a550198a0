package changes

import (
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/fsat"
)

// replay makes the record of a killed run from its log. lost are the paths whose blobs a power cut has damaged.
func replay(dir fsat.Dir) (t *transaction, lost []string, err error) {
	data, err := dir.ReadFile(logFile, maxManifest)
	if err != nil && !fsat.Absent(err) {
		return nil, nil, err
	}
	header, entries := readLog(data)
	if header.version > formatVersion {
		return nil, nil, fmt.Errorf("it has format version %d, and this cordon reads up to %d", header.version, formatVersion)
	}
	// What changed after the run's last sign of life is somebody else's work.
	lastAlive := statOrNone(location{dir, logFile}).Modified
	end := lastAlive
	if len(entries) == 0 || entries[len(entries)-1].kind != entryIdle {
		end += int64(2*slowestTick + 500*time.Millisecond)
	}
	tree := newJournalTree()
	for i := range entries {
		if e := &entries[i]; e.kind < entryIdle && (i < len(entries)-1 || e.wasMade()) {
			tree.apply(e)
		}
	}
	tree.walk(func(n *node, st step, at location) {
		now := statOrNone(at)
		n.inode.disputed = !now.IsDir() && now.Changed > end
		if n.old == nil && now.IsDir() && depth(st.path) < maxDepth {
			tree.addUnlogged(n, at)
		}
	})
	var gone []int
	for _, old := range tree.olds {
		if !old.saved || old.isAt(location{dir, blob(blobsDir, old.index)}) {
			continue
		}
		// The log can reach the disk before the blob, and before the change that the blob was for.
		old.saved = false
		if len(old.inode.names) == 0 {
			gone = append(gone, old.index)
		}
		if !old.isStillThere() {
			lost = append(lost, old.full())
		}
	}
	s := sealer{tree: &tree, dir: dir}
	t = s.seal(*header.body.(*transaction))
	t.time = lastAlive
	for _, i := range gone { // what has taken its place is better than nothing
		st := &t.steps[i]
		*st = step{root: st.root, path: st.path, before: st.after, after: st.after}
	}
	return t, lost, nil
}

// wasMade reports whether the change of the log's last entry took place.
func (e *entry) wasMade() bool {
	leaving := step{root: e.root, path: e.path}
	switch e.kind {
	case entryRenamed, entryExchanged:
		leaving.path = e.from
	case entryRemoved, entryReplaced:
	default:
		return true // the record takes what is there
	}
	var now fsat.Info
	_ = onHost(leaving, func(at location) error { now = statOrNone(at); return nil }) // then it is not there
	return !now.Exists() || now.Identity != e.file.id
}

// addUnlogged adds the entries of a folder that the run has made.
func (t *journalTree) addUnlogged(folder *node, at location) {
	_ = at.dir.EachToRead(at.name, 0, func(_ fsat.Dir, e fsat.Entry) error { // undo takes the others for the host's
		if folder.children[e.Name] == nil && t.nodes < maxSteps {
			n := t.newNode(&inode{})
			n.since = folder.since
			folder.attach(e.Name, n)
		}
		return nil
	})
}

// isStillThere reports whether the host's file has yet to be changed.
func (old *oldVersion) isStillThere() (there bool) {
	at := old.step
	if len(old.inode.names) > 0 {
		at = old.inode.names[0].place()
	}
	_ = onHost(at, func(l location) error { there = old.isAt(l); return nil }) // then it is not
	return there
}

// isAt reports whether a location holds the version, as far as the log can tell.
func (old *oldVersion) isAt(at location) bool {
	kept, err := lstat(at.dir, at.name)
	switch {
	case err != nil || kept.kind() != old.before.kind():
		return false
	case old.linked:
		return true
	case !kept.isRegular() || old.before.isUnhashed():
		return kept.size == old.before.size
	}
	return kept.hash(at) == nil && kept.digest == old.before.digest
}
