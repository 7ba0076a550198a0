package changes

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// transaction is one apply, undo or redo. It goes through these stages. Each is on disk before
// the next begins, so after a kill or a power cut the next command takes it up where it stopped:
//
//  1. Both versions of each file are put in pending/old and pending/new. The roots are not touched.
//  2. The manifest is written. Each step can now be taken, in either direction, any number of times.
//  3. The roots are changed. If that fails, pending/back is made, and they are changed back.
//  4. pending/done is made.
//  5. The stage and the history are brought up to date: first the renames, and then the drops.
type transaction struct {
	// label groups transactions into a turn; title says what it was.
	label, title string
	// run groups the parts of one journal into a turn, where there is no label.
	run   string
	time  int64
	steps []step
	// keepAs is the store's folder that pending becomes, or empty to keep nothing.
	keepAs string
	// renames are made in the store; drops are the names in it that become obsolete.
	renames []renaming
	drops   []string
	// restores put back in the history what an undo took out. They start from the undo's own folder.
	restores []renaming

	// attachments are manifests for renames and restores to use, by their names in pending. They are not stored in t.
	attachments map[string]*transaction
}

type renaming struct{ from, to string }

func renamingFields(c *wire.Codec, r *renaming) {
	wire.String(c, &r.from)
	wire.String(c, &r.to)
}

func (t *transaction) fields(c *wire.Codec, version int) {
	wire.Bytes(c, &t.label)
	wire.Bytes(c, &t.title)
	wire.Signed(c, &t.time)
	wire.List(c, &t.steps, func(c *wire.Codec, s *step) { s.fields(c, version) })
	wire.String(c, &t.keepAs)
	wire.List(c, &t.drops, wire.String)
	if version >= 2 {
		wire.List(c, &t.renames, renamingFields)
		wire.List(c, &t.restores, renamingFields)
	} else if t.keepAs != "" {
		t.keepAs = turnsDir + "/" + t.keepAs
	}
	if version >= 3 {
		wire.String(c, &t.run)
	}
}

const (
	oldDir, newDir     = pendingDir + "/old", pendingDir + "/new"
	backMark, doneMark = pendingDir + "/back", pendingDir + "/done"
)

func blob(folder string, i int) string { return folder + "/" + strconv.Itoa(i) }

// commit carries t out. fetch puts the new version of step i at name in the store.
func (s *Store) commit(t *transaction, fetch func(i int, name string) error) error {
	if err := s.prepare(t, fetch); err != nil {
		err = fmt.Errorf("nothing was changed: %w", errors.Join(err, s.forget()))
		return fault.WithFix(err, "put that right, such as by freeing disk space, and try again")
	}
	return s.carryOut(t, false)
}

// prepare does stages 1 and 2.
func (s *Store) prepare(t *transaction, fetch func(i int, name string) error) error {
	err := errors.Join(s.state.Mkdir(unfinishedDir), s.state.WriteFile(unfinishedDir+"/"+s.key, nil, 0o600))
	written := []string{".", turnsDir, undoneDir, pendingDir, oldDir, newDir}
	for _, folder := range written[1:] {
		err = errors.Join(err, s.dir.Mkdir(folder))
	}
	if err != nil {
		return err
	}
	host, copier := hostCursor(), s.newCopier()
	defer host.close()
	for i, st := range t.steps {
		if st.replaces() && st.after.hasBlob() {
			err = fetch(i, blob(newDir, i))
			written = append(written, blob(newDir, i))
		}
		if err == nil && st.keepsOld() {
			err = s.keepOld(host, copier, st, blob(oldDir, i))
			written = append(written, blob(oldDir, i))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", st.full(), err)
		}
	}
	for name, attachment := range t.attachments {
		if err := s.writeManifest(pendingDir+"/"+name, attachment); err != nil {
			return err
		}
		written = append(written, pendingDir+"/"+name)
	}
	if err := s.save(pendingDir, t, written...); err != nil {
		return err
	}
	return s.state.Sync(".", storesDir, unfinishedDir)
}

// keepOld puts the host's version of st at name in the store: the file itself if it is to lose its name, else a copy.
func (s *Store) keepOld(host *cursor, copier *blobCopier, st step, name string) error {
	dir, hostName, err := host.at(st)
	if err != nil {
		return err
	}
	from := location{dir, hostName}
	switch {
	case st.inPlace:
		return duplicate(from, location{s.dir, name}, st.before)
	case link(from, location{s.dir, name}):
		return nil
	}
	return copier.copy(st.root, from, name, st.before)
}

func (s *Store) has(name string) bool {
	_, err := s.dir.Stat(name)
	return err == nil
}

