package caches

import (
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Each project has a store, on which its runs hold a shared lock:
//
//	caches-v1/                       locked while a store's lock is changed or tried
//	caches-v1/.total                 what all stores took when last measured, and how much may have come since
//	caches-v1/.trash/                what is still to be deleted; locked by whoever enforces the limit
//	caches-v1/ALIAS                  a link to KEY, for runs with no mounts
//	caches-v1/KEY/project            the record; its time is that of the last use
//	caches-v1/KEY/usage              what the store took when last measured
//	caches-v1/KEY/home/, xdg-KEY/    the private folders
//	caches-v1/KEY/home-ID/           a private home with links in place of mounts
//	caches-v1/KEY/over-KEY/          the stack of layers over a host folder
//	caches-v1/KEY/KEY/               a cache with no layers, that no private folder has a place for
const (
	// storesDir carries the version of the layout below it.
	storesDir   = "caches-v1"
	recordName  = "project"
	xdgPrefix   = "xdg-"
	stackPrefix = "over-"

	recordVersion = "1"
	// maxDisposable and maxRecord bound a record, whatever variables a project's runs have had.
	maxDisposable, maxRecord = 1024, 8 << 20
)

// isPrivate reports whether a name in a store is a private folder, or the ledger of one.
func isPrivate(name string) bool {
	return strings.HasPrefix(name, HomeName) || strings.HasPrefix(name, xdgPrefix)
}

// useStore opens a store with a shared lock, and makes it if need be.
func useStore(stores fsat.Dir, name string) (fsat.Dir, error) {
	for {
		store, err := stores.Make(name)
		if err != nil {
			return -1, err
		}
		if err := state.Lock(store, unix.LOCK_SH); err != nil {
			store.Close()
			return -1, err
		}
		// Whoever had the lock may have moved the store to the trash.
		if isAt(stores, name, store) {
			return store, nil
		}
		store.Close()
	}
}

func isAt(stores fsat.Dir, name string, store fsat.Dir) bool {
	opened, _ := store.Stat("")
	named, _ := stores.Stat(name)
	return opened.Identity == named.Identity
}

var errInUse = errors.New("a sandbox is using it")

// lockIdle opens a store that no run uses, and keeps runs out until unlock.
func lockIdle(stores fsat.Dir, name string) (fsat.Dir, error) {
	// A launch that converts its lock has none for a moment.
	if err := state.Lock(stores, unix.LOCK_EX); err != nil {
		return -1, err
	}
	defer func() { _ = state.Lock(stores, unix.LOCK_UN) }()
	store, err := stores.Sub(name)
	if err != nil {
		return -1, err
	}
	if state.Lock(store, unix.LOCK_EX|unix.LOCK_NB) != nil || !isAt(stores, name, store) {
		store.Close()
		return -1, errInUse
	}
	return store, nil
}

// record says whose a store is. On disk it is the version and these fields, with a NUL between.
type record struct {
	// project is empty if no run has named it.
	project string
	// disposable are the paths in the private folders that hold caches.
	disposable []string
}

func readRecord(store fsat.Dir) (r record) {
	data, _ := store.ReadFile(recordName, maxRecord) // the next run writes it again
	if fields := strings.Split(string(data), "\x00"); len(fields) >= 2 && fields[0] == recordVersion {
		r = record{fields[1], fields[2:]}
	}
	return r
}

func (r record) encode() []byte {
	return []byte(strings.Join(append([]string{recordVersion, r.project}, r.disposable...), "\x00"))
}

// noteUse brings the record up to date at the start of a run.
func noteUse(store fsat.Dir, project string, disposable []string) error {
	r := readRecord(store)
	changed := r.project != project
	r.project = project
	for _, part := range disposable {
		if len(r.disposable) < maxDisposable && !slices.Contains(r.disposable, part) {
			r.disposable, changed = append(r.disposable, part), true
		}
	}
	if changed {
		return replaceFile(store, recordName, r.encode())
	}
	touch(store, time.Now())
	return nil
}

// touch sets the time of the last use.
func touch(store fsat.Dir, when time.Time) {
	at := unix.NsecToTimespec(when.UnixNano())
	_ = unix.UtimesNanoAt(int(store), recordName, []unix.Timespec{at, at}, 0) // at worst the store is evicted early
}

// lastUse returns that time. A store with no record gets one, dated by its folder, since measuring changes that.
func lastUse(store fsat.Dir) time.Time {
	if info, err := store.Stat(recordName); err == nil {
		return time.Unix(0, info.Modified)
	}
	info, _ := store.Stat("")
	when := time.Unix(0, info.Modified)
	if store.WriteFile(recordName, record{}.encode(), 0o600) == nil {
		touch(store, when)
	}
	return when
}

func replaceFile(dir fsat.Dir, name string, data []byte) error {
	draft := fsat.TempName(name + ".")
	err := dir.WriteFile(draft, data, 0o600)
	if err == nil {
		err = unix.Renameat(int(dir), draft, int(dir), name)
	}
	if err != nil {
		return errors.Join(err, dir.RemoveAll(draft))
	}
	return nil
}

func listNames(dir fsat.Dir) ([]string, error) {
	entries, err := dir.List(fsat.NoLimit)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	return names, err
}
