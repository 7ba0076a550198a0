package caches

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// What backs a cache changes when the host makes or removes its folder, or mounts something in the
// home. The private files then move along.

const (
	// formerInfix is in the name of a backing that only earlier sandboxes may still write.
	formerInfix = ".former-"
	tempName    = "draft"
)

// backing is where a cache's private files are: a plain folder of the store, or a part of each layer of a stack.
type backing struct {
	name, part string
	layered    bool
}

func plainBacking(path string) backing { return backing{name: state.Key(path)} }

func stackBacking(path, lower string) backing {
	return backing{stackName(lower), strings.TrimPrefix(path, lower), true}
}

// cache is one cache folder, with the backing that this run uses.
type cache struct {
	path, home string
	backing
}

// sources returns the backings, among the names in the store, whose files the cache has yet to get.
func (c cache) sources(names []string) (found []backing) {
	for _, own := range []backing{plainBacking(c.path), stackBacking(c.path, c.path)} {
		for _, name := range names {
			if name != c.name && strings.HasPrefix(name, own.name) {
				found = append(found, backing{name: name, layered: own.layered})
			}
		}
	}
	// The home's stack serves other caches too, so it stays, and is read only to start a new backing.
	inHome := stackBacking(c.path, c.home)
	if len(found) == 0 && fsat.Within(c.path, c.home) &&
		!slices.Contains(names, c.name) && slices.Contains(names, inHome.name) {
		return []backing{inHome}
	}
	return found
}

func listNames(store fsat.Dir) ([]string, error) {
	entries, err := store.List(fsat.NoLimit)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	return names, err
}

// migrate gives each cache the files of its other backings. The caller has a shared lock on the store.
func migrate(store fsat.Dir, names []string, caches []cache) (err error) {
	if !slices.ContainsFunc(caches, func(c cache) bool { return len(c.sources(names)) > 0 }) {
		return nil
	}
	stores, err := store.Sub("..")
	if err != nil {
		return err
	}
	defer stores.Close()
	if err := state.Lock(stores, unix.LOCK_EX); err != nil {
		return err
	}
	// Converting a lock drops the old one, even if it fails.
	idle := state.Lock(store, unix.LOCK_EX|unix.LOCK_NB) == nil
	defer func() { err = errors.Join(err, state.Lock(store, unix.LOCK_SH)) }()
	if names, err = listNames(store); err != nil {
		return err
	}
	for _, c := range caches {
		for _, source := range c.sources(names) {
			if moveErr := move(store, source, c.backing, idle); moveErr != nil {
				err = errors.Join(err, fmt.Errorf("carry over %s: %w", c.path, moveErr))
			}
		}
	}
	return err
}

// move gives to the files of from. While other runs last, they may still write
// to from: it is then kept under another name, and read again when they have ended.
func move(store fsat.Dir, from, to backing, idle bool) error {
	again := strings.Contains(from.name, formerInfix)
	if again && !idle {
		return nil
	}
	err := store.RemoveAll(tempName)
	if err == nil {
		err = flatten(store, from, tempName+to.part)
	}
	if err == nil {
		err = install(store, to, again)
	}
	err = errors.Join(err, store.RemoveAll(tempName))
	// What cannot be copied is let go too, or every launch would try again.
	switch {
	case from.part != "":
		return err
	case idle:
		return errors.Join(err, store.RemoveAll(from.name))
	}
	return errors.Join(err, store.Rename(from.name, store, fsat.TempName(from.name+formerInfix)))
}

// flatten links all that from holds into one new folder of the store.
func flatten(store fsat.Dir, from backing, target string) error {
	for i, c := range target {
		if c == '/' {
			if err := store.Mkdir(target[:i]); err != nil {
				return err
			}
		}
	}
	parent, err := store.Sub(path.Dir(target))
	if err != nil {
		return err
	}
	defer parent.Close()
	if !from.layered {
		return linkUnder(parent, path.Base(target), store, from.name, 0)
	}
	s, err := lockStack(store, from.name)
	if err != nil {
		return err
	}
	defer s.dir.Close()
	layers, err := s.layers()
	for _, n := range slices.Backward(layers) {
		source := strconv.Itoa(n) + from.part
		if above, openErr := s.dir.Sub(path.Dir(source)); openErr == nil {
			err = errors.Join(err, linkUnder(parent, path.Base(target), above, path.Base(source), 0))
			above.Close()
		}
	}
	return err
}

// install puts the draft on top of what to has. A backing that is read
// again goes under it, so as not to take back what runs have done since.
func install(store fsat.Dir, to backing, under bool) error {
	if info, _ := store.Stat(tempName + to.part); !info.IsDir() {
		return nil
	}
	if !to.layered {
		if err := removeWhiteouts(store, tempName, 0); err != nil {
			return err
		}
		if under {
			return linkUnder(store, to.name, store, tempName, 0)
		}
		return merge(store, tempName, store, to.name, 0)
	}
	s, err := lockStack(store, to.name)
	if err != nil {
		return err
	}
	defer s.dir.Close()
	if !under {
		return s.push(store, tempName)
	}
	current, replaced, err := s.list()
	if err != nil {
		return err
	}
	return store.Rename(tempName, s.dir, strconv.Itoa(slices.Min(slices.Concat(current, replaced, []int{1}))-1))
}

// lockStack opens a stack without taking a slot. Closing its folder unlocks it.
func lockStack(store fsat.Dir, name string) (*stack, error) {
	dir, err := store.Make(name)
	if err != nil {
		return nil, err
	}
	if err := state.Lock(dir, unix.LOCK_EX); err != nil {
		dir.Close()
		return nil, err
	}
	return &stack{dir: dir}, nil
}

// removeWhiteouts is for a folder that leaves its overlay, outside which they would show as devices.
func removeWhiteouts(dir fsat.Dir, name string, depth int) error {
	return dir.Each(name, depth, func(sub fsat.Dir, e fsat.Entry) error {
		switch e.Type {
		case unix.S_IFDIR:
			return removeWhiteouts(sub, e.Name, depth+1)
		case unix.S_IFCHR:
			return sub.RemoveAll(e.Name)
		}
		return nil
	})
}
