package plan

import (
	"fmt"
	"path"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// refuseHomeAsWorkspace stops a run that would get all of the user's files only because of where it was started.
// One with no sandbox has them anyway, and one in a sealed home has no workspace.
func (p *planner) refuseHomeAsWorkspace() error {
	if !p.HoldsHome || p.Attached || !p.Engine.Confined || p.profile.Home != "" {
		return nil
	}
	return fault.New(fmt.Sprintf("%s is your home or holds it, so it is the workspace only if you name it", p.workspace),
		"change to a project's folder; or, to give the command all of it, --workspace "+fault.ShellWord(p.workspace))
}

// addProject shows the project. A sealed run gets only the folder that is attached to it.
func (p *planner) addProject() error {
	if p.project != p.workspace && !p.isSealed() {
		p.reveal(p.projectRule(), p.project)
	}
	return nil
}

func (p *planner) projectRule() *rule {
	return &rule{kind: kindReveal, key: "project", text: p.project, origin: builtIn}
}

// restrictWorkspace holds a project's rules over a workspace that lies in what they hide or protect.
// The workspace's own grant is more specific, so changing to a folder would otherwise lift them.
func (p *planner) restrictWorkspace() error {
	for _, r := range p.profile.Paths {
		k := kindProtect
		switch {
		case r.Folder == "":
			continue
		case r.Kind == profiles.Hide:
			k = kindHide
		case r.Kind != profiles.Protect && r.Kind != profiles.Read:
			continue
		}
		if above := p.folderAboveWorkspace(r); above != "" && !p.isLifted(r, above) {
			if _, err := p.restrict(fromProfile(k, r), p.workspace); err != nil {
				return err
			}
		}
	}
	return nil
}

// folderAboveWorkspace returns the deepest folder of the rule's project that it names and that holds the workspace.
func (p *planner) folderAboveWorkspace(r profiles.PathRule) string {
	base, glob := splitGlob(r.Path)
	literal, start := p.resolve(p.absolute(r.Path)).path, p.resolve(p.absolute(base)).path
	for dir := path.Dir(p.workspace); fsat.Within(dir, r.Folder) && dir != "/"; dir = path.Dir(dir) {
		switch {
		case dir == literal:
			return dir
		case r.Kind == profiles.Read || !fsat.Within(dir, start):
		case dir == start && (glob == "" || glob == "**"),
			dir != start && doublestar.MatchUnvalidated(glob, rebase(dir, start, ".")):
			return dir
		}
	}
	return ""
}

// isLifted reports whether another rule would open the workspace in a run from the project's top, although r closes above.
func (p *planner) isLifted(r profiles.PathRule, above string) bool {
	return slices.ContainsFunc(p.granted, func(g grant) bool {
		opens := g.rule.kind == kindWrite || g.rule.kind == kindRead && r.Kind == profiles.Hide
		return opens && path.Clean(g.rule.text) != "." && fsat.Within(p.workspace, g.found.path) &&
			fsat.Within(g.found.path, above) && (g.found.path != above || g.rule.layer > r.Origin.Layer)
	})
}

// excuse deals with a grant that has failed, if the user did not ask for it in this run.
func (p *planner) excuse(r profiles.PathRule, err error) error {
	if err == nil || r.Folder == "" && !r.Origin.IsSaved() {
		return err
	}
	found := p.resolve(p.absolute(r.Path))
	isMissing := !found.file.Exists() && found.blockedAt == "" && r.Path != "gpu"
	remove := "cordon allow --remove " + profiles.Fix{r.Flag()}.String()
	switch {
	case isMissing && (r.Kind == profiles.Write || r.Kind == profiles.Expose) && fsat.Within(found.path, p.project):
		return nil // it frees a name for the runs that may write its folder
	case !r.Origin.IsSaved():
		return err
	case isMissing:
		p.Warnings = append(p.Warnings, fault.WithFix(err, remove))
		return nil
	}
	return fault.WithFix(err, remove+"; or "+fault.Fix(err))
}
