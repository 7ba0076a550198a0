package report

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// File is where a report will go. The place is fixed before the command starts.
// Holding the folder open would not be enough: the command could move it away and
// put another, with a forged report, where the caller will look. So the way to it
// is recorded, and put back if need be.
type File struct {
	// stream is set for one of the caller's descriptors, or a device.
	stream *os.File
	// spelled is absolute. dir holds no link.
	spelled, dir, name string
	way                []step
}

// step is a folder or a link on the way to the report. Its parent holds no link.
type step struct {
	path, target string
	perm         uint32
}

// Reserve checks that a report can be written to name, and removes an earlier
// one. hostile are the folders in which a sandbox may have made links. They hold none, and are empty if not known.
func Reserve(name string, hostile ...string) (*File, error) {
	f := new(File)
	if err := f.reserve(name, hostile); err != nil {
		return nil, withUsualFix(fmt.Errorf("cannot write the report to %s: %w", name, err))
	}
	return f, nil
}

func withUsualFix(err error) error {
	if fault.Fix(err) != "" {
		return err
	}
	return fault.WithFix(err, "name a file in a folder that exists and that you may write")
}

func (f *File) reserve(name string, hostile []string) error {
	if fd, ok := descriptor(name); ok {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
			return fault.New("that descriptor is not open for writing", fmt.Sprintf("open it, as in %d>report.json", fd))
		}
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 10)
		f.stream = os.NewFile(uintptr(own), name)
		return err
	}
	if err := f.locate(name, hostile); err != nil {
		return err
	}
	return f.clear()
}

// locate resolves the file's folder, and records the way there.
func (f *File) locate(name string, hostile []string) error {
	f.spelled = name
	if !path.IsAbs(name) {
		cwd, err := unix.Getwd()
		if err != nil {
			return err
		}
		f.spelled = cwd + "/" + name
	}
	folder, base := path.Split(f.spelled)
	f.name = base
	if base == "" || base == "." || base == ".." {
		return unix.EISDIR
	}
	if err := f.walk(folder); err != nil {
		return err
	}
	for _, s := range f.way {
		leaves := func(root string) bool { return root != "" && fsat.Within(s.path, root) && !fsat.Within(f.dir, root) }
		if s.target != "" && slices.ContainsFunc(hostile, leaves) {
			return fault.New("it passes through the link "+s.path+", which a sandboxed command could have made",
				"if you mean "+fault.ShellWord(path.Join(f.dir, f.name))+", name that path instead")
		}
	}
	return nil
}

func descriptor(name string) (int, bool) {
	switch dir, base := path.Split(name); {
	case name == "/dev/stdout":
		return 1, true
	case name == "/dev/stderr":
		return 2, true
	case dir == "/dev/fd/" || dir == "/proc/self/fd/":
		fd, err := strconv.Atoi(base)
		return fd, err == nil && fd >= 0
	}
	return 0, false
}

func (f *File) walk(rest string) error {
	const maxLinks = 40
	f.dir = "/"
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := path.Join(f.dir, name)
		info, err := fsat.Host.Stat(next)
		switch {
		case err != nil:
			return err
		case info.IsDir():
			f.dir, f.way = next, append(f.way, step{path: next, perm: info.Perm()})
			continue
		case !info.IsLink():
			return unix.ENOTDIR
		case links == maxLinks:
			return unix.ELOOP
		}
		target, err := os.Readlink(next)
		if err != nil {
			return err
		}
		f.way, rest, links = append(f.way, step{path: next, target: target}), target+"/"+rest, links+1
		if path.IsAbs(target) {
			f.dir = "/"
		}
	}
	return nil
}

