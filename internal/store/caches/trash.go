package caches

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Whatever is removed is first renamed into the trash. So no launch waits for the deleting, or finds half a cache.

const (
	trashName = ".trash"
	// maxTimedDepth is how deep the deleting looks at the time. RemoveAll takes any depth.
	maxTimedDepth = 64
)

// discard moves a whole store to the trash, unless it is in use.
func discard(stores, trash fsat.Dir, p *project) error {
	store, err := lockIdle(stores, p.name)
	if err != nil {
		return err
	}
	defer state.Release(store)
	if !lastUse(store).Equal(p.lastUse) {
		return errInUse // a run has come and gone since it was chosen
	}
	removeAlias(stores, p.name)
	if err := stores.Rename(p.name, trash, fsat.TempName("")); err != nil {
		return err
	}
	p.usage = usage{}
	return nil
}

// discardCaches moves all of a store but tools' state to the trash, unless it is in use.
func discardCaches(stores, trash fsat.Dir, p *project) error {
	store, err := lockIdle(stores, p.name)
	if err != nil {
		return err
	}
	defer state.Release(store)
	throwAway := func(dir fsat.Dir, name string) error {
		return unlessAbsent(dir.Rename(name, trash, fsat.TempName("")))
	}
	names, err := listNames(store)
	for _, name := range names {
		if !isPrivate(name) && name != recordName && name != usageName {
			err = errors.Join(err, throwAway(store, name))
		}
	}
	for _, part := range p.disposable {
		err = errors.Join(err, inFolderOf(store, part, throwAway))
	}
	if err == nil {
		p.Caches = 0
		p.write(store)
	}
	return err
}

func emptyTrash(trash fsat.Dir, b *budget) error {
	names, err := listNames(trash)
	for _, name := range names {
		err = errors.Join(err, removeWithin(trash, name, 0, b))
	}
	return err
}

// removeWithin is RemoveAll that stops when the time is up.
func removeWithin(dir fsat.Dir, name string, depth int, b *budget) error {
	if err := b.step(); err != nil {
		return err
	}
	if depth == maxTimedDepth {
		return dir.RemoveAll(name)
	}
	err := unix.Unlinkat(int(dir), name, 0)
	if !errors.Is(err, unix.EISDIR) {
		return unlessAbsent(err)
	}
	err = dir.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error { return removeWithin(sub, e.Name, depth+1, b) })
	if err != nil {
		return err
	}
	return unix.Unlinkat(int(dir), name, unix.AT_REMOVEDIR)
}
