package session

import (
	"slices"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// updateGrants adds flags to the session's last layer, or takes them out.
func (s *server) updateGrants(flags []profiles.Flag, add bool, result *supervisor.Result) error {
	grants := slices.DeleteFunc(slices.Clone(s.grants), func(f profiles.Flag) bool { return slices.Contains(flags, f) })
	if add {
		grants = append(grants, flags...)
	}
	return s.regrant(grants, flags, add, result)
}

// takesAtOnce reports whether the sandbox can take a change of these flags without being built again.
func (s *server) takesAtOnce(flags []profiles.Flag) bool {
	return s.sandbox == nil || !slices.ContainsFunc(flags, func(f profiles.Flag) bool {
		return !isPortFlag(f) && (!isHostFlag(f) || !s.sandbox.HasProxy())
	})
}

func isPortFlag(f profiles.Flag) bool { return f.Name == "publish" }

func isHostFlag(f profiles.Flag) bool {
	return f.Name == "allow-host" || f.Name == "allow-request" || f.Name == "deny-host"
}

// servesRequestsOf reports whether the sandbox need not be built again for the hosts that another plan intercepts.
// Its CA is limited to those that it began with. A group's redirects alone are not worth refusing a grant for.
func (s *server) servesRequestsOf(planned *plan.Plan) bool {
	running, wanted := s.sandbox.Plan.Network.Policy, planned.Network.Policy
	_, didNeedCompanion := running.Intercepted()
	_, needsCompanion := wanted.Intercepted()
	if !needsCompanion {
		return s.users > 0 || running.InterceptsAllOf(wanted)
	}
	// Only a launch finds out, and says, that the companion is missing.
	return (didNeedCompanion || s.users > 0) && running.InterceptsAllOf(wanted)
}

// regrant loads the profile again with these grants. changed are the flags that it gains if add is set, and else may lose.
func (s *server) regrant(grants, changed []profiles.Flag, add bool, result *supervisor.Result) error {
	base, err := s.reloadBase()
	if err != nil {
		return err
	}
	request := s.request
	request.Flags, request.NoSaved = slices.Concat(request.Flags, grants), false
	profile, err := options.LoadProfile(request)
	if err != nil {
		return err
	}
	host := s.host
	host.State = nil
	if s.sandbox != nil {
		host.StageName, host.NoBroker = s.sandbox.Host.StageName, s.sandbox.Host.NoBroker
	}
	planned, err := plan.Make(profile, plan.Probe(profile, host))
	if err != nil {
		return err
	}
	if add && planned.Engine.InPlace() && !planned.BrokersSockets() && engine.NeedsProxy(profile) && !engine.NeedsProxy(base) {
		return fault.New("with no broker the landlock engine cannot allow one host or port, only the host's whole network",
			"cordon session allow "+s.name+" --net host")
	}
	switch sandbox := s.sandbox; {
	case sandbox == nil:
	case s.takesAtOnce(changed) && s.servesRequestsOf(planned) && sandbox.CanSetPorts(planned):
		if slices.ContainsFunc(changed, isPortFlag) {
			if err := sandbox.SetPorts(profile, result); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(changed, isHostFlag) {
			sandbox.SetHosts(planned)
		}
	default:
		if err := s.teardownWhenEmpty(result, "that grant"); err != nil && add {
			return err
		} else if err != nil {
			s.outdated = true
			result.AddNotes(fault.New("what runs in the session keeps the grant that was taken back, so no new command will start", fault.Fix(err)))
		}
	}
	former := s.profile
	s.profile = profile
	if add && s.sandbox == nil {
		// Some grants fail only now, such as a port that is in use.
		if err := s.build(result); err != nil {
			s.profile = former
			return err
		}
		s.used = time.Now()
		s.scheduleTeardown()
	}
	s.widened, s.grants = profile.Policy(), grants
	return nil
}
