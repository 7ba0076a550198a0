package pid1

import (
	"syscall"

	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/seccomp"
)

// The exchange, over the socket that init has as ControlFD:
//
//	supervisor                          init
//	Spec + detached mounts      ──▶
//	                            ◀──     Event Ready + the terminal's master + sockets + listener, or Failed
//	Request Start               ──▶
//	                            ◀──     Event Failed, if the command cannot be run
//	Request Signal…, CopyUp     ──▶     (any number)
//	                            ◀──     Event Stopped (any number)
//	                            ◀──     Event Exited, once no other process is left
//
// When the socket closes, init ends every process and exits.

// Name is the argv[0] that makes the cordon binary act as init.
const Name = "cordon-init"

// ControlFD is init's end of the socket.
const ControlFD = 3

// Spec is all that init needs to know.
type Spec struct {
	// Isolated is false for the host engine: then init only runs and reaps the command.
	Isolated bool
	UID, GID int
	Mounts   []mounts.Op
	// OwnNetwork says that the network namespace is new, and is to get Network.
	OwnNetwork bool
	Network    netns.Config
	Landlock   landlock.Ruleset
	// Filter is a built-in one, which init can live under too.
	Filter seccomp.Program
	// Watching, if set, is Filter with notifications. Init falls back to Filter.
	Watching seccomp.Program
	Dir      string
	// Terminals has bit N set if descriptor N is to be a private terminal.
	Terminals uint8
	Command   Command
}

// Command is what to execute.
type Command struct {
	Args, Env []string
	// Filter is a user's own, which may forbid what init needs.
	Filter seccomp.Program
}

// Fields implements wire.Message.
func (s *Spec) Fields(c *wire.Codec) {
	wire.Bool(c, &s.Isolated)
	wire.Number(c, &s.UID)
	wire.Number(c, &s.GID)
	wire.List(c, &s.Mounts, opFields)
	wire.Bool(c, &s.OwnNetwork)
	wire.Bytes(c, &s.Network.Route)
	wire.List(c, &s.Network.HostPorts, wire.Number)
	wire.List(c, &s.Network.Publish, wire.Number)
	wire.Number(c, &s.Landlock.ABI)
	wire.List(c, &s.Landlock.Rules, func(c *wire.Codec, r *landlock.Rule) {
		wire.String(c, &r.Path)
		wire.Number(c, &r.Rights)
	})
	wire.Bytes(c, &s.Filter)
	wire.Bytes(c, &s.Watching)
	wire.String(c, &s.Dir)
	wire.Number(c, &s.Terminals)
	s.Command.Fields(c)
}

// Fields implements wire.Message.
func (m *Command) Fields(c *wire.Codec) {
	wire.List(c, &m.Args, wire.String)
	wire.List(c, &m.Env, wire.String)
	wire.Bytes(c, &m.Filter)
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

// Verb is what a Request asks for.
type Verb uint8

// The requests.
const (
	// Start runs the command.
	Start Verb = iota
	// SignalCommand signals the command's process.
	SignalCommand
	// SignalGroup signals the command's process group.
	SignalGroup
	// SignalAll signals every process.
	SignalAll
	// CopyUp makes the folder Name renamable. It comes with that folder's parent, and a descriptor to close when done.
	CopyUp
)

// Request is a message from the supervisor.
type Request struct {
	Verb   Verb
	Signal syscall.Signal
	Name   string
}

// Fields implements wire.Message.
func (r *Request) Fields(c *wire.Codec) {
	wire.Number(c, &r.Verb)
	wire.Number(c, &r.Signal)
	wire.String(c, &r.Name)
}

// EventKind is what an Event reports.
type EventKind uint8

// The events.
const (
	// Ready says that the sandbox stands. Text names the mounts that fell back to their Else.
	Ready EventKind = iota
	// Failed says that Step failed with Text and, if there was one, Errno.
	Failed
	// Stopped says that a signal stopped the command.
	Stopped
	// Exited carries the command's wait Status.
	Exited
)

// Step is the part of the launch that failed, where the remedy depends on it.
type Step uint8

// The steps.
const (
	StepOther Step = iota
	// StepNamespace is the first use of the new user namespace's capabilities.
	StepNamespace
	StepNetwork
	StepProc
	// StepChanged is a mount whose file came or went after it was planned.
	StepChanged
	StepExec
)

// Event is a message from init.
type Event struct {
	Kind   EventKind
	Step   Step
	Errno  syscall.Errno
	Status syscall.WaitStatus
	Text   string
	// Offline says, in an Exited, that the command failed after it met a network that is off.
	Offline bool
	// Sockets describes, in a Ready, the descriptors after the terminal's.
	Sockets netns.Sockets
	// Listening says that a Ready's last descriptor is the listener of Spec.Watching.
	Listening bool
}

// Fields implements wire.Message.
func (e *Event) Fields(c *wire.Codec) {
	wire.Number(c, &e.Kind)
	wire.Number(c, &e.Step)
	wire.Number(c, &e.Errno)
	wire.Number(c, &e.Status)
	wire.Bytes(c, &e.Text)
	wire.Bool(c, &e.Offline)
	wire.Bool(c, &e.Listening)
	wire.Bytes(c, &e.Sockets.Route)
	wire.Bytes(c, &e.Sockets.Fallback)
	wire.List(c, &e.Sockets.Kinds, wire.Bytes)
}
