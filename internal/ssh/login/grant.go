package login

import (
	"slices"

	"github.com/cordon/cordon/internal/wire"
)

// Grant is what the agent's filter needs to know of a Login.
type Grant struct {
	// Target is the value of --ssh, and Origin says where that was written.
	Target, Origin string
	// Name is Target without its user. User, if set, is the only one to log in as.
	Name, User string
	Principal  string
	Known      []KnownKey
	// Agent is the path of a socket, with no link in it, or "".
	Agent string
	// Only, if set, are the keys that are lent.
	Only []Key
	// Required keeps the command from running unless the agent has a key to lend.
	Required bool
}

// Grant returns the login's, less Origin and Required.
func (l *Login) Grant() Grant {
	g := Grant{
		Target: l.Target.String(), Name: Target{Name: l.Target.Name, Port: l.Target.Port}.String(), User: l.Target.User,
		Principal: l.Principal(), Known: l.Known, Agent: l.Agent,
	}
	if l.IdentitiesOnly {
		g.Only = slices.Concat(l.Identities, l.Certificates)
	}
	return g
}

// Grants is the config of cordon-proxy's mode "agent".
type Grants []Grant

// Fields implements wire.Message.
func (all *Grants) Fields(c *wire.Codec) {
	wire.List(c, (*[]Grant)(all), func(c *wire.Codec, g *Grant) {
		for _, text := range []*string{&g.Target, &g.Origin, &g.Name, &g.User, &g.Principal, &g.Agent} {
			wire.Bytes(c, text)
		}
		wire.List(c, &g.Known, func(c *wire.Codec, k *KnownKey) {
			wire.Bytes(c, &k.Marker)
			wire.Bytes(c, &k.Key)
		})
		wire.List(c, &g.Only, wire.Bytes)
		wire.Bool(c, &g.Required)
	})
}
