package agent

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/profiles"
)

// checkGateway refuses a start at which the agent would turn to a gateway that gets only a stand-in.
// A settings file does not choose where a real key goes: that takes the caller's own variable.
func (a *Agent) checkGateway(c Credential) error {
	i := slices.IndexFunc(a.Keys, func(key profiles.AgentKey) bool { return key.BaseURL != "" })
	if i < 0 {
		return nil
	}
	key := a.Keys[i]
	base, file := a.settingsVariable(key.BaseURL)
	base = cmp.Or(base, a.baseURL(key))
	host, _ := gatewayHost(base) // one that can have no key is not among the hosts
	isUsersChoice := slices.ContainsFunc(a.Profile.Secrets, func(s profiles.Secret) bool {
		return slices.ContainsFunc(s.Hosts, func(r profiles.HostRule) bool { return r.Text == host })
	})
	switch {
	case base == "" || isUsersChoice || slices.Contains(c.Hosts, host) || slices.Contains(key.Hosts, host) && c.Kind != "key":
		return nil
	case file != "" && base != a.baseURL(key):
		return fault.New(fmt.Sprintf("%s sets %s, and cordon sends a key to a gateway only if you export that", file, key.BaseURL),
			"export "+key.BaseURL+" with the same value")
	}
	return fault.New(fmt.Sprintf("%s names a gateway, and your %s %s is only for the agent's own hosts", key.BaseURL, c.Kind, c.Name),
		fmt.Sprintf("unset %s, or export the gateway's key as %s", key.BaseURL, key.Name))
}

// settingsVariable returns the value that the table env of one of the user's settings files gives a variable.
func (a *Agent) settingsVariable(name string) (found, foundIn string) {
	for _, setting := range a.Settings {
		file, _ := plan.AgentHostPath(a.Agent, setting.Path, a.Host)
		if !settings.IsDocument(file) || setting.Only != nil {
			continue
		}
		// The launch tells of a file that it cannot read.
		data, _ := os.ReadFile(file)
		document, _ := settings.ParseDocument(file, data)
		if value := document.StringAt("env", name); value != "" {
			return value, file
		}
	}
	return "", ""
}

// baseURL returns the value that the key's variable would have inside.
func (a *Agent) baseURL(key profiles.AgentKey) string {
	if key.BaseURL == "" {
		return ""
	}
	for _, r := range slices.Backward(a.Profile.Env) {
		if r.Kind == profiles.EnvSet && r.Name == key.BaseURL {
			return r.Value
		}
	}
	return a.getenv(key.BaseURL)
}

// gatewayHost returns the host of a URL, as a secret is bound to it. An error quotes no more of the URL than that.
func gatewayHost(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Hostname() == "" || strings.ContainsAny(u.Host, "*,"):
		return "", fault.New("it is not a URL", "")
	case u.User != nil:
		return "", fault.New("its URL holds a login, which the agent could read", "")
	}
	hosts, err := profiles.SecretHosts(u.Scheme + "://" + u.Host)
	if err != nil {
		return "", err
	}
	return cmp.Or(hosts...), nil
}
