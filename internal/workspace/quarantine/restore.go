package quarantine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
)

// Restored says what Restore did.
type Restored struct {
	Path string
	// Merged is set if Path is a git config that has been edited since. It
	// got its settings back, and the item stays in quarantine.
	Merged bool
}

// Restore moves an item back, or to the absolute path to if that is set. As with mv, a
// folder that exists takes it in. It replaces no file, and follows no link on the way.
// It refuses a path for which isWatched is true.
func Restore(store state.Dir, item Item, to string, isWatched func(path string) bool) (Restored, error) {
	elsewhere := "cordon quarantine restore " + item.ID + " --to PATH"
	path := cmp.Or(to, item.Path)
	if path == "" {
		return Restored{}, fault.New("there is no record of where "+item.Stored+" came from",
			"say where it goes: "+elsewhere)
	}
	if to != "" && statNoFollow(to).IsDir() {
		path = filepath.Join(to, filepath.Base(cmp.Or(item.Path, item.Stored)))
	}
	if isWatched(path) {
		return Restored{}, fault.New("a sandbox that is running would move "+path+" to quarantine again",
			"restore it when that has ended, or put it elsewhere: "+elsewhere)
	}
	merged, err := item.moveTo(path)
	if err == nil {
		if !merged {
			item.record.forget(store)
		}
		return Restored{path, merged}, nil
	}
	switch {
	case errors.Is(err, unix.EEXIST):
		return Restored{}, fault.New("cannot restore "+path+": it exists",
			"move that away, or choose another place: "+elsewhere)
	case errors.Is(err, unix.ELOOP):
		return Restored{},
			fault.New("cannot restore "+path+": a folder on the way is a link, which a command may have planted",
				"name a path with no link in it: "+elsewhere)
	case fsat.Absent(err) && !statNoFollow(filepath.Dir(path)).IsDir():
		return Restored{}, fault.New("cannot restore "+path+": its folder does not exist",
			"make that folder, or choose another place: "+elsewhere)
	}
	return Restored{}, fault.WithFix(fmt.Errorf("cannot restore %s: %w", path, err),
		"mend that, or choose another place: "+elsewhere)
}

func (item Item) moveTo(path string) (merged bool, err error) {
	from, err := fsat.Host.Sub(filepath.Dir(item.Stored))
	if err != nil {
		return false, err
	}
	defer from.Close()
	to, err := fsat.Host.Sub(filepath.Dir(path))
	if err != nil {
		return false, err
	}
	defer to.Close()
	stored, name := filepath.Base(item.Stored), filepath.Base(path)
	if item.isConfigOf(path) && git.IsConfig(to, name) {
		whole, err := git.RestoreSettings(to, name, from, stored)
		if err != nil || !whole {
			return true, err
		}
		return false, from.RemoveAll(stored)
	}
	budget := int64(maxCopiedBytes)
	if err := breakHardLinks(from, stored, 0, &budget); err != nil {
		return false, err
	}
	if err := from.Rename(stored, to, name); !errors.Is(err, unix.EXDEV) {
		return false, err
	}
	return false, copyBack(from, stored, to, name)
}

// maxCopiedBytes keeps a sparse file from filling the disk.
const maxCopiedBytes = 1 << 30

// breakHardLinks gives each file below name an inode of its own. Through a hard link that the command
// left in the workspace, a later run could change what has been restored, protected or not.
func breakHardLinks(dir fsat.Dir, name string, depth int, budget *int64) error {
	info, err := dir.Stat(name)
	if info.IsDir() {
		err := dir.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error {
			return breakHardLinks(sub, e.Name, depth+1, budget)
		})
		if errors.Is(err, fsat.ErrTooDeep) {
			return nil // no tool looks for its settings that far down
		}
		return err
	}
	if !info.IsRegular() || info.Links == 1 {
		return err
	}
	*budget -= info.Size
	if *budget < 0 {
		return fmt.Errorf("it has more than %d bytes in files with other names, which would have to be copied",
			maxCopiedBytes)
	}
	source, _, err := dir.OpenRegular(name)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	spare := fsat.TempName(inPlacePrefix)
	copied, err := dir.Create(spare, 0o600)
	if err != nil {
		return err
	}
	err = fsat.CopyContents(copied, source, info.Size)
	err = errors.Join(err, unix.Fchmod(int(copied.Fd()), info.Perm()&0o777), copied.Sync(), copied.Close())
	if err == nil {
		err = unix.Renameat(int(dir), spare, int(dir), name)
	}
	return errors.Join(err, dir.RemoveAll(spare))
}

// isConfigOf reports whether the item can be the git config at path, as it was before it was stripped.
func (item Item) isConfigOf(path string) bool {
	// A slot whose name was taken has a number in front.
	name := strings.TrimLeft(filepath.Base(cmp.Or(item.Path, item.Stored)), "0123456789-")
	return item.Type == "file" && name == filepath.Base(path)
}

// copyBack crosses file systems under a temporary name, so that half a copy never has the real one.
func copyBack(from fsat.Dir, stored string, to fsat.Dir, name string) error {
	if info, _ := to.Stat(name); info.Exists() {
		return unix.EEXIST
	}
	spare := fsat.TempName(inPlacePrefix)
	moveErr := from.Move(stored, to, spare)
	if copied, _ := to.Stat(spare); !copied.Exists() {
		return moveErr
	}
	err := to.Rename(spare, to, name)
	if err != nil && to.Move(spare, from, stored) != nil {
		return fmt.Errorf("it now lies beside that path as %s: %s", spare, err.Error())
	}
	return errors.Join(err, moveErr)
}

// forget removes the record of a file that has left, and its folder with the last file.
func (r *record) forget(store state.Dir) {
	r.remove(store)
	folder, err := store.Sub(r.folder)
	if err != nil {
		return
	}
	defer folder.Close()
	// A run that lasts has its folder locked, and may move more there.
	if state.Lock(folder, unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = unix.Unlinkat(int(store.Dir), r.folder, unix.AT_REMOVEDIR) // succeeds only if it is empty
	}
}
