package pid1

import (
	"syscall"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/seccomp"
)

// The exchange, over the socket that init has as ControlFD:
//
//	supervisor                          init
//	Spec + streams + mounts     ──▶
//	                            ◀──     Ready + sockets + carried mounts, or Failed
//	Terminal, Open or Create    ──▶     (any number)
//	                            ◀──     Ready + the descriptors, or Failed
//	Run + streams + cgroups     ──▶     (in a session any number, each + a line of its own)
//
// Each command then has a line, which outside a session is that same socket:
//
//	                            ◀──     Listening + the listener, if its calls are watched
//	Signal…, CopyUp             ──▶     (any number)
//	                            ◀──     Stopped (any number)
//	                            ◀──     Exited, or Failed if it cannot be run
//
// Init closes a line when the command's last process has ended. When the
// supervisor closes one, init ends those processes; when it closes the socket, all.

// Name is the argv[0] that makes the cordon binary act as init.
const Name = "cordon-init"

// ControlFD is init's end of the socket.
const ControlFD = 3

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
	// Carry names the mounts of which Ready brings copies, for the session's next sandbox.
	Carry []string
	// OwnNetwork asks for a new network namespace, with Network in it.
	OwnNetwork bool
	Network    netns.Config
	Landlock   landlock.Ruleset
	// Filter is a built-in one, which init can live under too.
	Filter seccomp.Program
	// FilterFirst has init load it for the command, which is to have none that watches.
	FilterFirst bool
	// Streams counts the descriptors before the detached mounts. Landlock lets commands open those files again.
	Streams int
}

// Command is what to execute.
type Command struct {
	Args, Env []string
	Dir       string
	// Descriptors are the numbers, in rising order, of those that the command gets besides its three streams.
	Descriptors []int
	// Terminals has bit N set if stream N is the private terminal.
	Terminals uint8
	Umask     int
	// Ignored has bit N-1 set if the caller ignores signal N.
	Ignored uint64
	// Processes is the RLIMIT_NPROC to set, or zero.
	Processes uint64
	// Watching, if set, is Spec.Filter with notifications, and takes its place if the kernel allows.
	Watching seccomp.Program
	// Filters are loaded besides. They may forbid what init needs.
	Filters []seccomp.Program
	// MayLeave lets, in a session, what the command has started run on after it.
	MayLeave bool

	// shimmed is set in init, if a runtime's shim stands in for the command.
	shimmed bool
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
	wire.List(c, &s.Carry, wire.String)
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
	wire.Bool(c, &s.FilterFirst)
	wire.Number(c, &s.Streams)
}

// Fields implements wire.Message.
func (m *Command) Fields(c *wire.Codec) {
	wire.List(c, &m.Args, wire.String)
	wire.List(c, &m.Env, wire.String)
	wire.String(c, &m.Dir)
	wire.List(c, &m.Descriptors, wire.Number)
	wire.Number(c, &m.Terminals)
	wire.Number(c, &m.Umask)
	wire.Number(c, &m.Ignored)
	wire.Number(c, &m.Processes)
	wire.Bytes(c, &m.Watching)
	wire.List(c, &m.Filters, wire.Bytes)
	wire.Bool(c, &m.MayLeave)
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
	// Run starts Command. It comes with three streams, its Descriptors, the cgroups, and in a session last the line.
	Run Verb = iota
	// Terminal asks for the two ends of a new terminal.
	Terminal
	// Open opens the file or folder Name for reading, if it lies in one of Roots.
	Open
	// Create likewise opens a file for writing, and makes it and its parents if need be.
	Create
	// SignalCommand signals the command's process.
	SignalCommand
	// SignalGroup signals the command's process group.
	SignalGroup
	// SignalAll signals all that the command has started.
	SignalAll
	// CopyUp makes the folder Name renamable. It comes with that folder's parent, and a descriptor to close when done.
	CopyUp
)

// Request is a message from the supervisor.
type Request struct {
	Verb    Verb
	Signal  syscall.Signal
	Name    string
	Roots   []string
	Command Command
}

// Fields implements wire.Message.
func (r *Request) Fields(c *wire.Codec) {
	wire.Number(c, &r.Verb)
	wire.Number(c, &r.Signal)
	wire.String(c, &r.Name)
	wire.List(c, &r.Roots, wire.String)
	r.Command.Fields(c)
}

// EventKind is what an Event reports.
type EventKind uint8

// The events.
const (
	// Ready answers a Spec or a Request. For a Spec, Text names the mounts that fell back to their Else.
	Ready EventKind = iota
	// Failed says that Step failed with Text and, if there was one, Errno.
	Failed
	// Listening comes with the listener of Command.Watching.
	Listening
	// Started says, in a session, that the command has been found and forked.
	Started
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
	// StepJail is an Open or Create of a path that leads out of the Roots, to Text.
	StepJail
	// StepRuntime is an OCI runtime that did not start the command.
	StepRuntime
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
	// Left says, in an Exited, that processes which the command started still run.
	Left bool
	// CPUMs and PeakKiB are, in an Exited, what the processes that have ended used.
	CPUMs, PeakKiB uint64
	// Sockets describes, in a Ready, the first descriptors.
	Sockets netns.Sockets
}

// Fields implements wire.Message.
func (e *Event) Fields(c *wire.Codec) {
	wire.Number(c, &e.Kind)
	wire.Number(c, &e.Step)
	wire.Number(c, &e.Errno)
	wire.Number(c, &e.Status)
	wire.Bytes(c, &e.Text)
	wire.Bool(c, &e.Offline)
	wire.Bool(c, &e.Left)
	wire.Number(c, &e.CPUMs)
	wire.Number(c, &e.PeakKiB)
	wire.Bytes(c, &e.Sockets.Route)
	wire.Bytes(c, &e.Sockets.Fallback)
	wire.List(c, &e.Sockets.Kinds, wire.Bytes)
}
