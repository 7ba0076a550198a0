package profiles

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Secret is a variable whose value cordon fetches, and scrubs from the output.
type Secret struct {
	// Name is the variable's.
	Name string
	// Hosts bind the secret: the command gets a stand-in, and the proxy puts the value into requests to them.
	// Their Text is canonical. With none, the command gets the value.
	Hosts []HostRule
	From  SecretSource
	// Command is the program and its arguments, for FromCommand.
	Command []string
	// Origin is the last place that named the secret.
	Origin Origin
}

// SecretSource is the value of a secret's from.
type SecretSource string

// Where a value comes from.
const (
	// FromDefault is the store, and for a bound secret that is not there, the caller's variable.
	FromDefault SecretSource = ""
	FromStore   SecretSource = "store"
	FromEnv     SecretSource = "env"
	FromCommand SecretSource = "command"
)

// Bound reports whether the value stays outside the sandbox.
func (s Secret) Bound() bool { return len(s.Hosts) > 0 }

// MayBeStored reports whether the store is asked for the value.
func (s Secret) MayBeStored() bool { return s.From == FromDefault || s.From == FromStore }

// HostNames returns the text of each of the Hosts.
func (s Secret) HostNames() (names []string) {
	for _, host := range s.Hosts {
		names = append(names, host.Text)
	}
	return names
}

// Secret returns the profile's secret of that name, or nil.
func (p *Profile) Secret(name string) *Secret {
	if i := slices.IndexFunc(p.Secrets, func(s Secret) bool { return s.Name == name }); i >= 0 {
		return &p.Secrets[i]
	}
	return nil
}

// Bindings returns NAME@HOST for each host of each secret, sorted.
func (p *Profile) Bindings() (bindings []string) {
	for _, s := range p.Secrets {
		for _, host := range s.Hosts {
			bindings = append(bindings, s.Name+"@"+host.Text)
		}
	}
	slices.Sort(bindings)
	return bindings
}

// Within returns an error unless the secret is bound, and only to hosts that those of its stored value cover.
func (s Secret) Within(stored []string) error {
	cause := "the stored secret " + s.Name + " is bound to " + strings.Join(stored, ", ")
	if !s.Bound() {
		return fault.New(cause+", since a moment ago", "try again")
	}
	for _, host := range s.Hosts {
		if !slices.ContainsFunc(stored, func(wider string) bool { return coversSecretHost(wider, host.Text) }) {
			return fault.New(cause+", and cannot go to "+host.Text+" ("+host.Origin.String()+")",
				"leave that host out, or store the value again with all its hosts: cordon secret set "+s.Name+" --host HOST")
		}
	}
	return nil
}

// BindStored gives the secret of that name the hosts that its stored value is bound to.
// Where the profile names hosts itself, they may only be fewer.
func (p *Profile) BindStored(name string, stored []string) error {
	s := p.Secret(name)
	if s.Bound() {
		return s.Within(stored)
	}
	for _, host := range stored {
		s.Hosts = append(s.Hosts, HostRule{host, s.Origin})
	}
	return p.allowSecretHosts()
}

// allowSecretHosts turns the network on for a bound secret, unless its own layer or a later one has turned it off.
func (p *Profile) allowSecretHosts() error {
	for _, s := range p.Secrets {
		for _, host := range s.Hosts {
			switch {
			case p.Network != NetworkNone:
			case host.Origin.Layer > p.modeOrigin.Layer:
				p.Network = NetworkAllow
			case host.Origin.IsFlag() && p.modeOrigin.IsFlag():
				return fault.New("--secret: "+s.Name+" is for "+host.Text+`, which the network mode "none" does not reach`,
					"leave one of the two out")
			}
		}
	}
	return nil
}

// A setting of the key secrets says one thing, so that each can be judged alone: its text is NAME or NAME@HOST,
// and it may have a source in place of the host.

func checkSecretName(name string) error {
	switch {
	case strings.Contains(name, "="):
		return fault.New("a secret's value does not go here", "store it with cordon secret, and give only its name")
	case name == "" || strings.Contains(digits, name[:1]) || strings.Trim(name, alphanumeric+"_") != "":
		// It is not repeated, as it may be a value typed in the wrong place.
		return fault.New("that is not a variable's name", "use letters, digits and _, as in API_KEY")
	}
	return nil
}

// addSecretFlag reads NAME, or NAME@HOST with any more hosts after commas.
func (l *layer) addSecretFlag(s setting) error {
	name, hosts, bound := strings.Cut(s.text, "@")
	if err := checkSecretName(name); err != nil {
		return err
	}
	if !bound {
		l.settings = append(l.settings, s)
		return nil
	}
	canonical, err := SecretHosts(hosts)
	for _, host := range canonical {
		s.text = name + "@" + host
		l.settings = append(l.settings, s)
	}
	return err
}

func addSecret(p *Profile, s setting) {
	name, host, bound := strings.Cut(s.text, "@")
	if p.Secret(name) == nil {
		p.Secrets = append(p.Secrets, Secret{Name: name})
	}
	secret := p.Secret(name)
	secret.Origin = s.origin
	if s.from != FromDefault {
		secret.From, secret.Command = s.from, s.command
	}
	if i := slices.Index(secret.HostNames(), host); i >= 0 {
		secret.Hosts[i].Origin = s.origin
	} else if bound {
		secret.Hosts = append(secret.Hosts, HostRule{host, s.origin})
	}
}

// classifySecret counts a first host as a grant too: it opens the network to that host.
func classifySecret(b *baseline, s setting) effect {
	name, host, bound := strings.Cut(s.text, "@")
	held := b.Secret(name)
	return widensUnless(held != nil && (!bound || slices.Contains(held.HostNames(), host)) &&
		(s.from == FromDefault || s.from == held.From && slices.Equal(s.command, held.Command)))
}

// secretEntries gives each secret as one setting, whose value is its object in JSON.
func secretEntries(p *Profile, k *key) (entries []setting) {
	for _, s := range p.Secrets {
		members := []string{`"name":` + jsonString(s.Name)}
		if s.Bound() {
			members = append(members, `"hosts":`+jsonStrings(s.HostNames()))
		}
		if s.From == FromCommand {
			members = append(members, `"from":{"command":`+jsonStrings(s.Command)+"}")
		} else if s.From != FromDefault {
			members = append(members, `"from":`+jsonString(string(s.From)))
		}
		entries = append(entries, setting{key: k, text: s.Name, value: enclose("{", members, "}")})
	}
	return entries
}

func jsonStrings(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = jsonString(text)
	}
	return enclose("[", items, "]")
}
