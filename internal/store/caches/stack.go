package caches

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// maxLayers bounds the mount options. compact keeps a stack below it.
const maxLayers = 32

// stack is the folder behind one overlay:
//
//	slotN/upper               the layer that one run writes, locked by it
//	1, 2, …                   what finished runs wrote, oldest first
//	N.replaced                marks a layer whose files a later one has too
//
// Two mounts must never share an upper layer, and a lower one must not change
// while it is mounted. So a run holds a shared lock on each layer that it
// reads, and only layers that nobody holds are merged or removed.
type stack struct {
	dir      fsat.Dir
	slot     fsat.Dir
	slotName string
	// stale is what an earlier mount left in the slot.
	stale string
	held  []fsat.Dir
	// work is the slot's work folder for this mount. lower has the held layers' names, each followed by a colon.
	work, lower string
}

func openStack(store fsat.Dir, name string) (*stack, error) {
	dir, err := store.Make(name)
	if err != nil {
		return nil, err
	}
	s := &stack{dir: dir, slot: -1}
	if err := s.acquireSlot(); err != nil {
		s.closeAll()
		return nil, err
	}
	return s, nil
}

// options returns the overlay's, up to the bottom layer. above is put before the finished runs' layers.
func (s *stack) options(above string) string {
	return "upperdir=" + s.slotName + "/upper,workdir=" + s.slotName + "/" + s.work + ",lowerdir=" + above + s.lower
}

func (s *stack) acquireSlot() (err error) {
	if err := state.Lock(s.dir, unix.LOCK_EX); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.Lock(s.dir, unix.LOCK_UN)) }()
	for n := 0; ; n++ {
		s.slotName = "slot" + strconv.Itoa(n)
		if s.slot, err = s.dir.Make(s.slotName); err != nil {
			return err
		}
		if err = state.Lock(s.slot, unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		s.slot.Close()
	}
	// What a killed run wrote must lie under this run's filter too.
	if err == nil && written(s.slot) {
		err = s.push(s.slot, "upper")
	}
	// A volatile overlay leaves a mark in its work folder that refuses the
	// next mount. Removing it takes a millisecond, so runs take turns with two
	// folders, and each clears the other one while it waits for init.
	work, other := "work0", "work1"
	if _, statErr := s.slot.Stat(work + "/work"); statErr == nil {
		work, other = other, work
	}
	s.stale = other + "/work"
	if err := errors.Join(err, s.slot.Mkdir("upper"), s.slot.Mkdir(work), s.slot.RemoveAll(work+"/work")); err != nil {
		return err
	}
	layers, err := s.layers()
	if err != nil {
		return err
	}
	if len(layers) >= maxLayers {
		if layers, err = s.shorten(slices.Max(layers)); err != nil {
			return err
		}
	}
	var lower strings.Builder
	for _, n := range slices.Backward(layers[max(0, len(layers)-maxLayers):]) {
		layer, err := s.dir.Sub(strconv.Itoa(n))
		if err != nil {
			return err
		}
		s.held = append(s.held, layer)
		if err := state.Lock(layer, unix.LOCK_SH); err != nil {
			return err
		}
		lower.WriteString(strconv.Itoa(n) + ":")
	}
	s.work, s.lower = work, lower.String()
	return nil
}

// layers returns the layers to mount, oldest first.
func (s *stack) layers() ([]int, error) {
	current, _, err := s.list()
	return current, err
}

func (s *stack) list() (current, replaced []int, err error) {
	entries, err := s.dir.List(fsat.NoLimit)
	for _, e := range entries {
		name, isMark := strings.CutSuffix(e.Name, replacedSuffix)
		if n, err := strconv.Atoi(name); err == nil && isMark {
			replaced = append(replaced, n)
		} else if err == nil {
			current = append(current, n)
		}
	}
	slices.Sort(current)
	return slices.DeleteFunc(current, func(n int) bool { return slices.Contains(replaced, n) }), replaced, err
}

// push makes a folder the top layer. The caller holds the stack's lock.
func (s *stack) push(from fsat.Dir, name string) error {
	current, replaced, err := s.list()
	if err != nil {
		return err
	}
	return from.Rename(name, s.dir, strconv.Itoa(slices.Max(slices.Concat(current, replaced, []int{0}))+1))
}

func (s *stack) close() error {
	defer s.closeAll()
	// Where the cache is the overlay's root, the command can change this folder's mode.
	written, _, err := s.slot.OpenForce("upper")
	if err != nil {
		return err
	}
	entries, err := written.List(fsat.NoLimit)
	written.Close()
	if err != nil || len(entries) == 0 && len(s.held) < 2 {
		return err
	}
	if err := state.Lock(s.dir, unix.LOCK_EX); err != nil {
		return err
	}
	s.dropLayers()
	if len(entries) > 0 {
		if err := s.push(s.slot, "upper"); err != nil {
			return err
		}
	}
	return s.compact()
}

// unused stays true for as long as the caller holds the stack's lock.
func (s *stack) unused(layer string) bool {
	dir, err := s.dir.Sub(layer)
	if err != nil {
		return false
	}
	defer dir.Close()
	return state.Lock(dir, unix.LOCK_EX|unix.LOCK_NB) == nil
}

func (s *stack) dropLayers() {
	for _, layer := range s.held {
		layer.Close()
	}
	s.held = nil
}

func (s *stack) closeAll() {
	s.dropLayers()
	s.slot.Close()
	s.dir.Close()
}