// carryOut does stages 3 to 5. interrupted says that another command began them.
func (s *Store) carryOut(t *transaction, interrupted bool) error {
	cause := errors.New("it had failed")
	if !s.has(backMark) && !s.has(doneMark) {
		forwards := mover{store: s.dir, steps: t.steps, befores: oldDir, afters: newDir, resumed: interrupted}
		cause = forwards.run()
		if cause == nil {
			cause = s.mark(doneMark)
		}
	}
	if s.has(doneMark) {
		return s.conclude(t)
	}
	if err := s.rollBack(t, interrupted); err != nil {
		return fault.WithFix(fmt.Errorf("%s failed (%w), and so did taking it back: %w", t.title, cause, err),
			"put that right; the next cordon command then takes it back")
	}
	return fault.WithFix(fmt.Errorf("nothing was changed, as all was taken back: %w", cause), "put that right, and try again")
}

func (s *Store) rollBack(t *transaction, interrupted bool) error {
	// The mark may not fit on a full disk. Without it, a kill now means another try forwards.
	_ = s.mark(backMark)
	back := mover{store: s.dir, befores: newDir, afters: oldDir, resumed: true}
	for _, st := range t.steps {
		st.before, st.after = st.after, st.before
		back.steps = append(back.steps, st)
	}
	skipped := map[int]bool{}
	back.skip = func(i int, err error) {
		s.Notes = append(s.Notes, fmt.Errorf("left as it is: %w", err))
		if interrupted && t.steps[i].before.hasBlob() {
			skipped[i] = true
		}
	}
	if err := back.run(); err != nil {
		return err
	}
	if len(skipped) == 0 {
		return s.forget()
	}
	// The host may have built on the new version, and then pending has the only copy of the old one.
	rest := &transaction{title: t.title, time: time.Now().UnixNano(), steps: slices.Clone(t.steps)}
	for i := range rest.steps {
		rest.steps[i].movedTo = "" // no blob has been dropped
		if !skipped[i] {
			rest.steps[i].after, rest.steps[i].relinks = rest.steps[i].before, false
		}
	}
	rest.keepAs = s.nextRecord(rest, nil).nameIn(turnsDir)
	s.Notes = append(s.Notes, fault.New("the history has the earlier version of what was left", "cordon undo --force brings it back"))
	if err := s.save(pendingDir, rest); err != nil {
		return err
	}
	return s.conclude(rest)
}

// mark takes no new inode or block, so it works on a full disk if anything does.
func (s *Store) mark(name string) error {
	err := unix.Linkat(int(s.dir), pendingDir+"/"+manifestFile, int(s.dir), name, 0)
	if err != nil && !errors.Is(err, unix.EEXIST) {
		if err := s.dir.WriteFile(name, nil, 0o600); err != nil {
			return err
		}
	}
	return s.dir.Sync(pendingDir)
}

// conclude does stage 5.
func (s *Store) conclude(t *transaction) error {
	drops := make([]renaming, len(t.drops))
	for i, name := range t.drops {
		drops[i] = renaming{name, newDir + "/dropped-" + strconv.Itoa(i)}
	}
	for _, renames := range [][]renaming{t.renames, drops} {
		if err := s.renameAll(renames); err != nil {
			return err
		}
	}
	if t.keepAs == "" {
		return s.forget()
	}
	if err := s.dir.RemoveAll(newDir); err != nil {
		return err
	}
	// If a power cut loses this rename, the next command makes it again.
	if err := s.dir.Rename(pendingDir, s.dir, t.keepAs); err != nil {
		return err
	}
	return errors.Join(s.state.RemoveAll(unfinishedDir+"/"+s.key), s.prune())
}

// renameAll passes over the renames that have been made, and returns when all are on disk.
func (s *Store) renameAll(renames []renaming) error {
	var folders []string
	for _, r := range renames {
		if err := unix.Renameat(int(s.dir), r.from, int(s.dir), r.to); err != nil && !fsat.Absent(err) {
			return fmt.Errorf("move %s: %w", s.path(r.from), err)
		}
		folders = append(folders, path.Dir(r.from), path.Dir(r.to))
	}
	slices.Sort(folders)
	return s.dir.Sync(slices.Compact(folders)...)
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
	// It ages from now, or one that was interrupted long ago would be pruned as soon as it had changed the roots.
	if r, ok := parseRecord(t.keepAs); ok {
		r.time = time.Now().Unix()
		t.keepAs = r.nameIn(path.Dir(t.keepAs))
	}
	err := s.carryOut(&t, true)
	switch {
	case err == nil:
		s.Notes = append(s.Notes, fmt.Errorf("finished what was interrupted: %s", t.title))
	case !s.has(pendingDir):
		s.Notes, err = append(s.Notes, fmt.Errorf("took back what was interrupted, %s: %w", t.title, err)), nil
	}
	return err
}
