package broker

import (
	"cmp"
	"errors"
	gopath "path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// A file that is a writable root by itself is a mount point, mostly in a read-only folder. Programs such as sed -i save
// by making a temporary file beside it, and renaming that over it. So such a temporary file is kept in memory, where
// only the calls that reach the broker find it by its name, and the rename writes its contents to the file in place.

// maxTemporaries bounds those of one command.
const maxTemporaries = 32

// singleFiles is what a Server keeps for such roots.
type singleFiles struct {
	// paths are the sandbox's. They are found at the first call that fails or is left to the kernel.
	found sync.Once
	paths []string

	// mu is taken before any mount is held.
	mu          sync.Mutex
	temporaries map[string]temporary
	late        lateWrites
}

// temporary is a file in memory, open for reading.
type temporary struct {
	file fsat.Dir
	// mode is the one that it was made with, and hostFolder where it would be.
	mode       uint32
	hostFolder string
}

func (s *Server) singleFilePaths() []string {
	s.single.found.Do(func() {
		// Mounts lacks a root below /tmp, and Roots has no path of the sandbox for one that is mounted elsewhere.
		for _, path := range slices.Concat(s.plan.Writes.Mounts, s.plan.Writes.Roots) {
			if info, _ := s.root.Stat("." + path); info.IsRegular() && s.plan.DecideWrite(path).Area == plan.InRoot {
				s.single.paths = append(s.single.paths, path)
			}
		}
	})
	return s.single.paths
}

// attemptBesideFile follows an attempt that has failed with err, which it returns unless it serves the call.
func (c *call) attemptBesideFile(err error) error {
	isMount := c.kind == rename && (errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EBUSY) || errors.Is(err, unix.ENOENT))
	// The top of the private home refuses a file whose name begins with a dot.
	_, isRefusal := errors.AsType[*writes.Refusal](err)
	isReadOnly := c.area == plan.ReadOnly && (errors.Is(err, errKernel) || errors.Is(err, unix.ENOENT)) ||
		c.area == plan.Private && (isRefusal || errors.Is(err, unix.ENOENT))
	if !isMount && !isReadOnly || c.at.byFD || c.thread == nil || len(c.singleFilePaths()) == 0 {
		return err
	}
	c.single.mu.Lock()
	defer c.single.mu.Unlock()
	defer c.release()
	if len(c.single.temporaries) == 0 && c.kind != rename && (c.kind != open || c.flags&unix.O_EXCL == 0) {
		return err
	}
	at, isBeside := c.locateBesideFile(c.at)
	if !isBeside {
		return err
	}
	temp, isTemporary := c.single.temporaries[at.inside]
	switch {
	case c.kind == rename:
		return c.renameOntoFile(at, err)
	case c.kind == open && !isTemporary && !at.Info.Exists() && isForRenaming(at.Name, c.flags):
		return c.makeTemporary(at, err)
	case !isTemporary:
	case c.kind == open && c.flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL:
		return unix.EEXIST
	case c.kind == open:
		return c.reopen(temp.file, c.flags)
	case c.kind == unlink && c.flags == 0:
		c.forgetTemporary(at.inside)
		return nil
	case c.kind >= truncate && c.kind != landlock:
		at.rule.Area = plan.InRoot // where a setuid bit is left out
		at.Info, _ = temp.file.Stat("")
		_, act := c.prepareChange(at)
		return act(temp.file)
	}
	return err
}

// locateBesideFile says where a name is, if its folder holds a file that is a writable root.
func (c *call) locateBesideFile(op operand) (at place, isBeside bool) {
	defer func(area plan.Area) { c.area = area }(c.area) // the report goes by that of the first attempt
	f, err := c.find(op, entry)
	if err != nil || f.isDots() || f.slash {
		return at, false
	}
	if at, err = c.locateName(f); err != nil || !c.isWaiting() {
		return at, false
	}
	at.Info, _ = at.Dir.Stat(at.Name)
	return at, slices.ContainsFunc(c.single.paths, func(path string) bool { return gopath.Dir(path) == gopath.Dir(at.inside) })
}

