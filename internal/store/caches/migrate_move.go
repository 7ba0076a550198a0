package caches

import (
	"errors"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// move gives to the files of from. While other runs last, they may still use
// from: it then stays, with a mark, and is read again when they have ended.
func (m *migration) move(from, to backing, idle bool) error {
	again := slices.Contains(m.names, from.mark())
	if again && !idle {
		return nil
	}
	err := m.store.RemoveAll(draftName)
	if err == nil {
		err = m.flatten(from, draftName+to.part)
	}
	if err == nil {
		err = install(m.store, to, again)
	}
	err = errors.Join(err, m.store.RemoveAll(draftName))
	if !idle {
		return errors.Join(err, replaceFile(m.store, from.mark(), nil))
	}
	// What cannot be copied is let go too, or every launch would try again.
	folders := []string{from.name}
	if from.part != "" {
		folders = m.folders(from)
	}
	for _, folder := range append(folders, from.mark(), to.mark()) {
		err = errors.Join(err, inFolderOf(m.store, folder, fsat.Dir.RemoveAll))
	}
	return err
}

// flatten links all that from holds into one new folder of the store.
func (m *migration) flatten(from backing, target string) error {
	parent, err := makeAll(m.store, path.Dir(target))
	if err != nil {
		return err
	}
	defer parent.Close()
	if from.layered() {
		// A run that ends would merge the layers.
		s, err := lockStack(m.store, from.name)
		if err != nil {
			return err
		}
		defer state.Release(s.dir)
		delete(m.layers, from.name)
	}
	for _, folder := range m.folders(from) {
		err = errors.Join(err, inFolderOf(m.store, folder, func(above fsat.Dir, name string) error {
			return linkUnder(parent, path.Base(target), above, name, 0)
		}))
	}
	if drafted, _ := parent.Stat(path.Base(target)); err != nil || !drafted.IsDir() {
		return errors.Join(err, parent.RemoveAll(path.Base(target)))
	}
	if !from.layered() {
		return removeEach(parent, path.Base(target), 0, isMountPoint)
	}
	return nil
}

// install puts the draft on top of what to has. A backing that is read
// again goes under it, so as not to take back what runs have done since.
func install(store fsat.Dir, to backing, under bool) error {
	if info, _ := store.Stat(draftName + to.part); !info.IsDir() {
		return nil
	}
	if !to.layered() {
		return installUnlayered(store, to)
	}
	s, err := lockStack(store, to.name)
	if err != nil {
		return err
	}
	defer state.Release(s.dir)
	if !under {
		return s.push(store, draftName)
	}
	current, replaced, err := s.list()
	if err != nil {
		return err
	}
	return store.Rename(draftName, s.dir, strconv.Itoa(slices.Min(slices.Concat(current, replaced, []int{1}))-1))
}

// installUnlayered replaces nothing, since other sandboxes may have the folder mounted.
func installUnlayered(store fsat.Dir, to backing) error {
	into, err := makeAll(store, to.path())
	if err != nil {
		return err
	}
	defer into.Close()
	return inFolderOf(store, draftName+to.part, func(above fsat.Dir, name string) error {
		if err := removeEach(above, name, 0, isWhiteout); err != nil {
			return err
		}
		return linkUnder(into, ".", above, name, 0)
	})
}

// lockStack opens a stack without taking a slot. Closing its folder unlocks it.
func lockStack(store fsat.Dir, name string) (*stack, error) {
	dir, err := store.Make(name)
	if err != nil {
		return nil, err
	}
	if err := state.Lock(dir, unix.LOCK_EX); err != nil {
		dir.Close()
		return nil, err
	}
	return &stack{dir: dir}, nil
}

// isWhiteout is true of what would show as a device outside an overlay.
func isWhiteout(_ fsat.Dir, e fsat.Entry) bool { return e.Type == unix.S_IFCHR }

// isMountPoint is true of the empty files that cordon makes in a private folder. In a layer they would cover the host's.
func isMountPoint(dir fsat.Dir, e fsat.Entry) bool {
	info, _ := dir.Stat(e.Name)
	return info.IsRegular() && info.Size == 0 && info.Perm() == 0
}

// removeEach removes the unwanted files below the folder name.
func removeEach(dir fsat.Dir, name string, depth int, unwanted func(fsat.Dir, fsat.Entry) bool) error {
	return dir.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error {
		switch {
		case e.Type == unix.S_IFDIR:
			return removeEach(sub, e.Name, depth+1, unwanted)
		case unwanted(sub, e):
			return sub.RemoveAll(e.Name)
		}
		return nil
	})
}
