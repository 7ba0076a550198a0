package changes

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// errMoved means that a path holds neither of a step's two versions.
var errMoved = errors.New("the host changed it in the meantime")

// incomingName is where a file waits, beside its place, to be renamed into it.
// No staged tree can hold a name that starts so, which screen sees to. Nor can an undoable run make one.
const incomingName = ".cordon-incoming"

// copyName is where the copy for step i waits until it is on disk.
func copyName(i int) string { return incomingName + "-" + strconv.Itoa(i) }

// mover takes the roots from each step's before to its after. It passes over what is done.
type mover struct {
	store fsat.Dir
	steps []step
	// befores and afters are the store's folders that hold the two versions.
	befores, afters string
	// resumed says that an earlier attempt may have stopped part of the way.
	resumed bool
	// skip, if set, hears of each path that the host has changed. Otherwise that is an error.
	skip func(i int, err error)

	// copies are the steps whose file waits under its copyName. firstCopy finds one by the blob that it came from.
	copies    map[int]step
	firstCopy map[inodeKey]int
}

// run makes the steps, and returns when they are on disk.
func (m *mover) run() error {
	m.copies, m.firstCopy = map[int]step{}, map[inodeKey]int{}
	if m.resumed && m.skip == nil {
		if err := m.each(slices.All(m.steps), refuseNewWriter); err != nil {
			return err
		}
	}
	if err := m.each(slices.Backward(m.steps), m.clearAway); err != nil {
		return err
	}
	if err := m.each(slices.All(m.steps), m.put); err != nil {
		return err
	}
	// Renamed any sooner, a copy could be found empty after a power cut.
	err := syncRoots(maps.All(m.copies), func(i int, st step) string { return path.Join(path.Dir(st.path), copyName(i)) })
	if err != nil {
		return err
	}
	if err := m.each(slices.All(m.steps), m.renameCopy); err != nil {
		return err
	}
	// Last, and children first: filling a folder changes its time, and its mode may forbid filling.
	if err := m.each(slices.Backward(m.steps), finishFolder); err != nil {
		return err
	}
	return syncRoots(slices.All(m.steps), func(_ int, st step) string {
		if st.after.isDir() || st.after.isRegular() && st.replaces() {
			return st.path
		}
		return path.Dir(st.path)
	})
}

func (m *mover) each(order iter.Seq2[int, step], act func(i int, st step, at location) error) error {
	// A mode that a kill leaves changed is set right by the last pass: each folder on the way is a step.
	host := hostCursor()
	host.writes = true
	defer host.close()
	for i, st := range order {
		dir, name, err := host.at(st)
		if err == nil {
			err = act(i, st, location{dir, name})
		}
		if errors.Is(err, unix.ENOTEMPTY) {
			err = errMoved
		}
		if errors.Is(err, errMoved) && m.skip != nil {
			m.skip(i, fmt.Errorf("%s: %w", st.full(), err))
		} else if err != nil {
			return fmt.Errorf("%s: %w", st.full(), err)
		}
	}
	return nil
}

// syncRoots puts on disk the path that pick gives for each step, relative to its root.
func syncRoots(steps iter.Seq2[int, step], pick func(int, step) string) error {
	byRoot := map[string][]string{}
	for i, st := range steps {
		byRoot[st.root] = append(byRoot[st.root], pick(i, st))
	}
	for root, paths := range byRoot {
		dir, err := fsat.Host.Sub(root)
		if errors.Is(err, unix.EACCES) { // without a descriptor there is no finer call
			unix.Sync()
			continue
		}
		if err == nil {
			slices.Sort(paths)
			err = dir.Sync(slices.Compact(paths)...)
			dir.Close()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", root, err)
		}
	}
	return nil
}

// holds reports whether there is a file of f's type and contents.
// With trustTimes, it reads the file only if size and time leave doubt.
func holds(at location, f file, trustTimes bool) (bool, error) {
	now, err := lstat(at.dir, at.name)
	switch {
	case err != nil || now.kind() != f.kind():
		return false, err
	case now.isDir() || !now.exists():
		return true, nil
	case trustTimes && now.mode == f.mode && now.size == f.size && now.modified == f.modified && now.isRegular():
		return true, nil
	}
	now, err = describeAnySize(at.dir, at.name)
	return now.sameContents(f), err
}

// refuseNewWriter stops at a file that is yet to lose its name, and that a program has opened since the interruption.
func refuseNewWriter(_ int, st step, at location) error {
	if !st.before.isRegular() || !st.replaces() || st.inPlace {
		return nil
	}
	if old, _ := holds(at, st.before, true); old && isOpenForWriting(at.dir, at.name) {
		return errors.New("a program has it open for writing")
	}
	return nil
}

// clearAway removes what no rename will replace.
func (m *mover) clearAway(i int, st step, at location) error {
	if at.dir == noDir || !st.replaces() {
		return nil
	}
	if err := errors.Join(at.dir.RemoveAll(incomingName), at.dir.RemoveAll(copyName(i))); err != nil {
		return err
	}
	if !st.before.exists() || st.before.hasBlob() && st.after.hasBlob() {
		return nil
	}
	old, err := holds(at, st.before, true)
	switch {
	case err != nil:
		return err
	case old && st.before.isDir():
		return unix.Unlinkat(int(at.dir), at.name, unix.AT_REMOVEDIR)
	case old:
		return unix.Unlinkat(int(at.dir), at.name, 0)
	}
	if now, _ := lstat(at.dir, at.name); now.exists() && !st.after.exists() {
		return errMoved
	}
	return nil
}

