package changes

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// onHost calls use with a path's place on the host's own mount. A Place's folder is on the sandbox's,
// from which no hard link leads to the state folder, and on which the owners may be mapped.
func onHost(at step, use func(location) error) error {
	if dir, err := fsat.Host.Open(path.Dir(at.full()), unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
		defer fsat.Dir(dir).Close()
		return use(location{fsat.Dir(dir), path.Base(at.full())})
	}
	host := hostCursor() // for a path that is too long, or a folder that its owner may not search
	defer host.close()
	dir, name, err := host.at(at)
	if err != nil {
		return err
	}
	return use(location{dir, name})
}

// addFound records what is at a path that the run has not changed. It returns nil if nothing is.
// place, if known, is the same name as the sandbox sees it. twin is another name of the file that is in the tree.
func (j *Journal) addFound(at step, place *writes.Place, twin string) (n *node, err error) {
	err = onHost(at, func(l location) error {
		found, err := describeUnhashed(l.dir, l.name)
		if err != nil && !fsat.Absent(err) {
			return err
		}
		// The host may just have replaced the file, and then that is the one to keep. But the folder must be the same.
		if place != nil && found.id != place.Info.Identity &&
			statOrNone(location{l.dir, ""}).Identity != statOrNone(location{place.Dir, ""}).Identity {
			return errFolderMoved
		}
		if err == nil && found.exists() {
			n = j.part.record(&entry{kind: entryFound, root: at.root, path: at.path, from: twin, file: found})
			n.inode.seen = fsat.Info{Identity: found.id, Mode: found.mode, Size: found.size, Modified: found.modified}
		}
		return nil
	})
	if err == nil && n == nil && at.path == "." {
		err = errFolderMoved
	}
	return n, err
}

// keepLeaving keeps the file that is about to lose a name, unless it has another in the tree.
// It reports whether it has linked the file itself, which costs no copy.
func (j *Journal) keepLeaving(n *node, at step) (linked bool, err error) {
	olds := n.inode.unsaved()
	if len(olds) == 0 || len(n.inode.names) > 1 {
		return false, nil
	}
	err = onHost(at, func(from location) error {
		for _, old := range olds {
			name := blob(blobsDir, old.index)
			linked = link(from, location{j.part.dir, name})
			if !linked {
				break
			}
			j.change.links = append(j.change.links, name)
		}
		return nil
	})
	if err != nil || linked {
		return linked, err
	}
	return false, j.keepCopy(n, at)
}

// maxUnsyncedCopy is the largest copy that is hashed, so that recovery can tell whether all of it reached the disk.
// A larger one is synced before the log has it.
const maxUnsyncedCopy = 1 << 20

// keepCopy saves the contents of a file that is about to be written, if they are still those from before the run.
func (j *Journal) keepCopy(n *node, at step) error {
	p, olds := j.part, n.inode.unsaved()
	if len(olds) == 0 {
		return nil
	}
	version, first := olds[0].before, location{p.dir, blob(blobsDir, olds[0].index)}
	if version.size > maxFile {
		return fmt.Errorf("it is larger than %d GiB", maxFile>>30)
	}
	var err error
	for _, old := range olds {
		err = errors.Join(err, p.dir.RemoveAll(blob(blobsDir, old.index)))
	}
	if err == nil {
		err = onHost(at, func(from location) error { return duplicate(from, first, version) })
	}
	for _, old := range olds[1:] {
		if err == nil {
			err = unix.Linkat(int(p.dir), first.name, int(p.dir), blob(blobsDir, old.index), 0)
		}
	}
	switch {
	case err != nil:
	case version.size > maxUnsyncedCopy:
		err = p.dir.Sync(first.name)
	default:
		p.unsynced = append(p.unsynced, first.name)
		err = version.hash(first)
	}
	if err != nil {
		_ = p.dir.RemoveAll(first.name) // the first failure is the one to tell
		if fsat.Absent(err) {           // somebody else has just removed it
			return nil
		}
		return err
	}
	p.record(&entry{kind: entryCopied, root: at.root, path: at.path, file: version})
	j.change.urgent = true
	return nil
}
