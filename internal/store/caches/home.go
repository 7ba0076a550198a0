package caches

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// HomeName is the private home's folder in a project's store.
const HomeName = "home"

// ErrTaken says that a run which is still going has something else where an entry must be.
var ErrTaken = errors.New("another run has something else at one of its paths")

// Private is a lasting folder that sandboxes have in place of one of the user's: the private home, or an XDG folder
// outside the home. A project's runs share it, and it holds whatever they have left there.
type Private struct {
	// Source is its path on the host.
	Source string
	// Entries must be in it before the mounts are made. A folder comes before what it holds.
	Entries []Entry
	// Linked says that the run has no mounts, and finds the folder by its path. Alias, if set, is a shorter one.
	Linked bool
	Alias  string
}

// Entry is a mount point, a folder that leads to one, or a link that the host has on the way.
type Entry struct {
	// Path is relative to the private folder.
	Path string
	// Type is S_IFDIR, S_IFREG or S_IFLNK, and Target what a link holds.
	Type   uint32
	Target string
}

// Private returns the project's private folder of a name.
func (l *Layout) Private(name string) *Private { return &Private{Source: l.store + "/" + name} }

// Equal reports whether two plans ask the same of a private folder.
func (p *Private) Equal(other *Private) bool {
	return p.Source == other.Source && slices.Equal(p.Entries, other.Entries)
}

// Prepare makes the folder and its entries, after Layout.Acquire. It returns a lock, to be closed when the sandbox has ended.
//
// The kernel detaches a mount whose mount point is removed in another mount namespace.
// So the entries that only earlier runs needed are removed when no other run holds that lock.
func (p *Private) Prepare(stateDir state.Dir) (lock fsat.Dir, err error) {
	store, err := stateDir.Sub(path.Dir(p.Source[len(stateDir.Path)+1:]))
	if err != nil {
		return -1, fmt.Errorf("open the private home: %w", err)
	}
	defer store.Close()
	name := path.Base(p.Source)
	// A sandbox could lock the folder itself, and hold up every other launch.
	ledger, err := openLedger(store, name)
	if err != nil {
		return -1, fmt.Errorf("open the private home: %w", err)
	}
	err = ledger.update(p.Entries, func(o others) error { return o.explain(p.arrange(store, ledger, o)) })
	if err == nil && p.Alias != "" {
		err = p.placeAlias(stateDir)
	}
	if err != nil {
		ledger.dir.Close()
		return -1, fmt.Errorf("prepare the private home %s: %w", p.Source, err)
	}
	return ledger.dir, nil
}

// arrange makes the folder's entries, and deals with the others.
func (p *Private) arrange(store fsat.Dir, l ledger, o others) error {
	name := path.Base(p.Source)
	if err := place(store, Entry{Path: name, Type: unix.S_IFDIR}); err != nil {
		return err
	}
	top, err := store.Sub(name)
	if err != nil {
		return err
	}
	defer top.Close()
	if p.Alias != "" && o.running {
		if err := checkFree(top, p.Entries); err != nil {
			return err
		}
	}
	for _, e := range slices.Backward(o.stale) {
		_ = inParent(top, e, removeUnused) // what cannot be reached has become the sandboxes' own
		l.uncover(top, e)
	}
	for _, e := range p.Entries {
		// Its folder has just been found to be no link. If it has become one since, init will not mount through it.
		if found, _ := top.Stat(e.Path); found.Type() == e.Type && (found.IsRegular() || found.IsDir() && found.Perm()&0o700 == 0o700) {
			continue
		}
		if p.Linked {
			l.cover(top, e)
		}
		if err := inParent(top, e, place); err != nil {
			return err
		}
	}
	for _, e := range o.unshared {
		_ = inParent(top, e, closePlaceholder) // likewise
	}
	return nil
}

// explain makes ErrTaken of a failure that a run which is going can cause, by changing a folder as it is arranged.
func (o others) explain(err error) error {
	isRace := fsat.Absent(err) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EACCES)
	if o.running && isRace {
		return fmt.Errorf("%w: %w", ErrTaken, err)
	}
	return err
}

// inParent calls act with the entry's folder, to which no link is followed, and the entry as it is named there.
func inParent(top fsat.Dir, e Entry, act func(fsat.Dir, Entry) error) error {
	above, name := path.Split(e.Path)
	if above == "" {
		return act(top, e)
	}
	dir, err := top.Open(above, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer fsat.Dir(dir).Close()
	e.Path = name
	return act(fsat.Dir(dir), e)
}

// place makes an entry of dir. Something else of that name is a sandbox's, and is set aside as NAME.displaced-….
func place(dir fsat.Dir, e Entry) error {
	found, err := dir.Stat(e.Path)
	switch {
	case fsat.Absent(err):
	case err != nil:
		return err
	case found.IsDir() && e.Type == unix.S_IFDIR:
		return restoreRights(dir, e.Path, found)
	case found.Type() == e.Type && holdsTarget(dir, e):
		return nil
	default:
		if err := dir.Rename(e.Path, dir, fsat.TempName(e.Path[:min(len(e.Path), 200)]+".displaced-")); err != nil {
			return err
		}
	}
	switch e.Type {
	case unix.S_IFDIR:
		return dir.Mkdir(e.Path)
	case unix.S_IFLNK:
		if err := unix.Symlinkat(e.Target, int(dir), e.Path); err != nil && !holdsTarget(dir, e) {
			return err
		}
		return nil
	}
	if err := unix.Mknodat(int(dir), e.Path, unix.S_IFREG|placeholderMode, 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func holdsTarget(dir fsat.Dir, e Entry) bool {
	if e.Type != unix.S_IFLNK {
		return true
	}
	target, _ := dir.Readlink(e.Path) // none, if it is no link
	return target == e.Target
}

// restoreRights gives a folder's owner the rights that a sandbox has taken away.
func restoreRights(dir fsat.Dir, name string, found fsat.Info) error {
	if found.Perm()&0o700 == 0o700 {
		return nil
	}
	return setMode(dir, name, found.Perm()|0o700)
}

// setMode follows no link. chmod itself has no flag for that before Linux 6.6.
func setMode(dir fsat.Dir, name string, mode uint32) error {
	handle, err := dir.Open(name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer fsat.Dir(handle).Close()
	return unix.Chmod(fsat.Dir(handle).ProcPath(), mode)
}

// placeholderMode is that of a file that is only a mount point. A backup of the user's home can read it.
const placeholderMode = 0o400

func isPlaceholder(found fsat.Info) bool {
	return found.IsRegular() && found.Size == 0 && found.Perm()&^placeholderMode == 0
}

// closePlaceholder keeps a run that mounts nothing there from reading it as an empty file.
func closePlaceholder(dir fsat.Dir, e Entry) error {
	if found, err := dir.Stat(e.Path); !isPlaceholder(found) {
		return err
	}
	return setMode(dir, e.Path, 0)
}

// removeUnused removes an entry of dir, unless a sandbox has made something of it.
func removeUnused(dir fsat.Dir, e Entry) error {
	found, err := dir.Stat(e.Path)
	switch {
	case err != nil:
		return err
	case e.Type == unix.S_IFDIR:
		return unix.Unlinkat(int(dir), e.Path, unix.AT_REMOVEDIR)
	case found.Type() == e.Type && holdsTarget(dir, e) && (found.IsLink() || isPlaceholder(found)):
		return unix.Unlinkat(int(dir), e.Path, 0)
	}
	return nil
}