// put makes a folder, changes a file in place, or brings a new one.
func (m *mover) put(i int, st step, at location) error {
	if !st.after.exists() || !st.replaces() {
		return nil
	}
	now, err := lstat(at.dir, at.name)
	switch {
	case err != nil:
		return err
	case at.dir == noDir, st.after.isDir() && now.hasBlob():
		return errMoved
	case st.after.isDir():
		return at.dir.Mkdir(at.name)
	case st.inPlace && now.isRegular():
		return m.changeInPlace(i, st, at, now)
	}
	if due, err := isDue(st, at); err != nil || !due {
		return err
	}
	source, incoming := location{m.store, blob(m.afters, i)}, location{at.dir, incomingName}
	if link(source, incoming) {
		return rename(incoming, at)
	}
	return m.copyIn(i, st, source, location{at.dir, copyName(i)})
}

// isDue reports whether a step's new file has yet to take the name. If it has it, its metadata is set again.
func isDue(st step, at location) (bool, error) {
	now, err := lstat(at.dir, at.name)
	if err != nil || !now.exists() {
		return err == nil, err
	}
	old, err := holds(at, st.before, true)
	if err != nil || old && !now.isDir() {
		return err == nil, err
	}
	if done, _ := holds(at, st.after, false); !done {
		return false, errMoved
	}
	return false, setMetadata(at.dir, at.name, st.afterWithModeOf(now))
}

func rename(from, to location) error {
	err := unix.Renameat(int(from.dir), from.name, int(to.dir), to.name)
	// Renaming one link of a file over another does nothing, and leaves both.
	return errors.Join(err, from.dir.RemoveAll(from.name))
}

// copyIn is for a root on another file system than the store. Blobs that are hard links to one file stay so.
func (m *mover) copyIn(i int, st step, source, target location) error {
	stored, err := lstat(source.dir, source.name)
	if err != nil {
		return err
	}
	m.copies[i] = st
	key := inodeKey{st.root, stored.id}
	if first, seen := m.firstCopy[key]; seen {
		host := hostCursor()
		defer host.close()
		dir, _, err := host.at(m.steps[first])
		if err == nil && link(location{dir, copyName(first)}, target) {
			return nil
		}
	}
	m.firstCopy[key] = i
	return duplicate(source, target, st.after)
}

func (m *mover) renameCopy(i int, st step, at location) error {
	if _, waits := m.copies[i]; !waits {
		return nil
	}
	due, err := isDue(st, at) // the sync took a while
	if !due {
		return errors.Join(err, at.dir.RemoveAll(copyName(i)))
	}
	return rename(location{at.dir, copyName(i)}, at)
}

func (m *mover) changeInPlace(i int, st step, at location, now file) error {
	if now.links > 1 && !st.before.same(st.after) {
		return errMoved
	}
	old, err := holds(at, st.before, true)
	if err != nil {
		return err
	}
	if !old && (!m.resumed || !m.wasInterrupted(i, st, at, now)) {
		return errMoved
	}
	if !st.before.sameContents(st.after) {
		target, err := openAsOwner(at.dir, at.name, os.O_RDWR, 0o600)
		if err != nil {
			return err
		}
		stillAsChecked := func() error {
			if later, _ := lstat(at.dir, at.name); later.id != now.id || later.size != now.size || later.modified != now.modified {
				return errMoved
			}
			return nil
		}
		err = read(m.store, blob(m.afters, i), func(source *os.File) error {
			return overwrite(target, source, st.after.size, stillAsChecked)
		})
		if err = errors.Join(err, target.Close()); err != nil {
			return err
		}
	}
	return setMetadata(at.dir, at.name, st.afterWithModeOf(now))
}

// afterWithModeOf keeps a mode that the host has set since the step was planned.
// The owner's right to read and write says nothing: a kill can leave those as withRights set them.
func (s step) afterWithModeOf(now file) file {
	const lent = 0o600
	if now.mode|lent != s.before.mode|lent && now.mode|lent != s.after.mode|lent {
		s.after.mode = now.mode
	}
	return s.after
}

// wasInterrupted tells a file that an earlier attempt overwrote, in part or whole, from one that the host has edited.
func (m *mover) wasInterrupted(i int, st step, at location, now file) (partly bool) {
	if now.size != st.before.size && now.size != st.after.size {
		return false
	}
	err := read(at.dir, at.name, func(target *os.File) error {
		return read(m.store, blob(m.befores, i), func(before *os.File) error {
			return read(m.store, blob(m.afters, i), func(after *os.File) error {
				partly = isPartlyWritten(target, before, after, now.size)
				return nil
			})
		})
	})
	return err == nil && partly
}

func finishFolder(_ int, st step, at location) error {
	now, err := lstat(at.dir, at.name)
	if err != nil || !st.after.isDir() || !now.isDir() {
		return err
	}
	return setMetadata(at.dir, at.name, st.after)
}
