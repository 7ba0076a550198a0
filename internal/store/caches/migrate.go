package caches

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// What backs a cache changes when the host makes or removes its folder, or mounts something in the
// home. The private files then move along.

const draftName = "draft"

// backing is where a cache's private files are: a folder of the store, or a part of each layer of a stack.
type backing struct {
	// name is at the top of the store. part is empty, or starts with a slash.
	name, part string
}

func backingAt(folder string) backing {
	name, _, _ := strings.Cut(folder, "/")
	return backing{name, folder[len(name):]}
}

func (b backing) path() string { return b.name + b.part }

func (b backing) layered() bool { return strings.HasPrefix(b.name, stackPrefix) }

// mark names the file which says that the backing has been copied, while earlier sandboxes could still write it.
func (b backing) mark() string { return "carried-" + state.Key(b.path()) }

// cache is one cache folder, with the backing that this run uses and the one that it has when it has no layers.
type cache struct {
	Folder
	key                string
	current, unlayered backing
}

// migration gives each cache the files of its other backings. Its caller has a shared lock on the store.
type migration struct {
	stores, store fsat.Dir
	// names are those at the top of the store.
	names  []string
	home   string
	caches []cache
	// layers has the paths of each stack's layers, newest first.
	layers map[string][]string
}

func (m *migration) run() (err error) {
	if !slices.ContainsFunc(m.caches, func(c cache) bool { return len(m.sources(c)) > 0 }) {
		return nil
	}
	if err := state.Lock(m.stores, unix.LOCK_EX); err != nil {
		return err
	}
	// Converting a lock drops the old one, even if it fails.
	idle := state.Lock(m.store, unix.LOCK_EX|unix.LOCK_NB) == nil
	defer func() {
		err = errors.Join(err, state.Lock(m.store, unix.LOCK_SH), state.Lock(m.stores, unix.LOCK_UN))
	}()
	if m.names, err = listNames(m.store); err != nil {
		return err
	}
	m.layers = nil
	for _, c := range m.caches {
		for _, source := range m.sources(c) {
			if moveErr := m.move(source, c.current, idle); moveErr != nil {
				err = errors.Join(err, fmt.Errorf("carry over %s: %w", c.Path, moveErr))
			}
		}
	}
	return err
}

// sources returns the other backings that hold files of the cache.
func (m *migration) sources(c cache) []backing {
	others := []backing{{name: c.key}}
	if c.unlayered != others[0] {
		others = append(others, c.unlayered)
	}
	// Layers hold copies of the host's files.
	if c.Traits&Cold == 0 {
		others = append(others, backing{name: stackPrefix + c.key})
		if fsat.Within(c.Path, m.home) {
			others = append(others, backing{stackName(m.home), c.Path[len(m.home):]})
		}
	}
	return slices.DeleteFunc(others, func(b backing) bool {
		return b == c.current || !m.holdsFiles(b) || b.part != "" && m.holdsAnother(c)
	})
}

// holdsAnother reports whether there is a cache inside c, whose files would be taken along.
func (m *migration) holdsAnother(c cache) bool {
	return slices.ContainsFunc(m.caches, func(other cache) bool { return other.Path != c.Path && fsat.Within(other.Path, c.Path) })
}

func (m *migration) holdsFiles(b backing) bool {
	if !slices.Contains(m.names, b.name) {
		return false
	}
	return b.part == "" && !isPrivate(b.name) || slices.ContainsFunc(m.folders(b), func(folder string) bool {
		dir, err := m.store.Sub(folder)
		if err != nil {
			return false
		}
		defer dir.Close()
		// An empty folder of the private home is the cache's mount point.
		_, err = dir.List(0)
		return errors.Is(err, fsat.ErrTooMany)
	})
}

// folders returns the paths in the store that make up a backing, newest first.
func (m *migration) folders(b backing) (folders []string) {
	if !b.layered() {
		return []string{b.path()}
	}
	if _, listed := m.layers[b.name]; !listed {
		if m.layers == nil {
			m.layers = map[string][]string{}
		}
		m.layers[b.name] = m.listLayers(b.name)
	}
	for _, layer := range m.layers[b.name] {
		folders = append(folders, layer+b.part)
	}
	return folders
}

func (m *migration) listLayers(name string) (layers []string) {
	dir, err := m.store.Sub(name)
	if err != nil {
		return nil
	}
	defer dir.Close()
	numbers, _ := (&stack{dir: dir}).layers() // what cannot be listed cannot be carried over either
	for _, n := range slices.Backward(numbers) {
		layers = append(layers, name+"/"+strconv.Itoa(n))
	}
	return layers
}
