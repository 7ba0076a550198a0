package plan

import (
	"slices"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
)

// addCaches puts the workspace's private caches in place of the host's.
func (p *planner) addCaches() error {
	p.Caches = caches.NewLayout(p.StatePath, p.workspace)
	if !p.profile.Caches {
		return nil
	}
	for _, spelled := range caches.Paths(p.Home, func(name string) string { return getenv(p.Plan.Env, name) }) {
		found := p.resolve(spelled)
		v, n := p.tree.at(found.path)
		switch {
		case found.broken || found.blockedAt != "" || found.file.Exists() && !found.file.IsDir(),
			fsat.Within(p.home, found.path) || fsat.Within(p.workspace, found.path) || v.granted == accessCache ||
				v.credential != nil,
			fsat.Within(found.path, "/proc") || fsat.Within(found.path, "/sys") || p.refusePlantedLink(found, "") != nil,
			n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.layer > 0 && r.kind != kindReveal }):
			continue
		case v.granted == accessWrite && (!found.file.Exists() || !fsat.Within(p.home, v.by.source)):
			// A cache in the project is the project's; and none is made in a writable home.
			continue
		}
		r := &rule{kind: kindCache, key: "cache", text: spelled, origin: builtIn}
		switch {
		case v.granted == accessHidden || n != nil && len(n.children) > 0:
			// Apart from other profiles' runs, whose layers hold copies of the host's files.
			r.source = p.Caches.Plain("hidden:" + found.path)
		case found.file.UID != p.UID || !found.file.Exists(),
			p.hostMounts.anyBelow(found.path): // an overlay cannot take a folder with mounts in it
			r.source = p.Caches.Unlayered(found.path, p.home)
		case fsat.Within(found.path, p.home) && !p.hostMounts.anyBelow(p.home) && p.files.at(p.home).UID == p.UID:
			r.source = p.Caches.Layered(found.path, p.home, p.home)
		default:
			r.source = p.Caches.Layered(found.path, p.home, found.path)
		}
		p.showLinks(found)
		p.tree.root.ensure(found.path).add(r)
	}
	return nil
}
