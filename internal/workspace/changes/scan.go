package changes

import (
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// These bound the memory that a staged tree can take.
const (
	maxSteps         = 2_000_000
	maxAllAttributes = 256 << 20
)

// staged is a path that the upper layer decides: before is the host's file, and after the layer's.
type staged struct {
	step
	// implied says that the layer has no entry for it: a folder above was removed.
	implied bool
	// shadowed says that it is, or lies in, a folder that hides the host's.
	shadowed bool
	conflict bool
	// held says that the host's file would lose its name while a program has it open for writing.
	held bool
	// copies says, when going back, that the file which has the contents must not itself take the name.
	copies bool
}

type scanner struct {
	found []staged
	// attributes counts the bytes of those in found.
	attributes int
}

// scan walks the upper layers, and of the host only what they change.
func (s *Store) scan(st *stage) ([]staged, error) {
	var sc scanner
	for _, root := range st.roots {
		// Through the parents, so that the top folder is an entry like the others.
		upper, upperErr := fsat.Host.Open(path.Dir(s.upper(root)), unix.O_PATH|unix.O_DIRECTORY, 0)
		if upperErr != nil {
			return nil, upperErr
		}
		host, err := fsat.Host.Open(path.Dir(root), unix.O_PATH|unix.O_DIRECTORY, 0)
		if err == nil {
			err = sc.entry(fsat.Dir(upper), "upper", fsat.Dir(host), path.Base(root), step{root: root, path: "."}, file{}, false)
			fsat.Dir(host).Close()
		}
		fsat.Dir(upper).Close()
		if err != nil {
			return nil, err
		}
	}
	s.hideOwnChmods(sc.found)
	sortByPath(sc.found)
	return sc.found, nil
}

// hideOwnChmods gives the host's files that their owner may not read the ctime that they had at the first look.
// Reading one takes a chmod, which a second scan, or a second link, would mistake for a change of the host's.
func (s *Store) hideOwnChmods(found []staged) {
	for i, c := range found {
		if !c.before.exists() || c.before.perm()&0o400 != 0 {
			continue
		}
		key := inodeKey{c.root, c.before.id}
		if first, seen := s.firstCtimes[key]; seen {
			found[i].before.changed = first
		} else {
			s.firstCtimes[key] = c.before.changed
		}
	}
}

func (sc *scanner) add(c staged) error {
	sc.found = append(sc.found, c)
	sc.attributes += len(c.before.attrs) + len(c.after.attrs)
	if len(sc.found) > maxSteps {
		return fmt.Errorf("more than %d paths changed", maxSteps)
	}
	if sc.attributes > maxAllAttributes {
		return fmt.Errorf("the changed paths have more than %d MiB of extended attributes", maxAllAttributes>>20)
	}
	return nil
}

func (sc *scanner) imply(s step) error { return sc.add(staged{step: s, implied: true, shadowed: true}) }

func (sc *scanner) entry(upper fsat.Dir, name string, host fsat.Dir, hostName string, s step, parent file, shadowed bool) (err error) {
	if s.after, err = describe(upper, name); err == nil {
		s.before, err = describe(host, hostName)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.full(), err)
	}
	if s.path == "." && !s.before.isDir() {
		return fmt.Errorf("%s is no longer a folder", s.root)
	}
	s.after = s.after.sanitized(s.before, parent)
	shadowed = shadowed || s.after.isDir() && upper.Opaque(name)
	if err := sc.add(staged{step: s, shadowed: shadowed}); err != nil {
		return err
	}
	if !s.after.isDir() {
		if !s.before.isDir() {
			return nil
		}
		return removals(host, hostName, s, nil, sc.imply)
	}
	below, release := noDir, func() {}
	if s.before.isDir() {
		if below, release, err = host.OpenToRead(hostName); err != nil {
			return err
		}
	}
	defer release()
	names := map[string]bool{}
	err = upper.EachToRead(name, strings.Count(s.path, "/"), func(sub fsat.Dir, e fsat.Entry) error {
		names[e.Name] = true
		return sc.entry(sub, e.Name, below, e.Name, step{root: s.root, path: path.Join(s.path, e.Name)}, s.after, shadowed)
	})
	if err != nil || !shadowed || below == noDir {
		return err
	}
	return removals(below, ".", s, func(name string) bool { return names[name] }, sc.imply)
}

// sanitized returns a staged file as it is to reach the host, where it replaces old in parent.
func (f file) sanitized(old, parent file) file {
	switch {
	case !f.exists() || f.kind() == unix.S_IFSOCK: // its server has ended
		return file{}
	case old.exists():
		f.uid, f.gid = old.uid, old.gid
	case os.Geteuid() == 0:
		f.uid, f.gid = parent.uid, parent.gid
	}
	// Inside, these bits do nothing. On the host they would lend the user's rights to the command's program.
	if !f.isDir() && !f.same(old) {
		f.mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return f
}

// compare sets each path against its base, which it records if it is new. It
// takes out of the upper layers what changes nothing, so that the host's later
// edits show through.
func (s *Store) compare(st *stage, found []staged) ([]staged, error) {
	upper := &cursor{base: s.upper, writes: true}
	defer upper.close()
	bases := make(map[string]base, len(found))
	kept := make([]staged, 0, len(found))
	gone := map[string]bool{} // the folders whose removal is no longer staged
	// Files keep their ctime when the host moves in the folder that holds them. That
	// changes the folder's ctime and not its mtime, and changes the folder above.
	altered, moved := map[string]bool{}, map[string]bool{}
	for _, c := range found {
		above, fresh := path.Dir(c.full()), c.before.changed > st.since
		if moved[above] || c.before.isDir() && fresh {
			altered[c.full()], moved[c.full()] = true, moved[above] || (altered[above] || c.path == ".") && c.before.modified < c.before.changed
		}
		if c.implied && gone[above] {
			gone[c.full()] = true
			continue
		}
		b, known := st.bases[c.full()]
		if !known || c.before.identical(c.after) {
			// A folder's time is never the host's work, but its mode may be.
			differs := !c.before.same(c.after) || !c.before.isDir() && !c.before.identical(c.after)
			b = base{c.before, differs && (fresh || moved[above] && c.before.exists())}
		}
		bases[c.full()] = b
		switch {
		case c.before.isDir() && c.after.isDir():
			if c.after.same(b.file) {
				c.after.mode, c.after.attrs = c.before.mode, c.before.attrs
			}
			// An old time is either the copy's, which the host has overtaken, or one that the command set.
			if c.after.modified == b.modified || c.after.modified < st.since && c.before.changed > st.since {
				c.after.modified = c.before.modified
			}
			c.conflict = !c.before.same(c.after) && (b.dirty || !c.before.same(b.file))
		case !c.after.isDir() && !b.dirty && c.after.identical(b.file) && !c.shadowed:
			delete(bases, c.full())
			if !s.peeking {
				dir, name, err := upper.at(c.step)
				if err == nil {
					err = dir.RemoveAll(name)
				}
				if err != nil {
					return nil, err
				}
			}
			if c.before.isDir() {
				gone[c.full()] = true
			}
			continue
		default:
			c.conflict = !c.before.same(c.after) && (b.dirty || !c.before.same(b.file))
			// Such a conflict is staged only because its folder hides the host's. Discarding another path there ends
			// that, and the case above would then take it for a file that nobody changed.
			if c.conflict && c.after.identical(b.file) {
				bases[c.full()] = base{b.file, true}
			}
		}
		kept = append(kept, c)
	}
	st.bases = bases
	return kept, nil
}
