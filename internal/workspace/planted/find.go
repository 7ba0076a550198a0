package planted

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// located is an entry, and a path at which its key's file or folder lies now.
type located struct {
	*entry
	now string
}

// in calls act with a folder in a root, whatever rights the command has left on the way. One that has gone is no failure.
func (c *cleanUp) in(folder string, act func(dir fsat.Dir) error) {
	err := func() error {
		// The folder that holds a root may be asked for, by way of a root that is a git directory.
		root := folder
		for _, r := range c.Roots {
			if len(r) < len(root) && fsat.Within(folder, r) {
				root = r
			}
		}
		if c.rootOf(folder) == "" {
			dir, err := fsat.Host.Sub(folder)
			if err != nil {
				return err
			}
			defer dir.Close()
			return act(dir)
		}
		dir, release, err := fsat.Host.OpenForce(root)
		if err != nil {
			return err
		}
		defer release()
		if root != folder {
			if dir, release, err = dir.OpenPathForce(strings.TrimPrefix(folder[len(root):], "/")); err != nil {
				return err
			}
			defer release()
		}
		return act(dir)
	}()
	if err != nil && !fsat.Absent(err) && !errors.Is(err, unix.ELOOP) {
		c.fail(fmt.Errorf("in %s: %w", folder, err))
	}
}

// walkRoots goes through each outermost root until visit returns an error.
func (c *cleanUp) walkRoots(visit func(dir fsat.Dir, e fsat.Entry, path string) error) {
	for _, root := range c.Roots {
		isInner := slices.ContainsFunc(c.Roots, func(other string) bool { return other != root && fsat.Within(root, other) })
		if !isInner && walk(fsat.Host, root, root, visit) != nil {
			return
		}
	}
}

// locate finds what still exists. Most is where it was written; the roots are searched for the rest, and
// for the other names of a file that has several.
func (c *cleanUp) locate(entries []*entry) (found []located) {
	lost := map[fsat.Identity][]*entry{}
	for _, e := range entries {
		info, err := fsat.Host.Stat(e.path)
		if err != nil && !fsat.Absent(err) {
			c.in(path.Dir(e.path), func(dir fsat.Dir) (err error) {
				info, err = dir.Stat(path.Base(e.path))
				return err
			})
		}
		switch {
		case e.Identity == (fsat.Identity{}):
			// The run was killed while it made this. A new file had not been given to the command yet.
			if target, _ := fsat.Host.Readlink(e.path); target != "" && target == e.target {
				made := *e
				made.Identity = info.Identity
				found = append(found, located{&made, e.path})
			}
		case info.Identity == e.Identity && (info.IsDir() || info.Links == 1) && hasNoLink(path.Dir(e.path)):
			found = append(found, located{e, e.path})
		default:
			lost[e.Identity] = append(lost[e.Identity], e)
		}
	}
	if len(lost) > 0 {
		found = append(found, c.search(lost)...)
	}
	return found
}

// hasNoLink is false if a link stands where a folder on the path was, and may lead to where that has gone.
func hasNoLink(folder string) bool {
	fd, err := fsat.Host.Open(folder, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err == nil {
		fsat.Dir(fd).Close()
	}
	return !errors.Is(err, unix.ELOOP)
}

func (c *cleanUp) search(lost map[fsat.Identity][]*entry) (found []located) {
	// Only what belongs to a repository matters in a dependency folder.
	inRepositories := false
	for _, entries := range lost {
		e := entries[0]
		inRepositories = inRepositories || e.kind != fileEntry || strings.Contains(strings.ToLower(e.path)+"/", ".git/") ||
			strings.Contains(strings.ToLower(e.path), "/hooks")
	}
	never := func(fsat.Identity) bool { return false }
	c.walkRoots(func(dir fsat.Dir, e fsat.Entry, file string) error {
		switch {
		case len(lost) == 0:
			return errEnough
		case e.Type == unix.S_IFDIR && !inRepositories && c.marks[strings.ToLower(e.Name)] == dependencyMark:
			return errSkip
		case e.Type == unix.S_IFDIR && !inRepositories:
			return nil
		case e.Type == unix.S_IFREG:
			if at, err := c.classify(dir, path.Dir(file), file, never); err == nil && at.class == ordinary {
				return nil
			}
		}
		info, _ := dir.Stat(e.Name)
		for _, entry := range lost[info.Identity] {
			// The user's version belongs to one of the file's names. That is the recorded one, if it is still there.
			if there, _ := fsat.Host.Stat(entry.path); there.Identity == info.Identity && info.Links > 1 && file != entry.path {
				other := *entry
				other.original = 0
				entry = &other
			}
			found = append(found, located{entry, file})
		}
		if info.IsDir() || info.Links == 1 {
			delete(lost, info.Identity)
		}
		return nil
	})
	return found
}
