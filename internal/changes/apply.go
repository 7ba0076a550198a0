package changes

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/copyup"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// ApplyOptions choose what is applied, and how the history shows it.
type ApplyOptions struct {
	// Paths are absolute. With none, all is applied.
	Paths []string
	// Force overwrites what the host has changed. That is kept, for Undo.
	Force bool
	// Consecutive applies with one Label are one turn.
	Label, Title string
}

// Apply makes the staged changes on the host, as a new turn. It returns them
// also when a conflict has stopped it.
func (s *Store) Apply(options ApplyOptions) ([]Change, error) {
	_, found, err := s.settle()
	if err != nil {
		return nil, err
	}
	chosen, err := choose(found, options.Paths)
	if err != nil || len(chosen) == 0 {
		return nil, err
	}
	list := listChanges(chosen)
	if err := refuseConflicts(list, options.Force, "was staged", "cordon apply --force overwrites them and can be undone; or apply other paths, or cordon discard"); err != nil {
		return list, err
	}
	if err := refuseHalfMoved(found, options.Force); err != nil {
		return list, err
	}
	t := &transaction{label: options.Label, title: options.Title, time: time.Now().UnixNano()}
	for _, c := range chosen {
		t.steps = append(t.steps, c.step)
	}
	whole := len(options.Paths) == 0
	if t.keepAs = s.nextTurn(t); whole {
		t.drops = []string{stageDir}
	}
	upper := &cursor{base: s.upper}
	defer upper.close()
	err = s.commit(t, func(i int, name string) error {
		dir, source, err := upper.at(t.steps[i])
		after := t.steps[i].after
		// What stays staged must not share a file with the host: the next run writes it in place.
		// Nor can the overlay's marks be taken off a file that may not be written.
		share := whole && (!after.isRegular() || after.perm()&0o600 == 0o600)
		if err == nil {
			err = duplicate(dir, source, s.dir, name, after, share)
		}
		if err == nil && share {
			err = errors.Join(stripOverlay(s.dir, name), dress(s.dir, name, after))
		}
		return err
	})
	if err == nil && !whole {
		_, _, err = s.settle()
	}
	return list, err
}

// choose returns what lies at or below paths, and the folders that lead there.
func choose(found []staged, paths []string) ([]staged, error) {
	if len(paths) == 0 {
		return found, nil
	}
	for _, p := range paths {
		if !slices.ContainsFunc(found, func(c staged) bool { return fsat.Within(c.full(), p) && c.touches() }) {
			return nil, fault.New("no change is staged at "+p, "see cordon diff --stat")
		}
	}
	var chosen []staged
	for _, c := range found {
		full := c.full()
		switch {
		case slices.ContainsFunc(paths, func(p string) bool { return fsat.Within(full, p) }):
		case !slices.ContainsFunc(paths, func(p string) bool { return fsat.Within(p, full) }):
			continue
		case c.before.isDir(): // it stays as it is, even if all of it is to go later
			c.after, c.conflict = c.before, false
			c.after.modified = time.Now().UnixNano()
		}
		chosen = append(chosen, c)
	}
	return chosen, nil
}

// refuseHalfMoved stops at a folder that a run's end caught in two places. Only
// a sandbox may join them: the command can fake the sign, and has mounts to get past.
func refuseHalfMoved(found []staged, force bool) error {
	for _, c := range found {
		aside := path.Dir(c.full())
		if force || c.before.exists() || !c.after.isDir() || !strings.HasPrefix(path.Base(aside), copyup.AsidePrefix) {
			continue
		}
		join := fmt.Sprintf("cp -a %s %s && rm -rf %s", fault.ShellWord(c.full()), fault.ShellWord(path.Dir(aside)), fault.ShellWord(aside))
		return fault.New(fmt.Sprintf("the run ended while it renamed %s, part of which is in %s", path.Join(path.Dir(aside), path.Base(c.path)), aside),
			"cordon run --stage -c "+fault.ShellWord(join))
	}
	return nil
}

func refuseConflicts(list []Change, force bool, since, fix string) error {
	const most = 10
	var paths []string
	for _, c := range list {
		if c.Conflict {
			paths = append(paths, c.Path)
		}
	}
	if force || len(paths) == 0 {
		return nil
	}
	if len(paths) > most {
		paths = append(paths[:most], fmt.Sprintf("and %d more", len(paths)-most))
	}
	return fault.New("conflict, so nothing was changed: these changed on the host after the command's change "+since+": "+strings.Join(paths, ", "), fix)
}
