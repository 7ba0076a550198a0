package plan

import (
	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/profiles"
)

// Unkept returns the promises that a plan made for profile does not keep. One
// that was waived and can be kept is not among them.
func (p *Plan) Unkept(profile *profiles.Profile) (promises []profiles.Promise) {
	if !p.Isolated {
		return brokenByHostEngine(profile)
	}
	// An inner sandbox cannot mount under Landlock's file rules, so "nested" has none.
	if len(p.Landlock.Rules) == 0 {
		promises = append(promises, profiles.PromiseLandlock)
	}
	if p.Network.Shared && p.Landlock.ABI < landlock.ScopeABI {
		promises = append(promises, profiles.PromiseHostSockets)
	}
	if p.Network.Shared && len(profile.Deny)+len(profile.HostPorts)+len(profile.Publish) > 0 {
		promises = append(promises, profiles.PromiseNetwork)
	}
	return promises
}
