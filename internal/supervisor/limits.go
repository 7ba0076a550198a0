package supervisor

import (
	"fmt"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// leastInRuntime is about twice what an OCI runtime and its shim need to start a command.
const leastInRuntime = 32

// openLimits applies a profile's limits to the commands that init will start.
func openLimits(profile *profiles.Profile, init int) (*limits.Group, error) {
	sandbox := limits.Sandbox{Init: init, Namespaces: true}
	switch promise.For(profile) {
	case promise.Namespaces:
	case promise.Container:
		if n := profile.Limits.Processes; n > 0 && n < leastInRuntime {
			return nil, fault.New(fmt.Sprintf("a limit of %d processes leaves %s no room for its own threads", n, profile.Engine), fmt.Sprintf("--processes %d, or --engine namespaces", leastInRuntime))
		}
	case promise.Kernel:
		sandbox.OwnKernel = true
	case promise.Host:
		sandbox.Namespaces, sandbox.Unconfined = false, true
	case promise.Landlock:
		// Landlock does not stop clone3 from starting a child in another cgroup; the default filter does.
		sandbox.Namespaces, sandbox.Unconfined = false, profile.Seccomp != profiles.SeccompDefault
	}
	return limits.Open(profile.Limits, profile.Waives(profiles.PromiseLimits), sandbox)
}

// accountLimits adds a command's reading to its denials and to its usage.
func accountLimits(reading limits.Reading, journal *report.Journal, usage *report.Usage) {
	for _, hit := range reading.Hits {
		journal.Add(report.Limit, hit.Limit, hit.Count, hit.Rule, hit.Fix)
	}
	if reading.CPU > 0 {
		usage.CPUMs = reading.CPU.Milliseconds()
	}
	if reading.PeakMemory > 0 {
		usage.PeakMemoryBytes = reading.PeakMemory
	}
}
