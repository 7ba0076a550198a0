package plan

import (
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// Area says who makes the changes at a path of the sandbox.
type Area uint8

// The areas.
const (
	// ReadOnly is where the kernel refuses them.
	ReadOnly Area = iota
	// Direct is where the command makes its own: temporary folders, caches, homes and devices.
	Direct
	// PrivateDirect is such a folder in the private home. The broker makes the renames and links, whose other end may be Private.
	PrivateDirect
	// AboveRoot is a Direct folder with a writable root below it. A Landlock rule on it would hold in that root too,
	// so the broker makes the changes, under no rule.
	AboveRoot
	// Private is the rest of the private home's writable part. No Landlock rule could go by a name, so the broker makes the changes.
	Private
	// Shared is a temporary folder of the host's, under the landlock engine. The command has only what it makes there.
	Shared
	// InRoot is a writable root. The broker makes the changes that the rules allow.
	InRoot
)

// Brokered reports whether the broker makes the changes.
func (a Area) Brokered() bool { return a >= AboveRoot }

// Writes says how the writable roots are guarded.
type Writes struct {
	// Mode is empty if there is no sandbox.
	Mode profiles.Writes
	// WhyWatched says what rules the broker out, if Mode is WritesWatched.
	WhyWatched string
	// Mounts are the sandbox's paths at which the brokered areas begin.
	Mounts []string
	// Roots are the host paths of the outermost writable roots, under the broker.
	Roots []string
	// RootsCanMove says that one is mounted below a folder of the private home, which the project's other sandboxes can rename.
	RootsCanMove bool
	// UID and GID are the command's ids as it sees them, and HostUID and HostGID as the host does. It can name no other.
	UID, GID, HostUID, HostGID int
	// TruncateUnchecked says that Landlock would not stop a call that only truncates.
	TruncateUnchecked bool
	// IoctlUnchecked says that neither a mount nor Landlock would keep the command from the ioctls of the host's devices.
	IoctlUnchecked bool
	// SignalsUnchecked says that neither a pid namespace nor Landlock would keep its signals from the host's processes.
	SignalsUnchecked bool
	// InPlace says that the command sees the host's own tree and ids, so no mount refuses what the broker lets through.
	InPlace bool

	// direct are the paths that Landlock lets the command write, in place.
	direct []string
	// foreign are the writable roots of other users, when root runs cordon in place.
	foreign []string
	aliases *aliases
}

// Brokered reports whether the broker makes the command's changes.
func (w *Writes) Brokered() bool { return w.Mode == profiles.WritesBroker }

// WhyWatched returns what keeps the broker from serving a run, or "" if nothing does.
func WhyWatched(profile *profiles.Profile, host Host) string {
	switch e := EngineFor(profile, host); {
	case profile.Writes == profiles.WritesWatched:
		return "the profile asks for it"
	case !e.Confined || e.Runtime:
		return "the " + string(e.Name) + " engine has no broker"
	case profile.Seccomp != profiles.SeccompDefault:
		// The command could then mount, or use io_uring, whose calls pass no filter.
		return "the broker needs the default seccomp filter"
	case host.LandlockABI < landlock.FilesABI:
		return "the broker needs Landlock, from Linux 5.19"
	case host.NoBroker != "":
		return host.NoBroker
	case host.StageName != "":
		return "a staged run writes to an overlay"
	}
	return ""
}

func (p *planner) chooseWrites() {
	w := &p.Writes
	w.aliases = &aliases{folded: map[*node]map[string]*node{}}
	w.Mode, w.WhyWatched = profiles.WritesBroker, WhyWatched(p.givenProfile, p.givenHost)
	if w.WhyWatched != "" {
		w.Mode = profiles.WritesWatched
	}
	w.HostUID, w.HostGID, w.TruncateUnchecked = p.UID, p.GID, p.LandlockABI < landlock.TruncateABI
	w.InPlace = p.Engine.InPlace()
	w.IoctlUnchecked = w.InPlace && p.LandlockABI < landlock.IoctlABI
	w.SignalsUnchecked = w.InPlace && p.LandlockABI < landlock.ScopeABI
	if !p.asRoot {
		w.UID, w.GID = p.UID, p.GID
	}
}

// isInRoot reports whether the node shows files of the user's that the command may change.
func (n *node) isInRoot() bool { return n.view.access() == accessWrite && n.view.by.kind != kindState }

// allowWrites lets the command change n: by a Landlock rule, or by the broker.
func (b *builder) allowWrites(n *node, in *folder, besides landlock.Rights) {
	area := Direct
	switch {
	case !b.Writes.Brokered():
	case n.isInRoot():
		area = InRoot
	case n.aboveRoot:
		area = AboveRoot
	}
	n.area = area
	if area == Direct {
		b.allow(n, in, landlock.Write|besides)
		return
	}
	b.allow(n, in, landlock.Read|besides)
	if n.mounted() || in.lasts || !slices.ContainsFunc(b.Writes.Mounts, func(at string) bool { return fsat.Within(n.path, at) }) {
		b.Writes.Mounts = append(b.Writes.Mounts, n.path)
	}
	if area == InRoot && b.Writes.rootOf(n.view.host) == "" {
		inner := func(root string) bool { return fsat.Within(root, n.view.host) }
		b.Writes.Roots = append(slices.DeleteFunc(b.Writes.Roots, inner), n.view.host)
	}
}

func (w *Writes) isDirect(path string) bool {
	return slices.ContainsFunc(w.direct, func(top string) bool { return fsat.Within(path, top) })
}

func (w *Writes) rootOf(hostPath string) string {
	for _, root := range w.Roots {
		if fsat.Within(hostPath, root) {
			return root
		}
	}
	return ""
}

// WriteRule is what the plan says of changing one path of a running sandbox.
type WriteRule struct {
	Area Area
	// Host is the path on the host, and Root the writable root that holds it. They are set for InRoot.
	// For Shared, Root is the temporary folder.
	Host, Root string
	// Protected says that the broker must refuse, and Hidden that the path cannot be read either.
	Protected, Hidden bool
	// Git says that git's gate has the last word.
	Git bool
	// OnlyFolder says that nothing but a folder may be put here.
	OnlyFolder bool
	// Top says that the path is writable and its folder is not. Where there are mounts, it is a mount point.
	Top bool

	node *node
}

// DecideWrite is the broker's view of the rules. The path is clean and holds no link.
// Any number of threads may ask at once.
func (p *Plan) DecideWrite(inside string) (rule WriteRule) {
	if p.Writes.isDirect(inside) {
		return WriteRule{Area: Direct}
	}
	v, n, path := p.tree.top(), &p.tree.root, strings.TrimPrefix(inside, "/")
	rule.Area = n.area
	above := accessHidden
	for n != nil && path != "" {
		name, rest, _ := strings.Cut(path, "/")
		n = p.childOrAlias(n, name, rule.Area == InRoot)
		if n == nil || n.absent {
			n = nil
			v.descend(path, inside)
			break
		}
		above = v.access()
		v, path = p.tree.enter(v, n), rest
		if n.area != ReadOnly {
			rule.Area = n.area
		}
	}
	a := v.access()
	switch {
	case rule.Area == InRoot:
		rule.Host, rule.Root, rule.Hidden = v.host, p.Writes.rootOf(v.host), !a.fromHost()
		isPinned := n != nil && (n.has(kindPin) || n.has(kindAnchor))
		rule.Protected = isPinned || a != accessWrite
		rule.Git = v.git && !isPinned
		rule.Top = n != nil && a == accessWrite && above != accessWrite && n.file.Exists()
		if rule.Root == "" { // a read-only mount in a root
			rule.Area = ReadOnly
		}
	case a != accessWrite && !a.scratch() && v.device == nil:
		rule.Area = ReadOnly
	case rule.Area == Shared:
		rule.Root = p.Reads.sharedFolderOf(inside)
	}
	rule.node, rule.OnlyFolder = n, v.onlyFolder
	return rule
}

// MayBe reports whether a file is the one that the plan has mounted here, if this is a writable root.
func (r WriteRule) MayBe(found fsat.Info) bool {
	return r.Area != InRoot || r.node != nil && r.node.file.Inode == found.Inode
}

// ForMove returns the rule for one end of a rename or a link.
func (r WriteRule) ForMove() WriteRule {
	// The folder that has the Landlock rule must stay where the plan has it.
	if r.Area == PrivateDirect && (r.node == nil || r.node.area != PrivateDirect) {
		r.Area = Private
	}
	return r
}

// childOrAlias also finds the child that a folder of the host's takes name for, if it ignores case.
func (p *Plan) childOrAlias(n *node, name string, onHost bool) *node {
	if c := n.child(name); c != nil || !onHost || len(n.children) == 0 {
		return c
	}
	return p.Writes.aliases.find(n, name)
}

// aliases has the children of nodes by fsat.Fold of their names. The broker's lookups fill it.
type aliases struct {
	mu     sync.Mutex
	folded map[*node]map[string]*node
}

// find returns the child that a folder which ignores case would take name for, or nil.
func (a *aliases) find(n *node, name string) *node {
	a.mu.Lock()
	children := a.folded[n]
	if children == nil {
		children = make(map[string]*node, len(n.children))
		for _, c := range n.children {
			children[fsat.Fold(c.name)] = c
		}
		a.folded[n] = children
	}
	a.mu.Unlock()
	if c := children[fsat.Fold(name)]; c != nil && fsat.Host.IgnoresCase(n.view.host) {
		return c
	}
	return nil
}

// Below returns the outermost paths below this one that have rules of their own, relative to it.
// Moving a folder or putting a link here would take a file out of such a rule, or bring one under it.
func (r WriteRule) Below() []string {
	if r.node == nil {
		return nil
	}
	return r.node.appendRuled(nil, "")
}

func (n *node) appendRuled(paths []string, prefix string) []string {
	for _, c := range n.children {
		switch {
		case c.absent:
		case len(c.rules) > 0 || c.fixed != nil:
			paths = append(paths, prefix+c.name)
		default:
			paths = c.appendRuled(paths, prefix+c.name+"/")
		}
	}
	return paths
}
