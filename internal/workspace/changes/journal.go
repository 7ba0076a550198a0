package changes

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// Journal is the writes.Recorder of an undoable command. It saves the old version of each path before the first
// change to it, and makes a turn of them at the end. It does not hold the store's lock, so runs can overlap.
// It opens nothing until the first change.
type Journal struct {
	state state.Dir
	key   string

	// mu guards the rest. It is held from Before to After, so that a part never ends in the middle of a change.
	mu sync.Mutex
	// header has the label, title and run of the next part.
	header transaction
	// part is nil until the next change.
	part *part
	// roots maps each writable root to the folder that its steps start from.
	roots map[string]string
	// change is the one that is under way.
	change pendingChange
	// syncs rations the changes that wait for the disk, and splits the parts that end because of somebody else's edit.
	syncs, splits ration
	ticker        ticker
	// ended is the net effect of the parts that have ended since the last Take.
	ended netChanges
	notes []error
}

// part is the stretch of a run that becomes one record. Most runs have one.
type part struct {
	journalTree
	*journalFolder
	header transaction
	began  time.Time
	// writing are the inodes that are open, in the order in which to look at them.
	writing []*inode
	// disputed are the host paths at which the run has gone on from somebody else's version,
	// or from one that quarantine has yet to see. Undoing those takes force.
	disputed map[string]bool
	// unsaved are the host paths at which the run has destroyed somebody else's version, which no blob has.
	unsaved []string
	// idle says that the log ends with entryIdle, and behind that old versions in it are not yet on disk.
	idle, behind bool
}

// pendingChange is what After needs from Before.
type pendingChange struct {
	// entry has no kind if the tree stays as it is. node is then the one that is changed, if any.
	entry entry
	node  *node
	// logged says that the entry is in the log, from start on.
	logged bool
	start  int64
	// links are the blobs that were made for it.
	links []string
	// urgent says that it overwrites, removes or moves something that was there before the run.
	urgent bool
}

// A part ends at these sizes, which bounds a run's memory. The next continues its turn.
const (
	maxPartNodes = 500_000
	maxPartLog   = 64 << 20
	maxDepth     = 256
)

// NewJournal prepares one for a command in a project. label and title are as in ApplyOptions. Close must follow.
func NewJournal(stateDir state.Dir, project, label, title string) *Journal {
	return &Journal{
		state: stateDir, key: state.Key(project), header: transaction{label: label, title: title, run: newRunID()},
		roots:  map[string]string{},
		syncs:  ration{most: 64, every: 100 * time.Millisecond},
		splits: ration{most: 8, every: time.Minute},
	}
}

func newRunID() string { return fmt.Sprint(os.Getpid(), "-", time.Now().UnixNano()) }

// ration allows a burst of something, and after that a steady rate.
type ration struct {
	most  int
	every time.Duration
	// spentUntil is when all that has been taken is paid for.
	spentUntil time.Time
}

func (r *ration) take() bool {
	now := time.Now()
	if r.spentUntil.Before(now) {
		r.spentUntil = now
	}
	if r.spentUntil.Sub(now) >= time.Duration(r.most)*r.every {
		return false
	}
	r.spentUntil = r.spentUntil.Add(r.every)
	return true
}

// Before saves what the change would destroy, and refuses the change if it cannot.
func (j *Journal) Before(c *writes.Change) error {
	j.mu.Lock()
	if p := j.part; p != nil && (p.nodes >= maxPartNodes || p.end() >= maxPartLog) {
		j.endPart(true)
	}
	err := j.prepare(c)
	for errors.Is(err, errInterleaved) {
		j.endPart(true)
		err = j.prepare(c)
	}
	if err == nil {
		err = j.writeAhead()
	}
	if err == nil {
		return nil
	}
	j.cancel()
	j.mu.Unlock()
	const rule = "--undoable could not take it back: "
	refusal := &writes.Refusal{Path: c.Path, Rule: rule + err.Error()}
	if errno, _ := errors.AsType[unix.Errno](err); errno == unix.ENOSPC || errno == unix.EDQUOT {
		refusal.Rule, refusal.Errno = rule+"there is no space left in "+j.state.Path, errno
	}
	return refusal
}

