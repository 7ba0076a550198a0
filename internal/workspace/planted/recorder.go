package planted

import (
	"bytes"
	"errors"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// Recorder is the writes.Recorder of one command.
type Recorder struct {
	*Ledger
	ended atomic.Bool
}

// NewRecorder returns a Recorder whose records stay until End has been called.
func (l *Ledger) NewRecorder() *Recorder { return &Recorder{Ledger: l} }

// End says that the command has no process left.
func (r *Recorder) End() { r.ended.Store(true) }

// recording is one change, between Before and After.
type recording struct {
	*Recorder
	// lock is the shared one, or -1.
	lock fsat.Dir
	// replaced are the entries as they were before, for a change that fails. A nil one was absent.
	replaced map[key]*entry
	// gone are dropped, and then the steps are taken, if it succeeds.
	gone  []key
	steps []func()
	// needed are the numbers of the user's versions that the steps refer to.
	needed []int
	// movesPlanted says that a folder takes a command's file away from the name that it is suspect under.
	movesPlanted bool
}

// isKnownGitDir is true of a folder that has records as a git directory, even while its HEAD has been moved aside.
func (l *Ledger) isKnownGitDir(id fsat.Identity) bool {
	e := l.entries[key{Identity: id}]
	return e != nil && e.kind == repositoryEntry || l.gitDirs[id] > 0
}

// isHeld reports whether an inode has an entry, whatever its name looks like now.
func (l *Ledger) isHeld(file fsat.Info) bool {
	if !l.inUse.Load() || !file.IsRegular() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holding(file.Identity) != nil
}

// siteOf takes mu only where a git directory is in question.
func (l *Ledger) siteOf(p *writes.Place) (site, error) {
	if p.Path == "" || p.Protected { // a Gate that allows it has checked it
		return site{dir: p.Dir, name: p.Name, path: p.Path}, nil
	}
	return l.names().classify(p.Dir, p.Path[:strings.LastIndexByte(p.Path, '/')], p.Path, func(id fsat.Identity) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.isKnownGitDir(id)
	})
}

