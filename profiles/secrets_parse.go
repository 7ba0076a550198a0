package profiles

import (
	"slices"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

// secret reads the object as a section. It leaves a setting for its name and source, and one for each host.
func (p *parser) secret(k *key, v *hujson.Value) error {
	const example = `{"name": "API_KEY", "hosts": ["api.example.com"]}`
	object, ok := v.Value.(*hujson.Object)
	if !ok {
		return p.wrongType(k, v, "an object", example)
	}
	secret, start := setting{key: k, origin: p.origin(v)}, len(p.settings)
	if err := p.section(secretSection, object); err != nil {
		return err
	}
	var hosts []setting
	for _, field := range p.settings[start:] {
		switch field.key.name {
		case "name":
			secret.text = field.text
		case "hosts":
			hosts = append(hosts, field)
		case "from":
			secret.from = SecretSource(field.text)
		case "command":
			secret.from, secret.command = FromCommand, append(secret.command, field.text)
		}
	}
	listsHosts := slices.ContainsFunc(object.Members, func(m hujson.ObjectMember) bool {
		return m.Name.Value.(hujson.Literal).String() == "hosts"
	})
	switch {
	case secret.text == "":
		return withOrigin(secret.origin, k, fault.New("a secret needs a name", "write "+example))
	case listsHosts && len(hosts) == 0:
		// Whoever wrote the key does not expect the value inside.
		return withOrigin(secret.origin, k, fault.New("the list of hosts is empty",
			`name a host; without "hosts", the command gets the value itself`))
	}
	p.settings = append(p.settings[:start], secret)
	for _, field := range hosts {
		host, _ := secretHost(field.text) // it has passed its check
		p.settings = append(p.settings, setting{key: k, text: secret.text + "@" + host, origin: field.origin})
	}
	return nil
}

// secretSource reads a secret's from.
func (p *parser) secretSource(k *key, v *hujson.Value) error {
	const example = `"store", "env" or {"command": ["gh", "auth", "token"]}`
	object, isObject := v.Value.(*hujson.Object)
	switch {
	case v.Value.Kind() == '"':
		return p.string(k, v)
	case !isObject:
		return p.wrongType(k, v, "a string or an object", example)
	}
	start := len(p.settings)
	if err := p.section(sourceSection, object); err != nil {
		return err
	}
	if len(p.settings) == start || p.settings[start].text == "" {
		return withOrigin(p.origin(v), k, fault.New("the command names no program", "write "+example))
	}
	return nil
}