// prepare fills in j.change.
func (j *Journal) prepare(c *writes.Change) (err error) {
	j.change = pendingChange{}
	if strings.HasPrefix(path.Base(c.Path), incomingName) && c.Op != writes.Unlink && c.Op != writes.Rmdir {
		return errors.New("undo uses that name itself")
	}
	if err := j.beginPart(); err != nil {
		return err
	}
	if err := j.part.leaveIdle(); err != nil {
		return err
	}
	at := stepAt(j.rootOf(c.Root), c.Path)
	e := entry{root: at.root, path: at.path, file: file{id: c.Info.Identity}, time: time.Now().UnixNano()}
	parent, n, err := j.find(at, &c.Place)
	if err != nil {
		return err
	}
	var from *node
	if c.From.Path != "" {
		source := stepAt(at.root, c.From.Path)
		if source.root != at.root {
			return errors.New("it comes from another writable root")
		}
		if _, from, err = j.find(source, &c.From); err != nil {
			return err
		}
		e.from, e.file.id = source.path, c.From.Info.Identity
	}
	if e.kind, err = j.classify(c, n, from); err != nil {
		return err
	}
	if e.kind == entryRenamed || e.kind == entryExchanged {
		if depth(e.path)+from.height > maxDepth || n != nil && depth(e.from)+n.height > maxDepth {
			return fsat.ErrTooDeep
		}
	}
	if n != nil && n.inode.disputed && (e.kind == entryRemoved || e.kind == entryRenamed) {
		if err := j.noteDisputedLoss(n, at, e.kind); err != nil {
			return err
		}
	}
	switch {
	case n == nil:
	case e.kind == entryRemoved, e.kind == entryReplaced, e.kind == entryRenamed:
		e.keeps, err = j.keepLeaving(n, at)
	case c.Op == writes.Open:
		err = j.keepCopy(n, at)
	case e.kind == entryRetouched && !c.Info.IsRegular() && !c.Info.IsDir() && int(c.Info.Links) > len(n.inode.names):
		// The broker copies only regular files, so the other names change too, and undo must change this very inode back.
		e.kind = entryReplaced
		e.keeps, err = j.keepLeaving(n, at)
		if err == nil && !e.keeps && len(n.inode.olds) > 0 {
			err = errors.New("it has other hard links, which would change too")
		}
	}
	j.change.entry, j.change.node = e, n
	j.change.logged = e.kind != 0 && (parent == nil || parent.old != nil || n != nil && n.logged || from != nil && from.logged)
	j.change.urgent = j.change.urgent || e.keeps || from != nil && from.old != nil && e.kind != entryLinked
	return err
}

func depth(relative string) int { return strings.Count(relative, "/") + 1 }

// classify returns what a change does to the tree, or zero for nothing. n is at its path, and from at its source.
func (j *Journal) classify(c *writes.Change, n, from *node) (entryKind, error) {
	switch c.Op {
	case writes.Unlink, writes.Rmdir:
		return entryRemoved, nil
	case writes.Create, writes.Mkdir, writes.Symlink, writes.Special:
		return entryMade, nil
	case writes.Link:
		if from == nil {
			return entryMade, nil
		}
		return entryLinked, nil
	case writes.Rename, writes.Exchange:
		switch {
		case c.From.Info.Identity == c.Info.Identity && c.Info.Exists(): // the kernel leaves two names of one file as they are
			return 0, nil
		case from == nil:
			return entryMade, nil
		case from.parent == nil || n != nil && n.parent == nil:
			return 0, errors.New("it is a writable root")
		case c.Op == writes.Exchange && n != nil:
			return entryExchanged, nil
		}
		return entryRenamed, nil
	}
	if n == nil {
		return entryMade, nil
	}
	// A link that an earlier command made is a name that this journal could not restore.
	// And any write takes file capabilities off, which only the file itself can bring back.
	unknownLinks := int(c.Info.Links) > len(n.inode.names) && !n.inode.open
	losesCapabilities := c.Op == writes.Open && n.old != nil && n.old.before.hasCapabilities && !n.old.saved
	c.Copies = c.Copies || c.Info.IsRegular() && c.Path != c.Root && (unknownLinks || losesCapabilities)
	switch {
	case c.Copies:
		return entryReplaced, nil
	case c.Op == writes.Open, n.inode.retouched:
		return 0, nil
	}
	return entryRetouched, nil
}

