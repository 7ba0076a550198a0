package supervisor

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

// warnOfAgentFallback tells the user what this host costs an agent, whose profile has waivers that the user never gave.
func (s *Sandbox) warnOfAgentFallback() {
	agent := s.Profile.Agent
	if agent == nil || !engine.HasFallback(s.Profile) {
		return
	}
	var cause string
	switch {
	case s.Plan.Engine.InPlace():
		cause = "this host allows no user namespace, so " + agent.Name + " runs under the landlock engine"
	case s.fallbacks.Has(mounts.Proc):
		cause = "this host's /proc is partly covered, so " + agent.Name + " runs"
	default:
		return
	}
	waived := slices.DeleteFunc(s.enforced().Waived, func(name string) bool { return name == string(profiles.PromiseLimits) })
	s.Plan.Warnings = append(s.Plan.Warnings, fault.New(cause+" without these promises: "+strings.Join(waived, ", "),
		"cordon doctor says how to keep them"))
}
