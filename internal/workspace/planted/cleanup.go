package planted

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/quarantine"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// Outcome is what a clean-up did.
type Outcome struct {
	// Notes are for the user, and Taken for a report: each file that is now in quarantine, and what would let it stay.
	Notes []error
	Taken []writes.Refusal
	// Err says what could not be done. The records then stay, and the next clean-up tries again.
	Err error
}

// CleanUp deals with what the commands that have ended wrote. One that still runs may need its hooks and links.
// So it comes when a run, a session's command or a job has no process left. A job's notes go to its log,
// to cordon job wait and to the session's next command. The exit status stays the command's, or is 125 after an Err.
func (l *Ledger) CleanUp() Outcome {
	return l.cleanUp(func(owner *Recorder) bool { return owner.ended.Load() })
}

// Close deals with everything. No process of the sandbox may be left.
func (l *Ledger) Close() Outcome {
	outcome := l.cleanUp(func(*Recorder) bool { return true })
	l.judging.Lock()
	defer l.judging.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.unsettled)
	l.journal.close()
	return outcome
}

func (l *Ledger) cleanUp(hasEnded func(*Recorder) bool) (outcome Outcome) {
	if !l.inUse.Load() {
		return outcome
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	isDue := func(e *entry) bool { return hasEnded(e.owner) }
	due := l.list(isDue)
	if len(due) > 0 {
		// The lock comes before mu, as it does for a change.
		l.mu.Unlock()
		defer lock(l.store, unix.LOCK_EX).Close()
		l.mu.Lock()
		due = l.list(isDue)
		outcome = newCleanUp(l.store, l.id, "", l.names(), l.records).run(due)
	}
	if outcome.Err == nil {
		maps.DeleteFunc(l.removed, func(_ string, r removal) bool { return hasEnded(r.owner) })
		outcome.Err = l.forget(due)
	}
	return outcome
}

func (r records) list(wanted func(*entry) bool) (entries []*entry) {
	for _, e := range r.entries {
		if wanted(e) {
			entries = append(entries, e)
		}
	}
	return entries
}

// forget drops entries that have been dealt with, and the journal with the last.
func (l *Ledger) forget(done []*entry) error {
	if len(done) < len(l.entries) || len(l.inProgress) > 0 || len(l.removed) > 0 {
		for _, e := range done {
			l.drop(e.key)
		}
		l.freeOriginals()
		return nil
	}
	l.reset()
	if l.journal.file == nil {
		return nil
	}
	defer l.journal.close()
	return l.store.RemoveAll(journalsDir + "/" + l.id)
}

// freeOriginals drops the user's versions that nothing refers to. They leave the journal when it is next written whole.
func (l *Ledger) freeOriginals() {
	needed := map[int]bool{}
	for _, e := range l.entries {
		needed[e.original] = true
	}
	for _, r := range l.removed {
		needed[r.original] = true
	}
	for _, rec := range l.inProgress {
		for _, number := range rec.needed {
			needed[number] = true
		}
		for _, e := range rec.replaced {
			if e != nil {
				needed[e.original] = true
			}
		}
	}
	for number, v := range l.originals {
		if !needed[number] {
			l.savedBytes -= v.cost()
			delete(l.originals, number)
		}
	}
}

// cleanUp is one pass over some entries.
type cleanUp struct {
	*names
	records
	Outcome
	quarantine *quarantine.Batch
	// bridges are the command's links that stay, and could lead another link out.
	bridges map[string]bool
	// cleanConfigs are those that have been dealt with, and controls are each working tree's, once they are asked for.
	cleanConfigs map[string]bool
	controls     map[string][]string
}

func newCleanUp(store state.Dir, id, reasonSuffix string, n *names, all records) *cleanUp {
	return &cleanUp{
		names: n, records: all, quarantine: quarantine.NewBatch(store, id, reasonSuffix),
		bridges: map[string]bool{}, cleanConfigs: map[string]bool{}, controls: map[string][]string{},
	}
}

func (c *cleanUp) fail(err error) { c.Err = cmp.Or(c.Err, err) }

func (c *cleanUp) run(entries []*entry) Outcome {
	found := c.locate(entries)
	// Configs come first, since they decide which scripts are hooks. A parent comes before what it holds.
	order := []kind{gitFileEntry, repositoryEntry, fileEntry}
	slices.SortFunc(found, func(a, b located) int {
		return cmp.Or(slices.Index(order, a.kind)-slices.Index(order, b.kind), strings.Compare(a.now, b.now))
	})
	// Where a link leads is noted first, since taking one changes that for another.
	destinations := map[string]string{}
	for _, f := range found {
		if info, _ := fsat.Host.Stat(f.now); info.IsLink() {
			destinations[f.now] = c.destinationOf(f.now, nil)
		}
	}
	for _, f := range found {
		c.in(path.Dir(f.now), func(dir fsat.Dir) error {
			name := path.Base(f.now)
			info, err := dir.Stat(name)
			switch {
			case err != nil || info.Identity != f.Identity:
				return err
			case f.kind == fileEntry:
				return c.file(dir, f, info, destinations[f.now])
			}
			gitDir, release, err := dir.OpenForce(name)
			if err != nil {
				return err
			}
			defer release()
			switch {
			case !git.IsGitDir(gitDir, ".") || c.hasOwnRules(f.now) && f.now == f.path:
				return nil
			case f.kind == gitFileEntry:
				return c.gitFile(gitDir, f)
			}
			return c.repository(dir, gitDir, f)
		})
	}
	c.takeBridges()
	c.Notes = c.quarantine.Close()
	return c.Outcome
}

// take moves a file to quarantine, and puts the user's version in its place if there is one.
func (c *cleanUp) take(at site, why string, original *version) error {
	var fix profiles.Fix
	flag := ""
	switch at.class {
	case ordinary:
	case settings:
		fix, flag = profiles.Fix{{Name: string(profiles.Write), Value: at.top}}, "--write "+fault.ShellWord(at.top)
	default:
		fix, flag = profiles.Fix{{Name: "git", Value: string(profiles.GitWrite)}}, "--git write"
	}
	c.Taken = append(c.Taken, writes.Refusal{Path: at.path, Rule: why, Fix: fix})
	if original == nil {
		return c.quarantine.Move(at.dir, at.name, at.path, why, flag)
	}
	if at.class != config {
		why += "; your version was put back"
	}
	spare, err := original.writeSpare(at.dir)
	if err != nil {
		return errors.Join(err, c.quarantine.Move(at.dir, at.name, at.path, why, flag))
	}
	// Swapped, so that the name is never free, and a kill cannot lose the user's version.
	if unix.Renameat2(int(at.dir), spare, int(at.dir), at.name, unix.RENAME_EXCHANGE) == nil {
		return c.quarantine.Move(at.dir, spare, at.path, why, flag)
	}
	err = c.quarantine.Move(at.dir, at.name, at.path, why, flag)
	return errors.Join(err, at.dir.Rename(spare, at.dir, at.name))
}
