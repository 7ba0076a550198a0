package caches

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Store describes one project's caches and private home.
type Store struct {
	// Project is empty if no run has named it.
	Project string
	// Bytes is the disk that it takes. StateBytes is the part of that which is no cache.
	Bytes      int64
	StateBytes int64
	LastUsed   time.Time
	InUse      bool
}

func (p *project) summary() Store { return Store{p.project, p.size(), p.State, p.lastUse, p.inUse} }

// List measures the stores, and returns them with the most recently used first.
func List(stateDir state.Dir) (list []Store, err error) {
	stores, err := stateDir.Make(storesDir)
	if err != nil {
		return nil, err
	}
	defer stores.Close()
	projects, err := survey(stores, time.Now(), &budget{})
	for _, p := range slices.Backward(projects) {
		list = append(list, p.summary())
	}
	return list, err
}

// Clean removes a project's store, and returns it as it was, if there was one. A store that is InUse stays.
func Clean(stateDir state.Dir, folder string) ([]Store, error) {
	return clean(stateDir, func(stores fsat.Dir) ([]*project, error) {
		p, err := describe(stores, state.Key(folder), time.Now(), &budget{})
		if err != nil {
			return nil, unlessAbsent(err)
		}
		p.project = folder
		return []*project{p}, nil
	})
}

// CleanAll is Clean for every project.
func CleanAll(stateDir state.Dir) ([]Store, error) {
	return clean(stateDir, func(stores fsat.Dir) ([]*project, error) { return survey(stores, time.Now(), &budget{}) })
}

func clean(stateDir state.Dir, choose func(stores fsat.Dir) ([]*project, error)) (found []Store, err error) {
	stores, err := stateDir.Make(storesDir)
	if err != nil {
		return nil, err
	}
	defer stores.Close()
	projects, err := choose(stores)
	if err != nil {
		return nil, err
	}
	for _, p := range projects {
		was := p.summary()
		removeErr := remove(stores, p.name)
		was.InUse = errors.Is(removeErr, errInUse)
		if removeErr == nil || was.InUse {
			found = append(found, was)
		} else {
			err = errors.Join(err, unlessAbsent(removeErr))
		}
	}
	return found, errors.Join(err, finishDeleting(stores))
}

// remove deletes a store that no run uses. It works on a full disk, where there may be no room for the trash.
func remove(stores fsat.Dir, name string) error {
	store, err := lockIdle(stores, name)
	if err != nil {
		return err
	}
	defer state.Release(store)
	removeAlias(stores, name)
	if trash, err := stores.Make(trashName); err == nil {
		defer trash.Close()
		if stores.Rename(name, trash, fsat.TempName("")) == nil {
			return nil
		}
	}
	return stores.RemoveAll(name)
}

func finishDeleting(stores fsat.Dir) error {
	trash, err := stores.Sub(trashName)
	if err != nil {
		return unlessAbsent(err)
	}
	defer state.Release(trash)
	if err := state.Lock(trash, unix.LOCK_EX); err != nil {
		return err
	}
	return emptyTrash(trash, &budget{})
}

// Forget removes the store of a project that will not be used again.
func Forget(stateDir state.Dir, folder string) error {
	stores, err := stateDir.Sub(storesDir)
	if err != nil {
		return unlessAbsent(err)
	}
	defer stores.Close()
	removeAlias(stores, state.Key(folder))
	return stores.RemoveAll(state.Key(folder))
}

// SizeText spells a number of bytes for people.
func SizeText(bytes int64) string {
	size, unit := float64(bytes)/1024, "KiB"
	for _, larger := range []string{"MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
