// Package handover holds the messages between the proxy in the supervisor and cordon-proxy. It runs in both.
// cordon-proxy trusts them. The supervisor does not: it makes a connection only to where the command had connected.
//
//	supervisor                             cordon-proxy
//	Setup                              ──▶
//	                                   ◀── Ready, with the CA's certificate
//	SetPolicy, SetSecrets              ──▶
//	Serve, with the client's socket    ──▶
//	                                   ◀── Dial
//	Dialed, with the server's socket   ──▶
//	                                   ◀── Event, for each request
//	                                   ◀── Release, for each server's socket
//	                                   ◀── Done
//	                                   ◀── AskLogin, for each request that needs a login
//	Lent, with its access token        ──▶
//	Drain, when the command has ended  ──▶
//	Ping                               ──▶
//	                                   ◀── Pong
//
// All connections share the one socket, so a message takes effect before any that was sent after it.
//
// Another cordon-proxy is started for each refresh of a login:
//
//	Refresh                            ──▶
//	                                   ◀── Dial, once it has the locks
//	Dialed, with the server's socket   ──▶
//	                                   ◀── Done, once the new tokens are on disk
package handover

import (
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/wire"
)

// Kind says which fields of a Message count.
type Kind uint8

// The kinds of message.
const (
	Setup Kind = iota
	Ready
	SetPolicy
	SetSecrets
	Serve
	Dial
	Dialed
	Event
	Release
	Done
	Ping
	Pong
	AskLogin
	Lent
	Drain
	Refresh
)

// Secret is a value that is sent to Hosts in place of StandIn.
type Secret struct {
	Name, Value, StandIn string
	Hosts                []policy.Rule
}

// Roots says which CAs may vouch for real servers.
type Roots struct {
	// Trusted are PEM files, and folders whose regular files count. No path holds a link.
	Trusted []string
	// Writable are those that were left out because a sandbox could have written them.
	Writable []string
}

// Message is any of the messages.
type Message struct {
	Kind Kind
	// Client numbers a connection of the command's, and Call a Dial, an AskLogin or a Ping.
	Client, Call uint64

	Policy  policy.Policy
	Roots   Roots
	Secrets []Secret

	// Logins are all of the sandbox's in Setup, and one in Refresh. AskLogin has the index of one.
	Logins []logins.Login
	Login  int
	Ask    logins.Ask
	// LoginFailure is for Lent, and for the Done of a refresh.
	LoginFailure logins.Failure

	// Host and Port are where the client has connected.
	Host string
	Port uint16
	// Data is the certificate, what a Keeper has served, or what has been read from the socket already.
	Data []byte

	// Method and Path are empty for an Event that is about the connection.
	Method, Path string
	Verdict      policy.Verdict
	// Used names the secrets that the request carried.
	Used []string
	// Failure is why there is no socket in Dialed, or why the subject of an Event failed.
	// Fix may also be a refusal's, in words.
	Failure, Fix string
}

// Fields implements wire.Message.
func (m *Message) Fields(c *wire.Codec) {
	wire.Number(c, &m.Kind)
	wire.Number(c, &m.Client)
	wire.Number(c, &m.Call)
	wire.Bytes(c, &m.Data)
	wire.Bytes(c, &m.Failure)
	switch m.Kind {
	case Setup, SetPolicy, Refresh:
		m.Policy.Fields(c)
		m.Ask.Fields(c)
		wire.List(c, &m.Logins, func(c *wire.Codec, l *logins.Login) { l.Fields(c) })
		wire.List(c, &m.Roots.Trusted, wire.String)
		wire.List(c, &m.Roots.Writable, wire.String)
	case SetSecrets:
		wire.List(c, &m.Secrets, func(c *wire.Codec, s *Secret) {
			wire.Bytes(c, &s.Name)
			wire.Bytes(c, &s.Value)
			wire.Bytes(c, &s.StandIn)
			policy.RuleList(c, &s.Hosts)
		})
	case AskLogin:
		wire.Number(c, &m.Login)
		m.Ask.Fields(c)
	case Lent, Done:
		m.LoginFailure.Fields(c)
	case Serve:
		wire.Bytes(c, &m.Host)
		wire.Number(c, &m.Port)
	case Event:
		wire.Bytes(c, &m.Method)
		wire.Bytes(c, &m.Path)
		m.Verdict.Fields(c)
		wire.List(c, &m.Used, wire.Bytes)
		wire.Bytes(c, &m.Fix)
	}
}
