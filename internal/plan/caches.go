package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/profiles"
)

// cacheFolder is a cache whose Path is resolved.
type cacheFolder struct {
	caches.Folder
	found resolved
	rule  *rule
	// named says that it comes from the profile, whose author is told if it has no effect.
	named bool
}

// addCaches puts the project's private caches in place of the host's.
func (p *planner) addCaches() error {
	if !p.profile.Caches {
		return nil
	}
	p.enableCaches()
	if p.Engine.Namespaces {
		p.findPnpmStoreOnDisk()
	}
	p.moveGemHome()
	warm := map[*rule]caches.Warm{}
	for _, c := range p.cacheFolders() {
		v, n := p.tree.at(c.Path)
		switch why := p.whyNoCache(c, v, n); {
		case why != "":
			p.warnOfCache(c, "has no effect: "+why, "name the folder in which the tool keeps its cache, or remove the entry")
		case !p.Engine.Namespaces:
			p.addCacheInPlace(c, v)
		case v.granted == accessCache:
			if outer, isWarm := warm[v.by]; isWarm {
				p.filterNested(outer, c, n)
			}
		default:
			p.addCache(c, v, n, warm)
		}
		p.pointToolsAt(c)
	}
	return nil
}

// enableCaches gives the run its project's store.
func (p *planner) enableCaches() {
	p.Caches.Enable(p.home, p.profile.CacheLimit)
	for _, dir := range p.movedXDGFolders() {
		p.Caches.AddXDG(p.resolve(dir).path)
	}
	cacheHome := p.Home + "/.cache"
	if dir := getenv(p.Plan.Env, "XDG_CACHE_HOME"); path.IsAbs(dir) {
		cacheHome = dir
	}
	p.files.list(cacheHome)
	p.Caches.MarkDisposable(p.resolve(cacheHome).path)
}

// cacheFolders returns the tools' caches and the profile's. A folder comes before those in it.
func (p *planner) cacheFolders() []cacheFolder {
	known := caches.Folders(p.Home, func(name string) string { return getenv(p.Plan.Env, name) })
	folders := make([]cacheFolder, 0, len(known))
	add := func(f caches.Folder, r *rule, named bool) {
		found := p.resolve(f.Path)
		f.Path = found.path
		folders = append(folders, cacheFolder{f, found, r, named})
	}
	for _, r := range p.profile.Paths {
		if r.Kind == profiles.CachePath {
			// In layer 0, so that it overrides no other rule.
			named := &rule{kind: kindCache, key: string(r.Kind), text: r.Path, origin: r.Origin.String()}
			add(caches.Folder{Path: p.absolute(r.Path)}, named, true)
		}
	}
	for _, f := range known {
		add(f, &rule{kind: kindCache, key: "cache", text: f.Path, origin: builtIn}, false)
	}
	slices.SortStableFunc(folders, func(a, b cacheFolder) int { return strings.Compare(a.Path, b.Path) })
	return folders
}

// whyNoCache returns why a folder must stay as the other rules have it, or "".
func (p *planner) whyNoCache(c cacheFolder, v view, n *node) string {
	found := c.found
	switch {
	case found.broken || found.blockedAt != "" || found.file.Exists() && !found.file.IsDir():
		return "it is no folder that you may enter"
	case fsat.Within(p.home, c.Path) || fsat.Within(p.workspace, c.Path):
		return "it holds your home or the workspace"
	case v.credential != nil:
		return "it does not uncover the " + v.credential.String()
	case fsat.Within(c.Path, "/proc") || fsat.Within(c.Path, "/sys") || fsat.Within(c.Path, "/dev") && v.granted != accessPrivate,
		n != nil && (n.has(kindPrivate) || n.has(kindEmpty)):
		return "the sandbox has its own"
	case p.refusePlantedLink(found, "") != nil || p.hasPlantableLink(found):
		return "a sandbox could have made the link that leads to it"
	case n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.layer > 0 && r.kind != kindReveal }):
		return "another rule names it"
	case v.granted == accessWrite && (!found.file.Exists() || !fsat.Within(p.home, v.by.source)):
		// A cache in the project is the project's; and none is made in a writable home.
		return "it is writable as it is"
	}
	return ""
}

// hasPlantableLink reports whether a run of any project, with a grant such as ~/.cache, could have chosen where a path leads.
func (p *planner) hasPlantableLink(found resolved) bool {
	if len(found.links) == 0 {
		return false
	}
	f := &finder{planner: p, broad: map[string]bool{}, areas: map[string]string{}}
	f.findBroadFolders()
	link, _ := f.plantableLink(found)
	return link != ""
}

