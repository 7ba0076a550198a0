package supervisor

import (
	"crypto/sha256"
	"encoding/json"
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
	if underFilter(plan.EngineFor(profile, host)) != "" { // such a filter may forbid namespaces too
		host = plan.Probe(profile, host)
		host.NoBroker = underFilter(plan.EngineFor(profile, host))
	}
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
	s.keptAtStart = s.Plan.Agent.Kept()
	keys := s.Profile.Agent.Keys
	for _, key := range keys {
		isInUse := func(other profiles.AgentKey) bool {
			return other.File == key.File && s.Profile.Secret(other.Name) != nil
		}
		if key.File == "" || slices.ContainsFunc(keys, isInUse) {
			continue
		}
		folder, name := s.agentFile(key.File)
		if err := folder.RemoveKey(name); err != nil {
			return err
		}
	}
	return nil
}

// agentFile returns the folder that holds a path of the agent's profile, and its name there.
func (s *Sandbox) agentFile(text string) (*agents.Folder, string) {
	holder, name, _ := s.Profile.Agent.Folder(text)
	return s.Plan.Agent.Folders[slices.Index(s.Profile.Agent.State, holder)], name
}

// closeAgent says where the agent's new worktrees are, since the agent names a path that the host lacks.
func (s *Sandbox) closeAgent(result *Result) {
	if s.Plan != nil && s.Plan.Agent != nil && s.Guard != nil {
		kept := slices.DeleteFunc(s.Plan.Agent.Kept(), func(k agents.Kept) bool { return slices.Contains(s.keptAtStart, k) })
		for _, k := range kept[:min(len(kept), maxRefusalsShown)] {
			result.AddNotes(fault.New(k.Inside+" is not in the project: it is kept for "+s.Plan.Agent.Agent+" in "+k.Host,
				"have the agent commit its work, and merge that branch"))
		}
	}
	if s.mountPoints != nil {
		agents.ReleaseMountPoints(*s.Host.State, s.mountPoints)
		s.mountPoints = nil
	}
}

// agentKey returns the agent's key that a secret is, or nil.
func (s *Sandbox) agentKey(secret string) *profiles.AgentKey {
	if a := s.Profile.Agent; a != nil {
		if i := slices.IndexFunc(a.Keys, func(key profiles.AgentKey) bool { return key.Name == secret }); i >= 0 {
			return &a.Keys[i]
		}
	}
	return nil
}

// prepareAgentKey puts a key's stand-in wherever the agent looks for it. That stays the same for as long as the state
// lasts, since an agent may remember which key the person has agreed to use.
func (t *Task) prepareAgentKey(known standIns, secret scrub.Secret) error {
	key := t.agentKey(secret.Name)
	if key == nil {
		return nil
	}
	standIn := sensitive.SeededStandIn(secret.Value, sha256.Sum256([]byte(t.Plan.Agent.Seed(*t.Host.State)+secret.Name)))
	// Two values of one shape must differ, as when a session's key is replaced.
	if known[secret] == "" && !slices.Contains(slices.Collect(maps.Values(known)), standIn) {
		known[secret] = standIn
	}
	for _, name := range key.Also {
		t.setenv(name, known.of(secret))
	}
	if key.File == "" {
		return nil
	}
	text, err := json.Marshal(map[string]string{key.FileKey: known.of(secret)})
	if err != nil {
		return err
	}
	folder, name := t.agentFile(key.File)
	return folder.PutKey(name, text)
}

// explainAgentRefusals is explainRefusals for an agent. It leaves out the telemetry, and gives all the hosts
// that are not allowed in one message.
func explainAgentRefusals(a *profiles.Agent, failed bool, denials, failures []proxy.Denial) (notes []error) {
	isHarmless := func(d proxy.Denial) bool { return isTelemetry(a, d, failed) }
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

// isTelemetry reports whether the profile calls a refusal harmless. If all of a host was refused, nobody saw
// the request, so one that the profile names is assumed only of a run that has succeeded.
func isTelemetry(a *profiles.Agent, d proxy.Denial, failed bool) bool {
	host, _, err := policy.ParseTarget(deniedHost(d))
	return err == nil && slices.ContainsFunc(a.Telemetry, func(text string) bool {
		if !strings.Contains(text, " ") {
			rule, _ := policy.ParseRule(text) // the profile has checked it
			return rule.Matches(host, 443)
		}
		if d.Kind == proxy.Request {
			start, isPrefix := strings.CutSuffix(text, "*")
			return d.Target == text || isPrefix && strings.HasPrefix(d.Target, start)
		}
		rule, _ := policy.ParseRequestRule(text)
		return !failed && rule.Host().Matches(host, 443)
	})
}
