package report

import (
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

// These carry the parts of a Result from a session to its caller.

// FlagFields codes a flag.
func FlagFields(c *wire.Codec, f *profiles.Flag) {
	wire.Bytes(c, &f.Name)
	wire.Bytes(c, &f.Value)
}

// DenialFields codes a Denial.
func DenialFields(c *wire.Codec, d *Denial) {
	wire.Bytes(c, &d.Kind)
	wire.Bytes(c, &d.Target)
	wire.Number(c, &d.Count)
	wire.Bytes(c, &d.Rule)
	wire.Bytes(c, &d.Fix)
	wire.Bytes(c, &d.First)
	wire.List(c, &d.flags, FlagFields)
}

// EnforcedFields codes an Enforced.
func EnforcedFields(c *wire.Codec, e *Enforced) {
	wire.Bytes(c, &e.Engine)
	wire.Number(c, &e.Landlock)
	wire.Bool(c, &e.Seccomp)
	wire.Bytes(c, &e.Network)
	wire.List(c, &e.Limits, wire.Bytes)
	wire.List(c, &e.Waived, wire.Bytes)
	wire.String(c, &e.Writes)
	wire.Bool(c, &e.Observed)
}

// ChangeFields codes a Change.
func ChangeFields(c *wire.Codec, change *Change) {
	wire.Bytes(c, &change.Path)
	wire.Bytes(c, &change.Kind)
	wire.Bool(c, &change.Conflict)
}

// ConnectionFields codes a Connection.
func ConnectionFields(c *wire.Codec, connection *Connection) {
	wire.Bytes(c, &connection.Host)
	wire.Number(c, &connection.Port)
	wire.Number(c, &connection.Count)
	wire.Signed(c, &connection.Sent)
	wire.Signed(c, &connection.Received)
	wire.List(c, &connection.Secrets, wire.Bytes)
}

// PortFields codes a published port.
func PortFields(c *wire.Codec, port *profiles.Port) {
	wire.Number(c, &port.Host)
	wire.Number(c, &port.Inside)
}
