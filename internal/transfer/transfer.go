// Package transfer copies files and folders between the host and a session or a home. It runs on the host, in the
// calling process. It trusts the paths that its caller names, and nothing that it finds on the sandbox's side.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// Tree is one side of a copy.
type Tree interface {
	// Open opens a regular file or a folder for reading. It refuses anything else, and never waits.
	Open(name string) (*os.File, error)
	// Mkdir fails with fs.ErrExist if the name is taken.
	Mkdir(name string, mode uint32) error
	// Symlink replaces anything but a folder.
	Symlink(target, name string) error
	// Create returns an empty file that has not got its name yet. One is open at a time.
	Create(name string) (Draft, error)
}

// Draft is a file that replaces what has its name only once it is whole.
type Draft struct {
	*os.File
	// Commit gives it the name. Discard must follow either way, and does nothing after a Commit that succeeded.
	Commit  func() error
	Discard func()
}

// Place is a path in a Tree, as the user has spelled it.
type Place struct {
	Tree
	Path string
}

// Copier makes one copy.
type Copier struct {
	Context context.Context
	// Hostile says that a sandbox wrote the source, so a link is kept only if it stays within the copy.
	Hostile bool
	// Warn, if set, hears of what is left out.
	Warn func(error)

	from, to Tree
	umask    uint32
	// top is the folder that is copied to, which must not be copied itself.
	top      fs.FileInfo
	failures []error
	leftOut  int
}

const (
	// maxDepth bounds the descriptors and the stack that a hostile tree can take.
	maxDepth = 128
	// maxMessages bounds the warnings, and the failures after which a copy gives up.
	maxMessages = 20
	// listBatch is how many names of a folder are in memory at once.
	listBatch = 256
	// chunk is how much is copied between two looks at the context.
	chunk = 16 << 20
)

// Copy copies a file or a folder as cp -R does: into to if that is a folder, and else under that name.
// It goes on past an entry that is refused or missing.
// It gives up after maxMessages of those, and at any other failure.
// Holes and permissions are kept, less the umask's bits and the setuid, setgid and sticky bits.
func (c *Copier) Copy(from, to Place) error {
	c.from, c.to, c.umask = from.Tree, to.Tree, fsat.Umask()
	source, err := from.Open(from.Path)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, name := to.Path, path.Base(from.Path)
	old, _ := stat(to.Tree, to.Path) // making it tells what is wrong
	if name != "." && name != ".." && name != "/" && (old != nil && old.IsDir() || !info.IsDir() && strings.HasSuffix(target, "/")) {
		target = join(target, name)
	}
	if info.IsDir() {
		err = c.copyFolder(source, info, from.Path, cmp.Or(strings.TrimRight(target, "/"), "/"), 0, -1)
	} else {
		err = c.copyFile(source, info, target)
	}
	if more := c.leftOut - maxMessages; more > 0 {
		fault.Tell(c.Warn, fmt.Errorf("left out %d more", more))
	}
	return errors.Join(append(c.failures, err)...)
}

// join does not tidy ".." away, which would be wrong after a link.
func join(folder, name string) string { return strings.TrimRight(folder, "/") + "/" + name }

func stat(tree Tree, name string) (fs.FileInfo, error) {
	file, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return file.Stat()
}

// copyFolder merges source into target. fresh counts the folders above target that this copy has made, less one.
func (c *Copier) copyFolder(source *os.File, info fs.FileInfo, name, target string, depth, fresh int) error {
	if depth > maxDepth {
		return fmt.Errorf("cannot copy %.200s: folders are nested more than %d deep", name, maxDepth)
	}
	existing, _ := stat(c.to, target)
	switch {
	case existing == nil:
		if err := c.to.Mkdir(target, uint32(info.Mode().Perm())&^c.umask|0o700); err != nil {
			return err
		}
		fresh++
	case !existing.IsDir():
		return fmt.Errorf("cannot copy the folder %s over the file %s", name, target)
	default:
		fresh = -1
	}
	if depth == 0 {
		c.top, _ = stat(c.to, target) // with none, only maxDepth ends a copy into itself
	}
	if os.SameFile(info, c.top) {
		return fault.New("cannot copy the folder "+name+" into itself", "name a place outside it; a session sees its workspace without a copy")
	}
	for {
		names, err := source.Readdirnames(listBatch)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range names {
			err := c.copyEntry(fsat.Dir(source.Fd()), entry, join(name, entry), join(target, entry), depth+1, fresh)
			if err = c.keepGoing(err); err != nil {
				return err
			}
		}
	}
}

var errLinkIntoOld = errors.New("it is a link through a folder that was there before, whose own links may lead anywhere")

// keepGoing keeps a failure that concerns one entry alone, and returns any other.
func (c *Copier) keepGoing(err error) error {
	local := slices.ContainsFunc([]error{fs.ErrPermission, fs.ErrNotExist, unix.EROFS, unix.EBUSY, errLinkIntoOld},
		func(kind error) bool { return errors.Is(err, kind) })
	if !local || len(c.failures) == maxMessages {
		return cmp.Or(err, c.Context.Err())
	}
	c.failures = append(c.failures, err)
	return nil
}

