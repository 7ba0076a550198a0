package transfer

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// DraftPrefix starts the name of a file that is not whole yet.
// A session that is killed during a copy can leave one behind.
const DraftPrefix = ".cordon-cp-"

// Folder is a Tree that no path and no link leads out of.
type Folder struct {
	root fsat.Dir
	// prefix is the part of each path that stands for root.
	prefix string
	// followsLinks lets a link lead to another place below root.
	followsLinks bool
}

// Within returns the Tree of a folder that a sandbox writes, whose paths start with prefix. The caller keeps root open.
func Within(root fsat.Dir, prefix string) *Folder { return &Folder{root, prefix, true} }

// OnHost returns the Tree around a path of the user's. Links are followed up to its last slash, as the user has spelled
// that part, and none after it: a sandbox may have left one there. Close must follow.
func OnHost(name string) (*Folder, error) {
	if name == "" {
		return nil, fault.New("the path is empty", `name a path; "." is the current folder`)
	}
	prefix, base := path.Split(name)
	if base == ".." {
		prefix = name
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	fd, err := unix.Open(withDot(prefix), flags, 0)
	if errors.Is(err, unix.ENOENT) && base == "" { // a folder that is to be made
		prefix, _ = path.Split(strings.TrimRight(name, "/"))
		fd, err = unix.Open(withDot(prefix), flags, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", withDot(prefix), err)
	}
	f := &Folder{root: fsat.Dir(fd), prefix: prefix}
	if info, _ := f.root.Stat(f.relative(name)); info.IsLink() {
		f.Close()
		return nil, fault.New(name+" is a link, which a copy does not follow", "name what it leads to, or write - for standard input or output")
	}
	return f, nil
}

// Close closes a Folder from OnHost.
func (f *Folder) Close() { f.root.Close() }

func withDot(name string) string {
	if name == "" {
		return "."
	}
	return name
}

func (f *Folder) relative(name string) string {
	rest, _ := strings.CutPrefix(name, strings.TrimRight(f.prefix, "/"))
	return withDot(strings.Trim(rest, "/"))
}

func (f *Folder) open(relative string, flags int) (fsat.Dir, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	if f.followsLinks {
		how.Resolve = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS
	}
	// The kernel gives up on a ".." while anything is being renamed.
	const attempts = 100
	fd, err := unix.Openat2(int(f.root), relative, &how)
	for i := 0; i < attempts && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)); i++ {
		fd, err = unix.Openat2(int(f.root), relative, &how)
	}
	if errors.Is(err, unix.EXDEV) {
		err = errLeadsOut
	}
	return fsat.Dir(fd), err
}

var errLeadsOut = fault.New("it leads out of the folder, by an absolute link or by ..", "name the file itself")

// Open implements Tree.
func (f *Folder) Open(name string) (*os.File, error) {
	handle, err := f.open(f.relative(name), unix.O_PATH) // opening a device can be an act
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	defer handle.Close()
	if info, _ := handle.Stat(""); !info.IsRegular() && !info.IsDir() {
		return nil, fmt.Errorf("cannot read %s: %w", name, errSpecial)
	}
	// A command that holds a lease on the file would make a blocking open wait.
	fd, err := unix.Open(handle.ProcPath(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

var errSpecial = errors.New("it is neither a regular file nor a folder")

// parent opens the folder that is to hold name, and makes it if need be. It refuses to replace a special file.
func (f *Folder) parent(relative string) (dir fsat.Dir, base string, err error) {
	above, base := path.Split(relative)
	dir, err = f.open(withDot(above), unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) && above != "" {
		if err = f.mkdir(strings.TrimRight(above, "/"), 0o777); err == nil {
			dir, err = f.open(above, unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return -1, "", err
	}
	if info, _ := dir.Stat(base); info.Exists() && !info.IsRegular() && !info.IsDir() && !info.IsLink() {
		dir.Close()
		return -1, "", errSpecial
	}
	return dir, base, nil
}

func (f *Folder) mkdir(relative string, mode uint32) error {
	dir, base, err := f.parent(relative)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Mkdirat(int(dir), base, mode)
}

// Mkdir implements Tree.
func (f *Folder) Mkdir(name string, mode uint32) error {
	return cannotWrite(name, f.mkdir(f.relative(name), mode))
}

// Symlink implements Tree.
func (f *Folder) Symlink(target, name string) error {
	dir, base, err := f.parent(f.relative(name))
	if err != nil {
		return cannotWrite(name, err)
	}
	defer dir.Close()
	temp := fsat.TempName(DraftPrefix)
	if err = unix.Symlinkat(target, int(dir), temp); err == nil {
		if err = unix.Renameat(int(dir), temp, int(dir), base); err != nil {
			_ = unix.Unlinkat(int(dir), temp, 0) // the first error says more
		}
	}
	return cannotWrite(name, err)
}

// Create implements Tree. Where the file system allows, the draft has no name, so a copy that is killed leaves nothing.
func (f *Folder) Create(name string) (Draft, error) {
	dir, base, err := f.parent(f.relative(name))
	if err != nil {
		return Draft{}, cannotWrite(name, err)
	}
	temp, named := fsat.TempName(DraftPrefix), false
	fd, err := dir.Open(".", unix.O_WRONLY|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		fd, err = dir.Open(temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
		named = true
	}
	if err != nil {
		dir.Close()
		return Draft{}, cannotWrite(name, errors.Unwrap(err))
	}
	file := os.NewFile(uintptr(fd), name)
	commit := func() (err error) {
		if !named {
			err = unix.Linkat(unix.AT_FDCWD, fsat.Dir(fd).ProcPath(), int(dir), temp, unix.AT_SYMLINK_FOLLOW)
			named = err == nil
		}
		if err = errors.Join(err, file.Close()); err == nil {
			err = unix.Renameat(int(dir), temp, int(dir), base)
			named = err != nil
		}
		return cannotWrite(name, err)
	}
	discard := func() {
		_ = file.Close() // it may be closed already
		if named {
			_ = unix.Unlinkat(int(dir), temp, 0) // the failure that led here says more
		}
		dir.Close()
	}
	return Draft{file, commit, discard}, nil
}

func cannotWrite(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", name, err)
}
