package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// npmrcPath is in a folder that looks empty.
const npmrcPath = "/run/cordon/npmrc"

// supplyMirrors sets no variable that the command has, or that a rule drops by more than "*".
func (p *planner) supplyMirrors(settings policy.Settings) {
	if v, _ := p.tree.at(npmrcPath); settings.Npmrc != "" && (v.access() == accessEmpty || v.by.kind == kindImage) {
		p.tree.root.ensure(npmrcPath).fixed = []mounts.Op{{Kind: mounts.File, Target: npmrcPath, Mode: 0o644, Data: settings.Npmrc}}
		p.letRead(npmrcPath)
		// Either spelling may be there, and names the hidden file.
		p.Plan.Env = slices.DeleteFunc(p.Plan.Env, func(variable string) bool {
			return strings.EqualFold(variable, "npm_config_userconfig="+settings.Replaces)
		})
		settings.Env = append(settings.Env, "npm_config_userconfig="+npmrcPath)
	}
	for _, variable := range settings.Env {
		name, _, _ := strings.Cut(variable, "=")
		isSet := slices.ContainsFunc(p.Plan.Env, func(old string) bool {
			oldName, _, _ := strings.Cut(old, "=")
			return strings.EqualFold(oldName, name)
		})
		if !isSet && !slices.ContainsFunc(p.profile.Env, func(r profiles.EnvRule) bool {
			matches, _ := path.Match(r.Name, name)
			return r.Kind == profiles.EnvDrop && r.Name != "*" && matches
		}) {
			p.Plan.Env = append(p.Plan.Env, variable)
		}
	}
}

// commandCanWrite reports whether a file of the host's may have been written by a run like this one.
func (p *planner) commandCanWrite(path string) bool {
	v, _ := p.tree.at(path)
	inProject := fsat.Within(path, p.workspace) && !fsat.Within(p.home, p.workspace)
	return inProject || v.access() == accessWrite
}
