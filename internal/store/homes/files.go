package homes

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

// WithFiles calls use with a home's files, or with the shared folder. The home must exist, and is not removed meanwhile.
func WithFiles(store state.Dir, name string, shared bool, use func(fsat.Dir) error) error {
	h, err := open(store, name, unix.LOCK_SH)
	if err != nil {
		return err
	}
	defer h.Close()
	parent, folder := h.dir, filesDir
	if shared {
		parent, folder = store.Dir, sharedDir
	}
	if err := reopen(parent, folder); err != nil {
		return err
	}
	dir, err := parent.Sub(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(dir)
}
