package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/sensitive"
	"github.com/cordon/cordon/profiles"
)

// standIns has what commands get in place of each bound secret. A session keeps one for all its sandboxes,
// so that a stand-in which a command has written to a file goes on working.
type standIns map[scrub.Secret]string

// prepareSecrets is the last step that sets a variable. After it, nothing that init is sent holds a bound value.
func (t *Task) prepareSecrets() error {
	for _, secret := range t.Secrets {
		t.setenv(secret.Name, secret.Value)
	}
	if len(t.Secrets) == 0 && t.Session == nil {
		return nil
	}
	known := standIns{}
	if t.Session != nil && t.Session.standIns != nil {
		known = t.Session.standIns
	} else if t.Session != nil {
		t.Session.standIns = known
	}
	keyed, err := t.boundSecrets(known)
	if err != nil || len(known) == 0 {
		return err
	}
	if err := t.keepOutside(known); err != nil || len(keyed) == 0 || len(t.Plan.Network.Policy.Keyed) == 0 {
		return err
	}
	return t.proxy.AddSecrets(keyed)
}

// boundSecrets makes the stand-ins that known lacks, and returns what the proxy is to have. In a session, the caller's
// profile and the sandbox's can differ by a grant. A secret is bound if either says so, to the hosts that both name.
func (t *Task) boundSecrets(known standIns) (keyed []proxy.Secret, err error) {
	for _, secret := range t.Secrets {
		var hosts []profiles.HostRule
		if planned := t.Profile.Secret(secret.Name); planned != nil {
			hosts = slices.Clone(planned.Hosts)
		}
		isOwn := func(binding string) bool { return strings.HasPrefix(binding, secret.Name+"@") }
		if len(hosts) == 0 && !slices.ContainsFunc(t.Bindings, isOwn) {
			continue
		}
		if err := t.prepareAgentKey(known, secret); err != nil {
			return nil, err
		}
		next := proxy.Secret{Name: secret.Name, Value: secret.Value, StandIn: known.of(secret)}
		next.Hosts, err = plan.HostRules(slices.DeleteFunc(hosts, func(host profiles.HostRule) bool {
			return !slices.Contains(t.Bindings, secret.Name+"@"+host.Text)
		}))
		if err != nil {
			return nil, err
		}
		if len(next.Hosts) > 0 {
			keyed = append(keyed, next)
		}
	}
	return keyed, nil
}

func (s standIns) of(secret scrub.Secret) string {
	if s[secret] == "" {
		s[secret] = sensitive.StandIn(secret.Value)
	}
	return s[secret]
}

// keepOutside swaps the bound values in the command's variables, and refuses those that it cannot swap.
func (t *Task) keepOutside(known standIns) error {
	bound := known.longestFirst()
	found := scrub.New(bound)
	// holder names the secret that a text holds, in any form that is scrubbed.
	holder := func(text string) string {
		if found.String(text) == text {
			return ""
		}
		i := slices.IndexFunc(bound, func(s scrub.Secret) bool { return scrub.New([]scrub.Secret{s}).String(text) != text })
		return bound[max(i, 0)].Name
	}
	refuse := func(place, name, fix string) error {
		return fault.New(place+" holds the value of the secret "+name+", which is to stay outside the sandbox", fix)
	}
	if name := holder(strings.Join(t.Args, "\x00")); name != "" {
		return refuse("an argument", name, "let a shell inside expand it, with single quotes: cordon -c '… \"$"+name+"\" …'")
	}
	if name := holder(t.command.Dir); name != "" {
		return refuse("the name of the folder", name, "start in another")
	}
	for _, text := range t.Plan.Copies {
		if name := holder(text); name != "" {
			return refuse("a tool's settings file", name, "take it out of that file, or have the file name the variable")
		}
	}
	env := slices.Clone(t.command.Env)
	for i, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		// Two secrets may have one value, and each goes to its own hosts.
		if own := known[scrub.Secret{Name: name, Value: value}]; own != "" {
			env[i] = name + "=" + own
			continue
		}
		for _, secret := range bound {
			env[i] = strings.ReplaceAll(env[i], secret.Value, known[secret])
		}
		if secret := holder(env[i]); secret != "" {
			return refuse("the variable "+name+", in an encoding,", secret, "unset "+name+", or set it inside from $"+secret)
		}
	}
	t.command.Env = env
	return nil
}

// longestFirst orders the secrets so that a value which holds another is swapped whole.
func (s standIns) longestFirst() []scrub.Secret {
	return slices.SortedFunc(maps.Keys(s), func(a, b scrub.Secret) int {
		return cmp.Or(len(b.Value)-len(a.Value), cmp.Compare(a.Name, b.Name))
	})
}
