package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/profiles"
)

// Credential is what an agent would log in with. It is zero for an agent that needs none.
type Credential struct {
	// Kind is "key" or "login". Name is the key's, or the login's file.
	Kind, Name string
	// From is "store", "env" or "command" for a key.
	From  string
	Hosts []string
	// Flags lend it to the sandbox, and Args tell the agent of it.
	Flags []profiles.Flag
	Args  []string
}

// Credential returns the first of the agent's keys that the store or the caller has, or else its logins.
func (a *Agent) Credential() (Credential, error) {
	c, err := a.keys()
	if err == nil && (c.Kind == "" || a.AllKeys) {
		err = a.addLogins(&c)
	}
	if err == nil && c.Kind != "" && !a.AllKeys {
		err = a.checkGateway(c)
	}
	if err != nil || c.Kind != "" {
		return c, err
	}
	// A secret that the user binds for this run may be for a provider that the profile does not know.
	hasSecret := slices.ContainsFunc(a.flags, func(f profiles.Flag) bool { return f.Name == "secret" })
	if len(a.Keys)+len(a.Logins) == 0 || a.KeyOptional || hasSecret {
		return Credential{}, nil
	}
	return Credential{}, a.noCredential()
}

func (a *Agent) noCredential() error {
	var names []string
	for _, key := range a.Keys {
		names = append(names, key.Name)
	}
	var causes, fixes []string
	if len(a.Logins) > 0 {
		causes = append(causes, "no login in "+plan.LoginPath(a.Agent, a.Logins[0], a.Host))
		fixes = append(fixes, a.Logins[0].Fix())
	}
	if len(names) > 0 {
		causes = append(causes, "no key: none of "+strings.Join(names, ", ")+" is stored or exported")
		// The others are tokens, which go in another header.
		usual := max(0, slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, "API_KEY") }))
		fixes = append(fixes, "export one, or run cordon secret set "+names[usual])
	}
	return fault.New(a.Name+" has "+strings.Join(causes, ", and "),
		strings.Join(fixes, "; or for a key, ")+"; if it needs none, cordon agent --no-key "+a.Name)
}

// keys returns the first key, and under AllKeys adds the later ones to it.
func (a *Agent) keys() (all Credential, err error) {
	for _, key := range a.Keys {
		from, stored, err := a.findKey(key.Name)
		if err != nil {
			return Credential{}, err
		} else if from == "" || from == profiles.FromEnv && key.Fallback && a.hasLogin() {
			continue
		}
		c, err := a.bindKey(key, from, stored)
		if err != nil || !a.AllKeys {
			return c, err
		}
		all = Credential{
			Kind: c.Kind, Name: strings.TrimPrefix(all.Name+","+c.Name, ","), From: cmp.Or(all.From, c.From),
			Hosts: append(all.Hosts, c.Hosts...), Flags: append(all.Flags, c.Flags...), Args: append(all.Args, c.Args...),
		}
	}
	return all, nil
}

func (a *Agent) hasLogin() bool {
	var c Credential
	return a.addLogins(&c) == nil && c.Kind != ""
}

// findKey says where a key is, if anywhere, and which hosts its stored value is bound to.
func (a *Agent) findKey(name string) (from profiles.SecretSource, stored []string, err error) {
	if named := a.Profile.Secret(name); named != nil {
		from = named.From
	}
	if from == profiles.FromDefault || from == profiles.FromStore {
		within, err := options.SecretScope(a.Profile, a.Host)
		if err != nil {
			return "", nil, err
		}
		store := secrets.Store{StatePath: a.Host.StatePath}
		if has, err := store.Has(name, within); has || err != nil {
			return profiles.FromStore, store.Hosts(name, within), err
		}
	}
	if from == profiles.FromDefault && strings.TrimSpace(a.getenv(name)) != "" {
		from = profiles.FromEnv
	}
	return from, nil, nil
}

func (a *Agent) getenv(name string) string {
	for _, variable := range slices.Backward(a.Host.Env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func (a *Agent) bindKey(key profiles.AgentKey, from profiles.SecretSource, stored []string) (Credential, error) {
	c := Credential{Kind: "key", Name: key.Name, From: string(from), Hosts: key.Hosts, Args: key.Args}
	if from == profiles.FromEnv && len(strings.TrimSpace(a.getenv(key.Name))) < scrub.MinLength {
		return Credential{}, fault.New(
			fmt.Sprintf("%s is shorter than %d bytes, which is too short to keep out of the output", key.Name, scrub.MinLength),
			fmt.Sprintf("unset it; or if it is no secret, cordon agent --no-key --env %s %s", key.Name, a.Name))
	}
	if base := a.baseURL(key); base != "" {
		host, err := gatewayHost(base)
		if err != nil {
			return Credential{}, fault.New(fmt.Sprintf("%s cannot go to the server in %s: %v", key.Name, key.BaseURL, err),
				fmt.Sprintf("use an https:// URL with a host's name; or give the agent the key itself: "+
					"cordon agent --no-key --env %s --allow-host HOST (or --host-port PORT) %s", key.Name, a.Name))
		}
		c.Hosts, c.Flags = []string{host}, []profiles.Flag{{Name: "env", Value: key.BaseURL + "=" + base}}
	} else if a.Profile.Network != profiles.NetworkOpen { // which these flags would close
		c.Flags = flags("allow-request", key.Requests)
	}
	c.Flags = append(c.Flags, flags("env", key.Env)...)
	// A stored key may be bound to only some of them. If to none, loading the profile says so.
	allowed := slices.DeleteFunc(slices.Clone(c.Hosts), func(host string) bool {
		return profiles.Secret{Hosts: []profiles.HostRule{{Text: host}}}.Within(stored) != nil
	})
	if len(allowed) > 0 {
		c.Hosts = allowed
	}
	if a.Profile.TurnsNetworkOff() {
		return Credential{}, a.networkIsOff(c.Hosts[0])
	}
	c.Flags = append(c.Flags, profiles.Flag{Name: "secret", Value: key.Name + "@" + strings.Join(c.Hosts, ",")})
	return c, nil
}

func (a *Agent) networkIsOff(host string) error {
	return fault.New(a.Name+" cannot reach "+host+", since a profile or a flag turns the network off",
		"cordon agent --net allow "+a.Name)
}

func flags(name string, values []string) (list []profiles.Flag) {
	for _, value := range values {
		list = append(list, profiles.Flag{Name: name, Value: value})
	}
	return list
}
