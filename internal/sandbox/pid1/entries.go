package pid1

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// changeEntry changes one name in a folder, for a copy. On the confined thread it may do what a command may.
// The supervisor has resolved the path, so a link in it has been swapped in since, and fails it.
func changeEntry(request *protocol.Request) error {
	folder, name := filepath.Dir(request.Name), filepath.Base(request.Name)
	if request.Verb == protocol.Mkdir || request.Verb == protocol.Symlink {
		if err := makeFolder(folder, "/"); err != nil {
			return err
		}
	}
	dir, err := openNoSymlinks(folder, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	switch request.Verb {
	case protocol.Mkdir:
		return unix.Mkdirat(dir, name, request.Mode)
	case protocol.Symlink:
		return unix.Symlinkat(request.Target, dir, name)
	case protocol.Rename:
		return unix.Renameat(dir, name, dir, filepath.Base(request.Target))
	}
	return unix.Unlinkat(dir, name, 0)
}
