package caches

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// makeAll opens a folder below top, and makes what it lacks. A sandbox's file or link on the way is set aside.
func makeAll(top fsat.Dir, folder string) (fsat.Dir, error) {
	if dir, err := top.Sub(folder); err == nil || folder == "." {
		return dir, err
	}
	parent, err := makeAll(top, path.Dir(folder))
	if err != nil {
		return -1, err
	}
	defer parent.Close()
	// A sandbox may have left it readable only.
	writable, release, err := parent.ReopenForce()
	if err != nil {
		return -1, err
	}
	defer release()
	if err := place(writable, Entry{Path: path.Base(folder), Type: unix.S_IFDIR}); err != nil {
		return -1, err
	}
	return writable.Sub(path.Base(folder))
}

// inFolderOf calls act with the folder that holds a path below top, and the path's last name. It follows no link,
// and does nothing if there is no such folder.
func inFolderOf(top fsat.Dir, unsafePath string, act func(dir fsat.Dir, name string) error) error {
	dir, release, err := top.OpenPathForce(path.Dir(unsafePath))
	if fsat.Absent(err) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	return act(dir, path.Base(unsafePath))
}
