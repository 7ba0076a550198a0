package pid1

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/spawn"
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
	Filters   []seccomp.Program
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
	wire.List(c, &h.Filters, wire.Bytes)
}

// handOver makes process the shim's. The returned file is to be closed once that is forked.
func (s *sandbox) handOver(command *Command, process *spawn.Command) (*os.File, error) {
	filters := slices.DeleteFunc(append([]seccomp.Program{s.Filter}, command.Filters...), func(p seccomp.Program) bool { return len(p) == 0 })
	data, err := wire.Encode(&Handover{process.Programs, process.Env, command.Dir, command.Terminals, command.Umask, command.Ignored, filters})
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
	*process = spawn.Command{
		Programs: []spawn.Program{{Path: "/proc/self/exe", Args: []string{ShimName}}},
		Files:    append(slices.Clone(process.Files), fd), KeepsNotes: true,
		Terminal: process.Terminal && s.Runtime == OwnKernel, TerminalFD: process.TerminalFD,
		Cgroups: process.Cgroups, Limits: process.Limits, Keeper: process.Keeper,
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

// standBack is confine for the init of a runtime. The shim needs its capabilities, and
// gets them as ambient ones. With none in effect, the file tools open only what a command could.
func standBack(spec *Spec) error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	err := unix.Capget(&header, &sets[0])
	sets[0].Effective, sets[1].Effective = 0, 0
	if err := errors.Join(err, unix.Capset(&header, &sets[0]), leaveKeyring(len(spec.Filter) > 0),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
	); err != nil {
		return fmt.Errorf("make way for the runtime: %w", err)
	}
	return nil
}

// Settle is for the thread that becomes the command in a container: it gives up every capability, and enters dir.
func Settle(dir string) error {
	if err := errors.Join(dropCapabilities(false), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// Init has been there without following a link, and gVisor has no openat2.
	if err := unix.Chdir(dir); err != nil {
		return fmt.Errorf("enter %s: %w", dir, err)
	}
	return nil
}
