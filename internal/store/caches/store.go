package caches

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

const (
	// storesDir carries the version of the layout below it.
	storesDir = "caches-v1"
	// keepUnused is how long a workspace's caches outlive its last run.
	keepUnused = 30 * 24 * time.Hour
)

// Layout says what backs each of one workspace's caches.
type Layout struct {
	store string
	plain []string
	// movable are the caches whose backing depends on the state of the host.
	movable []cache
	// stacks are the overlays. One can serve several caches, because it costs
	// a launch as much as a dozen binds.
	stacks []stackLayout
}

type stackLayout struct {
	lower string
	parts []string
}

// NewLayout starts the layout for a workspace.
func NewLayout(statePath, workspace string) *Layout {
	return &Layout{store: statePath + "/" + storesDir + "/" + state.Key(workspace)}
}

// Plain returns a host folder that starts empty, and never holds a file of the
// host's. Runs share it, as the tools expect to.
func (l *Layout) Plain(key string) string {
	name := state.Key(key)
	l.plain = append(l.plain, name)
	return l.store + "/" + name
}

// Unlayered is Plain for a cache whose folder the host lacks for now, or that no overlay can
// take. It keeps what runs wrote while the cache was Layered, and the other way round.
func (l *Layout) Unlayered(path, home string) string {
	l.movable = append(l.movable, cache{path, home, plainBacking(path)})
	return l.Plain(path)
}

// Layered returns the host folder to bind on a cache that starts with the
// host's contents. lower is the cache, or the home if that has no mount below it.
func (l *Layout) Layered(path, home, lower string) string {
	l.movable = append(l.movable, cache{path, home, stackBacking(path, lower)})
	i := slices.IndexFunc(l.stacks, func(s stackLayout) bool { return s.lower == lower })
	if i < 0 {
		i, l.stacks = len(l.stacks), append(l.stacks, stackLayout{lower: lower})
	}
	part := strings.TrimPrefix(path, lower)
	l.stacks[i].parts = append(l.stacks[i].parts, part)
	return l.store + "/" + stackName(lower) + part
}

func stackName(lower string) string { return "over-" + state.Key(lower) }

// Lease is one run's use of its workspace's caches.
type Lease struct {
	// Mounts must be applied before the folders that Layout returned are bound.
	Mounts []mounts.Op
	store  fsat.Dir
	stacks []*stack
	// migrateErr costs only some warmth, so it waits for Release.
	migrateErr error
}

