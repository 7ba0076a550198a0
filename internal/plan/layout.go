package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// maxRebuilt is the largest folder that is rebuilt entry by entry. In a larger
// one, hidden paths are masked and watched.
const maxRebuilt = 4096

// layout is what follows for a node from all the rules.
type layout struct {
	path string
	view view
	// file is the host file that the node shows; under, the one whose place it takes.
	file, under *file
	underPath   string
	// visible: the node, or something below it, can be seen.
	visible bool
	// absent: the node is in a private folder and nothing of it is there.
	absent bool
	// needsMountPoint: the node must be there, and the host has no file to mount it on.
	needsMountPoint bool
	// hides: the host could put a hidden file at or below this name by replacing it.
	hides bool
	// hidesState: the user hides a path of the private home, where an earlier run may have left something.
	hidesState bool
	// guarded: something below is hidden or protected, so the node must stay where it is.
	guarded bool
	// aboveRoot: a writable root, or a home in which the broker decides, lies below.
	aboveRoot bool
	// area is set where one begins. The nodes below have it too, unless they are read-only.
	area Area
	// rights are set under the landlock engine.
	rights nodeRights
	// rebuilt: the node is a snapshot of entries. A mount on a hidden file
	// would go when the host renames another over it; a name that the
	// snapshot leaves out stays out.
	rebuilt bool
	entries []fsat.Entry
}

// computeLayout works out the layout of n, whose parent has the view above, and of all below it.
func (p *planner) computeLayout(n *node, nodePath string, above view, static bool) {
	n.path, n.static = nodePath, n.static || static
	n.view, n.under = p.tree.enter(above, n), noFile
	if above.access().fromHost() {
		n.underPath = nodePath
		if above.host != path.Dir(nodePath) {
			n.underPath = join(above.host, n.name)
		}
		n.under = p.files.at(n.underPath)
	}
	a := n.view.access()
	n.file = noFile
	if a.fromHost() {
		n.file = p.files.at(n.view.host)
		if n.has(kindState) && !n.file.Exists() {
			n.file = &file{Info: fsat.Info{Mode: unix.S_IFDIR | 0o700, UID: p.UID}} // the supervisor makes it
		}
	}
	slices.SortFunc(n.children, func(a, b *node) int { return strings.Compare(a.name, b.name) })
	wantsRebuild, mountPointBelow := nodePath == "/", false
	for _, c := range n.children {
		p.computeLayout(c, c.path, n.view, n.static)
		c.absent = (a.scratch() || n.view.leadsToState(c.name)) && !c.visible
		n.visible = n.visible || c.visible
		n.aboveRoot = n.aboveRoot || c.aboveRoot || c.isInRoot() && c.file.Exists() || c.view.atHomeTop && p.Writes.Brokered()
		mountPointBelow = mountPointBelow || c.needsMountPoint
		n.hides = n.hides || c.hides && !n.under.Exists()
		n.guarded = n.guarded || c.guarded || c.view.access() != accessWrite || c.has(kindPin) || c.has(kindAnchor)
		wantsRebuild = wantsRebuild || c.needsMountPoint || c.hides || c.rebuilt && n.view.inHome
	}
	supplied := n.fixed != nil || n.decidesItself() && (a.scratch() || a == accessEmpty) || n.mounted() && a.fromHost()
	n.hidesState = a == accessHidden && n.decidesItself() && n.view.by.layer > 0 && above.leadsToState(n.name)
	n.visible = n.visible || n.hidesState || supplied || n.link != "" || n.file.Exists()
	n.needsMountPoint = (supplied || mountPointBelow) && !n.under.Exists() || n.mounted() && n.file.IsDir() != n.under.IsDir()
	n.hides = n.hides || a == accessHidden || n.has(kindAnchor) || n.has(kindCopy) && n.under.Exists()
	if wantsRebuild && !n.static && n.file.IsDir() && a != accessWrite {
		limit := maxRebuilt
		if mountPointBelow || nodePath == "/" {
			limit = fsat.NoLimit
		}
		var err error
		n.entries, err = local.ListPath(n.view.host, limit)
		n.rebuilt = err == nil
	}
}

// decidesItself reports whether the deciding rule is the node's own.
func (n *node) decidesItself() bool { return slices.Contains(n.rules, n.view.by) }

// mounted reports whether the node shows another host path than its own.
func (n *node) mounted() bool { return n.has(kindMount) || n.has(kindState) }
