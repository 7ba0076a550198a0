package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/profiles"
)

// The private home is a lasting folder of the project's, mounted where the user's home is. Tools keep their state in its
// dot-folders. The rest of it only leads to what is mounted there, so that a write which is meant for the user fails.

var (
	homeRule = rule{kind: kindPrivateHome, key: "private", text: "home, which holds only tools' dot-folders", origin: builtIn}
	// stateRule is behind every folder of the private home that the command may write.
	stateRule = &rule{kind: kindLasting, key: "private", text: "state of the project", origin: builtIn}
)

// stateFolders are writable with no broker even before they exist, so that these tools' first run works.
var stateFolders = []string{
	".android", ".bun", ".bundle", ".cargo", ".conda", ".deno", ".dotnet", ".gnupg", ".gradle", ".java", ".m2", ".mamba",
	".npm", ".nuget", ".pki", ".templateengine", ".yarn",
}

// maxStateFolders bounds the mounts that a home with no broker gets for each of its two listings.
const maxStateFolders = 128

// isStateName reports whether the command may keep a folder of that name at the top of its home.
// It may not where the user keeps keys or start-up files, but for the agents' folders, which hold their history too.
func isStateName(name string) bool {
	if !strings.HasPrefix(name, ".") || name == ".ssh" {
		return false
	}
	return name == ".claude" || name == ".codex" ||
		!slices.ContainsFunc(ProtectedInHome, func(entry string) bool { return entry[2:] == name && entry[0] == '~' })
}

// showsOnlyNeeded reports whether the command gets the system, its toolchains and its settings, and nothing unlisted.
func (p *planner) showsOnlyNeeded() bool {
	return p.profile.Unlisted == profiles.UnlistedNone && !p.isSealed()
}

// addSystemFolders shows the host's system.
func (p *planner) addSystemFolders() error {
	if p.showsOnlyNeeded() {
		p.revealSystem()
	}
	return nil
}

func (p *planner) revealSystem() {
	for _, dir := range SystemFolders {
		p.reveal(&rule{kind: kindReveal, key: "system", text: dir, origin: builtIn}, dir)
	}
}

// addPrivateHome comes after the profile's rules, which may show or hide the host's home instead.
func (p *planner) addPrivateHome() error {
	p.Caches = caches.NewLayout(p.StatePath, p.project)
	if a := p.profile.Agent; a != nil {
		p.Caches.SetOwner(a.Name)
	}
	if p.Engine.InPlace() {
		p.addLinkedHome()
		return nil
	}
	if !p.showsOnlyNeeded() || !p.profile.Caches {
		return nil
	}
	home := new(homeRule)
	home.takesNewFolders = p.Writes.Brokered()
	if p.addPrivateFolder(p.Home, home, p.Caches.HomeName()) {
		for _, name := range []string{".cache", ".config", ".local"} {
			p.keepState(join(p.home, name))
		}
		if !home.takesNewFolders {
			for _, name := range p.knownFolders(home.private.Source) {
				p.keepState(join(p.home, name))
			}
		}
	}
	for _, dir := range p.movedXDGFolders() {
		p.keepStateAt(dir)
	}
	return nil
}

// keepStateAt makes the folder that a path leads to private and lasting, in the home or outside it.
func (p *planner) keepStateAt(spelled string) {
	if found := p.resolve(spelled); p.inPrivateHome(found.path) {
		p.showLinks(found)
		p.keepState(found.path)
	} else if !fsat.Within(p.home, found.path) {
		p.addPrivateFolder(spelled, new(*stateRule), p.Caches.XDGName(found.path))
	}
}

// keepLinkedState serves a tool's dot-folder that is a link, as to another disk. It comes after all that shows a link.
func (p *planner) keepLinkedState() error {
	v, home := p.tree.at(p.home)
	if v.by.kind != kindPrivateHome || p.Engine.InPlace() {
		return nil
	}
	for _, n := range slices.Clone(home.children) {
		if n.link == "" || !isToolsFolder(n.name) {
			continue
		}
		if found := p.resolve(n.path); found.file.IsDir() && !fsat.Within(p.project, found.path) && !p.leavesArea(found) {
			p.keepStateAt(n.path)
		}
	}
	return nil
}

// isToolsFolder reports whether a name in the home is a known tool's. Any other link may lead to the user's own files.
func isToolsFolder(name string) bool {
	return slices.Contains(stateFolders, name) ||
		slices.ContainsFunc(managers, func(m manager) bool { return slices.Contains(m.roots, "~/"+name) && isStateName(name) })
}

// movedXDGFolders returns the XDG folders that a variable or a link has put elsewhere than usual.
func (p *planner) movedXDGFolders() (dirs []string) {
	for _, xdg := range xdgDefaults {
		if dir := getenv(p.Plan.Env, xdg[0]); path.IsAbs(dir) {
			dirs = append(dirs, dir)
		} else if p.resolve(p.Home+xdg[1]).path != join(p.home, xdg[1][1:]) {
			dirs = append(dirs, p.Home+xdg[1])
		}
	}
	return dirs
}

// mayBePrivate reports whether only cordon's own rules keep a folder out of sight.
func (p *planner) mayBePrivate(found resolved) bool {
	v, n := p.tree.at(found.path)
	switch {
	case found.broken, found.path == "/", found.file.Exists() && !found.file.IsDir(), fsat.Within(found.path, "/dev"),
		v.access() != accessEmpty && v.access() != accessPrivate, v.isLasting(), n != nil && n.has(kindPrivate),
		p.refusePlantedLink(found, "") != nil:
		return false
	}
	return true
}

// addPrivateFolder puts the project's private folder of a name at a path, if that mayBePrivate.
func (p *planner) addPrivateFolder(spelled string, r *rule, name string) bool {
	found := p.resolve(spelled)
	if !p.mayBePrivate(found) {
		return false
	}
	r.private = p.Caches.Private(name)
	p.Private = append(p.Private, r.private)
	p.showLinks(found)
	p.tree.root.ensure(found.path).add(r)
	return true
}

// knownFolders names those that are writable with no broker, where no rule can allow a folder by the look of its name.
func (p *planner) knownFolders(privateHome string) []string {
	names := slices.Clone(stateFolders)
	for _, dir := range []string{p.resolve(privateHome).path, p.home} {
		entries, _ := local.ListPath(dir, maxRebuilt) // the private home is made at the first launch
		entries = slices.DeleteFunc(entries, func(e fsat.Entry) bool { return e.Type != unix.S_IFDIR || !isStateName(e.Name) })
		for _, e := range entries[:min(len(entries), maxStateFolders)] {
			names = append(names, e.Name)
		}
	}
	return names
}

// inPrivateHome reports whether a path with no link in it is part of the private home, with nothing mounted on it or above it.
// A credential's path can be: the host's is not there to hide.
func (p *planner) inPrivateHome(resolved string) bool {
	v, _ := p.tree.at(resolved)
	return resolved != p.home && fsat.Within(resolved, p.home) && (v.by.kind == kindPrivateHome || v.isLasting())
}

// keepState makes a folder of the private home that the command writes without the broker, and cannot remove.
// ~/.cache, ~/.config, ~/.local and the caches' folders are such, so they cannot be renamed either.
func (p *planner) keepState(resolved string) {
	if _, n := p.tree.at(resolved); p.inPrivateHome(resolved) && (n == nil || n.link == "" && !n.has(kindLasting)) {
		p.tree.root.ensure(resolved).add(stateRule)
	}
}