func (p *planner) warnOfCache(c cacheFolder, what, fix string) {
	if c.named {
		p.Warnings = append(p.Warnings, fault.New(fmt.Sprintf("%s %s", c.rule, what), fix))
	}
}

// addCache adds one cache, and notes it in warm if it starts with the host's contents.
// It starts empty if the profile hides a folder above it.
func (p *planner) addCache(c cacheFolder, v view, n *node, warm map[*rule]caches.Warm) {
	if c.Traits&caches.Cold == 0 {
		p.Caches.MarkDisposable(c.Path)
	}
	onHost := c.found.file.Exists()
	whyCold := p.whyNoOverlay(c)
	switch {
	case v.granted == accessHidden || whyCold != "" && p.hidesHostFileBelow(n, c.Path, v):
		if onHost || c.Traits&caches.IfPresent == 0 {
			// Apart from other profiles' runs, whose layers hold copies of the host's files.
			p.mountCache(c, p.Caches.Plain("hidden:"+c.Path))
		}
	case !onHost || c.Traits&caches.Cold != 0:
		p.addColdCache(c, v)
	case whyCold == "":
		warm[c.rule] = p.addWarmCache(c)
	case c.Traits&caches.Installed != 0:
		p.showReadOnly(c)
	default:
		p.warnOfCache(c, "starts empty: "+whyCold, "name a folder of your own with no mount in it, or use read")
		p.addColdCache(c, v)
	}
}

// whyNoOverlay returns why a folder of the host's cannot be the bottom layer of a cache, or "".
func (p *planner) whyNoOverlay(c cacheFolder) string {
	switch {
	case !c.found.file.Exists():
		return ""
	case c.found.file.UID != p.UID:
		return "another user owns it"
	case p.hostMounts.anyBelow(c.Path):
		return "a file system is mounted in it"
	}
	return ""
}

func (p *planner) mountCache(c cacheFolder, source string) {
	c.rule.source = source
	p.showLinks(c.found)
	p.tree.root.ensure(c.Path).add(c.rule)
}

// addColdCache adds a cache that starts empty.
func (p *planner) addColdCache(c cacheFolder, v view) {
	switch {
	case c.Traits&caches.IfPresent != 0 && !c.found.file.Exists():
		p.Caches.Unmounted(c.Folder)
	case p.inPrivateHome(c.Path):
		p.Caches.Unmounted(c.Folder)
		p.showLinks(c.found)
		p.keepState(p.cacheTop(c.Path))
	case v.isLasting(): // an XDG folder outside the home
		p.Caches.Unmounted(c.Folder)
		p.showLinks(c.found)
	default:
		p.mountCache(c, p.Caches.Unlayered(c.Folder))
	}
}

// cacheTop returns the folder that gets the rule for a cache in the private home. One serves a tool's whole dot-folder.
func (p *planner) cacheTop(resolved string) string {
	name, _, _ := strings.Cut(resolved[len(p.home)+1:], "/")
	if isStateName(name) {
		return join(p.home, name)
	}
	return resolved
}

func (p *planner) addWarmCache(c cacheFolder) caches.Warm {
	lower := c.Path
	if fsat.Within(c.Path, p.home) && !p.hostMounts.anyBelow(p.home) && p.files.at(p.home).UID == p.UID {
		lower = p.home
	}
	warm := p.Caches.Layered(c.Folder, lower)
	p.mountCache(c, warm.Source)
	v, n := p.tree.at(c.Path)
	p.filterRules(warm, n, c.Path, v)
	for _, unwanted := range p.unwantedIn(c) {
		p.leaveOut(warm, unwanted)
	}
	return warm
}

// showReadOnly shows the host's folder read-only.
func (p *planner) showReadOnly(c cacheFolder) {
	if p.tree.unlisted == accessRead {
		return
	}
	p.reveal(&rule{kind: kindReveal, key: c.rule.key, text: c.rule.text, origin: c.rule.origin}, c.rule.text)
	if c.found.file.UID != p.UID {
		return // nor are the logins in it this user's
	}
	for _, unwanted := range p.unwantedIn(c) {
		if p.files.at(unwanted).Exists() {
			p.place(unwanted, &rule{kind: kindCredential, key: "credential", text: unwanted, origin: builtIn, source: unwanted})
		}
	}
}
