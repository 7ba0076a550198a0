package protocol

import (
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
)

// EventKind is what an Event reports.
type EventKind uint8

// The events.
const (
	// Ready answers a Spec or a Request.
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
	// StepProc is the mount of the sandbox's /proc, and StepRuntimeProc that of an OCI runtime's.
	StepProc
	StepRuntimeProc
	// StepChanged is a mount whose file came or went after it was planned.
	StepChanged
	StepExec
	// StepOutsideRoots is an Open or Create of a name that leads out of the Roots, to Path.
	StepOutsideRoots
	// StepRuntime is an OCI runtime that did not start the command.
	StepRuntime
	// StepDir is the change to the command's folder.
	StepDir
)

// Event is a message from init.
type Event struct {
	Kind   EventKind
	Step   Step
	Errno  syscall.Errno
	Status syscall.WaitStatus
	// Text is for people alone.
	Text string
	// Path goes with StepOutsideRoots.
	Path string
	// Offline says, in an Exited, that the command failed after it met a network that is off.
	Offline bool
	// Left says, in an Exited, that processes which the command started still run.
	Left bool
	// Daemons are, in an Exited, some of the processes that init has killed since.
	Daemons []Daemon
	// CPUMs and PeakKiB are, in an Exited, what the processes that have ended used.
	CPUMs, PeakKiB uint64
	// Sockets describes, in a Ready, the first descriptors.
	Sockets netns.Sockets
	// Fallbacks comes with the Ready that answers a Spec.
	Fallbacks Fallbacks
}

// Fields implements wire.Message.
func (e *Event) Fields(c *wire.Codec) {
	wire.Number(c, &e.Kind)
	wire.Number(c, &e.Step)
	wire.Number(c, &e.Errno)
	wire.Number(c, &e.Status)
	wire.Bytes(c, &e.Text)
	wire.Bytes(c, &e.Path)
	wire.Bool(c, &e.Offline)
	wire.Bool(c, &e.Left)
	wire.List(c, &e.Daemons, func(c *wire.Codec, d *Daemon) {
		wire.Bytes(c, &d.Name)
		wire.Bytes(c, &d.CommandLine)
		wire.Bool(c, &d.Detached)
	})
	wire.Number(c, &e.CPUMs)
	wire.Number(c, &e.PeakKiB)
	wire.Bytes(c, &e.Sockets.Route)
	wire.Bytes(c, &e.Sockets.Fallback)
	wire.List(c, &e.Sockets.Kinds, wire.Bytes)
	wire.List(c, (*[]Fallback)(&e.Fallbacks), func(c *wire.Codec, f *Fallback) {
		wire.Number(c, &f.Kind)
		wire.Bytes(c, &f.Reason)
	})
}

// Daemon is an orphan that has left the command's session, or that has executed no program since it was forked,
// as one that is about to leave has not. The process chose the texts.
type Daemon struct {
	Name string
	// CommandLine is the start of its arguments, each of which ends in a NUL.
	CommandLine string
	// Detached says that it has left the session.
	Detached bool
}

// Fallback is a mount that failed, and was replaced by its Else.
type Fallback struct {
	Kind mounts.Kind
	// Reason names the mount and its error, for people.
	Reason string
}

// Fallbacks are all those of a sandbox.
type Fallbacks []Fallback

// Has reports whether a mount of this kind was replaced.
func (f Fallbacks) Has(kind mounts.Kind) bool {
	return slices.ContainsFunc(f, func(one Fallback) bool { return one.Kind == kind })
}

// String gives the reasons, one to a line.
func (f Fallbacks) String() string {
	var reasons []string
	for _, one := range f {
		reasons = append(reasons, one.Reason)
	}
	return strings.Join(reasons, "\n")
}
