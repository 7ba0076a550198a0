package pid1

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/wire"
)

// handOver makes process the shim's. The returned file is to be closed once that is forked.
func (s *sandbox) handOver(command *protocol.Command, process *spawn.Command) (*os.File, error) {
	data, err := wire.Encode(&protocol.Handover{
		Program: process.Program, Dir: command.Dir, Terminals: command.Terminals, Umask: command.Umask,
		Ignored: command.Ignored, UID: unix.Getuid(), GID: unix.Getgid(), Filter: s.Filter, Filters: command.Filters,
		Descriptors: command.Descriptors,
	})
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate(protocol.ShimName, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), protocol.ShimName)
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	for i := range process.Extra {
		process.Extra[i].Number = protocol.FirstExtraFD + i
	}
	*process = spawn.Command{
		Program: spawn.Program{Paths: []string{"/proc/self/exe"}, Args: []string{protocol.ShimName}},
		Files:   append(slices.Clone(process.Files), fd), KeepsNotes: true, Extra: process.Extra,
		Cgroups: process.Cgroups, Limits: process.Limits, Subreaper: process.Subreaper, Namespaces: s.runtimeNamespaces,
	}
	if s.Runtime == protocol.OwnKernel {
		process.Terminals = command.Terminals
	}
	return file, nil
}

// throughShim adapts the function that signals all of a command's processes.
func (s *sandbox) throughShim(shim int, all func(syscall.Signal)) func(syscall.Signal) {
	return func(signal syscall.Signal) {
		if s.Runtime == protocol.NoRuntime || signal != unix.SIGTERM || unix.Kill(shim, protocol.TerminateAll) != nil {
			all(signal)
		}
	}
}

// errRuntime follows what the shim or the runtime has said on the command's standard error.
var errRuntime = errors.New("the OCI runtime did not start the command")

// confineForRuntime is confine for the init of a runtime.
func (s *sandbox) confineForRuntime() (err error) {
	if s.runtimeNamespaces, err = openRuntimeNamespaces(); err != nil {
		return &stepError{protocol.StepNamespace, fmt.Errorf("make the runtime's namespaces: %w", err)}
	}
	// Landlock would forbid the runtime its mounts, so it is loaded in the container.
	spec := s.Spec
	spec.Landlock = landlock.Ruleset{}
	return confine(&spec, nil)
}
