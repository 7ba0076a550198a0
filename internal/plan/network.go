package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/mounts"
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
	p.dropProxyVariables()
	if n.Shared {
		if p.profile.Image != "" {
			p.copyResolver()
		}
		return nil
	}
	n.Policy = policy.Policy{Mode: policy.Mode(p.profile.Network), HostPorts: p.profile.HostPorts}
	if n.Policy.Allow, err = hostRules(p.profile.Allow); err != nil {
		return err
	}
	if n.Policy.Deny, err = hostRules(p.profile.Deny); err != nil {
		return err
	}
	switch {
	case p.profile.Network != profiles.NetworkNone:
		user := policy.User{Home: p.Home, Etc: local.Etc(), Env: p.Host.Env, Untrusted: p.commandCanWrite}
		mirrors, ports := policy.Mirrors(n.Policy.Allow, user)
		n.Policy.Allow, n.Policy.HostPorts = append(n.Policy.Allow, mirrors...), slices.Concat(n.Policy.HostPorts, ports)
		n.Config.Route = netns.Route(p.profile.Route)
		p.supplyResolver()
		p.supplyMirrors(policy.MirrorSettings(n.Policy.Allow, user, p.isHidden, secretLooking))
	case p.profile.Image != "":
		p.supplyResolver() // an image does not know even localhost
	default:
		p.supplyOwnName()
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
	inProject := fsat.Within(path, p.workspace) && !fsat.Within(p.home, p.workspace)
	return inProject || v.access() == accessWrite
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

// supplyResolver makes every lookup inside go to the gateway. Without these
// files programs ask on loopback, which leads there too.
func (p *planner) supplyResolver() {
	p.supplySystemFile("/etc/resolv.conf", netns.ResolvConf)
	p.supplySystemFile("/etc/hosts", netns.Hosts(local.Hostname()))
}

// maxHosts bounds what is read of /etc/hosts, where a block list can run to megabytes.
const maxHosts = 64 << 10

// supplyOwnName is for a sandbox with no network. It keeps the host's /etc/hosts,
// which costs no mount, unless that would keep a server from binding to the host's name.
func (p *planner) supplyOwnName() {
	found := p.resolve("/etc/hosts")
	if v, _ := p.tree.at(found.path); v.access() != accessRead {
		return
	}
	data, _, err := local.Peek(found.path, maxHosts)
	if err != nil {
		return // nor can the command read it
	}
	hosts := string(data)
	if len(data) == maxHosts {
		hosts = hosts[:strings.LastIndexByte(hosts, '\n')+1]
	}
	if edited := netns.WithOwnName(hosts, local.Hostname()); edited != hosts {
		p.supplySystemFile("/etc/hosts", edited)
	}
}

func (p *planner) supplySystemFile(path, content string) {
	if p.profile.Image != "" {
		p.supplyInImage(path, content)
		return
	}
	found := p.resolve(path)
	if !found.file.Exists() || found.file.IsDir() {
		return
	}
	p.showLinks(found)
	n := p.tree.root.ensure(found.path)
	n.content = &content
	n.add(&rule{kind: kindReveal, key: "read", text: path, origin: builtIn, source: found.path})
	if !p.isHidden(found.path) {
		p.letRead(found.path)
	}
}

// letRead is for a file that cordon supplies, which may lie in no readable folder.
func (p *planner) letRead(path string) {
	if p.landlocksFiles() {
		p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: path, Rights: landlock.Read})
	}
}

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

// CanAddGateway reports whether Host.Gateway makes a difference: the network is off, and cordon itself runs the namespaces.
func CanAddGateway(profile *profiles.Profile, host Host) bool {
	e := EngineFor(profile, host)
	return profile.Network == profiles.NetworkNone && e.Namespaces && !e.Runtime
}

// withGateway puts an empty allow list, which lets as little out, in the place of no network.
func withGateway(profile *profiles.Profile) *profiles.Profile {
	gated := *profile
	gated.Network, gated.Allow = profiles.NetworkAllow, nil
	return &gated
}
