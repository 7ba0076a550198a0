package client

import (
	"syscall"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/session"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// sessionBackend runs a command in a session.
type sessionBackend struct {
	// client is nil until loadPolicy has reached the session.
	client *session.Client
	warn   func(error)
}

func (b *sessionBackend) loadPolicy(c *Cmd) (t runPolicy, err error) {
	if b.client, err = session.Connect(c.Session, c.Options, c.Stage); err != nil {
		return t, err
	}
	b.warn = c.Warn
	c.warn(b.client.TakeNotes()...)
	t.profile, t.host, err = b.client.PolicyFor(c.Options, c.Stage)
	t.approved, t.secrets = b.client.Granted()
	return t, err
}

func (b *sessionBackend) open(_ *supervisor.RunRequest, _ []int, planned func()) error {
	planned()
	return nil
}

func (b *sessionBackend) ports(o *supervisor.RunRequest) ([]profiles.Port, error) {
	ports, err := b.client.Ports(o)
	fault.Tell(b.warn, b.client.TakeNotes()...) // a port that was chosen just now is of no use once the command has ended
	return ports, err
}

func (b *sessionBackend) terminal(o *supervisor.RunRequest) ([]int, error) {
	return b.client.Terminal(o)
}

func (b *sessionBackend) start(o *supervisor.RunRequest, streams []int) error {
	return b.client.Run(o, streams)
}

func (b *sessionBackend) signal(verb protocol.Verb, s syscall.Signal) { b.client.Signal(verb, s) }

func (b *sessionBackend) next() (supervisor.Result, bool) { return b.client.Next(b.warn) }

func (b *sessionBackend) close(result *supervisor.Result, pipes []int) {
	if b.client != nil {
		b.client.Finish(result, pipes)
	}
}
