package supervisor

import (
	"time"

	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

func SecretFields(c *wire.Codec, s *scrub.Secret) {
	wire.Bytes(c, &s.Name)
	wire.Bytes(c, &s.Value)
}

func (o *RunRequest) Fields(c *wire.Codec) {
	wire.List(c, &o.Args, wire.String)
	wire.String(c, &o.From)
	wire.String(c, &o.Dir)
	wire.List(c, &o.Env, wire.String)
	wire.List(c, &o.EnvRules, func(c *wire.Codec, r *profiles.EnvRule) {
		wire.String(c, (*string)(&r.Kind))
		wire.String(c, &r.Name)
		wire.String(c, &r.Value)
		wire.Number(c, &r.Origin.Layer)
		wire.String(c, &r.Origin.Source)
	})
	wire.List(c, &o.Locators, wire.String)
	wire.List(c, &o.Secrets, SecretFields)
	wire.List(c, &o.Descriptors, wire.Number)
	wire.Number(c, &o.Terminals)
	wire.Number(c, &o.Umask)
	wire.Number(c, &o.Ignored)
	wire.Signed(c, &o.Timeout)
	wire.Number(c, &o.Observe)
	wire.Bytes(c, &o.Turn)
	wire.List(c, &o.Approved, wire.Bytes)
	wire.Bool(c, &o.Detach)
}

// RunRequest is one command, as its caller wants it.
type RunRequest struct {
	Args []string
	// From and Env are the caller's folder and variables. Dir is Cmd's.
	From, Dir string
	Env       []string
	EnvRules  []profiles.EnvRule
	// Locators are as in plan.Host. They are the calling process's, whatever Env is.
	Locators []string
	Secrets  []scrub.Secret
	// Descriptors, Terminals, Umask and Ignored are as in protocol.Command.
	Descriptors []int
	Terminals   uint8
	Umask       int
	Ignored     uint64
	Timeout     time.Duration
	Observe     observe.Level
	Turn        string
	// Approved is what the person has just allowed for the rest of the session.
	Approved []string
	Detach   bool
	// Gateway is as in Config. A session always has one.
	Gateway bool
}
