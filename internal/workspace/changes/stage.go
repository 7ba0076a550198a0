package changes

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
)

// stage is the manifest of the staged changes.
type stage struct {
	// version is the one that it was read in.
	version int
	roots   []string
	// rules are the last run's, until what it wrote has been screened.
	rules   Rules
	running bool
	// since is when the last run began, in nanoseconds.
	since int64
	bases map[string]base
}

// base is what the host held at a path when a change to it was first seen.
type base struct {
	file
	// dirty says that the host had changed it since the run began, or since it last held the staged version.
	dirty bool
}

func (s *stage) fields(c *wire.Codec, version int) {
	s.version = version
	wire.List(c, &s.roots, wire.String)
	s.rules.fields(c)
	wire.Bool(c, &s.running)
	wire.Signed(c, &s.since)
	paths := slices.Sorted(maps.Keys(s.bases))
	wire.List(c, &paths, func(c *wire.Codec, full *string) {
		wire.String(c, full)
		b := s.bases[*full]
		b.fields(c, version)
		wire.Bool(c, &b.dirty)
		s.bases[*full] = b
	})
}

func rootDir(root string) string { return stageDir + "/" + state.Key(root) }

// MountPoint returns where Overlay puts the staged view of a root. name is as for Open.
func MountPoint(statePath, name, root string) string {
	return statePath + "/" + storesDir + "/" + state.Key(name) + "/" + rootDir(root)
}

// Overlay returns the mount of a root's staged view. lower is where init finds the root.
func Overlay(mountPoint, lower string) mounts.Op {
	return mounts.Op{
		Kind: mounts.Overlay, Flags: mounts.OnHost, Source: lower, Target: mountPoint,
		// Without volatile, unmounting syncs the whole file system of the upper layer.
		Data: "userxattr,volatile,index=off,xino=off,upperdir=upper,workdir=work,lowerdir=",
	}
}

// upperPath returns where the store has a step's staged version.
func upperPath(st step) string { return path.Join(rootDir(st.root), "upper", st.path) }

func (s *Store) upper(root string) string { return s.path(rootDir(root) + "/upper") }

// Begin prepares the stage for a run. Staged, or the next command, must follow.
func (s *Store) Begin(rules Rules) error {
	st, found, err := s.refreshStage()
	if err != nil {
		return err
	}
	if st.rules, err = s.rulesForRun(rules, found); err != nil {
		return err
	}
	if err := s.dir.Mkdir(stageDir); err != nil {
		return s.cannotWrite(err)
	}
	made := []string{".", stageDir}
	for _, root := range rules.Roots {
		overlaps := func(old string) bool { return old != root && (fsat.Within(old, root) || fsat.Within(root, old)) }
		if i := slices.IndexFunc(st.roots, overlaps); i >= 0 {
			cause := fmt.Sprintf("changes are staged for %s, which overlaps this run's %s", st.roots[i], root)
			return fault.New(cause, "cordon apply, or cordon discard")
		}
		dir, known := rootDir(root), slices.Contains(st.roots, root)
		stale := dir
		if known { // a volatile overlay leaves a mark that refuses the next mount
			stale += "/work/work"
		}
		if err := errors.Join(s.dir.RemoveAll(stale), s.dir.Mkdir(dir), s.dir.Mkdir(dir+"/upper"), s.dir.Mkdir(dir+"/work")); err != nil {
			return s.cannotWrite(err)
		}
		if known {
			continue
		}
		// The overlay's top shows the upper layer's mode, time and attributes.
		host := hostCursor()
		top, err := host.describe(step{root: root, path: "."})
		host.close()
		top.uid, top.gid = -1, -1
		if err == nil {
			err = setMetadata(s.dir, dir+"/upper", top)
		}
		if err != nil {
			return fmt.Errorf("prepare the stage: %w", err)
		}
		st.roots = append(st.roots, root)
		made = append(made, dir, dir+"/upper")
	}
	for _, root := range st.roots {
		if !s.began && !slices.Contains(rules.Roots, root) {
			cause := "the run saw " + root + " without its staged changes, as it could not write there"
			s.Notes = append(s.Notes, fault.New(cause, "--write "+fault.ShellWord(root)))
		}
	}
	st.running, st.since, s.began = true, time.Now().UnixNano(), true
	// After a power cut, too, the next command must know that what the run wrote has not been screened.
	return s.cannotWrite(errors.Join(s.save(stageDir, st, made...), s.state.Sync(".", storesDir)))
}

