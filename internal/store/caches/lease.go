package caches

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

// Lease is one run's use of its project's store.
type Lease struct {
	// Mounts must be applied before the folders that Layout returned are bound.
	Mounts []mounts.Op
	layout *Layout
	// stores and store are open, and the latter is locked, unless the layout is not enabled.
	stores, store fsat.Dir
	stacks        []*stack
	// ledgers are locked, so that no launch takes a cache that is bound from a private folder for a stale mount point.
	ledgers map[string]fsat.Dir
	began   time.Time
	// diskUsed is how full the file system was when the run began.
	diskUsed int64
	// migrateErr costs only some warmth, so it waits for Release.
	migrateErr error
}

// Acquire makes the folders of the layout. Release must follow.
func (l *Layout) Acquire(stateDir state.Dir) (lease *Lease, err error) {
	lease = &Lease{layout: l, began: time.Now()}
	if l.home == "" {
		return lease, nil
	}
	if lease.stores, err = stateDir.Make(storesDir); err != nil {
		return nil, fmt.Errorf("open the private caches: %w", err)
	}
	if lease.store, err = useStore(lease.stores, path.Base(l.store)); err != nil {
		lease.stores.Close()
		return nil, fmt.Errorf("open the private caches: %w", err)
	}
	if err := lease.prepare(); err != nil {
		err = errors.Join(err, lease.closeStore())
		lease.stores.Close()
		return nil, fmt.Errorf("prepare the private caches: %w", err)
	}
	return lease, nil
}

func (l *Lease) prepare() error {
	l.diskUsed = diskUsed(l.stores)
	_ = noteUse(l.store, l.layout.project, l.layout.disposable) // a full disk must not stop a run that writes nothing
	names, err := listNames(l.store)
	if err != nil {
		return err
	}
	m := migration{stores: l.stores, store: l.store, names: names, home: l.layout.home, caches: l.layout.movable}
	l.migrateErr = m.run()
	for _, folder := range l.layout.folders {
		if err := l.makeFolder(folder, names); err != nil {
			return err
		}
	}
	if len(l.layout.overlays) > 0 {
		l.Mounts = []mounts.Op{{
			Kind: mounts.Tmpfs, Flags: mounts.OnHost | mounts.Create | mounts.Writable,
			Target: l.layout.store + "/" + filtersName, Mode: 0o700,
		}}
	}
	for i, o := range l.layout.overlays {
		s, err := openStack(l.store, stackName(o.lower))
		if err != nil {
			return err
		}
		l.stacks = append(l.stacks, s)
		l.Mounts = append(l.Mounts, o.mounts(l.layout.store, i, s)...)
	}
	return nil
}

// makeFolder makes a folder of the store, which has these names at its top.
func (l *Lease) makeFolder(folder string, names []string) error {
	top, _, inPrivate := strings.Cut(folder, "/")
	if !inPrivate && slices.Contains(names, folder) {
		return nil
	}
	if _, locked := l.ledgers[top]; inPrivate && !locked {
		ledger, err := openLedger(l.store, top)
		if err != nil {
			return err
		}
		if l.ledgers == nil {
			l.ledgers = map[string]fsat.Dir{}
		}
		l.ledgers[top] = ledger.dir
		if err := state.Lock(ledger.dir, unix.LOCK_SH); err != nil {
			return err
		}
	}
	dir, err := makeAll(l.store, folder)
	if err == nil {
		dir.Close()
	}
	return err
}

// Tidy does what can wait for an idle moment.
func (l *Lease) Tidy() {
	for _, s := range l.stacks {
		_ = s.slot.RemoveAll(s.stale) // Acquire does it where it matters
	}
}

// Release keeps what the run added, for the next, and then holds all stores to the limit. The sandbox must have ended.
// It returns what the user should be told.
func (l *Lease) Release() (notes []error) {
	if l.layout.home == "" {
		return nil
	}
	defer l.stores.Close()
	if err := errors.Join(l.migrateErr, l.closeStore()); err != nil {
		notes = append(notes, fmt.Errorf("cannot keep this run's caches: %w", err))
	}
	c := collector{stores: l.stores, limit: l.layout.limit, own: path.Base(l.layout.store)}
	return append(notes, c.afterRun(time.Since(l.began), diskUsed(l.stores)-l.diskUsed)...)
}

func (l *Lease) closeStore() (err error) {
	for _, s := range l.stacks {
		err = errors.Join(err, s.close())
	}
	for _, dir := range l.ledgers {
		dir.Close()
	}
	touch(l.store, time.Now())
	state.Release(l.store)
	return err
}
