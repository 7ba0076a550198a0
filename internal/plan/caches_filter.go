package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
)

// A warm cache shows all of the host's folder, but for what whiteouts take out. Unlike masks they cost no mount,
// and hold for a file that the host makes or replaces during the run.

// filterRules makes a warm cache obey the rules below its folder n, whose view is v.
func (p *planner) filterRules(warm caches.Warm, n *node, dir string, v view) {
	for _, c := range n.children {
		// Here that folder would be the host's, and not the private home's.
		c.rules = slices.DeleteFunc(c.rules, func(r *rule) bool { return r.kind == kindLasting })
		at, inner := join(dir, c.name), p.tree.enter(v, c)
		shown := noFile
		if inner.access().fromHost() {
			shown = p.files.at(inner.host)
		}
		switch {
		case inner.access() == accessCache:
			c.link = "" // the overlay has it already
			p.filterRules(warm, c, at, inner)
		case shown.Exists() && !shown.IsDir() && !shown.IsLink():
			warm.AddMountPoint(at)
		case shown.Exists() || p.files.at(at).Exists():
			warm.Hide(at)
		default:
			p.leaveOut(warm, at)
		}
	}
}

// leaveOut keeps a host path out of a warm cache, whether it exists yet or not.
func (p *planner) leaveOut(warm caches.Warm, hostPath string) {
	// A whiteout in a folder that no other layer has would be listed.
	for !p.files.at(path.Dir(hostPath)).IsDir() {
		hostPath = path.Dir(hostPath)
	}
	warm.LeaveOut(hostPath)
}

// unwantedIn returns the host paths of the logs and logins in a cache.
func (p *planner) unwantedIn(c cacheFolder) (paths []string) {
	for _, pattern := range c.Except {
		first, rest, _ := strings.Cut(pattern, "/")
		if !strings.Contains(first, "*") {
			paths = append(paths, join(c.Path, pattern))
			continue
		}
		entries, _ := local.ListPath(c.Path, fsat.NoLimit) // nor can the command list it, then
		for _, e := range entries {
			match := path.Join(c.Path, e.Name, rest)
			if matched, _ := path.Match(first, e.Name); matched && p.files.at(path.Dir(match)).IsDir() {
				paths = append(paths, match)
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// filterNested keeps a tool's logs and logins out of the cache that holds its folder.
func (p *planner) filterNested(warm caches.Warm, c cacheFolder, n *node) {
	unwanted := p.unwantedIn(c)
	// Unless the profile names this very folder.
	if c.Traits&caches.Cold != 0 && (n == nil || !n.has(kindCache)) {
		unwanted = []string{c.Path}
	}
	for _, hostPath := range unwanted {
		p.leaveOut(warm, hostPath)
	}
}

// hidesHostFileBelow reports whether a rule hides a file that the host has below dir, whose node is n and view v.
func (p *planner) hidesHostFileBelow(n *node, dir string, v view) bool {
	return n != nil && slices.ContainsFunc(n.children, func(c *node) bool {
		at, inner := join(dir, c.name), p.tree.enter(v, c)
		return inner.granted == accessHidden && p.files.at(at).Exists() || p.hidesHostFileBelow(c, at, inner)
	})
}
