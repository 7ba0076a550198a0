package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
)

// Network is the network part of a Plan.
type Network struct {
	// Mode is what the command gets, which is none if the gateway is there only to listen.
	Mode profiles.NetworkMode
	// Shared is the host's own network; then the rest is unused.
	Shared bool
	Config netns.Config
	Policy policy.Policy
	// OnLoopback is the text that some of the Copies are to have if the route comes to be the loopback.
	OnLoopback map[string]string
}

// Proxied reports whether anything crosses the boundary, through the supervisor.
func (n Network) Proxied() bool {
	return n.Config.Route != netns.RouteNone || len(n.Config.HostPorts)+len(n.Config.Publish) > 0
}

// hasProxy reports whether a sandbox's connections can be made to go to the proxy: by a namespace, or by the broker.
func hasProxy(profile *profiles.Profile, host Host) bool {
	return EngineFor(profile, host).Namespaces || WhyWatched(profile, host) == ""
}

// whyNoProxy describes a confined sandbox for which hasProxy does not hold.
func (p *planner) whyNoProxy() string {
	return "the landlock engine with no broker (" + WhyWatched(p.givenProfile, p.givenHost) + ")"
}

// refuseNetworkRules refuses what the host's own network would ignore.
func (p *planner) refuseNetworkRules() error {
	limit, isLimited := p.profile.RequestLimit()
	fix := "use --net open, or run without that promise: --waive network"
	flag, hasFlag := engine.NetworkFlag(p.profile)
	if hasFlag {
		fix = "use --net open, or leave out " + profiles.Fix{flag}.String()
	}
	switch {
	case p.profile.Waives(profiles.PromiseNetwork) && !hasFlag:
	case isLimited:
		return fault.New("the host's network cannot limit a host to "+limit.Text+" ("+limit.Origin.String()+")", fix)
	case len(p.profile.Deny) > 0:
		return fault.New("the host's network cannot deny "+p.profile.Deny[0].Text+" ("+p.profile.Deny[0].Origin.String()+")", fix)
	case len(p.profile.HostPorts)+len(p.profile.Publish) > 0:
		return fault.New("host ports and published ports have no meaning on the host's own network, which reaches all ports",
			"leave them out, or use --net open")
	}
	return nil
}

func (p *planner) addNetwork() (err error) {
	n := &p.Network
	p.dropProxyVariables()
	if n.Shared {
		if p.profile.Image != "" {
			p.copyResolver()
		}
		return nil
	}
	n.Policy = policy.Policy{Mode: policy.Mode(p.profile.Network), HostPorts: p.profile.HostPorts}
	if n.Policy.Requests, err = requestRules(p.profile.Requests); err != nil {
		return err
	}
	if n.Policy.Ceilings, err = ceilings(p.profile.Ceilings); err != nil {
		return err
	}
	if n.Policy.Allow, err = hostRules(p.profile.Allow); err != nil {
		return err
	}
	if n.Policy.Keyed, err = p.keyedHosts(); err != nil {
		return err
	}
	if n.Policy.Deny, err = hostRules(p.profile.Deny); err != nil {
		return err
	}
	switch {
	case p.profile.Network != profiles.NetworkNone:
		p.addMirrors()
		n.Config.Route = netns.Route(p.profile.Route)
		if p.Engine.InPlace() { // the broker has one way, which serves every program as the veth does
			n.Config.Route = netns.RouteVeth
		}
		p.supplyResolver()
	case p.profile.Image != "":
		p.supplyResolver() // an image does not know even localhost
	default:
		p.supplyOwnName()
	}
	n.Config.HostPorts = n.Policy.HostPorts
	for _, port := range p.profile.Publish {
		n.Config.Publish = append(n.Config.Publish, port.Inside)
	}
	return n.Config.Validate()
}

func hostRules(written []profiles.HostRule) (rules []policy.Rule, err error) {
	for _, from := range written {
		r, err := policy.ParseRule(from.Text)
		if err != nil {
			return nil, err
		}
		r.Origin = from.Origin.String()
		rules = append(rules, r)
	}
	return rules, nil
}

func requestRules(written []profiles.HostRule) (rules []policy.RequestRule, err error) {
	if len(written) > policy.MaxRequestRules {
		return nil, fault.New(fmt.Sprintf("more than %d request rules", policy.MaxRequestRules), "cover several paths with one *")
	}
	for _, from := range written {
		r, err := policy.ParseRequestRule(from.Text)
		if err != nil {
			return nil, err
		}
		r.Origin = from.Origin.String()
		rules = append(rules, r)
	}
	return rules, nil
}

func ceilings(written []profiles.Ceiling) (list []policy.Policy, err error) {
	for _, from := range written {
		ceiling := policy.Policy{Mode: policy.Open}
		if ceiling.Allow, err = hostRules(from.Groups); err != nil {
			return nil, err
		}
		if ceiling.Requests, err = requestRules(from.Requests); err != nil {
			return nil, err
		}
		list = append(list, ceiling)
	}
	return list, nil
}

func (p *planner) isHidden(path string) bool {
	v, _ := p.tree.at(p.resolve(path).path)
	return v.access() != accessRead && v.access() != accessWrite
}

// dropProxyVariables removes the caller's proxy where the supervisor chains to
// it. Elsewhere it removes only a password, which need not look like a URL's.
func (p *planner) dropProxyVariables() {
	chained := p.profile.Network == profiles.NetworkAllow || p.profile.Network == profiles.NetworkOpen
	p.Plan.Env = slices.DeleteFunc(p.Plan.Env, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return (chained || strings.Contains(value, "@")) && netns.IsProxyVariable(name) &&
			!slices.ContainsFunc(p.profile.Env, func(r profiles.EnvRule) bool { return r.Kind != profiles.EnvDrop && r.Name == name })
	})
}

// CanAddGateway reports whether Host.Gateway makes a difference: the network is off, and cordon itself runs the sandbox.
func CanAddGateway(profile *profiles.Profile, host Host) bool {
	return profile.Network == profiles.NetworkNone && hasProxy(profile, host) && !EngineFor(profile, host).Runtime
}

// withGateway puts an empty allow list, which lets as little out, in the place of no network.
func withGateway(profile *profiles.Profile) *profiles.Profile {
	gated := *profile
	gated.Network, gated.Allow, gated.Requests = profiles.NetworkAllow, nil, nil
	gated.Secrets = withoutHosts(profile.Secrets)
	return &gated
}
