package plan

import (
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/netns/policy"
	"github.com/cordon/cordon/profiles"
)

// Network is the network part of a Plan.
type Network struct {
	// Shared is the host's own network; then the rest is unused.
	Shared bool
	Config netns.Config
	Policy policy.Policy
}

// Proxied reports whether anything crosses the boundary, through the supervisor.
func (n Network) Proxied() bool {
	return n.Config.Route != netns.RouteNone || len(n.Config.HostPorts)+len(n.Config.Publish) > 0
}

// refuseNetworkRules refuses what the host's own network would ignore.
func (p *planner) refuseNetworkRules() error {
	switch {
	case p.profile.Waives(profiles.PromiseNetwork):
	case len(p.profile.Deny) > 0:
		return fault.New("the host's network cannot deny "+p.profile.Deny[0].Text+" ("+p.profile.Deny[0].Origin.String()+")",
			"use --net open, or run without that promise: --waive network")
	case len(p.profile.HostPorts)+len(p.profile.Publish) > 0:
		return fault.New("host ports and published ports have no meaning on the host's own network, which reaches all ports",
			"leave them out, or use --net open")
	}
	return nil
}

func (p *planner) addNetwork() (err error) {
	n := &p.Network
	if n.Shared {
		return nil
	}
	n.Policy = policy.Policy{Mode: policy.Mode(p.profile.Network), HostPorts: p.profile.HostPorts}
	if n.Policy.Allow, err = hostRules(p.profile.Allow); err != nil {
		return err
	}
	if n.Policy.Deny, err = hostRules(p.profile.Deny); err != nil {
		return err
	}
	if p.profile.Network != profiles.NetworkNone {
		mirrors, ports := policy.Mirrors(n.Policy.Allow, policy.User{Home: p.Home, Env: p.Host.Env, Untrusted: p.commandCanWrite})
		n.Policy.Allow, n.Policy.HostPorts = append(n.Policy.Allow, mirrors...), slices.Concat(n.Policy.HostPorts, ports)
		n.Config.Route = netns.Route(p.profile.Route)
		p.supplyResolver()
	}
	n.Config.HostPorts, n.Config.Publish = n.Policy.HostPorts, p.profile.Publish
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

// commandCanWrite reports whether a file of the host's may have been written by a run like this one.
func (p *planner) commandCanWrite(path string) bool {
	v, _ := p.tree.at(path)
	inProject := within(path, p.workspace) && !within(p.home, p.workspace)
	return inProject || v.access() == accessWrite
}

// supplyResolver makes every lookup inside go to the gateway.
func (p *planner) supplyResolver() {
	// The caller's proxy is out of reach inside; the supervisor chains to it.
	p.Plan.Env = slices.DeleteFunc(p.Plan.Env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return netns.IsProxyVariable(name) && !slices.ContainsFunc(p.profile.Env, func(r profiles.EnvRule) bool {
			return r.Kind != profiles.EnvDrop && r.Name == name
		})
	})
	hostname, _ := os.Hostname() // without one, only localhost is listed
	for path, content := range map[string]string{"/etc/resolv.conf": netns.ResolvConf, "/etc/hosts": netns.Hosts(hostname)} {
		found := p.resolve(path)
		p.showLinks(found)
		if n := p.tree.root.ensure(found.path); found.file.Exists() {
			n.content = &content
			n.add(&rule{kind: kindReveal, key: "read", text: path, origin: builtIn, source: found.path})
		} else if !found.broken {
			n.fixed = []mounts.Op{{Kind: mounts.File, Target: found.path, Mode: 0o644, Data: content}}
		}
	}
}
