package changes

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// transaction is one apply or undo. It goes through these stages, and the
// next command takes it up from whichever it was killed in:
//
//  1. Both versions of each file are put in pending/old and pending/new. The roots are not touched.
//  2. The manifest is written. Each step can now be taken, in either direction, any number of times.
//  3. The roots are changed. If that fails, pending/back is made, and they are changed back.
//  4. pending/done is made, and the stage and the history are brought up to date.
type transaction struct {
	// label groups transactions into a turn; title says what it was.
	label, title string
	time         int64
	steps        []step
	// keepAs is the name in the history, or empty to keep nothing.
	keepAs string
	// drops are the store's folders that it makes obsolete.
	drops []string
}

func (t *transaction) Fields(c *wire.Codec) {
	wire.Bytes(c, &t.label)
	wire.Bytes(c, &t.title)
	wire.Signed(c, &t.time)
	wire.List(c, &t.steps, func(c *wire.Codec, s *step) { s.fields(c) })
	wire.String(c, &t.keepAs)
	wire.List(c, &t.drops, wire.String)
}

const (
	oldDir, newDir     = pendingDir + "/old", pendingDir + "/new"
	backMark, doneMark = pendingDir + "/back", pendingDir + "/done"
	// passingName is where a file waits, beside its place, to be renamed into it.
	// No staged tree can hold this name, which screen sees to.
	passingName = ".cordon-incoming"
)

func blob(folder string, i int) string { return folder + "/" + strconv.Itoa(i) }

// commit carries t out. fetch puts the new version of step i at name in the store.
func (s *Store) commit(t *transaction, fetch func(i int, name string) error) error {
	if err := s.prepare(t, fetch); err != nil {
		return fault.WithFix(fmt.Errorf("nothing was changed: %w", errors.Join(err, s.forget())), "put that right, such as by freeing disk space, and try again")
	}
	return s.carryOut(t)
}

func (s *Store) prepare(t *transaction, fetch func(i int, name string) error) error {
	if err := errors.Join(s.state.Mkdir(unfinishedDir), s.state.WriteFile(unfinishedDir+"/"+s.key, nil, 0o600),
		s.dir.Mkdir(turnsDir), s.dir.Mkdir(pendingDir), s.dir.Mkdir(oldDir), s.dir.Mkdir(newDir)); err != nil {
		return err
	}
	host := hostCursor()
	defer host.close()
	for i, st := range t.steps {
		if !st.replaces() {
			continue
		}
		var err error
		if st.after.exists() && !st.after.isDir() {
			err = fetch(i, blob(newDir, i))
		}
		if err == nil && st.before.exists() && !st.before.isDir() {
			var dir fsat.Dir
			var name string
			if dir, name, err = host.at(st); err == nil {
				err = duplicate(dir, name, s.dir, blob(oldDir, i), st.before, true)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", st.full(), err)
		}
	}
	return s.save(pendingDir, t)
}

func (s *Store) has(name string) bool {
	_, err := s.dir.Stat(name)
	return err == nil
}

// carryOut does stages 3 and 4.
func (s *Store) carryOut(t *transaction) error {
	cause := errors.New("it had failed")
	if !s.has(backMark) && !s.has(doneMark) {
		if cause = s.move(t.steps, newDir, nil); cause == nil {
			cause = s.mark(doneMark)
		}
	}
	if s.has(doneMark) {
		return s.conclude(t)
	}
	// The mark may not fit on a full disk. Without it, a kill now means another try forwards.
	_ = s.mark(backMark)
	back := make([]step, len(t.steps))
	for i, st := range t.steps {
		back[i] = step{st.root, st.path, st.after, st.before}
	}
	if err := s.move(back, oldDir, func(err error) { s.Notes = append(s.Notes, fmt.Errorf("left as it is: %w", err)) }); err != nil {
		return fault.WithFix(fmt.Errorf("%s failed (%w), and so did taking it back: %w", t.title, cause, err),
			"put that right; the next cordon command then takes it back")
	}
	return fault.WithFix(fmt.Errorf("nothing was changed, as all was taken back: %w", errors.Join(cause, s.forget())), "put that right, and try again")
}

// mark takes no new inode or block, so it works on a full disk if anything does.
func (s *Store) mark(name string) error {
	err := unix.Linkat(int(s.dir), pendingDir+"/"+manifestFile, int(s.dir), name, 0)
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return s.dir.WriteFile(name, nil, 0o600)
	}
	return nil
}

func (s *Store) conclude(t *transaction) error {
	for _, name := range t.drops {
		if err := s.discard(name); err != nil {
			return err
		}
	}
	if t.keepAs == "" {
		return s.forget()
	}
	if err := s.dir.RemoveAll(newDir); err != nil {
		return err
	}
	if err := s.dir.Rename(pendingDir, s.dir, turnsDir+"/"+t.keepAs); err != nil {
		return err
	}
	return errors.Join(s.state.RemoveAll(unfinishedDir+"/"+s.key), s.prune())
}

func (s *Store) forget() error {
	if err := s.discard(pendingDir); err != nil {
		return err
	}
	return s.state.RemoveAll(unfinishedDir + "/" + s.key)
}

// recover takes up a transaction whose command was killed.
func (s *Store) recover() error {
	var t transaction
	if found, err := s.load(pendingDir, &t); err != nil {
		return err
	} else if !found {
		return s.forget()
	}
	err := s.carryOut(&t)
	switch {
	case err == nil:
		s.Notes = append(s.Notes, fmt.Errorf("finished what was interrupted: %s", t.title))
	case !s.has(pendingDir):
		s.Notes, err = append(s.Notes, fmt.Errorf("took back what was interrupted, %s: %w", t.title, err)), nil
	}
	return err
}
