package pid1

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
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

// What the shim is started with.
const (
	// ShimName is its argv[0].
	ShimName = "cordon-shim"
	// HandoverFD holds a Handover, which must reach no argv, and no variable of the shim's.
	HandoverFD = 3
	// NotesFD takes NoteFailure and NoteStop.
	NotesFD = 4
	// FirstExtraFD is the first of the command's Descriptors. The others follow with no gap.
	FirstExtraFD = 5
	// TerminateAll stands for a SIGTERM to every process, which would end the runtime's own first.
	TerminateAll = unix.SIGPWR
)

// Handover is a command that init has found, for the container to execute.
type Handover struct {
	Programs  []spawn.Program
	Env       []string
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
	wire.List(c, &h.Programs, func(c *wire.Codec, p *spawn.Program) {
		wire.String(c, &p.Path)
		wire.List(c, &p.Args, wire.String)
	})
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

// handOver makes process the shim's. The returned file is to be closed once that is forked.
func (s *sandbox) handOver(command *Command, process *spawn.Command) (*os.File, error) {
	data, err := wire.Encode(&Handover{
		Programs: process.Programs, Env: process.Env, Dir: command.Dir, Terminals: command.Terminals, Umask: command.Umask,
		Ignored: command.Ignored, UID: unix.Getuid(), GID: unix.Getgid(), Filter: s.Filter, Filters: command.Filters,
		Descriptors: command.Descriptors,
	})
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate(ShimName, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), ShimName)
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	for i := range process.Extra {
		process.Extra[i].Number = FirstExtraFD + i
	}
	*process = spawn.Command{
		Programs: []spawn.Program{{Path: "/proc/self/exe", Args: []string{ShimName}}},
		Files:    append(slices.Clone(process.Files), fd), KeepsNotes: true, Extra: process.Extra,
		Terminal: process.Terminal && s.Runtime == OwnKernel, TerminalFD: process.TerminalFD,
		Cgroups: process.Cgroups, Limits: process.Limits, Keeper: process.Keeper, Namespaces: s.room,
	}
	command.shimmed = true
	return file, nil
}

// throughShim adapts the function that signals all of a command's processes.
func (m *Command) throughShim(shim int, all func(syscall.Signal)) func(syscall.Signal) {
	return func(signal syscall.Signal) {
		if !m.shimmed || signal != unix.SIGTERM || unix.Kill(shim, TerminateAll) != nil {
			all(signal)
		}
	}
}

// errRuntime follows what the shim or the runtime has said on the command's standard error.
var errRuntime = errors.New("the OCI runtime did not start the command")

// NoteFailure is how the shim says that the command could not be executed, or with no errno that it never came to that.
func NoteFailure(errno syscall.Errno) {
	note := spawn.Note{Kind: spawn.Failed, Step: spawn.StepExec, Errno: errno}
	note.Send(NotesFD)
}

// NoteStop is how the shim says that the command has stopped. If it stopped
// itself too, it would never learn that another process has continued the command.
func NoteStop() {
	note := spawn.Note{Kind: spawn.Stopped}
	note.Send(NotesFD)
}

// confineForRuntime is confine for the init of a runtime.
func (s *sandbox) confineForRuntime() (err error) {
	if s.room, err = openRoom(); err != nil {
		return &stepError{StepNamespace, fmt.Errorf("make the runtime's namespaces: %w", err)}
	}
	// Landlock would forbid the runtime its mounts, so it is loaded in the container.
	spec := s.Spec
	spec.Landlock = landlock.Ruleset{}
	return confine(&spec, nil)
}
