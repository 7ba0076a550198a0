package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/profiles"
)

// GuardKeys is for a process that holds keys which are to stay outside, where the command may see it in /proc.
// Landlock closes its memory, variables and descriptors, but not its arguments. loaded are the values that it has so far.
func GuardKeys(profile *profiles.Profile, loaded []scrub.Secret) error {
	hasLogins := profile.Agent != nil && len(profile.Agent.Logins) > 0
	if !profile.Waives(profiles.PromisePrivateProc) || !hasLogins && !slices.ContainsFunc(profile.Secrets, profiles.Secret.Bound) {
		return nil
	}
	line := strings.Join(os.Args, "\x00")
	for _, secret := range loaded {
		if profile.Secret(secret.Name).Bound() && scrub.New([]scrub.Secret{secret}).String(line) != line {
			return fault.New("cordon's arguments hold the value of the secret "+secret.Name+
				", and with private-proc waived the command can read them",
				"export the variable and name it alone, as in --env NAME; or let a shell inside expand $"+secret.Name)
		}
	}
	// Below Landlock ABI 6 the command can send a signal, and a core file could land in the workspace.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("become non-dumpable: %w", err)
	}
	return nil
}
