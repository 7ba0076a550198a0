package agent

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// checkOwnSandbox refuses arguments that turn on a sandbox of the agent's, in which each command would fail.
func (a *Agent) checkOwnSandbox(args []string) error {
	if a.Profile.Seccomp != profiles.SeccompDefault {
		return nil
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	for _, option := range a.SandboxArgs {
		if hasOption(args, option) {
			return fault.New(a.Name+"'s own sandbox, which "+option+" turns on, cannot start inside cordon's",
				"leave it out, since cordon confines it; for no writes, cordon agent -p read-only --net allow "+a.Name+
					"; to keep both, cordon agent --seccomp nested "+a.Name)
		}
	}
	return nil
}

// hasOption looks for FLAG, or for FLAG VALUE in any of the usual spellings.
func hasOption(args []string, option string) bool {
	flag, value, hasValue := strings.Cut(option, " ")
	for i, arg := range args {
		if arg == flag && (!hasValue || i+1 < len(args) && args[i+1] == value) ||
			hasValue && (arg == flag+"="+value || arg == flag+value) {
			return true
		}
	}
	return false
}