// Before implements writes.Recorder.
func (r *Recorder) Before(c *writes.Change) error {
	at, err := r.siteOf(&c.Place)
	from, fromErr := r.siteOf(&c.From)
	if err = errors.Join(err, fromErr); err != nil {
		return refusal(c, err)
	}
	moves := c.Op == writes.Rename || c.Op == writes.Exchange
	if moves && c.Info.Exists() && c.Info.Identity == c.From.Info.Identity {
		return nil // between two names of one file, the call succeeds and both stay
	}
	completes := c.Op >= writes.Create && c.Op <= writes.Rename && !c.Info.Exists() && r.completesGitDir(at)
	rewrites := c.Op < writes.Create && at.class == ordinary && r.isHeld(c.Info)
	movesFolder := moves && (c.From.Info.IsDir() || c.Info.IsDir())
	needsLock := completes || rewrites || movesFolder || at.class != ordinary || from.class != ordinary
	makesLink := c.Op == writes.Symlink || c.From.Info.IsLink() || moves && c.Info.IsLink()
	removesLink := c.Op == writes.Unlink && c.Info.IsLink() && !at.inDependency
	if !needsLock && !makesLink && !removesLink {
		return nil
	}
	c.Screened, c.From.Screened = r.isScreened(at), r.isScreened(from)
	rec := &recording{Recorder: r, lock: -1, replaced: map[key]*entry{}}
	if needsLock {
		rec.lock = lock(r.store, unix.LOCK_SH)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.use()
	r.markUnscreened(&c.Place, at)
	r.markUnscreened(&c.From, from)
	if completes {
		err = rec.completeGitDir(at)
	}
	switch {
	case err != nil:
	case rewrites:
		err = rec.unsettle(c.Info)
	default:
		err = rec.prepare(c, at, from)
	}
	if rec.movesPlanted {
		c.From.Unscreened, c.Unscreened = true, c.Unscreened || c.Op == writes.Exchange
	}
	if err != nil {
		rec.finish(false)
		return refusal(c, err)
	}
	r.inProgress[c] = rec
	return nil
}

// isScreened reports whether the clean-up would judge a file at a site.
func (r *Recorder) isScreened(at site) bool {
	switch {
	case at.class == ordinary, at.class == vetted, at.isExempt():
		return false
	case at.class == script:
		return r.names().isControl(at.path, map[string][]string{})
	}
	return true
}

// markUnscreened keeps undo from bringing back, unasked, a file that was removed before it could be quarantined.
func (r *Recorder) markUnscreened(p *writes.Place, at site) {
	if p.Screened && p.Info.Exists() && !p.Info.IsDir() {
		e, err := r.adopt(at.keyOf(p.Info), r)
		p.Unscreened = e != nil || err != nil
	}
}

func refusal(c *writes.Change, err error) error {
	switch {
	case errors.Is(err, errMustCopy):
		return unix.EXDEV // mv then copies, which is recorded file by file
	case errors.Is(err, errTooMany), errors.Is(err, errTooLarge), errors.Is(err, errClosed):
		return &writes.Refusal{Path: c.Path, Rule: err.Error()}
	}
	return &writes.Refusal{Path: c.Path, Rule: "cordon cannot keep a record of it: " + err.Error()}
}

// After implements writes.Recorder.
func (r *Recorder) After(c *writes.Change, made bool) {
	if !r.inUse.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A link or a git directory that is gone is forgotten, so that test suites can make any number.
	if made && c.Op >= writes.Rename && c.Op != writes.Exchange && c.Info.Identity != c.From.Info.Identity &&
		(c.Info.IsDir() || c.Info.Links == 1) {
		r.drop(key{Identity: c.Info.Identity})
	}
	if rec := r.inProgress[c]; rec != nil {
		delete(r.inProgress, c)
		rec.finish(made)
	}
}

func (rec *recording) finish(made bool) {
	defer rec.lock.Close()
	if made {
		for _, k := range rec.gone {
			rec.drop(k)
		}
		for _, step := range rec.steps {
			step()
		}
		return
	}
	for k, e := range rec.replaced {
		if e == nil {
			rec.drop(k)
		} else {
			_ = rec.put(*e) // at worst a recovery has the entry of the change that failed
		}
	}
}

// announce puts an entry for a change that has yet to be made.
func (rec *recording) announce(e entry) error {
	old := rec.entries[e.key]
	if old == nil && len(rec.entries) >= maxEntries {
		return errTooMany
	}
	if _, known := rec.replaced[e.key]; !known {
		rec.replaced[e.key] = old
	}
	e.owner = rec.Recorder
	return rec.put(e)
}

func (r *Recorder) completesGitDir(at site) bool {
	n := r.names()
	if !git.CompletesGitDir(strings.ToLower(at.name)) || n.AnyGit || n.hasOwnRules(path.Dir(at.path)) {
		return false
	}
	return !git.IsGitDir(at.dir, ".") && !n.isGranted(site{class: hook, path: at.path, top: at.path})
}

// completeGitDir records the folder of a name that a git directory needs. All that it holds by then is suspect.
func (rec *recording) completeGitDir(at site) error {
	folder, err := at.dir.Stat("")
	if err != nil {
		return err
	}
	e := entry{key: key{Identity: folder.Identity}, kind: repositoryEntry, path: path.Dir(at.path), owner: rec.Recorder}
	e.since = time.Now().UnixNano()
	rec.steps = append(rec.steps, func() {
		e.since = time.Now().UnixNano()
		_ = rec.put(e) // the journal has the earlier time
	})
	return rec.announce(e)
}

func (rec *recording) prepare(c *writes.Change, at, from site) error {
	switch c.Op {
	case writes.Mkdir, writes.Rmdir:
		return nil
	case writes.Unlink:
		return rec.remove(at, c.Info)
	case writes.Open, writes.SetMode, writes.SetAttributes:
		return rec.write(at, c.Info, c.Info, "")
	case writes.Link:
		// The old name can now be written through the new one.
		if from.class != ordinary && c.From.Info.IsRegular() {
			if err := rec.write(from, c.From.Info, c.From.Info, ""); err != nil {
				return err
			}
		}
		if at.class == ordinary && !c.From.Info.IsLink() {
			return nil
		}
		return rec.write(at, c.Info, c.From.Info, "")
	case writes.Rename:
		return rec.move(from, at, c.From.Info, c.Info)
	case writes.Exchange:
		return errors.Join(rec.move(from, at, c.From.Info, c.Info), rec.move(at, from, c.Info, c.From.Info))
	}
	if at.class == ordinary && c.Op != writes.Symlink {
		return nil
	}
	return rec.write(at, c.Info, fsat.Info{}, c.Target)
}

// move records that the file at from takes the place of old.
func (rec *recording) move(from, to site, file, old fsat.Info) error {
	if file.IsDir() {
		return rec.moveFolder(from, to)
	}
	if err := rec.remove(from, file); err != nil {
		return err
	}
	// Another sandbox may yet make both names links of one file. The entry must then outlast the rename.
	if known := rec.entries[from.keyOf(file)]; known != nil {
		rec.needed = append(rec.needed, known.original)
		rec.steps = append(rec.steps, func() {
			if now, _ := from.dir.Stat(from.name); now.Identity == file.Identity {
				rec.confirm(from.newEntry(now, known.original), from.class)
			}
		})
	}
	if to.class != ordinary || file.IsLink() {
		return rec.write(to, old, file, "")
	}
	if file.Links == 1 {
		rec.gone = append(rec.gone, key{Identity: file.Identity})
	}
	return rec.remove(to, old)
}

// unsettle records a write to a file that has an entry, by a name that means nothing for now.
func (rec *recording) unsettle(file fsat.Info) error {
	known := rec.holding(file.Identity)
	if known == nil {
		return nil
	}
	e := *known
	e.settled, e.written, e.committed = false, nil, false
	rec.steps = append(rec.steps, func() { rec.settleSoon(e.key) })
	return rec.announce(e)
}

func (s site) keyOf(file fsat.Info) key {
	switch {
	case s.isGitFile():
		return key{s.gitDir, s.inGitDir()}
	case !file.Exists():
		return key{name: s.path}
	}
	return key{Identity: file.Identity}
}

// write records that file will be the command's version at a site, in the place of old. It is zero if it has yet to be made.
func (rec *recording) write(at site, old, file fsat.Info, target string) error {
	if file.IsDir() {
		return nil
	}
	original, err := rec.originalOf(at, old)
	// A script is seldom a hook at all, and the command may replace any ordinary file.
	if err != nil && (at.class != script && at.class != ordinary || !errors.Is(err, errTooLarge)) {
		return err
	}
	rec.needed = append(rec.needed, original)
	e := at.newEntry(file, original)
	e.target = target
	rec.steps = append(rec.steps, func() {
		// The file is new, or has been given a copy of its own.
		now, _ := at.dir.Stat(at.name)
		if file.Exists() && old.Identity != file.Identity {
			now = file
		}
		if now.Exists() {
			made := at.newEntry(now, original)
			rec.confirm(made, at.class)
			if made.key != e.key && !file.Exists() {
				rec.drop(e.key)
			}
		}
	})
	return rec.announce(e)
}

func (s site) newEntry(file fsat.Info, original int) entry {
	e := entry{key: s.keyOf(file), path: s.path, file: file.Identity, original: original}
	if s.isGitFile() {
		e.kind, e.path = gitFileEntry, path.Dir(s.top)
	}
	return e
}

// confirm puts the entry of a change that has been made. The timer may have settled the announced one too early.
func (rec *recording) confirm(e entry, c class) {
	e.owner = rec.Recorder
	_ = rec.put(e) // the journal has the announced one
	if c != ordinary && c != vetted {
		rec.settleSoon(e.key)
	}
}

// remove keeps the user's version, in case the command goes on to make its own.
func (rec *recording) remove(at site, file fsat.Info) error {
	if at.class == ordinary && !rec.isNotableLink(at, file) || file.IsDir() || at.isExempt() {
		return nil
	}
	original, err := rec.originalOf(at, file)
	if err != nil && !errors.Is(err, errTooLarge) { // the command may remove any file
		return err
	}
	if at.isGitFile() {
		rec.gone = append(rec.gone, at.keyOf(file))
	}
	if original != 0 {
		rec.needed = append(rec.needed, original)
		rec.steps = append(rec.steps, func() { rec.removed[at.path] = removal{original, rec.Recorder} })
	}
	return nil
}

// isNotableLink is true of a link that has an entry, or that the clean-up might take if the command made it again.
func (rec *recording) isNotableLink(at site, file fsat.Info) bool {
	if !file.IsLink() || at.inDependency {
		return false
	}
	if rec.holding(file.Identity) != nil {
		return true
	}
	destination := rec.names().destinationOf(at.path, nil)
	target, _ := fsat.Host.Stat(destination)
	return target.IsDir() || rec.names().dangerOf(at.path, destination) != ""
}

// originalOf returns the number of the user's version at a site, which it saves if that is old.
func (rec *recording) originalOf(at site, old fsat.Info) (int, error) {
	isIndex := at.class == vetted && strings.EqualFold(at.name, "index")
	if at.class == ordinary && at.inDependency || at.isExempt() || old.IsDir() || isIndex {
		return 0, nil
	}
	var e, repository *entry
	var err error
	if old.Exists() {
		e, err = rec.adopt(at.keyOf(old), rec.Recorder)
	}
	if e == nil && err == nil && at.class >= hook {
		repository, err = rec.adopt(key{Identity: at.gitDir}, rec.Recorder)
	}
	switch {
	case err != nil:
		return 0, err
	case e != nil && !e.settled:
		return e.original, nil
	case repository != nil && (at.class != hook || old.Born <= repository.since):
		return 0, nil
	case !old.Exists():
		return rec.removed[at.path].original, nil
	}
	v, err := readVersion(at.dir, at.name)
	switch {
	case errors.Is(err, unix.EACCES) && e != nil:
		return e.original, nil
	case errors.Is(err, unix.EACCES), fsat.Absent(err):
		return 0, nil
	case err != nil:
		return 0, err
	case e != nil && bytes.Equal(v.summary(e.kind), e.written):
		return e.original, nil
	case e != nil && at.class == config:
		v.data, _ = git.CleanConfig(rec.originals[e.original].contents(), e.written, v.data)
	}
	return rec.save(v)
}
