package changes

import (
	"errors"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// errInterleaved is a path that the run has changed, and then somebody else. To keep both old versions takes a new part.
var errInterleaved = errors.New("somebody else has changed it")

// find returns the node of a place, or nil for a free name, and that of its folder. It makes no system call if it has both.
func (j *Journal) find(at step, place *writes.Place) (parent, n *node, err error) {
	if depth(at.path) > maxDepth {
		return nil, nil, fsat.ErrTooDeep
	}
	if parent, err = j.findRoot(at.root); err != nil || at.path == "." {
		return nil, parent, err
	}
	for start := 0; ; {
		name, _, more := strings.Cut(at.path[start:], "/")
		if !more {
			n, err = j.findEntry(parent, at, place)
			return parent, n, err
		}
		start += len(name) + 1
		n = parent.children[name]
		if n == nil || !n.inode.seen.IsDir() {
			n, err = j.findEntry(parent, step{root: at.root, path: at.path[:start-1]}, nil)
		}
		if err == nil && (n == nil || !n.inode.seen.IsDir()) {
			err = errFolderMoved
		}
		if err != nil {
			return nil, nil, err
		}
		parent = n
	}
}

var errFolderMoved = errors.New("its folder has been moved on the host")

func (j *Journal) findRoot(root string) (*node, error) {
	if n := j.part.roots[root]; n != nil {
		return n, nil
	}
	return j.addFound(step{root: root, path: "."}, nil, "")
}

// findEntry brings one name of a folder up to date with what is there: as place says, or else as the host does.
func (j *Journal) findEntry(parent *node, at step, place *writes.Place) (*node, error) {
	p, name := j.part, path.Base(at.path)
	n := parent.children[name]
	if (place == nil || place.Info.Exists()) && p.isUntouched(parent, name) {
		n, err := j.addFound(at, place, "")
		if n != nil && place != nil && place.Unscreened {
			p.disputed[n.old.full()] = true
		}
		return n, err
	}
	var now fsat.Info
	if place != nil {
		now = place.Info
		// The command may have written and closed the file since the broker looked.
		if n != nil && now.Exists() && n.inode.changedByOthers(now) {
			now = statPlace(place)
		}
	} else if err := onHost(at, func(l location) error { now = statOrNone(l); return nil }); err != nil {
		return nil, err
	}
	switch {
	case !now.Exists():
		if n != nil {
			p.record(&entry{kind: entryRemoved, root: at.root, path: at.path})
		}
		return nil, nil
	case n != nil && !n.inode.changedByOthers(now):
		return n, nil
	}
	// An editor's git rewrites the index all the time, and that is no work of the user's to end a turn for.
	isGits := n != nil && !now.IsDir() && isInGitDir(at)
	if !isGits && j.splits.take() {
		return nil, errInterleaved
	}
	if n == nil || n.inode.seen.Identity != now.Identity {
		n = p.record(&entry{kind: entryMade, root: at.root, path: at.path})
	}
	n.inode.seen, n.inode.disputed, p.disputed[at.full()] = now, true, true
	return n, nil
}

func isInGitDir(at step) bool { return strings.Contains("/"+at.path, "/.git/") }

// noteDisputedLoss comes before the run destroys a file that somebody else has changed, where no new part could begin.
// If the run made the name and now removes it, no step would be left to conflict. So the file becomes its old version.
func (j *Journal) noteDisputedLoss(n *node, at step, kind entryKind) error {
	p := j.part
	if n.inode.seen.IsDir() || len(n.inode.names) > 1 || len(n.inode.unsaved()) > 0 || isInGitDir(at) {
		return nil
	}
	if folder := n.parent.old; kind != entryRemoved || folder == nil || p.byPath[path.Join(folder.full(), n.name)] != nil {
		p.unsaved = append(p.unsaved, at.full())
		return nil
	}
	found, err := j.addFound(at, nil, "")
	if found != nil {
		p.disputed[found.old.full()] = true
	}
	return err
}