// rootOf returns a writable root, or the folder of one that is a single file.
func (j *Journal) rootOf(root string) string {
	if j.roots[root] == "" {
		j.roots[root] = root
		if info, _ := fsat.Host.Stat(root); !info.IsDir() {
			j.roots[root] = path.Dir(root)
		}
	}
	return j.roots[root]
}

func (j *Journal) beginPart() error {
	if j.part != nil {
		return nil
	}
	folder, err := createJournalFolder(j.state, j.key, &j.header)
	if err == nil {
		j.part = &part{
			journalTree: newJournalTree(), journalFolder: folder, header: j.header, began: time.Now(), disputed: map[string]bool{},
		}
	}
	return err
}

// record logs and applies what has already happened.
func (p *part) record(e *entry) *node {
	e.time = time.Now().UnixNano()
	p.add(e)
	n := p.apply(e)
	n.markLogged()
	return n
}

// leaveIdle comes before any file is saved. A hard link to a file changes its ctime,
// and after a kill a ctime later than an idle log counts as somebody else's edit.
func (p *part) leaveIdle() error {
	if !p.idle {
		return nil
	}
	p.idle = false
	p.add(&entry{kind: entryBusy})
	return p.flush()
}

// writeAhead puts the change in the log, and if it is urgent, on disk.
func (j *Journal) writeAhead() error {
	p, change := j.part, &j.change
	change.start = p.end()
	if change.logged {
		p.add(&change.entry)
	}
	if err := p.flush(); err != nil || !change.urgent {
		return err
	}
	p.behind = !j.syncs.take()
	if p.behind {
		return nil
	}
	return j.state.Sync(p.takeUnsynced()...)
}

// cancel takes back what was prepared for a change that is not made.
func (j *Journal) cancel() {
	if j.change.start > 0 {
		j.part.cut(j.change.start)
	}
	for _, name := range j.change.links {
		_ = j.part.dir.RemoveAll(name) // the end of the part tries again
	}
}

// After brings the tree up to date.
func (j *Journal) After(c *writes.Change, made bool) {
	defer j.mu.Unlock()
	p, e, n := j.part, &j.change.entry, j.change.node
	j.wake()
	var now fsat.Info
	if e.kind != entryRemoved && (made || e.kind == entryReplaced) {
		now = statPlace(&c.Place)
	}
	// The copy takes the name before the call is tried on it.
	if !made && (e.kind != entryReplaced || now.Identity == c.Info.Identity) {
		j.cancel()
		return
	}
	if e.kind != 0 {
		n = p.apply(e)
	}
	if n == nil {
		return
	}
	if j.change.logged {
		n.markLogged()
	}
	if j.change.logged && e.kind == entryExchanged {
		p.at(e.root, e.from).markLogged()
	}
	if e.kind == entryMade && !now.Exists() && n.parent.old == nil {
		n.parent.hasUnlisted = true // a Gate has made it under another name
	}
	n.inode.seen, n.inode.screened = now, n.inode.screened || c.Screened || c.From.Screened
	opens := c.Op == writes.Open || c.Op == writes.Create || c.Op == writes.Link && e.kind == entryMade
	if opens && !n.inode.open {
		n.inode.open, p.writing = true, append(p.writing, n.inode)
	}
}

func statPlace(place *writes.Place) (info fsat.Info) {
	if place.Dir >= 0 && place.Name != "" {
		return statOrNone(location{place.Dir, place.Name})
	}
	info, _ = fsat.Host.Stat(place.Path) // none, if it fails
	return info
}

func statOrNone(at location) (info fsat.Info) {
	if at.dir != noDir {
		info, _ = at.dir.Stat(at.name) // which is zero for a failure
	}
	return info
}