func (c *Copier) copyEntry(folder fsat.Dir, entry, name, target string, depth, fresh int) error {
	listed, err := folder.Stat(entry)
	switch {
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", name, errors.Unwrap(err))
	case listed.IsLink():
		return c.copyLink(folder, entry, name, target, depth-1, fresh)
	case !listed.IsDir() && !listed.IsRegular():
		c.leaveOut(name, "it is a FIFO, a socket or a device")
		return nil
	}
	source, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	info, err := source.Stat() // it may have been replaced
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return c.copyFolder(source, info, name, target, depth, fresh)
	}
	return c.copyFile(source, info, target)
}

func (c *Copier) leaveOut(name, why string) {
	c.leftOut++
	if c.leftOut <= maxMessages {
		fault.Tell(c.Warn, fmt.Errorf("left out %s: %s", name, why))
	}
}

// copyLink is given the depth of its folder in the copy.
func (c *Copier) copyLink(folder fsat.Dir, entry, name, target string, depth, fresh int) error {
	link, err := folder.Readlink(entry)
	switch {
	case err != nil:
		return err
	case !c.Hostile || staysWithin(link, fresh):
		return c.to.Symlink(link, target)
	case c.hasLink(target, link):
	case staysWithin(link, depth):
		return fault.WithFix(fmt.Errorf("cannot copy %s: %w", name, errLinkIntoOld), "copy to a folder that does not exist yet")
	default:
		c.leaveOut(name, fmt.Sprintf("it is a link to %.200s, which may lead out of the folders that this copy made", link))
	}
	return nil
}

// hasLink reports whether the destination has that very link already, as after an earlier copy.
func (c *Copier) hasLink(name, link string) bool {
	parent, base := path.Split(name)
	folder, err := c.to.Open(parent)
	if err != nil {
		return false
	}
	defer func() { _ = folder.Close() }()
	old, _ := fsat.Dir(folder.Fd()).Readlink(base) // anything else is no such link
	return old == link
}

// staysWithin reports whether a link climbs at most levels folders, and only at its start. A ".." after a name could
// follow another link. If every link in a tree passes, and the tree holds nothing older, none leads out of it.
func staysWithin(link string, levels int) bool {
	descended := false
	for part := range strings.SplitSeq(link, "/") {
		switch {
		case part == ".." && descended:
			return false
		case part == "..":
			levels--
		case part != "" && part != ".":
			descended = true
		}
	}
	return levels >= 0 && !path.IsAbs(link)
}

// copyFile copies as many bytes as the file had when it was opened, so one that keeps growing does not keep it going.
func (c *Copier) copyFile(source *os.File, info fs.FileInfo, target string) error {
	return replace(Place{c.to, target}, uint32(info.Mode().Perm())&^c.umask, func(file *os.File) error {
		for start := fsat.NextData(source, 0, info.Size()); start < info.Size(); { // a hole costs its maker nothing
			end := min(fsat.NextHole(source, start, info.Size()), start+chunk)
			_, sourceErr := source.Seek(start, io.SeekStart)
			_, targetErr := file.Seek(start, io.SeekStart)
			if err := cmp.Or(sourceErr, targetErr, c.Context.Err()); err != nil {
				return err
			}
			if _, err := io.CopyN(file, source, end-start); errors.Is(err, io.EOF) {
				return errors.New("its source has shrunk meanwhile")
			} else if err != nil {
				return err
			}
			start = fsat.NextData(source, end, info.Size())
		}
		return file.Truncate(info.Size())
	})
}

// replace has fill write a new file, and then gives it its name. A file that is replaced keeps its permissions.
func replace(to Place, mode uint32, fill func(*os.File) error) error {
	old, _ := stat(to.Tree, to.Path) // Create tells what is wrong
	if old != nil && old.IsDir() || strings.HasSuffix(to.Path, "/") {
		return fmt.Errorf("cannot write %s: %w", to.Path, unix.EISDIR)
	} else if old != nil {
		mode = uint32(old.Mode().Perm())
	}
	draft, err := to.Create(to.Path)
	if err != nil {
		return err
	}
	defer draft.Discard()
	_ = draft.Chmod(fs.FileMode(mode)) // some file systems have no modes
	if err = fill(draft.File); err == nil && old != nil {
		err = draft.Sync() // so that a crash leaves one version or the other
	}
	if err != nil {
		if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == draft.Name() {
			err = failure.Err
		}
		return fmt.Errorf("cannot write %s: %w", to.Path, err)
	}
	return draft.Commit()
}

// Write makes all that source holds the contents of a file.
func Write(ctx context.Context, to Place, source io.Reader) error {
	return replace(to, 0o666&^fsat.Umask(), func(file *os.File) error {
		_, err := io.Copy(file, cancellable{ctx, source})
		return err
	})
}

// Read writes a file's contents to w.
func Read(ctx context.Context, from Place, w io.Writer) error {
	source, err := from.Open(from.Path)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	info, err := source.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return fault.New(from.Path+" is a folder, and a stream holds one file", "copy it to a folder, or run tar in the sandbox")
	}
	_, err = io.Copy(w, cancellable{ctx, io.LimitReader(source, info.Size())})
	return err
}

// cancellable reads until a context ends.
type cancellable struct {
	ctx    context.Context
	source io.Reader
}

func (r cancellable) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.source.Read(p)
}
