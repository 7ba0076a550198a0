package plan

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/store/caches"
)

// With no mounts, a private folder stays where it is in cordon's state, and variables lead there. It has a link to each
// path that the rules show in the host's folder. A link grants nothing, so runs with different rules can share them.
// The tree has the rules of a private folder at its own path, and never at the host's.
// The namespaces engine keeps a separate home. A run also gets a separate one if its grant, such as --write ~/.cache,
// would displace the state of a run that is still going.

// inPlaceHome is what the steps of a plan gather for the private folders. Its paths are the host's, and hold no link.
type inPlaceHome struct {
	// keptFolders are to be writable in the home, whatever their names.
	keptFolders []string
	// ownCaches are in a private folder, although the host's may be readable.
	ownCaches []string
	// installedCaches are the host's own, read-only. movedCaches need a variable.
	installedCaches, movedCaches []cacheFolder
	// closedSettings hold a secret, and get no copy.
	closedSettings []string
	// goSettings is the copy of Go's file.
	goSettings string
}

// linkedFolder is a private folder that the command has in place of a host folder.
type linkedFolder struct {
	// host holds no link.
	host    string
	private *caches.Private
	isHome  bool
	// links are the paths in host to which it has a link.
	links []string
}

// linkedFolders are the private home and its like. No two have the same host.
type linkedFolders []*linkedFolder

// holder returns the outermost folder that stands for a host path, or nil.
func (l linkedFolders) holder(hostPath string) (outer *linkedFolder) {
	for _, f := range l {
		if fsat.Within(hostPath, f.host) && (outer == nil || len(f.host) < len(outer.host)) {
			outer = f
		}
	}
	return outer
}

// reveals reports whether one of the folders leads to the host's own file at a path.
func (l linkedFolders) reveals(hostPath string) bool {
	return slices.ContainsFunc(l, func(f *linkedFolder) bool {
		return slices.ContainsFunc(f.links, func(link string) bool { return fsat.Within(hostPath, link) })
	})
}

// inside returns the command's path for what it would find at a host path if there were mounts.
func (l linkedFolders) inside(hostPath string) string {
	f := l.holder(hostPath)
	switch {
	case f == nil || l.reveals(hostPath):
		return hostPath
	case f.private.Alias != "":
		return rebase(hostPath, f.host, f.private.Alias)
	}
	return rebase(hostPath, f.host, f.private.Source)
}

// hostPath returns the host's path that one in a private folder stands for, or "".
func (l linkedFolders) hostPath(private string) string {
	for _, f := range l {
		if fsat.Within(private, f.private.Source) {
			return rebase(private, f.private.Source, f.host)
		}
	}
	return ""
}

// addLinkedHome is addPrivateHome with no mounts. An agent has one under any profile, since it must find its state there.
func (p *planner) addLinkedHome() {
	isAgent := p.profile.Agent != nil
	p.Caches.UseLinks(p.HomeSlot)
	if !isAgent && (!p.showsOnlyNeeded() || !p.profile.Caches) {
		return
	}
	add := func(found resolved, name string) bool {
		if !p.mayBePrivate(found) && (!isAgent || found.broken || found.path == "/") || p.linked.holder(found.path) != nil {
			return false
		}
		p.addLinkedFolder(found.path, p.Caches.Linked(name)).isHome = found.path == p.home
		return true
	}
	if add(p.resolve(p.Home), p.Caches.HomeName()) {
		p.keptFolders = []string{join(p.home, ".cache"), join(p.home, ".config"), join(p.home, ".local")}
	}
	for _, dir := range p.movedXDGFolders() {
		found := p.resolve(dir)
		if p.linked.holder(found.path) != nil {
			p.showLinks(found)
			p.keptFolders = append(p.keptFolders, found.path)
		} else if !fsat.Within(p.home, found.path) {
			add(found, p.Caches.XDGName(found.path))
		}
	}
	if !p.profile.Caches {
		p.enableCaches()
		p.keptFolders = nil
	}
}

