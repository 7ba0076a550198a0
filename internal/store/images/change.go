package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// List returns the images by name. One that cannot be read does not hide the others.
func List(store state.Dir) (list []Image, err error) {
	entries, err := store.ListPath(namesDir, fsat.NoLimit)
	if fsat.Absent(err) {
		return nil, nil
	}
	problems := []error{err}
	for _, e := range entries {
		if image, err := Find(store.Path, e.Name); err == nil {
			list = append(list, image)
		} else if !errors.Is(err, ErrNoImage) {
			problems = append(problems, err)
		}
	}
	slices.SortFunc(list, func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
	return list, errors.Join(problems...)
}

// change runs act while no other command changes the store. It then removes
// the roots that have lost their last name, and what interrupted commands left.
func change(store state.Dir, act func() error) error {
	if err := errors.Join(store.Mkdir(storeDir), store.Mkdir(namesDir),
		store.Mkdir(rootsDir), store.Mkdir(draftsDir)); err != nil {
		return err
	}
	all, err := lock(store, storeDir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer all.Close()
	if err := act(); err != nil {
		return err
	}
	// A record that cannot be read may need any of the roots.
	if named, err := List(store); err == nil {
		eachIdle(store, rootsDir, func(id string) {
			if !slices.ContainsFunc(named, func(i Image) bool { return i.ID() == id }) {
				_ = store.Rename(rootsDir+"/"+id, store.Dir, fsat.TempName(draftsDir+"/")) // the next change tries again
			}
		})
	}
	eachIdle(store, draftsDir, func(name string) { err = errors.Join(err, store.RemoveAll(draftsDir+"/"+name)) })
	return err
}

// eachIdle calls visit for each folder in parent that nobody holds, and holds it meanwhile.
func eachIdle(store state.Dir, parent string, visit func(name string)) {
	entries, _ := store.ListPath(parent, fsat.NoLimit) // change has just made it
	for _, e := range entries {
		if dir, err := lock(store, parent+"/"+e.Name, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			visit(e.Name)
			dir.Close()
		}
	}
}

// Remove removes a name, and its files unless another name has them too.
func Remove(store state.Dir, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	return change(store, func() error {
		image, err := Find(store.Path, name)
		if errors.Is(err, ErrNoImage) || errors.Is(err, errNewer) {
			return err
		}
		if err == nil {
			root, err := lock(store, rootsDir+"/"+image.ID(), unix.LOCK_EX|unix.LOCK_NB)
			if errors.Is(err, unix.EWOULDBLOCK) {
				return fault.New("the image "+name+" is in use", "end the runs and sessions that use it, and try again")
			} else if err == nil {
				defer root.Close()
			}
		}
		return unix.Unlinkat(int(store.Dir), namesDir+"/"+name, 0)
	})
}

// Draft is an image that is being made. No launch sees it before Commit.
type Draft struct {
	// Dir is for temporary files. Root, in it, becomes the image's.
	Dir, Root fsat.Dir
	// Path is that of Dir.
	Path  string
	store state.Dir
	name  string
}

// NewDraft starts an empty image. Close must follow.
func NewDraft(store state.Dir) (*Draft, error) {
	d := &Draft{Dir: -1, Root: -1, store: store, name: fsat.TempName(draftsDir + "/")}
	d.Path = store.Path + "/" + d.name
	err := change(store, func() (err error) {
		if err := store.Mkdir(d.name); err != nil {
			return err
		}
		if d.Dir, err = lock(store, d.name, unix.LOCK_EX); err == nil {
			d.Root, err = d.Dir.Make("root")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("start the image: %w", errors.Join(err, d.Close()))
	}
	return d, nil
}

// Commit gives the draft's root the image's name, which another image may have
// had. If the store has those very contents already, they are used instead.
func (d *Draft) Commit(image Image) error {
	image.Version, image.Added = version, time.Now().UTC().Truncate(time.Second)
	record, err := json.Marshal(image)
	if err == nil && len(record) > maxRecord {
		err = fmt.Errorf("the image's settings are larger than %d bytes", maxRecord)
	}
	if err != nil {
		return err
	}
	return change(d.store, func() error {
		if _, err := Find(d.store.Path, image.Name); errors.Is(err, errNewer) {
			return err
		}
		if err := d.Dir.WriteFile("record", record, 0o600); err != nil {
			return err
		}
		if err := d.Dir.Rename("root", d.store.Dir, rootsDir+"/"+image.ID()); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		return unix.Renameat(int(d.Dir), "record", int(d.store.Dir), namesDir+"/"+image.Name)
	})
}

// Close removes what was not committed.
func (d *Draft) Close() error {
	defer d.Dir.Close()
	d.Root.Close()
	return d.store.RemoveAll(d.name)
}
