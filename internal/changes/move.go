package changes

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// errMoved means that a path holds neither of a step's two versions.
var errMoved = errors.New("the host changed it in the meantime")

// move takes the roots from each step's before to its after, whose file is in
// folder. It passes over what is done. A path that the host has changed is an
// error, unless skip is set to hear of it.
func (s *Store) move(steps []step, folder string, skip func(error)) error {
	// A mode that a kill leaves changed is set right by the last pass: each folder on the way is a step.
	host := hostCursor()
	host.writes = true
	defer host.close()
	each := func(order iter.Seq2[int, step], act func(i int, st step, dir fsat.Dir, name string) error) error {
		for i, st := range order {
			dir, name, err := host.at(st)
			if err == nil {
				err = act(i, st, dir, name)
			}
			if errors.Is(err, unix.ENOTEMPTY) {
				err = errMoved
			}
			if errors.Is(err, errMoved) && skip != nil {
				skip(fmt.Errorf("%s: %w", st.full(), err))
			} else if err != nil {
				return fmt.Errorf("%s: %w", st.full(), err)
			}
		}
		host.close()
		return nil
	}
	forwards, backwards := slices.All(steps), slices.Backward(steps)
	if err := each(backwards, clearAway); err != nil {
		return err
	}
	if err := each(forwards, func(i int, st step, dir fsat.Dir, name string) error { return s.put(st, blob(folder, i), dir, name) }); err != nil {
		return err
	}
	// Last, and children first: filling a folder changes its time, and its mode may forbid filling.
	return each(backwards, func(_ int, st step, dir fsat.Dir, name string) error {
		if now, err := glance(dir, name); err != nil || !st.after.isDir() || !now.isDir() {
			return err
		}
		return dress(dir, name, st.after)
	})
}

// holds reports whether name is f. It reads the file only if a glance leaves doubt.
func holds(dir fsat.Dir, name string, f file, trustTimes bool) (bool, error) {
	now, err := glance(dir, name)
	switch {
	case err != nil || now.kind() != f.kind():
		return false, err
	case now.isDir() || !now.exists():
		return true, nil
	case trustTimes && now.mode == f.mode && now.size == f.size && now.modified == f.modified && now.isRegular():
		return true, nil
	}
	now, err = describe(dir, name)
	return now.digest == f.digest, err
}

// clearAway removes what no rename will replace.
func clearAway(_ int, st step, dir fsat.Dir, name string) error {
	if dir == noDir || !st.replaces() {
		return nil
	}
	if err := dir.RemoveAll(passingName); err != nil {
		return err
	}
	if !st.before.exists() || st.after.exists() && !st.before.isDir() && !st.after.isDir() {
		return nil
	}
	if old, err := holds(dir, name, st.before, true); err != nil {
		return err
	} else if !old {
		if now, _ := glance(dir, name); now.exists() && !st.after.exists() {
			return errMoved
		}
		return nil
	}
	if st.before.isDir() {
		return unix.Unlinkat(int(dir), name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(int(dir), name, 0)
}

// put makes a folder, or renames a file into place.
func (s *Store) put(st step, source string, dir fsat.Dir, name string) error {
	if !st.after.exists() || !st.replaces() {
		return nil
	}
	now, err := glance(dir, name)
	switch {
	case err != nil:
		return err
	case dir == noDir, st.after.isDir() && now.exists() && !now.isDir():
		return errMoved
	case st.after.isDir():
		return dir.Mkdir(name)
	case now.exists():
		old, err := holds(dir, name, st.before, true)
		if err != nil {
			return err
		}
		if !old || now.isDir() {
			if done, _ := holds(dir, name, st.after, false); !done {
				return errMoved
			}
			return dress(dir, name, st.after)
		}
	}
	if err = duplicate(s.dir, source, dir, passingName, st.after, true); err == nil {
		err = unix.Renameat(int(dir), passingName, int(dir), name)
	}
	// Renaming one link of a file over another does nothing, and leaves both.
	return errors.Join(err, dir.RemoveAll(passingName))
}