func (s *Store) cannotWrite(err error) error {
	if err == nil {
		return nil
	}
	return fault.WithFix(fmt.Errorf("cannot write the stage in %s: %w", s.state.Path, err),
		"free some space there, and nothing staged is lost; or cordon discard")
}

// refreshStage brings the stage up to date with the last run and with the host, and returns its steps.
func (s *Store) refreshStage() (*stage, []staged, error) {
	st := &stage{bases: map[string]base{}}
	s.firstCtimes = map[inodeKey]int64{}
	if ok, err := s.load(stageDir, st); err != nil {
		return nil, nil, err
	} else if s.peeking {
		found, err := s.scan(st)
		if err == nil {
			found, err = s.compare(st, found)
		}
		return st, found, err
	} else if !ok { // then no command has run there
		return st, nil, s.discard(stageDir)
	}
	if st.version == 1 {
		s.upgradeStage(st)
	}
	if st.running && !s.began {
		s.Notes = append(s.Notes, errors.New("an earlier run was cut short, and what it wrote is staged"))
	}
	found, err := s.scan(st)
	if err == nil && st.running {
		var dropped bool
		if dropped, err = s.screen(st.rules, found); err == nil && dropped {
			found, err = s.scan(st)
		}
	}
	if err != nil {
		// No run can put it right: what has not been screened must not be built on.
		return nil, nil, fault.WithFix(fmt.Errorf("cannot read the staged changes: %w", err),
			"put that right, or remove that path from "+fault.ShellWord(s.path(stageDir))+"/*/upper; or cordon discard")
	}
	var written []string
	if st.running {
		written = writtenSince(found, st.since)
	}
	st.running, st.rules = false, Rules{}
	if found, err = s.compare(st, found); err != nil {
		return nil, nil, err
	}
	// A root with no change is let go, so that what becomes of it can hinder neither apply nor undo.
	// A folder in which a file came and went is no change, but one that was given an earlier time is.
	changed := map[string]bool{}
	for _, c := range found {
		changed[c.root] = changed[c.root] || c.touches() || c.after.modified < c.before.modified
	}
	found = slices.DeleteFunc(found, func(c staged) bool {
		if !changed[c.root] {
			delete(st.bases, c.full())
		}
		return !changed[c.root]
	})
	st.roots = slices.DeleteFunc(st.roots, func(root string) bool { return !changed[root] })
	if len(st.roots) == 0 {
		return st, nil, s.discard(stageDir)
	}
	return st, found, s.cannotWrite(s.save(stageDir, st, written...))
}

// writtenSince returns the store's paths that a run, and its screening, wrote. The overlay is volatile and syncs none.
func writtenSince(found []staged, since int64) (paths []string) {
	// A ctime comes from a coarse clock, and some file systems round it to seconds.
	const slack = int64(2 * time.Second)
	for _, c := range found {
		if (c.after.isDir() || c.after.isRegular()) && c.after.changed > since-slack {
			paths = append(paths, upperPath(c.step))
		}
	}
	return paths
}

// Change is one path that differs.
type Change struct {
	// Path is absolute.
	Path string
	// Kind is "added", "modified" or "deleted".
	Kind string
	// Conflict says that the host has changed the path since.
	Conflict bool
}

// Relative returns the path from workspace, if it lies there.
func (c Change) Relative(workspace string) string {
	if relative, err := filepath.Rel(workspace, c.Path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return c.Path
}

func (s step) change() (Change, bool) {
	c := Change{Path: s.full(), Kind: "modified"}
	if !s.before.exists() {
		c.Kind = "added"
	} else if !s.after.exists() {
		c.Kind = "deleted"
	}
	return c, !s.before.same(s.after)
}

func listChanges(found []staged) (list []Change) {
	for _, c := range found {
		if change, differs := c.change(); differs {
			change.Conflict = c.conflict
			list = append(list, change)
		}
	}
	return list
}

// Staged returns the staged changes at or below paths, which are absolute. With no paths it returns them all.
func (s *Store) Staged(paths ...string) ([]Change, error) {
	found, err := s.stagedAt(paths)
	return listChanges(found), err
}

func (s *Store) stagedAt(paths []string) ([]staged, error) {
	_, found, err := s.refreshStage()
	if err != nil {
		return nil, err
	}
	named := newSelection(paths)
	found = slices.DeleteFunc(found, func(c staged) bool { return !named.take(c.full(), c.touches()) })
	// A file that has not changed has nothing to show. A name that is nowhere is a mistake.
	return found, refuseUnstaged(slices.DeleteFunc(named.unmatched(), func(p string) bool {
		_, err := fsat.Host.Stat(p)
		return err == nil
	}))
}
