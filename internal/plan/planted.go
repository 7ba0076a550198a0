package plan

import (
	"fmt"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// hostileRoots are where an earlier run may have made links. The workspace and the projects
// that hold it are such, even if this run may not write them.
func (p *planner) hostileRoots() []string {
	roots := append(slices.Clip(p.roots), p.workspace)
	if p.project != p.workspace && p.project != "" {
		roots = append(roots, p.project)
	}
	return append(roots, p.Enclosing...)
}

// refusePlantedLink refuses a grant that leaves a hostile root by a link in it.
func (p *planner) refusePlantedLink(found resolved, what string) error {
	for _, link := range found.links {
		for _, root := range p.hostileRoots() {
			if fsat.Within(link, root) && !fsat.Within(found.path, root) {
				return plantedLink(what, link, found.path)
			}
		}
	}
	return nil
}

// refuseLinkPastRule refuses a grant that a link in a hostile root leads to a
// path that another rule restricts, where the grant would outrank that rule.
func (p *planner) refuseLinkPastRule(g grant) error {
	writes := g.rule.kind == kindWrite || g.rule.writable
	for _, link := range g.found.links {
		// No run could have made the links that lead to a restricted path by its own name.
		if _, n := p.tree.at(link); n != nil && (n.has(kindPin) || n.has(kindAnchor)) {
			continue
		}
		for _, root := range p.hostileRoots() {
			for at := g.found.path; fsat.Within(link, root) && fsat.Within(at, root) && at != root; at = path.Dir(at) {
				_, n := p.tree.at(at)
				if n != nil && (n.has(kindHide) || n.has(kindCredential) ||
					writes && (n.has(kindProtect) || n.has(kindRead))) ||
					writes && isProtectedIn(root, at) {
					return plantedLink(g.rule.String(), link, g.found.path)
				}
			}
		}
	}
	return nil
}

func plantedLink(what, link, target string) error {
	return fault.New(
		fmt.Sprintf("%s passes through the link %s, which a sandboxed command could have made", what, link),
		"if you mean "+fault.ShellWord(target)+", name that path instead")
}
