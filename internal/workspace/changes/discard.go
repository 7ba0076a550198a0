package changes

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// Discard drops the staged changes at or below paths, which are absolute.
// With no paths it drops them all. It then reads none of them, so none can stop it.
func (s *Store) Discard(paths ...string) error {
	if len(paths) == 0 {
		return s.discard(stageDir)
	}
	st, found, err := s.refreshStage()
	if err != nil {
		return err
	}
	named := newSelection(paths)
	var above, chosen []staged
	for _, c := range found {
		full := c.full()
		switch {
		case !named.take(full, c.touches()):
			if named.above[full] {
				above = append(above, c)
			}
		case c.path == ".":
			st.roots = slices.DeleteFunc(st.roots, func(root string) bool { return root == c.root })
		case !named.take(path.Dir(full), false):
			chosen = append(chosen, c)
		}
	}
	if err := cmp.Or(refuseUnstaged(named.unmatched()), refuseReplacedFolder(above)); err != nil {
		return err
	}
	changed, err := s.unstage(above, chosen)
	if err == nil {
		err = s.save(stageDir, st, changed...)
	}
	if err != nil {
		return s.cannotWrite(err)
	}
	_, _, err = s.refreshStage()
	return err
}

func refuseReplacedFolder(above []staged) error {
	for _, c := range above {
		if c.after.hasBlob() {
			return fault.New("a file is staged in place of the folder "+c.full()+", so nothing can come back inside it",
				"cordon discard "+fault.ShellWord(c.full()))
		}
	}
	return nil
}

// unstage takes chosen out of the upper layers. above are the folders that lead there, parents first.
// It returns the store's paths that it changed.
func (s *Store) unstage(above, chosen []staged) (changed []string, err error) {
	upper := &cursor{base: s.upper, writes: true}
	defer upper.close()
	for _, c := range above {
		if c.before.isDir() && c.path != "." {
			if err := s.showHostFolder(upper, c.step); err != nil {
				return nil, fmt.Errorf("%s: %w", c.full(), err)
			}
		}
		changed = append(changed, upperPath(c.step))
	}
	for _, c := range chosen {
		dir, name, err := upper.at(c.step)
		if err == nil && dir != noDir {
			// In one step, since a part of a folder could show files of the host's that the command removed.
			err = dir.Rename(name, s.dir, scratchPath(c.root))
		}
		if fsat.Absent(err) {
			err = nil
		}
		if err := errors.Join(err, s.dir.RemoveAll(scratchPath(c.root))); err != nil {
			return nil, fmt.Errorf("%s: %w", c.full(), err)
		}
	}
	return changed, nil
}

// scratchPath is a free name on the upper layer's file system.
func scratchPath(root string) string { return rootDir(root) + "/scratch" }

const opaqueAttribute = overlayPrefix + "opaque"

// showHostFolder is for a folder that the command removed, or removed and made again. Such a folder hides all
// of the host's at once. Afterwards each entry is hidden by itself, so that one can be shown again.
// What is staged reads the same at every point of this.
func (s *Store) showHostFolder(upper *cursor, folder step) error {
	dir, name, err := upper.at(folder)
	if err != nil {
		return err
	}
	if !folder.after.isDir() {
		if err := s.makeOpaqueFolder(location{dir, name}, folder); err != nil {
			return err
		}
	}
	if !dir.Opaque(name) {
		return nil
	}
	inside, release, err := dir.OpenForce(name)
	if err != nil {
		return err
	}
	defer release()
	host := hostCursor()
	defer host.close()
	hostDir, _, err := host.at(folder)
	if err != nil {
		return err
	}
	err = hostDir.EachToRead(name, 0, func(_ fsat.Dir, e fsat.Entry) error {
		info, err := inside.Stat(e.Name)
		switch {
		case fsat.Absent(err):
			return unix.Mknodat(int(inside), e.Name, unix.S_IFCHR, 0) // a whiteout, which takes no privilege
		case info.IsDir():
			return setOpaque(location{inside, e.Name})
		}
		return err
	})
	if err == nil {
		err = inside.SyncAll()
	}
	if err != nil {
		return err
	}
	return unix.Fremovexattr(int(inside), opaqueAttribute)
}

// makeOpaqueFolder replaces the whiteout at at by an empty folder that is otherwise like the host's.
func (s *Store) makeOpaqueFolder(at location, folder step) error {
	scratch := scratchPath(folder.root)
	like := folder.before
	like.uid, like.gid = -1, -1
	// Moving a folder takes the right to write it, so the mode comes last.
	err := errors.Join(s.dir.RemoveAll(scratch), s.dir.Mkdir(scratch), setOpaque(location{s.dir, scratch}), s.dir.Sync(scratch))
	if err == nil {
		err = unix.Renameat2(int(s.dir), scratch, int(at.dir), at.name, unix.RENAME_EXCHANGE)
	}
	if err != nil {
		return err
	}
	return errors.Join(setMetadata(at.dir, at.name, like), s.dir.RemoveAll(scratch))
}

func setOpaque(at location) error {
	folder, release, err := at.dir.OpenForce(at.name)
	if err != nil {
		return err
	}
	defer release()
	return unix.Fsetxattr(int(folder), opaqueAttribute, []byte("y"), 0)
}
