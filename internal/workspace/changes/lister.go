package changes

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
	"golang.org/x/sys/unix"
)

// Lister is the writes.Recorder of a command whose changes are only to be listed. It makes no system call until Take,
// which compares what each path held at its first change with what it holds then. The zero Lister is ready.
type Lister struct {
	mu  sync.Mutex
	top listedPath
	// count is that of the paths below top. cut says that one was left out.
	count int
	cut   bool
}

// listedPath is one that was changed, or a folder on the way to one.
type listedPath struct {
	below map[string]*listedPath
	// before is set with changed.
	before  fsat.Info
	changed bool
	// modified says that it counts as such, whatever its times say.
	modified bool
	// arrived says that the command has put a folder here, so that nothing below was there before.
	arrived bool
}

// Before refuses nothing.
func (l *Lister) Before(*writes.Change) error { return nil }

// After notes the paths of a change.
func (l *Lister) After(c *writes.Change, made bool) {
	if !made {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	at := l.note(c.Path, c.Info)
	switch c.Op {
	case writes.Open:
		// On a file that has just been written, a second write may leave the same time.
		if at != nil && c.Info.Changed == at.before.Changed && time.Now().UnixNano()-c.Info.Changed < int64(firstTick) {
			at.modified = true
		}
	case writes.SetAttributes:
		if at != nil && c.Info.IsDir() {
			at.modified = true
		}
	case writes.Unlink, writes.Rmdir:
		l.forgetIfNew(c.Path, at)
	case writes.Rename, writes.Exchange:
		from := l.note(c.From.Path, c.From.Info)
		if c.Path == c.From.Path {
			return
		}
		l.noteArrival(at, from, c.From.Info)
		if c.Op == writes.Exchange {
			l.noteArrival(from, at, c.Info)
		} else if c.From.Info.Identity != c.Info.Identity {
			l.forgetIfNew(c.From.Path, from)
		}
	}
}

// note returns nil for a path that there is no room for.
func (l *Lister) note(full string, before fsat.Info) *listedPath {
	p := &l.top
	for name := range strings.SplitSeq(strings.TrimPrefix(full, "/"), "/") {
		if p.arrived {
			before = fsat.Info{}
		}
		p = l.child(p, name)
		if p == nil {
			return nil
		}
	}
	if !p.changed {
		p.changed, p.before = true, before
	}
	return p
}

func (l *Lister) child(p *listedPath, name string) *listedPath {
	switch {
	case p.below[name] != nil:
	case l.count >= maxListed:
		l.cut = true
	case p.below == nil:
		p.below = map[string]*listedPath{}
		fallthrough
	default:
		p.below[strings.Clone(name)] = &listedPath{}
		l.count++
	}
	return p.below[name]
}

// noteArrival gives a folder's new name the changed paths below its old one.
func (l *Lister) noteArrival(at, from *listedPath, moved fsat.Info) {
	if at == nil || !moved.IsDir() {
		return
	}
	at.arrived = moved.Identity != at.before.Identity
	if from != nil {
		l.copyBelow(at, from, 0)
	}
}

func (l *Lister) copyBelow(to, from *listedPath, depth int) {
	for _, name := range slices.Collect(maps.Keys(from.below)) {
		if p := l.child(to, name); p != nil && depth < maxDepth {
			p.changed = true
			l.copyBelow(p, from.below[name], depth+1)
		}
	}
}

// forgetIfNew makes room, where a path that the command made has gone again.
func (l *Lister) forgetIfNew(full string, p *listedPath) {
	if p == nil || p.before.Exists() {
		return
	}
	parent := &l.top
	for name := range strings.SplitSeq(strings.TrimPrefix(path.Dir(full), "/"), "/") {
		if name != "" {
			parent = parent.below[name]
		}
	}
	delete(parent.below, path.Base(full))
	l.count -= p.size()
}

func (p *listedPath) size() int {
	size := 1
	for _, child := range p.below {
		size += child.size()
	}
	return size
}

// Take returns the net changes since the last Take, and whether some are left out.
func (l *Lister) Take() (list []Change, cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list, cut = l.top.appendChanges(nil, ""), l.cut
	l.top, l.count, l.cut = listedPath{}, 0, false
	slices.SortFunc(list, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return list, cut
}

func (p *listedPath) appendChanges(list []Change, full string) []Change {
	if len(p.below) == 0 {
		return list
	}
	dir := noDir
	if fd, err := fsat.Host.Open(full+"/.", unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
		dir = fsat.Dir(fd)
	}
	for name, child := range p.below {
		if !child.changed {
			continue
		}
		if kind := child.kind(statOrNone(location{dir, name})); kind != "" {
			list = append(list, Change{Path: full + "/" + name, Kind: kind})
		}
	}
	dir.Close()
	for name, child := range p.below {
		list = child.appendChanges(list, full+"/"+name)
	}
	return list
}

// kind is as in Change, or empty for none.
func (p *listedPath) kind(now fsat.Info) string {
	switch before := p.before; {
	case !before.Exists() && !now.Exists():
		return ""
	case !before.Exists():
		return "added"
	case !now.Exists():
		return "deleted"
	case p.modified, before.Mode != now.Mode, p.arrived && before.Identity != now.Identity:
	case now.IsDir(), before.Identity == now.Identity && before.Changed == now.Changed:
		return ""
	}
	return "modified"
}
