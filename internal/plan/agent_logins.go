package plan

import (
	"fmt"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/profiles"
)

// LoginPath returns where the host has a login's file.
func LoginPath(a *profiles.Agent, l logins.Login, host Host) string {
	spelled, moved := AgentHostPath(a, l.Path, host)
	if l.From != "" && !moved {
		return AgentPath(l.From, host)
	}
	return spelled
}

// hideLogins makes credentials of the files of a user's own agent, as the list does for the well-known ones.
func (p *planner) hideLogins() error {
	if p.profile.Agent == nil {
		return nil
	}
	for _, l := range p.profile.Agent.Logins {
		if err := p.credential(LoginPath(p.profile.Agent, l, p.Host), false); err != nil {
			return err
		}
	}
	return nil
}

// addLogins comes after the network. It has the hosts of the lent logins intercepted, which also allows them.
// So is the endpoint of any other login, if the agent could reach it and the run has a companion anyway.
func (p *planner) addLogins() error {
	a, n := p.profile.Agent, &p.Network
	if a == nil || len(a.Lent) == 0 && len(n.Policy.Keyed) == 0 {
		return nil
	}
	if len(a.Lent) > 0 && n.Shared {
		return fault.New("the host's own network has no proxy to add "+a.Name+"'s login to requests", "use --net open")
	}
	before := n.Policy
	for _, l := range a.Logins {
		if slices.Contains(a.Lent, l.Name) {
			if err := p.findLogin(&l); err != nil {
				return err
			}
		} else if e := l.Endpoint(); l.URL != "" && before.CheckHost(e.Host, e.Port).Allowed {
			l.Requests = nil
		} else {
			continue
		}
		p.Logins = append(p.Logins, l)
		if p.givenProfile.Network == profiles.NetworkNone {
			continue
		}
		for _, host := range l.Hosts() {
			rule, err := policy.ParseRule(host)
			if err != nil {
				return err
			}
			rule.Origin = "the login " + l.Name
			n.Policy.Keyed = append(n.Policy.Keyed, rule)
		}
	}
	return nil
}

// findLogin refuses a file that the sandbox could replace: cordon would then save the user's tokens where it reads.
func (p *planner) findLogin(l *logins.Login) error {
	spelled := LoginPath(p.profile.Agent, *l, p.Host)
	found, dir := p.resolve(spelled), p.resolve(path.Dir(spelled))
	if err := p.refusePlantedLink(found, "the login "+spelled); err != nil {
		return err
	}
	for _, at := range []string{found.path, path.Dir(found.path), dir.path} {
		if v, _ := p.tree.at(at); v.access() == accessWrite {
			return fault.New(fmt.Sprintf("the sandbox could replace the login in %s, since it may write %s", spelled, at),
				"keep that file outside the project and the folders of --write")
		}
	}
	l.File, l.Dir = found.path, dir.path
	return nil
}
