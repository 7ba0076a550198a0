package supervisor

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/sensitive"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/profiles"
)

// WhyWatched is plan.WhyWatched, with what the calling process can tell of the host before a launch.
func WhyWatched(profile *profiles.Profile, host plan.Host) string {
	host.NoBroker = underFilter()
	return plan.WhyWatched(profile, host)
}

// openAgent locks the agent's state, and makes its mount points in the project. It plans again if that took any.
func (s *Sandbox) openAgent() error {
	if s.Plan.Agent == nil {
		return nil
	}
	lock, err := s.Plan.Agent.Open(*s.Host.State)
	if err != nil {
		return err
	}
	s.privateLocks = append(s.privateLocks, int(lock))
	var changed bool
	if s.mountPoints, changed, err = s.Plan.Agent.HoldMountPoints(*s.Host.State); err == nil && changed {
		s.Plan, err = plan.Make(s.Profile, s.Host)
	}
	return err
}

// carrySettings comes after the private folders are prepared.
func (s *Sandbox) carrySettings() error {
	if s.Plan.Agent == nil {
		return nil
	}
	for _, folder := range s.Plan.Agent.Folders {
		notes, err := folder.Carry()
		if err != nil {
			return fault.WithFix(fmt.Errorf("copy your settings for %s: %w", s.Plan.Agent.Agent, err),
				"free some disk space, or start afresh with cordon agent forget "+s.Plan.Agent.Agent)
		}
		s.Plan.Warnings = append(s.Plan.Warnings, notes[:min(len(notes), maxRefusalsShown)]...)
	}
	return nil
}

func (s *Sandbox) closeAgent() {
	if s.mountPoints != nil {
		agents.ReleaseMountPoints(*s.Host.State, s.mountPoints)
		s.mountPoints = nil
	}
}

// keepAgentsStandIn gives a key the same stand-in for as long as the agent's state lasts, since an agent may remember
// which key the person has agreed to use.
func (s *Sandbox) keepAgentsStandIn(known standIns, secret scrub.Secret) {
	isKey := func(key profiles.AgentKey) bool { return key.Name == secret.Name }
	if s.Plan.Agent == nil || known[secret] != "" || !slices.ContainsFunc(s.Profile.Agent.Keys, isKey) {
		return
	}
	seed := sha256.Sum256([]byte(s.Plan.Agent.Seed(*s.Host.State) + secret.Name))
	// Two values of one shape must differ, as when a session's key is replaced.
	if standIn := sensitive.SeededStandIn(secret.Value, seed); !slices.Contains(slices.Collect(maps.Values(known)), standIn) {
		known[secret] = standIn
	}
}

// keyVariables returns the variables that get a secret: its own, and those that the agent's profile adds.
func keyVariables(a *profiles.Agent, secret string) []string {
	names := []string{secret}
	if a != nil {
		if i := slices.IndexFunc(a.Keys, func(key profiles.AgentKey) bool { return key.Name == secret }); i >= 0 {
			names = append(names, a.Keys[i].Also...)
		}
	}
	return names
}

// explainAgentRefusals is explainRefusals for an agent. It leaves out the telemetry, and gives all the hosts
// that are not allowed in one message.
func explainAgentRefusals(a *profiles.Agent, failed bool, denials, failures []proxy.Denial) (notes []error) {
	isHarmless := func(d proxy.Denial) bool { return isTelemetry(a, deniedHost(d)) }
	var hosts, flags []string
	others := slices.DeleteFunc(slices.Clone(denials), func(d proxy.Denial) bool {
		if isHarmless(d) {
			return true
		}
		fix := d.Fix.String()
		if d.Kind == proxy.Request || !strings.HasPrefix(fix, "--allow-host ") {
			return false
		}
		if !slices.Contains(flags, fix) && len(flags) < maxRefusalsShown {
			hosts, flags = append(hosts, deniedHost(d)), append(flags, fix)
		}
		return true
	})
	if len(hosts) > 0 {
		cause := a.Name + " was refused " + fault.Printable(strings.Join(slices.Compact(hosts), ", "))
		if failed && a.Version != "" {
			cause += "; its profile has the hosts of version " + a.Version + ", and yours may need others"
		}
		notes = append(notes, fault.New(cause, "for those that you trust: cordon allow "+strings.Join(flags, " ")))
	}
	return append(notes, explainRefusals(others, slices.DeleteFunc(slices.Clone(failures), isHarmless))...)
}

// deniedHost returns the name or the address in a denial's target.
func deniedHost(d proxy.Denial) string {
	target := d.Target
	if d.Kind == proxy.Request {
		_, target, _ = strings.Cut(target, " ")
		target, _, _ = strings.Cut(target, "/")
	}
	if host, _, err := net.SplitHostPort(target); err == nil {
		return host
	}
	return target
}

func isTelemetry(a *profiles.Agent, name string) bool {
	host, _, err := policy.ParseTarget(name)
	return err == nil && slices.ContainsFunc(a.Telemetry, func(text string) bool {
		rule, _ := policy.ParseRule(text) // the profile has checked it
		return rule.Matches(host, 443)
	})
}