// isForRenaming guesses that a new file is not meant to stay, so that most which are can fail at once.
// mkstemp(3) and git's locks open theirs for reading too; cp, tar and the shell do not.
func isForRenaming(name string, flags uint32) bool {
	return flags&(unix.O_CREAT|unix.O_EXCL|unix.O_DIRECTORY|unix.O_PATH) == unix.O_CREAT|unix.O_EXCL &&
		(flags&unix.O_ACCMODE == unix.O_RDWR || strings.Contains(name, ".tmp") || strings.HasSuffix(name, ".lock"))
}

func (c *call) makeTemporary(at place, refused error) error {
	if len(c.single.temporaries) == maxTemporaries {
		return refused
	}
	memory, err := c.keep(unix.MemfdCreate("cordon-temporary", unix.MFD_CLOEXEC))
	if err != nil {
		return err
	}
	file, err := c.reopenToRead(memory)
	if err != nil {
		return err
	}
	if err := c.reopen(memory, c.flags); err != nil {
		file.Close()
		return err
	}
	temp := temporary{file: file, mode: c.mode & 0o777 &^ c.caller.Umask(), hostFolder: gopath.Dir(c.plan.HostPath(at.inside))}
	_ = unix.Fchmod(int(file), temp.mode) // it is our own
	if c.single.temporaries == nil {
		c.single.temporaries = map[string]temporary{}
	}
	c.single.temporaries[at.inside] = temp
	return nil
}

func (c *call) reopenToRead(file fsat.Dir) (fsat.Dir, error) {
	fd, err := openRetrying(c.ownFDs, strconv.Itoa(int(file)), unix.O_RDONLY|unix.O_NONBLOCK, 0)
	return fsat.Dir(fd), err
}

func (s *Server) forgetTemporary(inside string) {
	s.single.temporaries[inside].file.Close()
	delete(s.single.temporaries, inside)
}

// renameOntoFile serves the rename of a temporary file, or of a real one in a folder such as /tmp.
func (c *call) renameOntoFile(at place, refused error) error {
	from, isBeside := c.locateBesideFile(c.from)
	if !isBeside || c.flags != 0 || !slices.Contains(c.single.paths, at.inside) {
		return refused
	}
	if temp, isTemporary := c.single.temporaries[from.inside]; isTemporary {
		err := c.saveInPlace(temp.file, at)
		// A rename would bring mkstemp's mode along, which is rarely meant.
		if now, _ := temp.file.Stat(""); err == nil && now.Perm() != temp.mode && now.Perm() != at.Info.Perm() {
			err = c.attemptOwn(request{kind: chmod, mode: now.Perm()}, at.inside)
		}
		if err == nil {
			c.forgetTemporary(from.inside)
		}
		return err
	}
	if !from.rule.Area.Brokered() || from.Protected || !from.Info.IsRegular() || from.isMountPoint() {
		return refused
	}
	source, err := c.keep(from.Dir.Open(from.Name, unix.O_PATH, 0))
	if info, _ := source.Stat(""); err != nil || !sameFile(info, from.Info) {
		return errMoved
	}
	if source, err = c.reopenToRead(source); err != nil {
		return err
	}
	defer source.Close()
	if err := c.saveInPlace(source, at); err != nil {
		return err
	}
	return c.attemptOwn(request{kind: unlink}, from.inside)
}

// attemptOwn makes another call for the caller, on a path of the sandbox that holds no link.
func (c *call) attemptOwn(r request, inside string) error {
	original := c.request
	defer func() { c.request = original }()
	c.release()
	r.at.unsafePath, r.resolve = inside, unix.RESOLVE_NO_SYMLINKS
	c.request = r
	err := c.attempt()
	if errors.Is(err, errKernel) || errors.Is(err, errElsewhere) {
		return unix.EROFS
	}
	return err
}

// Unsaved follows Stop. It forgets the temporary files, and says which of them were never renamed or removed.
func (s *Server) Unsaved() (unsaved []*writes.Refusal) {
	s.single.mu.Lock()
	defer s.single.mu.Unlock()
	for inside, temp := range s.single.temporaries {
		s.forgetTemporary(inside)
		unsaved = append(unsaved, &writes.Refusal{
			Path: inside, Rule: "its folder is read-only, so it lasted only as a temporary file",
			Fix: profiles.Fix{{Name: string(profiles.Write), Value: temp.hostFolder}},
		})
	}
	slices.SortFunc(unsaved, func(a, b *writes.Refusal) int { return cmp.Compare(a.Path, b.Path) })
	return append(unsaved, s.single.late.finish()...)
}
