package caches

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/state"
)

// maxLayers bounds the mount options. Only that many overlapping runs can pile
// up so many, and the oldest layers then wait to be merged.
const maxLayers = 32

// stack is the folder behind one overlay:
//
//	slotN/upper               the layer that one run writes, locked by it
//	1, 2, …                   what finished runs wrote, oldest first
//
// Two mounts must never share an upper layer, and a lower one must not change
// while it is mounted. So a run holds a shared lock on each layer that it
// reads, and only layers that nobody holds are merged.
type stack struct {
	dir      fsat.Dir
	slot     fsat.Dir
	slotName string
	// spent is what an earlier mount left in the slot.
	spent string
	held  []fsat.Dir
}

// openStack also returns the overlay's options, up to the bottom layer.
func openStack(store fsat.Dir, name string) (*stack, string, error) {
	dir, err := store.Make(name)
	if err != nil {
		return nil, "", err
	}
	s := &stack{dir: dir, slot: -1}
	options, err := s.take()
	if err != nil {
		s.closeAll()
		return nil, "", err
	}
	return s, options, nil
}

func (s *stack) take() (options string, err error) {
	if err := state.Lock(s.dir, unix.LOCK_EX); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, state.Lock(s.dir, unix.LOCK_UN)) }()
	for n := 0; ; n++ {
		s.slotName = "slot" + strconv.Itoa(n)
		if s.slot, err = s.dir.Make(s.slotName); err != nil {
			return "", err
		}
		if err = state.Lock(s.slot, unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		s.slot.Close()
	}
	// A volatile overlay leaves a mark in its work folder that refuses the
	// next mount. Removing it takes a millisecond, so runs take turns with two
	// folders, and each clears the other one while it waits for init.
	work, other := "work0", "work1"
	if _, statErr := s.slot.Stat(work + "/work"); statErr == nil {
		work, other = other, work
	}
	s.spent = other + "/work"
	if err := errors.Join(err, s.slot.Mkdir("upper"), s.slot.Mkdir(work), s.slot.RemoveAll(work+"/work")); err != nil {
		return "", err
	}
	layers, err := s.layers()
	if err != nil {
		return "", err
	}
	var lower strings.Builder
	for _, n := range slices.Backward(layers[max(0, len(layers)-maxLayers):]) {
		layer, err := s.dir.Sub(strconv.Itoa(n))
		if err != nil {
			return "", err
		}
		s.held = append(s.held, layer)
		if err := state.Lock(layer, unix.LOCK_SH); err != nil {
			return "", err
		}
		lower.WriteString(strconv.Itoa(n) + ":")
	}
	return "upperdir=" + s.slotName + "/upper,workdir=" + s.slotName + "/" + work + ",lowerdir=" + lower.String(), nil
}

func (s *stack) layers() (numbers []int, err error) {
	entries, err := s.dir.List(fsat.NoLimit)
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (s *stack) close() error {
	defer s.closeAll()
	// Where the cache is the overlay's root, the command can change this folder's mode.
	written, _, err := s.slot.Seize("upper")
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
	layers, err := s.layers()
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		layers = append(layers, slices.Max(append([]int{0}, layers...))+1)
		if err := s.slot.Rename("upper", s.dir, strconv.Itoa(layers[len(layers)-1])); err != nil {
			return err
		}
	}
	for i := len(layers) - 1; i > 0; i-- {
		if top, below := strconv.Itoa(layers[i]), strconv.Itoa(layers[i-1]); s.unused(top) && s.unused(below) {
			if err := merge(s.dir, top, s.dir, below, 0); err != nil {
				return err
			}
		}
	}
	return nil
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

// merge moves an upper layer's entry down onto a lower layer's. It only
// renames, so its cost follows what the run wrote, and the two layers together
// show the same files wherever it is interrupted.
func merge(upper fsat.Dir, name string, lower fsat.Dir, lowerName string, depth int) error {
	top, err := upper.Stat(name)
	if err != nil {
		return err
	}
	if below, _ := lower.Stat(lowerName); !top.IsDir() || !below.IsDir() || upper.Opaque(name) {
		if top.IsDir() && below.Exists() {
			makeOpaque(upper, name) // the whiteout or file that it replaces hid the layers below
		}
		if err := lower.RemoveAll(lowerName); err != nil {
			return err
		}
		return upper.Rename(name, lower, lowerName)
	}
	into, _, err := lower.Seize(lowerName)
	if err != nil {
		return err
	}
	defer into.Close()
	// A whiteout in a folder that no other layer has is listed as a file, unless
	// the folder has this mark. Where marks cannot be set, no overlay wrote it.
	_ = unix.Fsetxattr(int(into), "user.overlay.origin", nil, 0)
	if err := upper.Each(name, depth, func(from fsat.Dir, e fsat.Entry) error {
		return merge(from, e.Name, into, e.Name, depth+1)
	}); err != nil {
		return err
	}
	return errors.Join(unix.Fchmod(int(into), top.Perm()), unix.Unlinkat(int(upper), name, unix.AT_REMOVEDIR))
}

// makeOpaque can fail only where no overlay could have kept its own marks.
func makeOpaque(dir fsat.Dir, name string) {
	if sub, release, err := dir.Seize(name); err == nil {
		_ = unix.Fsetxattr(int(sub), "user.overlay.opaque", []byte("y"), 0)
		release()
	}
}