// clear removes what is at the report's name, and proves that the folder takes a new file.
func (f *File) clear() error {
	dir, err := openFolder(f.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	switch info, _ := dir.Stat(f.name); info.Type() {
	case 0:
	case unix.S_IFREG, unix.S_IFLNK:
		if err := unix.Unlinkat(int(dir), f.name, 0); err != nil {
			return err
		}
	case unix.S_IFCHR:
		fd, err := dir.Open(f.name, unix.O_WRONLY|unix.O_NOCTTY, 0)
		f.stream = os.NewFile(uintptr(fd), f.spelled)
		return err
	case unix.S_IFDIR:
		return unix.EISDIR
	default:
		return fault.New("it is not a regular file",
			"open it yourself and pass the descriptor: --report /dev/fd/3 3>"+fault.ShellWord(f.spelled))
	}
	if err := dir.WriteFile(f.name, nil, 0o600); err != nil {
		return err
	}
	return unix.Unlinkat(int(dir), f.name, 0)
}

// Write writes the report. Every process of the sandbox must have ended. The
// notes name what stood in the way, and where it is now.
func (f *File) Write(data []byte) (notes []error, err error) {
	if f.stream != nil {
		_, err = f.stream.Write(data)
		err = errors.Join(err, f.stream.Close())
	} else if notes, err = f.restoreWay(); err == nil {
		var note error
		note, err = f.replace(data)
		if note != nil {
			notes = append(notes, note)
		}
	}
	if err != nil {
		err = fault.WithFix(fmt.Errorf("cannot write the report: %w", err),
			"do not trust a file at that path; name one outside the writable folders")
	}
	return notes, err
}

func (f *File) restoreWay() (notes []error, err error) {
	for _, s := range f.way {
		if s.path == "/" {
			continue
		}
		// The host may have moved a link of its own. That matters only if a file would pass for the report.
		if s.target != "" {
			if _, err := os.Lstat(f.spelled); errors.Is(err, os.ErrNotExist) {
				continue
			}
		}
		note, err := s.restore()
		if note != nil {
			notes = append(notes, note)
		}
		if err != nil {
			return notes, fmt.Errorf("%s: %w", s.path, err)
		}
	}
	return notes, nil
}

func (s step) restore() (note, err error) {
	parent, err := openFolder(path.Dir(s.path))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	name := path.Base(s.path)
	info, _ := parent.Stat(name)
	target, _ := parent.Readlink(name)
	switch lost := s.perm &^ info.Perm() & 0o700; {
	case s.target != "" && target == s.target, s.target == "" && info.IsDir() && lost == 0:
		return nil, nil
	case s.target == "" && info.IsDir():
		dir, err := openFolder(s.path)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		return nil, unix.Chmod(dir.ProcPath(), info.Perm()|lost)
	case info.Exists():
		if note, err = setAside(parent, s.path); err != nil {
			return nil, err
		}
	}
	if s.target != "" {
		return note, unix.Symlinkat(s.target, int(parent), name)
	}
	return note, unix.Mkdirat(int(parent), name, s.perm&0o777)
}

// replace makes a new file, so that nothing which the command linked or prepared is written through.
func (f *File) replace(data []byte) (note, err error) {
	dir, err := openFolder(f.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// A planted file goes first, so that it does not stay if the disk is full.
	if err = unix.Unlinkat(int(dir), f.name, 0); err == unix.EISDIR {
		note, err = setAside(dir, path.Join(f.dir, f.name))
	}
	if err != nil && err != unix.ENOENT {
		return note, err
	}
	draft := fsat.TempName(".cordon-report-")
	if err = dir.WriteFile(draft, data, 0o666); err == nil {
		err = unix.Renameat(int(dir), draft, int(dir), f.name)
	}
	if err != nil {
		_ = unix.Unlinkat(int(dir), draft, 0) // it may not have been made
	}
	return note, err
}

func setAside(parent fsat.Dir, what string) (note, err error) {
	aside := fsat.TempName(".cordon-displaced-")
	if err := unix.Renameat(int(parent), path.Base(what), int(parent), aside); err != nil {
		return nil, err
	}
	return fmt.Errorf("moved %s to %s: it appeared during the run, in the way of the report", what,
		path.Join(path.Dir(what), aside)), nil
}

// openFolder takes no link.
func openFolder(dir string) (fsat.Dir, error) {
	fd, err := fsat.Host.Open(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	return fsat.Dir(fd), err
}
