package plan

import (
	"slices"

	"github.com/cordon/cordon/internal/workspace/planted"
	"github.com/cordon/cordon/profiles"
)

// agentsGroup is the part of ProtectedInRoots that agents also obey in a subfolder.
const agentsGroup = "Coding agents"

// prepareRecording leaves the work to the first change, since most of it is for a launch that writes.
func (p *planner) prepareRecording() error {
	if !p.Writes.Brokered() {
		return nil
	}
	scope := planted.Scope{Roots: p.roots, Home: p.home, AnyGit: p.profile.Git == profiles.GitWrite}
	checkouts, granted, restrictions := p.checkouts(), p.granted, p.restrictions
	p.RecordingScope = func() planted.Scope {
		scope := scope
		scope.Settings = ProtectedInRoots[slices.IndexFunc(ProtectedInRoots, func(g Group) bool { return g.Name == agentsGroup })].Paths
		for _, c := range checkouts {
			scope.GitDirs = append(scope.GitDirs, join(c.path, ".git"))
			if c.repo != nil {
				scope.GitDirs = append(scope.GitDirs, c.repo.Dir, c.repo.Common)
			}
		}
		for _, g := range granted {
			if g.rule.kind == kindWrite {
				scope.Granted = append(scope.Granted, g.found.path)
			}
		}
		for _, r := range restrictions {
			if r.rule.kind != kindPin && r.rule.kind != kindAnchor {
				scope.Closed = append(scope.Closed, r.path)
			}
		}
		return scope
	}
	return nil
}
