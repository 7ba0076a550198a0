package caches

import (
	"cmp"
	"slices"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

// DefaultLimit is the disk, in bytes, that the stores of all projects may take.
const DefaultLimit = 20 << 30

// Layout says what backs each of one project's caches.
type Layout struct {
	store, project string
	// home is the user's, with no link. It is empty if the run has no store.
	home  string
	limit int64
	// owner is empty for the private folders that a project's plain runs share.
	owner string
	// usesLinks says that the run has no mounts.
	usesLinks bool
	// standIns are the private folders, by the host folder that each replaces.
	standIns []standIn
	// folders are the paths in the store that must exist, and disposable those in private folders that hold caches.
	folders, disposable []string
	// movable are the caches whose backing depends on the state of the host.
	movable  []cache
	overlays []*overlay
}

type standIn struct{ path, name string }

// NewLayout starts the layout for a project. The run gets nothing of it until Enable.
func NewLayout(statePath, project string) *Layout {
	return &Layout{store: statePath + "/" + storesDir + "/" + state.Key(project), project: project}
}

// Enable gives the run the project's store. A limit of zero is DefaultLimit.
func (l *Layout) Enable(home string, limit int64) {
	l.home, l.limit = home, cmp.Or(limit, DefaultLimit)
	l.standIns = []standIn{{home, l.HomeName()}}
}

// SetOwner gives the run private folders that only runs of that owner share. It comes before Enable.
// Any other run could remove their mount points, and so have the owner write where it can read.
func (l *Layout) SetOwner(owner string) { l.owner = owner + "\x00" }

// HomeName returns the name of the private home.
func (l *Layout) HomeName() string {
	switch {
	case l.owner == "":
		return HomeName
	case l.usesLinks:
		return HomeName + "-" + state.Key(l.owner)[:homeIDLength]
	}
	return l.XDGName("")
}

// XDGName returns the name of the private folder that replaces an XDG folder outside the home.
func (l *Layout) XDGName(path string) string { return xdgPrefix + state.Key(l.owner+path) }

// AddXDG makes that private folder the backing of the caches in it, whether this run mounts it or not.
func (l *Layout) AddXDG(path string) {
	if !fsat.Within(path, l.home) && !fsat.Within(l.home, path) {
		l.standIns = append(l.standIns, standIn{path, l.XDGName(path)})
	}
}

// inPrivate returns the path in the store at which a private folder has a host path, or "" if none does.
func (l *Layout) inPrivate(path string) string {
	for _, s := range l.standIns {
		if s.path != "/" && fsat.Within(path, s.path) {
			return s.name + path[len(s.path):]
		}
	}
	return ""
}

// MarkDisposable says that what the private folders hold at a host path is a cache, and goes before tools' state.
func (l *Layout) MarkDisposable(path string) {
	if part := l.inPrivate(path); part != "" && part != l.HomeName() {
		l.disposable = append(l.disposable, part)
	}
}

// Plain returns a host folder that starts empty, and never holds a file of the
// host's. Runs share it, as the tools expect to.
func (l *Layout) Plain(key string) string {
	name := state.Key(key)
	l.folders = append(l.folders, name)
	return l.store + "/" + name
}

// ByVariable is Plain for the folder that a variable leads a tool to, with no mounts and no private home.
func (l *Layout) ByVariable(name string) string { return l.Plain("$" + name) }

// Unmounted is for a cache that is simply a folder of the private home, or of its like. That folder gets what runs
// wrote while the cache was Layered.
func (l *Layout) Unmounted(f Folder) { l.track(f, backing{}) }

// Unlayered is Unmounted where the cache needs a mount. It returns the host folder to bind.
func (l *Layout) Unlayered(f Folder) string {
	folder := l.track(f, backing{}).path()
	l.folders = append(l.folders, folder)
	return l.store + "/" + folder
}

// Layered is for a cache that starts with the host's contents. It gets what runs wrote while the host lacked it.
// lower is the cache, or the home if that has no mount below it.
func (l *Layout) Layered(f Folder, lower string) Warm {
	i := slices.IndexFunc(l.overlays, func(o *overlay) bool { return o.lower == lower })
	if i < 0 {
		i, l.overlays = len(l.overlays), append(l.overlays, &overlay{lower: lower})
	}
	o := l.overlays[i]
	part := o.part(f.Path)
	o.parts = append(o.parts, part)
	// A run whose cache was a folder further up could have removed this one, or made it a link.
	o.above.add(mounts.Dir, part)
	return Warm{l.store + "/" + l.track(f, backing{stackName(lower), part}).path(), o}
}

// track notes a cache's backing, and returns it. The zero backing stands for the one with no layers.
func (l *Layout) track(f Folder, current backing) backing {
	c := cache{Folder: f, key: state.Key(f.Path)}
	c.unlayered = backing{name: c.key}
	if part := l.inPrivate(f.Path); part != "" {
		c.unlayered = backingAt(part)
	}
	c.current = cmp.Or(current, c.unlayered)
	l.movable = append(l.movable, c)
	return c.current
}
