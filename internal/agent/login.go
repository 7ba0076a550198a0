package agent

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/profiles"
)

// addLogins adds all that the user has made, since an agent may have one for each provider.
func (a *Agent) addLogins(c *Credential) (err error) {
	for _, l := range a.Logins {
		if l.Fallback && c.Kind != "" {
			continue
		}
		spelled := plan.LoginPath(a.Agent, l, a.Host)
		if l.File, err = filepath.EvalSymlinks(spelled); err == nil {
			err = l.Check()
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, logins.ErrNone) {
			continue
		} else if err != nil {
			return fault.WithFix(err, l.Fix())
		}
		if c.Kind == "" {
			c.Kind, c.Name = "login", spelled
		}
		c.add(l)
		// Its hosts may store data for any account, so they are not opened whole.
		if a.Profile.Network != profiles.NetworkOpen { // which these flags would close
			c.Flags = append(c.Flags, flags("allow-request", requestsOf(l))...)
		}
	}
	if c.Kind != "" && a.Profile.TurnsNetworkOff() {
		return a.networkIsOff(c.Hosts[0])
	}
	return nil
}

// requestsOf returns the rules for all that the agent sends with a login.
func requestsOf(l logins.Login) []string {
	if l.URL == "" {
		return l.Requests
	}
	e := l.Endpoint()
	return append(slices.Clone(l.Requests), "POST "+e.Host.WithPort(e.Port)+e.Path)
}

func (c *Credential) add(l logins.Login) {
	for _, host := range l.Hosts() {
		if !slices.Contains(c.Hosts, host) {
			c.Hosts = append(c.Hosts, host)
		}
	}
	c.Args = append(c.Args, l.Args...)
	c.Flags = append(c.Flags, profiles.Flag{Name: profiles.LoginFlag, Value: l.Name})
	for _, variable := range l.Env {
		c.Flags = append(c.Flags, profiles.Flag{Name: "env", Value: variable})
	}
	if l.Variable != "" {
		c.Flags = append(c.Flags, profiles.Flag{Name: "env", Value: l.Variable + "=" + l.StandInValue()})
	}
}
