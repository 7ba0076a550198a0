package profiles

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/policy"
)

// LoginFlag lends the sandbox the agent's login of that name. No command line spells it.
const LoginFlag = "agent-login"

// AgentLogin is a login that the user's agent keeps in a file on the host.
type AgentLogin = logins.Login

// addLogin adds to the entry of the same name: a later layer's lists are appended, and its other values win.
func (a *Agent) addLogin(s setting) {
	i := slices.IndexFunc(a.Logins, func(l AgentLogin) bool { return l.Name == s.text })
	if i < 0 {
		i, a.Logins = len(a.Logins), append(a.Logins, AgentLogin{})
	}
	l := &a.Logins[i]
	texts := map[string]*string{
		"name": &l.Name, "path": &l.Path, "from": &l.From, "command": &l.Command, "variable": &l.Variable,
		"access": &l.Access, "refresh": &l.Refresh, "id": &l.ID, "expires": &l.Expires, "refreshExpires": &l.RefreshExpires,
		"refreshed": &l.Refreshed, "scopes": &l.Scopes, "url": &l.URL, "clientId": &l.ClientID,
	}
	lists := map[string]*[]string{
		"also": &l.Also, "keep": &l.Keep, "claims": &l.Claims, "requests": &l.Requests, "locks": &l.Locks, "env": &l.Env, "args": &l.Args,
	}
	switches := map[string]*bool{"fallback": &l.Fallback, "json": &l.JSON, "agentHasSecret": &l.AgentHasSecret}
	for _, field := range s.fields {
		name := field.key.name
		switch field.key.shape {
		case shapeStrings:
			*lists[name] = append(*lists[name], field.text)
		case shapeBool:
			*switches[name] = field.text == "true"
		default:
			*texts[name] = field.text
		}
	}
}

func (a *Agent) checkLogin(name string) error {
	l := a.Logins[slices.IndexFunc(a.Logins, func(l AgentLogin) bool { return l.Name == name })]
	_, _, inState := a.Folder(l.Path)
	isSetting := slices.ContainsFunc(a.Settings, func(s AgentSetting) bool { return s.Path == l.Path })
	cause := "the login " + name
	switch {
	case l.Path == "" || l.Access == "" || len(l.Requests) == 0:
		return fault.New(cause+` needs "path", "access" and "requests"`, "give its file, the key of its token, and what that is for")
	case l.Variable == "" && !inState:
		return fault.New(cause+" lies in none of the agent's state folders", `add its folder to "state"`)
	case l.Variable == "" && isSetting:
		return fault.New(cause+" is in one of the settings", `name a "variable" that gets its stand-in`)
	case (l.Refresh == "") != (l.URL == ""):
		return fault.New(cause+` has only one of "refresh" and "url"`, "give both, or neither if it is never refreshed")
	}
	return nil
}

// lendLogins takes the flags that name logins. Like a bound secret, a login turns the network on unless a layer says no.
func (p *Profile) lendLogins(flags []Flag) {
	for _, flag := range flags {
		if flag.Name == LoginFlag {
			p.Agent.Lent = append(p.Agent.Lent, flag.Value)
		}
	}
	if len(p.Agent.Lent) > 0 && p.Network == NetworkNone && !p.TurnsNetworkOff() {
		p.Network = NetworkAllow
	}
}

func checkLoginName(text string) error {
	if text == "" || len(text) > 64 || strings.Trim(text, alphanumeric+"-") != "" {
		return fault.New(quote(text)+" is not a login's name", "use up to 64 letters, digits and -")
	}
	return nil
}

func checkLoginKey(text string) error {
	if slices.Contains(strings.Split(text, "."), "") {
		return fault.New(quote(text)+" is not a key", "write its parts with dots between them, as in tokens.access")
	}
	return nil
}

// checkLoginRequest holds a rule's host to what a bound secret's must be.
func checkLoginRequest(text string) error {
	if _, err := policy.ParseRequestRule(text); err != nil {
		return err
	}
	return checkSecretHosts(AgentLogin{Requests: []string{text}})
}

func checkLoginURL(text string) error {
	if _, err := logins.ParseEndpoint(text); err != nil {
		return err
	}
	return checkSecretHosts(AgentLogin{URL: text})
}

func checkSecretHosts(l AgentLogin) error {
	_, err := SecretHosts(l.Hosts()...)
	return err
}

func checkLoginLock(text string) error {
	rest, ok := strings.CutPrefix(strings.TrimSuffix(text, "/"), logins.DirVariable)
	if name := strings.TrimPrefix(rest, "/"); !ok || !isPlainRelative(name) || strings.Contains(name, "/") {
		return fault.New(quote(text)+" is not a lock in or beside the file's folder", "write $DIR/NAME or $DIR.NAME, with a last / for a folder")
	}
	return nil
}

func checkLoginVariable(text string) error {
	name, _, found := strings.Cut(text, "=")
	if !found {
		return fault.New(quote(text)+" has no value", "write NAME=VALUE")
	}
	return checkVariableName(name)
}
