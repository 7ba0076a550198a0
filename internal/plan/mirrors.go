package plan

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/profiles"
)

// allowsRegistries reports whether the user's mirrors are allowed.
func (p *planner) allowsRegistries() bool {
	rules, _ := hostRules(p.profile.Allow) // addNetwork reports a bad one
	return !p.Network.Shared && p.profile.Network != profiles.NetworkNone && policy.HasRegistries(rules)
}

// addMirrors allows or denies, with @registries, the mirrors that the user's variables and settings name.
// Where they are allowed it passes those variables on, but none that the command has, or that a rule drops by name.
func (p *planner) addMirrors() {
	allowed := &p.Network.Policy
	isDenied := policy.HasRegistries(allowed.Deny)
	if !isDenied && !policy.HasRegistries(allowed.Allow) {
		return
	}
	var sources []policy.Source
	for _, variable := range p.Host.Env {
		name, value, _ := strings.Cut(variable, "=")
		sources = append(sources, policy.Source{Origin: "$" + name, URLs: settings.VariableMirrors(name, value)})
	}
	rules, ports := policy.Mirrors(slices.Concat(sources, p.mirrors, p.systemMirrors()))
	if isDenied {
		allowed.Deny = append(allowed.Deny, rules...)
		return
	}
	allowed.Allow, allowed.HostPorts = append(allowed.Allow, rules...), slices.Concat(allowed.HostPorts, ports)
	for _, variable := range settings.MirrorVariables(p.Host.Env) {
		name, _, _ := strings.Cut(variable, "=")
		isSet := slices.ContainsFunc(p.Plan.Env, func(old string) bool {
			oldName, _, _ := strings.Cut(old, "=")
			return strings.EqualFold(oldName, name)
		})
		if !isSet && !p.dropsByName(name) {
			p.Plan.Env = append(p.Plan.Env, variable)
		}
	}
}

// systemMirrors returns those of apt and apk.
func (p *planner) systemMirrors() (sources []policy.Source) {
	for _, pattern := range settings.SystemLists {
		for _, spelled := range p.matchingFiles(pattern) {
			found := p.resolve(spelled)
			if !found.file.IsRegular() || slices.ContainsFunc(append(found.links, found.path), p.isHostile) {
				continue
			}
			if data, err := local.ReadFile(found.path, 1<<20); err == nil {
				sources = append(sources, policy.Source{Origin: spelled, URLs: settings.SystemMirrors(spelled, data)})
			}
		}
	}
	return sources
}
