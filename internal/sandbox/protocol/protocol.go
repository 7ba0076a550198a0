// Package protocol is what the supervisor and init say to each other, and what init hands to an OCI runtime's shim.
// It is plain data. Both ends are the same binary, so nothing here has a version.
//
// The exchange, over the socket that init has as ControlFD:
//
//	supervisor                          init
//	Begin                       ──▶
//	Spec + streams + mounts     ──▶
//	                            ◀──     Ready + sockets + persistent mounts, or Failed
//	Terminal, Open or Create    ──▶     (any number)
//	                            ◀──     Ready + the descriptors, or Failed
//	Run + streams + cgroups     ──▶     (in a session any number, each + a connection of its own)
//
// Each command then has a connection, which outside a session is that same socket:
//
//	                            ◀──     Listening + the listener, if its calls are watched
//	Signal…, CopyUp, Bind       ──▶     (any number)
//	                            ◀──     Stopped (any number)
//	                            ◀──     Exited, or Failed if it cannot be run
//
// Init closes a connection when the command's last process has ended. When the
// supervisor closes one, init ends those processes; when it closes the socket, all.
package protocol

import (
	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/seccomp"
)

// The argv[0] of a sandbox's first process. The binary must import package sandbox, which acts on them.
const (
	InitName = forkinit.InitName
	// WatchdogName is started in init's place under the landlock engine, and starts init.
	WatchdogName = "cordon-warden"
)

// ControlFD is init's end of the socket.
const ControlFD = forkinit.ControlFD

// ServiceDir holds the sockets that are served from the host, and the files that go with them.
const ServiceDir = "/dev/cordon"

// Begin is what init can start on before there is a plan.
type Begin struct {
	// OwnNetwork asks for a new network namespace.
	OwnNetwork bool
}

// Fields implements wire.Message.
func (b *Begin) Fields(c *wire.Codec) { wire.Bool(c, &b.OwnNetwork) }

// Spec is the sandbox that init is to make.
type Spec struct {
	// Isolated says that init is in fresh namespaces, and Confined that it is to
	// give up its privileges. The host engine has neither: init only runs and reaps.
	Isolated, Confined bool
	Runtime            Runtime
	// Session keeps init running for command after command.
	Session  bool
	UID, GID int
	// AsRoot maps those ids to 0.
	AsRoot bool
	Mounts []mounts.Op
	// Persistent names the mounts of which Ready brings copies, for the session's next sandbox.
	Persistent []string
	// OwnNetwork must be as in Begin. Network is set up in that namespace.
	OwnNetwork bool
	Network    netns.Config
	Landlock   landlock.Ruleset
	// Filter is a built-in one, which init can live under too.
	Filter seccomp.Program
	// FilterFirst has init load it for the command, whose refused calls are not to notify.
	FilterFirst bool
	// Streams counts the descriptors before the detached mounts. Landlock lets commands open those files again.
	Streams int
}

// Room is what package wire sets aside for a Spec. Pages that stay untouched cost nothing.
func (*Spec) Room() int { return 40 << 10 }

// Fields implements wire.Message.
func (s *Spec) Fields(c *wire.Codec) {
	wire.Bool(c, &s.Isolated)
	wire.Bool(c, &s.Confined)
	wire.Number(c, &s.Runtime)
	wire.Bool(c, &s.Session)
	wire.Number(c, &s.UID)
	wire.Number(c, &s.GID)
	wire.Bool(c, &s.AsRoot)
	wire.List(c, &s.Mounts, opFields)
	wire.List(c, &s.Persistent, wire.String)
	wire.Bool(c, &s.OwnNetwork)
	wire.Bytes(c, &s.Network.Route)
	wire.List(c, &s.Network.HostPorts, wire.Number)
	wire.List(c, &s.Network.Publish, wire.Number)
	RulesetFields(c, &s.Landlock)
	wire.Bytes(c, &s.Filter)
	wire.Bool(c, &s.FilterFirst)
	wire.Number(c, &s.Streams)
}

// RulesetFields encodes or decodes a Landlock ruleset.
func RulesetFields(c *wire.Codec, r *landlock.Ruleset) {
	wire.Number(c, &r.ABI)
	wire.List(c, &r.Rules, func(c *wire.Codec, r *landlock.Rule) {
		wire.String(c, &r.Path)
		wire.Number(c, &r.Rights)
	})
}

func opFields(c *wire.Codec, op *mounts.Op) {
	wire.Number(c, &op.Kind)
	wire.Number(c, &op.Flags)
	wire.Number(c, &op.Mode)
	wire.Number(c, &op.ID)
	wire.String(c, &op.Source)
	wire.String(c, &op.Target)
	wire.Bytes(c, &op.Data)
	wire.List(c, &op.Else, opFields)
}
