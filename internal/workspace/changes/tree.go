package changes

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/wire"
)

// step is one path, before and after.
type step struct {
	// root is a writable root, and path is relative to it: "." or free of "..".
	root, path    string
	before, after file
	// inPlace says that the host's file keeps its inode. Otherwise another is renamed over it.
	inPlace bool
	// kept marks a git object, or a folder of them, that an undo leaves. Its record has it too, as git may prune it.
	kept bool
	// origin is the blob that an undo took out of the history, and gave to the host.
	origin string
	// movedTo, if set, says that the version before has no blob: after the record its contents are at this host path.
	// That is the step's own path if only metadata changed. For a folder it covers the entries that have no step.
	movedTo string
	// relinks says that the name leads to another inode, which matters even if that looks the same: one has hard links.
	relinks bool
	// disputed says that somebody else changed the path too, while the run was under way.
	disputed bool
	// since is when a run first dealt with the path, and so when it held the version before. Zero stands for the
	// record's own time. Runs can overlap, and are recorded in the order in which they end.
	since int64

	// linked says that a journal's blob is the old file itself. It is not stored.
	linked bool
}

func (s *step) fields(c *wire.Codec, version int) {
	wire.String(c, &s.root)
	wire.String(c, &s.path)
	s.before.fields(c, version)
	s.after.fields(c, version)
	if version >= 2 {
		wire.Bool(c, &s.inPlace)
		wire.Bool(c, &s.kept)
		wire.String(c, &s.origin)
	}
	if version >= 3 {
		wire.String(c, &s.movedTo)
		wire.Bool(c, &s.relinks)
		wire.Bool(c, &s.disputed)
		wire.Signed(c, &s.since)
	}
}

// full returns the host path. Sorting by it puts a folder before what it holds.
func (s step) full() string { return path.Join(s.root, s.path) }

// stepAt returns a step for a host path, in root if it lies there.
func stepAt(root, full string) step {
	if full == root {
		return step{root: root, path: "."}
	}
	if !fsat.Within(full, root) {
		root = path.Dir(full)
	}
	return step{root: root, path: strings.TrimPrefix(full[len(root):], "/")}
}

// replaces reports whether a file of its own is needed, and not just a folder's metadata.
func (s step) replaces() bool {
	if s.before.isDir() || s.after.isDir() {
		return s.before.isDir() != s.after.isDir()
	}
	return s.relinks || !s.before.identical(s.after)
}

// keepsOld reports whether the version before is needed. The store has a file for it, unless it has moved.
func (s step) keepsOld() bool { return s.before.hasBlob() && (s.replaces() || s.kept) }

// touches reports whether more than a folder's time changes.
func (s step) touches() bool { return s.replaces() || !s.before.same(s.after) }

// cursor opens the folders of steps. It follows no link, so it stays in the
// roots whatever is in them. It keeps the last one open.
type cursor struct {
	// base maps a root to the folder that is opened for it.
	base func(root string) string
	// writes makes each folder writable while it is open.
	writes  bool
	key     string
	dir     fsat.Dir
	release func()
}

func hostCursor() *cursor { return &cursor{base: func(root string) string { return root }} }

// at returns the folder that holds s, or noDir, and the name in it. The folder
// stays open until the next call.
func (c *cursor) at(s step) (fsat.Dir, string, error) {
	parent, name := path.Dir(s.path), path.Base(s.path)
	if key := s.root + "\x00" + parent; key != c.key || c.dir == noDir || name == "." {
		c.close()
		if name == "." { // through its parent, or its own mode could be neither seen nor set
			dir, err := fsat.Host.Open(path.Dir(c.base(s.root)), unix.O_PATH|unix.O_DIRECTORY, 0)
			if err == nil {
				c.dir, c.release = fsat.Dir(dir), fsat.Dir(dir).Close
			}
			return c.dir, path.Base(c.base(s.root)), err
		}
		if err := c.open(c.base(s.root), parent); err != nil {
			return noDir, name, err
		}
		c.key = key
	}
	return c.dir, name, nil
}

func (c *cursor) open(root, parent string) error {
	names := []string{root}
	if parent != "." {
		names = append(names, strings.Split(parent, "/")...)
	}
	c.dir, c.release = fsat.Host, func() {}
	for i, name := range names {
		enter := c.dir.OpenToRead
		if c.writes && i == len(names)-1 {
			enter = c.dir.OpenForce
		}
		dir, release, err := enter(name)
		if err != nil {
			c.close()
			if i > 0 && (fsat.Absent(err) || errors.Is(err, unix.ELOOP)) {
				return nil
			}
			return err
		}
		above := c.release
		c.dir, c.release = dir, func() { release(); above() }
	}
	return nil
}

func (c *cursor) close() {
	if c.release != nil {
		c.release()
	}
	c.key, c.dir, c.release = "", noDir, nil
}

// describe describes what is now at s.
func (c *cursor) describe(s step) (file, error) {
	dir, name, err := c.at(s)
	if err != nil {
		return file{}, err
	}
	return describe(dir, name)
}

// removals returns the steps that remove all that the host's folder s holds,
// less the names that keep picks.
func removals(dir fsat.Dir, name string, s step, keep func(name string) bool, add func(step) error) error {
	return dir.EachToRead(name, strings.Count(s.path, "/"), func(sub fsat.Dir, e fsat.Entry) (err error) {
		if keep != nil && keep(e.Name) {
			return nil
		}
		child := step{root: s.root, path: path.Join(s.path, e.Name)}
		if child.before, err = describeAnySize(sub, e.Name); err != nil || !child.before.exists() {
			return err
		}
		if err := add(child); err != nil || !child.before.isDir() {
			return err
		}
		return removals(sub, e.Name, child, nil, add)
	})
}
