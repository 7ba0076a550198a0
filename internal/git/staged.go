package git

import (
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// Admits decides whether a staged change to name, relative to p.Dir, may reach
// the real directory. contents returns the new file, or nil for a removal.
func (p Private) Admits(name string, isDir bool, untracked Untracked, contents func() ([]byte, error)) error {
	top, _, _ := strings.Cut(name, "/")
	switch {
	case name == "" || slices.Contains(DataDirs, name):
		if !isDir {
			return errors.New("git needs that folder")
		}
		return nil
	case slices.Contains(DataDirs, top), isDir && slices.Contains(operationDirs, name):
		return nil
	case isDir || !p.Carries(top):
		return errors.New("--git commit keeps only objects, refs and the index")
	}
	data, err := contents()
	if err != nil {
		return err
	}
	real, err := fsat.Host.Sub(p.Dir)
	if err != nil {
		return err
	}
	defer real.Close()
	m := Mirror{Private: p, Real: real, untracked: untracked, hashSize: hashSize(readConfig(fsat.Host, p.Common+"/config"))}
	return m.vet(name, data)
}
