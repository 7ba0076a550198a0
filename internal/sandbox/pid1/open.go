package pid1

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// maxLinks is the kernel's own bound.
const maxLinks = 40

// openInRoots opens a file for an agent's file tools. On the confined thread it
// gets what a command would. Links are followed only to learn where the name
// leads; the open takes none, so swapping one in meanwhile fails it.
func openInRoots(request *protocol.Request) ([]int, error) {
	path := resolvePath(request.Name, maxLinks)
	// /proc would show init to itself, and a device or a FIFO is no file.
	i := slices.IndexFunc(request.Roots, func(root string) bool { return fsat.Within(path, root) })
	if i < 0 || fsat.Within(path, "/proc") {
		return nil, &outsideRootsError{path}
	}
	flags := unix.O_RDONLY
	if request.Verb == protocol.Create {
		flags = unix.O_WRONLY | unix.O_CREAT
		if err := makeFolder(filepath.Dir(path), request.Roots[i]); err != nil {
			return nil, err
		}
	}
	var st unix.Stat_t
	if unix.Lstat(path, &st) == nil && !isFile(&st) { // opening a device can be an act
		return nil, errNoFile
	}
	fd, err := openNoSymlinks(path, flags|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	var system unix.Statfs_t
	err = errors.Join(unix.Fstat(fd, &st), unix.Fstatfs(fd, &system))
	if err == nil && (!isFile(&st) || system.Type == unix.PROC_SUPER_MAGIC) {
		err = errNoFile
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return []int{fd}, nil
}

// outsideRootsError is a name that leads to path, which is in none of the request's roots.
type outsideRootsError struct{ path string }

func (e *outsideRootsError) Error() string { return e.path + " is outside the granted folders" }

var errNoFile = errors.New("it is neither a regular file nor a folder")

func isFile(st *unix.Stat_t) bool {
	return st.Mode&unix.S_IFMT == unix.S_IFREG || st.Mode&unix.S_IFMT == unix.S_IFDIR
}

func openNoSymlinks(path string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o666
	}
	return unix.Openat2(unix.AT_FDCWD, path, &how)
}

// resolvePath resolves an absolute path whose end need not exist.
func resolvePath(path string, links int) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	if name == "" || links == 0 {
		return filepath.Clean(path)
	}
	dir = resolvePath(dir, links)
	if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
		if !filepath.IsAbs(target) {
			target = dir + "/" + target
		}
		return resolvePath(target, links/2) // each step may branch, so the bound halves
	}
	return filepath.Join(dir, name)
}

// makeFolder makes the missing folders of path that lie below root.
func makeFolder(path, root string) error {
	if path == root || !fsat.Within(path, root) {
		return nil
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil // the open judges it
	}
	if err := makeFolder(filepath.Dir(path), root); err != nil {
		return err
	}
	parent, err := openNoSymlinks(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(parent) }()
	if err := unix.Mkdirat(parent, filepath.Base(path), 0o777); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
