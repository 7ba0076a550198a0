package caches

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	// fewLayers is how many may stand before a layer that is in use is copied.
	fewLayers      = 4
	replacedSuffix = ".replaced"
)

// compact lowers the number of layers, and leaves what they show the same. The caller holds the stack's lock.
func (s *stack) compact() error {
	// A layer that cannot be merged must not stop the others from being joined.
	return errors.Join(s.mergeUnused(), s.absorbHeld(), s.removeReplaced())
}

func (s *stack) mergeUnused() error {
	layers, err := s.layers()
	for i := len(layers) - 1; i > 0 && err == nil; i-- {
		if top, below := strconv.Itoa(layers[i]), strconv.Itoa(layers[i-1]); s.unused(top) && s.unused(below) {
			err = merge(s.dir, top, s.dir, below, 0)
		}
	}
	return err
}

// absorbHeld is for runs that overlap without a pause, so that every layer but the newest is always
// held. That one takes over the files of the layers below, unless they are much larger. Sizes then
// double from layer to layer, which bounds both the number of layers and how often a file is linked.
func (s *stack) absorbHeld() error {
	layers, err := s.layers()
	if err != nil || len(layers) <= fewLayers {
		return err
	}
	top := strconv.Itoa(layers[len(layers)-1])
	if !s.unused(top) {
		return nil
	}
	size, err := s.count(top, fsat.NoLimit)
	for n := len(layers); n > fewLayers && err == nil; n-- {
		below, limit := strconv.Itoa(layers[n-2]), 2*size
		if n >= maxLayers {
			limit = fsat.NoLimit
		}
		more, countErr := s.count(below, limit)
		if countErr != nil {
			return nil
		}
		size += more
		if err = linkUnder(s.dir, top, s.dir, below, 0); err == nil {
			// It keeps its name, which a sandbox that is starting may be about to mount.
			err = s.dir.WriteFile(below+replacedSuffix, nil, 0o600)
		}
	}
	return err
}

// shorten brings a stack that has grown too high back below maxLayers, and returns its layers.
func (s *stack) shorten(top int) ([]int, error) {
	if !s.unused(strconv.Itoa(top)) {
		if err := errors.Join(s.slot.Mkdir("empty"), s.push(s.slot, "empty")); err != nil {
			return nil, err
		}
	}
	_ = s.compact() // the end of the run tries again, and reports it
	return s.layers()
}

// count returns how many entries a layer has, or fails once they are more than limit.
func (s *stack) count(layer string, limit int) (int, error) {
	n := 0
	var walk func(dir fsat.Dir, name string, depth int) error
	walk = func(dir fsat.Dir, name string, depth int) error {
		return dir.EachToRead(name, depth, func(sub fsat.Dir, e fsat.Entry) error {
			n++
			if n > limit {
				return fsat.ErrTooMany
			}
			if e.Type == unix.S_IFDIR {
				return walk(sub, e.Name, depth+1)
			}
			return nil
		})
	}
	err := walk(s.dir, layer, 0)
	return n, err
}

func (s *stack) removeReplaced() error {
	_, replaced, err := s.list()
	for _, n := range replaced {
		layer := strconv.Itoa(n)
		if info, _ := s.dir.Stat(layer); info.Exists() && !s.unused(layer) {
			continue
		}
		// The mark goes last, or half a layer would be mounted again.
		removeErr := s.dir.RemoveAll(layer)
		if removeErr == nil {
			removeErr = s.dir.RemoveAll(layer + replacedSuffix)
		}
		err = errors.Join(err, removeErr)
	}
	return err
}
