package protocol

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/seccomp"
)

// Runtime says whether commands run in an OCI runtime. If so init starts the
// shim of package oci in each one's place, and leaves it to the container to be Confined.
type Runtime uint8

// The kinds.
const (
	NoRuntime Runtime = iota
	// SharedKernel leaves a terminal to the container's session.
	SharedKernel
	// OwnKernel keeps it, so that its signals come to the shim.
	OwnKernel
)

// An OCI runtime has a root file system of its own, apart from the view that the command gets.
const (
	// RuntimeRootInView is where the plan has built that root, under a mount that covers it.
	RuntimeRootInView = "/dev/.runtime"
	// ViewInRuntimeRoot is the folder of that root in which the view is mounted.
	ViewInRuntimeRoot = "/view"
)

// What the shim is started with.
const (
	// ShimName is its argv[0].
	ShimName = "cordon-shim"
	// HandoverFD holds a Handover, which must reach no argv, and no variable of the shim's.
	HandoverFD = 3
	// NotesFD takes a spawn.Note if the command stops, or cannot be started.
	NotesFD = 4
	// FirstExtraFD is the first of the command's Descriptors. The others follow with no gap.
	FirstExtraFD = 5
	// TerminateAll stands for a SIGTERM to every process, which would end the runtime's own first.
	TerminateAll = unix.SIGPWR
)

// Handover is a command that init has found, for the container to execute.
type Handover struct {
	spawn.Program
	Dir       string
	Terminals uint8
	Umask     int
	Ignored   uint64
	// Descriptors are as in Command.
	Descriptors []int
	// UID and GID are the command's. To the shim, the runtime and the guest they are 0.
	UID, GID int
	// Filter is the built-in one, if any, which binds cordon's own processes too. Filters are the command's alone.
	Filter  seccomp.Program
	Filters []seccomp.Program
}

// Fields implements wire.Message.
func (h *Handover) Fields(c *wire.Codec) {
	wire.List(c, &h.Paths, wire.String)
	wire.List(c, &h.Args, wire.String)
	wire.List(c, &h.ShellArgs, wire.String)
	wire.List(c, &h.Env, wire.String)
	wire.String(c, &h.Dir)
	wire.Number(c, &h.Terminals)
	wire.Number(c, &h.Umask)
	wire.Number(c, &h.Ignored)
	wire.List(c, &h.Descriptors, wire.Number)
	wire.Number(c, &h.UID)
	wire.Number(c, &h.GID)
	wire.Bytes(c, &h.Filter)
	wire.List(c, &h.Filters, wire.Bytes)
}
