package plan

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/profiles"
)

// checkBoundSecrets refuses a run in which nothing could add a bound secret to requests. No waiver lifts that,
// since the only way on would be to give the command the value.
func (p *planner) checkBoundSecrets() error {
	i := slices.IndexFunc(p.profile.Secrets, profiles.Secret.Bound)
	if i < 0 {
		return nil
	}
	secret := p.profile.Secrets[i]
	var lacks, fix string
	switch {
	case !p.Engine.Confined:
		lacks, fix = "a run with no sandbox", "run it in a sandbox"
	case !hasProxy(p.givenProfile, p.givenHost):
		lacks, fix = p.whyNoProxy(), "see cordon doctor"
	case p.profile.Network == profiles.NetworkHost:
		lacks, fix = "the host's own network", "use --net open"
	default:
		return nil
	}
	const cause = "the secret %s is bound to %s (%s), and %s has no proxy to add it to requests"
	return fault.New(fmt.Sprintf(cause, secret.Name, secret.Hosts[0].Text, secret.Hosts[0].Origin, lacks),
		fix+", or leave the secret out")
}

// keyedHosts returns the hosts of the bound secrets. With the network off there are none.
func (p *planner) keyedHosts() ([]policy.Rule, error) {
	if p.profile.Network == profiles.NetworkNone {
		return nil, nil
	}
	var hosts []profiles.HostRule
	for _, secret := range p.profile.Secrets {
		hosts = append(hosts, secret.Hosts...)
	}
	return hostRules(hosts)
}

// withoutHosts is for a plan that must allow no host. The supervisor goes by its own profile, so they stay bound.
func withoutHosts(secrets []profiles.Secret) []profiles.Secret {
	secrets = slices.Clone(secrets)
	for i := range secrets {
		secrets[i].Hosts = nil
	}
	return secrets
}

// HostRules returns the rules for the hosts of a secret.
func HostRules(hosts []profiles.HostRule) ([]policy.Rule, error) { return hostRules(hosts) }
