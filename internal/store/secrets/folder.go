package secrets

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// Version is that of the files, and of the exchange with cordon-secret.
const Version = 1

// boundVersion is that of a bound secret's file. A cordon that knows nothing of hosts must refuse it,
// or it would give a command the value.
const boundVersion = 2

var (
	errDamaged = errors.New("damaged")
	errNewer   = errors.New("from a newer cordon")
)

// folder is the open store.
type folder struct {
	fsat.Dir
	path string
}

// versioned begins every file.
type versioned struct {
	Version int `json:"version"`
}

// document is what a file holds.
type document interface {
	header() *versioned
	// versions returns the one that these contents are written with, and the newest that can be read.
	versions() (own, newest int)
}

func (v *versioned) header() *versioned { return v }

func (*versioned) versions() (own, newest int) { return Version, Version }

func (f folder) read(file string, into document) error {
	data, err := f.ReadFile(file, 1<<20)
	if fsat.Absent(err) || errors.Is(err, fs.ErrPermission) {
		return fault.WithFix(fmt.Errorf("cannot read %s/%s: %w", f.path, file, errors.Unwrap(err)),
			"check that it is a file of your own")
	}
	// The decoder's complaint is left out, because it quotes what it read.
	whole := err == nil && json.Unmarshal(data, into) == nil
	switch own, newest := into.versions(); {
	case into.header().Version > newest:
		return fault.WithFix(fmt.Errorf("%s/%s is %w", f.path, file, errNewer), "upgrade cordon")
	case !whole || into.header().Version != own:
		return fmt.Errorf("%s/%s is %w", f.path, file, errDamaged)
	}
	return nil
}

// write replaces a file whole, and reaches the disk first: a secret may be its
// only copy. The caller holds the lock, so one name serves every draft.
func (f folder) write(file string, from document) error {
	const draft = ".draft"
	from.header().Version, _ = from.versions()
	_ = f.RemoveAll(draft) // one that stays makes Create fail
	out, err := f.Create(draft, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(out).Encode(from), out.Sync(), out.Close())
	}
	if err == nil {
		err = unix.Renameat(int(f.Dir), draft, int(f.Dir), file)
	}
	if err == nil {
		return f.Sync(".", "..") // the folder itself may be new
	}
	_ = f.RemoveAll(draft)
	return fmt.Errorf("cannot write %s/%s: %w", f.path, file, err)
}

// resetFix gives the fix for a store that cannot be used. It deletes nothing.
func (f folder) resetFix(err error) error {
	return fault.WithFix(err, "restore it, or move the store aside and set the secrets again: mv -T "+
		fault.ShellWord(f.path)+" "+fault.ShellWord(f.path+".old"))
}