func (p *planner) addLinkedFolder(hostPath string, private *caches.Private) *linkedFolder {
	f := &linkedFolder{host: hostPath, private: private}
	private.Linked = true
	p.tree.root.ensure(hostPath)
	p.linked, p.Private = append(p.linked, f), append(p.Private, private)
	return f
}

// linkPrivateFolders comes when the rules for the host's paths are final.
func (p *planner) linkPrivateFolders() {
	linkers := make([]*linker, len(p.linked))
	for i, f := range p.linked {
		linkers[i] = &linker{planner: p, folder: f, entries: map[string]caches.Entry{}}
		v, n := p.tree.at(f.host)
		// An agent's own folder shows only what a rule names in it.
		linkers[i].visitEntries(f.host, n, v, f.private.Alias == "")
	}
	for _, l := range linkers {
		l.linkServedCopies()
		for _, link := range l.hostLinks {
			l.add(link, unix.S_IFLNK, p.linked.inside(p.resolve(link).path))
		}
		l.addRules(l.addKeptFolders())
	}
}

// linker finds the entries of one linkedFolder.
type linker struct {
	*planner
	folder *linkedFolder
	// entries are by their host paths.
	entries map[string]caches.Entry
	// hostLinks are links of the host's on the way to what is shown. Each leads where it would with mounts.
	hostLinks []string
}

// add adds an entry, and the folders that lead to it.
func (l *linker) add(hostPath string, fileType uint32, target string) {
	for ; hostPath != l.folder.host; hostPath, fileType, target = path.Dir(hostPath), unix.S_IFDIR, "" {
		l.entries[hostPath] = caches.Entry{Path: hostPath[len(l.folder.host)+1:], Type: fileType, Target: target}
	}
}

// visitEntries visits what a host folder holds. n may be nil. In one that isOwn, a rule further up shows nothing.
func (l *linker) visitEntries(dir string, n *node, v view, isOwn bool) {
	if n != nil {
		for _, c := range n.children {
			l.visit(join(dir, c.name), c, l.tree.enter(v, c), isOwn)
		}
	}
	if isOwn || !v.access().fromHost() {
		return
	}
	entries, _ := local.ListPath(dir, maxRebuilt) // nor can the command list it, then
	for _, e := range entries {
		if n == nil || n.child(e.Name) == nil {
			at, inner := join(dir, e.Name), v
			inner.descend(e.Name, at)
			l.visit(at, nil, inner, false)
		}
	}
}

func (l *linker) visit(at string, n *node, v view, isOwn bool) {
	isRuled := n != nil && (slices.Contains(n.rules, v.by) || n.has(kindReveal))
	isOwn = isOwn && !isRuled || slices.Contains(l.ownCaches, at)
	isShown := !isOwn && v.access().fromHost() && l.files.at(at).Exists()
	// With no link to such a path, a tool would take it for missing, or keep its state there.
	isClosed := isRuled && v.by.kind == kindHide && l.mayHoldState(at) || slices.Contains(l.closedSettings, at)
	inner := slices.IndexFunc(l.linked, func(f *linkedFolder) bool { return f.host == at })
	switch {
	case inner >= 0:
		l.add(at, unix.S_IFLNK, l.linked[inner].private.Source)
	case l.isFoundAnyway(at):
	case n != nil && n.link != "":
		l.hostLinks = append(l.hostLinks, at)
	case (isShown || isClosed) && !l.hasOwnBelow(at):
		l.add(at, unix.S_IFLNK, at)
		l.folder.links = append(l.folder.links, at)
	default:
		l.visitEntries(at, n, v, isOwn)
	}
}

// linkServedCopies adds the files for which the broker opens another, such as ~/.ssh/config. They may be out of sight.
func (l *linker) linkServedCopies() {
	for at := range l.Reads.copies {
		if l.linked.holder(at) == l.folder && !l.linked.reveals(at) && l.files.at(at).IsRegular() {
			l.add(at, unix.S_IFLNK, at)
		}
	}
}

// isFoundAnyway is true of cargo's settings above the project. It would read them twice, and so repeat each list.
func (l *linker) isFoundAnyway(at string) bool {
	dir, name := path.Split(at)
	above, isCargo := strings.CutSuffix(dir, "/.cargo/")
	return isCargo && (name == "config.toml" || name == "config") && fsat.Within(l.project, above)
}

