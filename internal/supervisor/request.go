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

func (request *RunRequest) Fields(c *wire.Codec) {
	wire.List(c, &request.Args, wire.String)
	wire.String(c, &request.From)
	wire.String(c, &request.Dir)
	wire.List(c, &request.Env, wire.String)
	wire.List(c, &request.EnvRules, func(c *wire.Codec, r *profiles.EnvRule) {
		wire.String(c, (*string)(&r.Kind))
		wire.String(c, &r.Name)
		wire.String(c, &r.Value)
		wire.Number(c, &r.Origin.Layer)
		wire.String(c, &r.Origin.Source)
	})
	wire.List(c, &request.Locators, wire.String)
	wire.List(c, &request.Secrets, SecretFields)
	wire.List(c, &request.Bindings, wire.String)
	wire.List(c, &request.Descriptors, wire.Number)
	wire.Number(c, &request.Terminals)
	wire.Number(c, &request.Umask)
	wire.Number(c, &request.Ignored)
	wire.Signed(c, &request.Timeout)
	wire.Signed(c, &request.ExitTimeout)
	wire.Number(c, &request.Observe)
	wire.Bytes(c, &request.Turn)
	wire.List(c, &request.Approved, wire.Bytes)
	wire.Bool(c, &request.Detach)
	wire.Bool(c, &request.ListChanges)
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
	// Bindings are those of the profile for which the Secrets were fetched.
	Bindings []string
	// Descriptors, Terminals, Umask and Ignored are as in protocol.Command.
	Descriptors []int
	Terminals   uint8
	Umask       int
	Ignored     uint64
	Timeout     time.Duration
	Observe     observe.Level
	Turn        string
	// ExitTimeout is as Timeout, but holds only until the command's own process exits.
	ExitTimeout time.Duration
	// Approved is what the person has just allowed for the rest of the session.
	Approved []string
	Detach   bool
	// Gateway is as in Config. A session always has one.
	Gateway bool
	// ListChanges asks for the Result's changes, and for the command's own peak memory.
	// Recorder is set on the supervisor's side, by whoever starts the command.
	ListChanges bool
	Recorder    *Recorder
}
