package caches

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// Layers is one run's use of a stack that holds more than a cache: no layer
// may be left out, and what a killed run wrote must not come back late.
type Layers struct {
	// Options are the overlay's, up to the bottom layer.
	Options   string
	stack     *stack
	keep      bool
	compacted chan struct{}
}

// OpenLayers takes an empty upper layer in the stack name. Unless keep is set,
// what is written there is thrown away. Close must follow.
func OpenLayers(store fsat.Dir, name string, keep bool) (*Layers, error) {
	if err := recoverSlots(store, name, keep); err != nil {
		return nil, err
	}
	s, err := openStack(store, name)
	if err != nil {
		return nil, err
	}
	if len(s.held) == maxLayers {
		err = fmt.Errorf("%d of its layers cannot be merged", maxLayers)
	} else {
		// It is the mode of the overlay's root.
		err = unix.Fchmodat(int(s.slot), "upper", 0o755, 0)
	}
	if err != nil {
		s.closeAll()
		return nil, err
	}
	l := &Layers{Options: s.options(""), stack: s, keep: keep, compacted: make(chan struct{})}
	go func() {
		_ = s.slot.RemoveAll(s.stale) // take does it where it matters
		close(l.compacted)
	}()
	return l, nil
}

// recoverSlots deals with the upper layers that killed runs left.
func recoverSlots(store fsat.Dir, name string, keep bool) error {
	s, err := lockStack(store, name)
	if err != nil {
		return err
	}
	defer s.dir.Close()
	entries, err := s.dir.List(fsat.NoLimit)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name, "slot") || err != nil {
			continue
		}
		if s.slot, err = s.dir.Sub(e.Name); err != nil {
			break
		}
		if state.Lock(s.slot, unix.LOCK_EX|unix.LOCK_NB) == nil && written(s.slot) {
			err = s.retire(keep)
		}
		s.slot.Close()
	}
	return err
}

func (s *stack) retire(keep bool) error {
	if !keep {
		return s.slot.RemoveAll("upper")
	}
	return s.push(s.slot, "upper")
}

// written reports whether an idle slot's upper layer holds anything. It gives
// the owner back the rights that the command may have taken from its root.
func written(slot fsat.Dir) bool {
	upper, _, err := slot.OpenForce("upper")
	if err != nil {
		return false
	}
	defer upper.Close()
	_, err = upper.List(0)
	return errors.Is(err, fsat.ErrTooMany)
}

// Close keeps what the run wrote, or throws it away. The sandbox must have ended.
func (l *Layers) Close() error {
	<-l.compacted
	if !l.keep {
		defer l.stack.closeAll()
		if written(l.stack.slot) {
			return l.stack.retire(false)
		}
		return nil
	}
	// Layers that are too deep to merge show the same files apart.
	if err := l.stack.close(); !errors.Is(err, fsat.ErrTooDeep) {
		return err
	}
	return nil
}

// Finished returns the names of the layers that runs have left in the stack
// name, oldest first.
func Finished(store fsat.Dir, name string) ([]string, error) {
	if err := recoverSlots(store, name, true); err != nil {
		return nil, err
	}
	dir, err := store.Sub(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	numbers, err := (&stack{dir: dir}).layers()
	names := make([]string, len(numbers))
	for i, n := range numbers {
		names[i] = strconv.Itoa(n)
	}
	return names, err
}
