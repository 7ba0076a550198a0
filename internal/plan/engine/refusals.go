package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// minRuntimeProcesses is about twice what an OCI runtime and its shim need to start a command.
const minRuntimeProcesses = 32

// CheckLimits refuses a limit under which the engine could not start a command.
func (e Engine) CheckLimits(limits profiles.Limits) error {
	if n := limits.Processes; e.family == container && n > 0 && n < minRuntimeProcesses {
		return fault.New(fmt.Sprintf("a limit of %d processes leaves %s no room for its own threads", n, e.Name),
			fmt.Sprintf("--processes %d, or --engine namespaces", minRuntimeProcesses))
	}
	return nil
}

// CheckDescriptors refuses descriptors besides the three streams, if the engine cannot pass them on.
func (e Engine) CheckDescriptors(numbers []int) error {
	if e.OwnKernel && len(numbers) > 0 {
		return fault.New(fmt.Sprintf("the %s engine cannot pass descriptor %d into its own kernel", e.Name, numbers[0]),
			"use a file or standard input, write <(…) inside bash -c '…', or use --engine namespaces")
	}
	return nil
}

// CheckStaging refuses an engine with no mounts, and so with no overlay.
func (e Engine) CheckStaging() error {
	switch {
	case !e.Confined:
		return fault.New("the host engine cannot stage changes", "use another profile or engine")
	case e.InPlace():
		return fault.New("the landlock engine cannot stage changes",
			"use --undoable where there is a broker, or --engine namespaces on a host that allows user namespaces")
	}
	return nil
}

// ExplainFallback says why auto found no engine. cause is the failure of its first choice, and err that of its second.
// Either can be mended, so it joins two errors that each have a fix.
func ExplainFallback(profile *profiles.Profile, cause, err error) error {
	broken, ok := errors.AsType[Broken](err)
	if !ok {
		return errors.Join(cause, fault.WithFix(fmt.Errorf("nor will the landlock engine do: %w", err), fault.Fix(err)))
	}
	err, fix := fmt.Errorf("the landlock engine needs none, but %w", broken), broken.Fix().String()
	switch {
	case slices.ContainsFunc(broken, func(p profiles.Promise) bool { return !profiles.ContainerWaives(p) }):
	case profile.IsDefault():
		fix = "-p " + profiles.Container + ", or with any profile " + fix
	default:
		err = fmt.Errorf("%w, which the profile %s waives", err, profiles.Container)
	}
	return errors.Join(cause, fault.WithFix(err, fix))
}