// hasOwnBelow reports whether the command has a folder of its own below a host folder, which therefore cannot be one link.
func (l *linker) hasOwnBelow(dir string) bool {
	isBelow := func(own string) bool { return own != dir && fsat.Within(own, dir) }
	return slices.ContainsFunc(l.ownCaches, isBelow) ||
		slices.ContainsFunc(l.linked, func(f *linkedFolder) bool { return isBelow(f.host) })
}

func (l *linker) mayHoldState(at string) bool {
	name, _, _ := strings.Cut(at[len(l.folder.host)+1:], "/")
	return !l.folder.isHome || isStateName(name) ||
		slices.ContainsFunc(l.keptFolders, func(kept string) bool { return fsat.Within(at, kept) })
}

// addKeptFolders makes the home's folders that are writable by a rule of their own, and returns their host paths.
func (l *linker) addKeptFolders() (kept []string) {
	if !l.folder.isHome {
		return []string{l.folder.host}
	}
	wanted := slices.Clone(l.keptFolders)
	if !l.Writes.Brokered() && l.profile.Caches {
		for _, name := range l.knownFolders(l.folder.private.Source) {
			wanted = append(wanted, join(l.home, name))
		}
	}
	slices.Sort(wanted)
	for _, dir := range slices.Compact(wanted) {
		isFree := dir != l.home && fsat.Within(dir, l.home)
		for at := dir; isFree && at != l.home; at = path.Dir(at) {
			isFree = l.entries[at].Type != unix.S_IFLNK
		}
		if isFree {
			l.add(dir, unix.S_IFDIR, "")
			kept = append(kept, dir)
		}
	}
	return kept
}

// linkRule keeps the broker from replacing a link, which would look like a change to the user's file.
var linkRule = &rule{kind: kindRead, key: "private", text: "link to a path of the host's", origin: builtIn}

// addRules lets the command read the folder, and write those in kept and the home's dot-folders.
func (l *linker) addRules(kept []string) {
	f := l.folder
	nodeAt := func(hostPath string) *node {
		n := &l.tree.root
		for _, upToName := range components(rebase(hostPath, f.host, f.private.Source)) {
			n = l.tree.root.ensure(upToName)
			n.absent = false // the state folder may be in /tmp
		}
		return n
	}
	top := new(*stateRule)
	if f.isHome {
		top = new(homeRule)
		top.takesNewFolders = l.Writes.Brokered() && l.profile.Caches
	}
	top.uncovers = true
	nodeAt(f.host).add(top)
	l.ruleset.Rules = append(l.ruleset.Rules, landlock.Rule{Path: f.private.Source, Rights: landlock.Read})
	if l.Writes.Brokered() {
		nodeAt(f.host).area = Private
	}
	for _, dir := range kept {
		n := nodeAt(dir)
		n.add(stateRule)
		if !l.Writes.Brokered() {
			l.letWrite(n.path)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(l.entries)) {
		f.private.Entries = append(f.private.Entries, l.entries[at])
		if l.entries[at].Type == unix.S_IFLNK {
			nodeAt(at).add(linkRule)
		}
	}
}

// turnToHost makes an attempt that fails in a private folder one on the host's path.
// That path is the one that the user knows, and the one that a fix must name.
func (p *Plan) turnToHost(d *decision, s sight) {
	hostPath := p.linked.hostPath(d.found.path)
	if hostPath == "" {
		return
	}
	v, _ := p.tree.at(d.found.path)
	isFolder, write := d.found.file.IsDir() || d.Makes == FolderEntry, d.Act.writes()
	if write && v.isLasting() && (!v.onlyFolder || isFolder) || !write && d.found.file.Exists() {
		return
	}
	d.UnsafePath, d.viaLinkedHome = hostPath, true
	d.found = d.follow(s.look)
}

// writesRestOfHome reports whether a write fails in the private home, at a path that no rule names.
func (p *Plan) writesRestOfHome(d decision) bool {
	return d.Act.writes() && d.viaLinkedHome && d.view.rule().key == p.tree.base.key
}