// Acquire makes the folders of the layout. Release must follow.
func (l *Layout) Acquire(stateDir state.Dir) (*Lease, error) {
	store, err := openStore(stateDir, filepath.Base(l.store))
	if err != nil {
		return nil, fmt.Errorf("open the private caches: %w", err)
	}
	lease := &Lease{store: store}
	names, err := listNames(store)
	if err == nil {
		lease.migrateErr = migrate(store, names, l.movable)
	}
	for _, name := range l.plain {
		if !slices.Contains(names, name) {
			err = errors.Join(err, store.Mkdir(name))
		}
	}
	for _, layout := range l.stacks {
		s, options, openErr := openStack(store, stackName(layout.lower))
		err = errors.Join(err, openErr)
		if openErr == nil {
			lease.stacks = append(lease.stacks, s)
			target, bottom := l.store+"/"+stackName(layout.lower), layout.lower
			if len(s.held) > 0 && strings.HasPrefix(target, bottom+"/") {
				bottom = target + "/view"
				lease.Mounts = append(lease.Mounts, layout.view(bottom)...)
			}
			lease.Mounts = append(lease.Mounts, layout.mount(target, bottom, options))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("prepare the private caches: %w", errors.Join(err, lease.Release()))
	}
	return lease, nil
}

// view shows the bottom layer at target as a file system of its own. The kernel
// refuses a lower layer inside another, and finished runs' layers are usually in the home.
func (s stackLayout) view(target string) []mounts.Op {
	return []mounts.Op{
		// An overlay with no upper layer needs two lower ones.
		{Kind: mounts.Tmpfs, Flags: mounts.OnHost | mounts.Create, Target: target, Mode: 0o700},
		{
			Kind: mounts.Overlay, Flags: mounts.OnHost, Source: s.lower,
			Target: target, Data: "userxattr,xino=off,lowerdir=.:",
			// Then the stack fails too, and takes its own way out.
			Else: []mounts.Op{{Kind: mounts.Bind, Flags: mounts.OnHost, Source: s.lower, Target: target}},
		},
	}
}

// mount returns the overlay. Where the state folder cannot hold an upper
// layer (NFS, a container's own overlay), one in memory still shows the host's
// contents; with no overlayfs at all, the caches start empty.
func (s stackLayout) mount(target, bottom, options string) mounts.Op {
	overlay := func(bottom, options string, fallback []mounts.Op) mounts.Op {
		// Without volatile, unmounting syncs the whole file system of the upper layer.
		return mounts.Op{
			Kind: mounts.Overlay, Flags: mounts.OnHost, Source: bottom, Target: target, Else: fallback,
			Data: "userxattr,volatile,index=off,xino=off," + options,
		}
	}
	dir := func(path string) mounts.Op {
		return mounts.Op{Kind: mounts.Dir, Flags: mounts.OnHost, Target: target + path, Mode: 0o700}
	}
	empty := []mounts.Op{dir("")}
	for _, part := range s.parts {
		for i, c := range part + "/" {
			if c == '/' && i > 0 {
				empty = append(empty, dir(part[:i]))
			}
		}
	}
	return overlay(bottom, options, []mounts.Op{
		{Kind: mounts.Tmpfs, Flags: mounts.OnHost | mounts.Writable, Target: target, Mode: 0o700},
		dir("/upper"), dir("/work"),
		overlay(s.lower, "upperdir=upper,workdir=work,lowerdir=", empty),
	})
}

// Tidy does what can wait for an idle moment.
func (l *Lease) Tidy() {
	for _, s := range l.stacks {
		_ = s.slot.RemoveAll(s.stale) // Acquire does it where it matters
	}
}

// Release keeps what the run added, for the next. The sandbox must have ended.
func (l *Lease) Release() error {
	err := l.migrateErr
	for _, s := range l.stacks {
		err = errors.Join(err, s.close())
	}
	l.store.Close()
	return err
}

// Forget removes the caches of a workspace that will not be used again.
func Forget(stateDir state.Dir, workspace string) error {
	return stateDir.RemoveAll(storesDir + "/" + state.Key(workspace))
}

func openStore(stateDir state.Dir, name string) (fsat.Dir, error) {
	store, err := stateDir.Sub(storesDir + "/" + name)
	if fsat.Absent(err) {
		var stores fsat.Dir
		if stores, err = stateDir.Make(storesDir); err != nil {
			return -1, err
		}
		defer stores.Close()
		prune(stores)
		store, err = stores.Make(name)
	}
	if err != nil {
		return -1, err
	}
	// The lock and the time tell prune that the store is in use.
	if err := state.Lock(store, unix.LOCK_SH); err != nil {
		store.Close()
		return -1, err
	}
	if info, _ := store.Stat(""); time.Since(time.Unix(0, info.Modified)) > time.Hour {
		_ = unix.UtimesNanoAt(int(store), ".", nil, 0) // at worst it is pruned early
	}
	return store, nil
}

// prune removes stores that have long been unused. It runs when one is added,
// and removes two at most, so the pile shrinks and no launch waits long.
func prune(stores fsat.Dir) {
	entries, _ := stores.List(fsat.NoLimit)
	removed := 0
	for _, e := range entries {
		if info, _ := stores.Stat(e.Name); removed == 2 || time.Since(time.Unix(0, info.Modified)) < keepUnused {
			continue
		}
		if store, err := stores.Sub(e.Name); err == nil {
			if state.Lock(store, unix.LOCK_EX|unix.LOCK_NB) == nil && stores.RemoveAll(e.Name) == nil {
				removed++
			}
			store.Close()
		}
	}
}
