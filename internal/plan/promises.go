package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/landlock"
	"github.com/cordon/cordon/profiles"
)

// checkPromises refuses a run that could not keep a promise which the user has not waived.
func checkPromises(profile *profiles.Profile, abi int) error {
	var cause, remedy string
	var broken []profiles.Promise
	if profile.Engine == profiles.EngineHost {
		cause, remedy, broken = "the host engine has no wall", "use another profile or engine", brokenByHostEngine(profile)
	} else {
		cause, remedy = fmt.Sprintf("this kernel offers Landlock ABI %d", abi), "use Linux 6.12 or later with landlock in its lsm= list"
		if abi < landlock.FilesABI {
			broken = append(broken, profiles.PromiseLandlock)
		}
		// Abstract sockets, such as X11's, belong to the network namespace.
		if abi < landlock.ScopeABI && profile.Network == profiles.NetworkHost {
			broken = append(broken, profiles.PromiseHostSockets)
		}
	}
	var names []string
	for _, promise := range broken {
		if !profile.Waives(promise) {
			names = append(names, string(promise))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fault.New(
		fmt.Sprintf("%s, so it cannot keep these promises: %s", cause, strings.Join(names, ", ")),
		fmt.Sprintf("%s, or run without them: --waive %s", remedy, strings.Join(names, ",")))
}

func brokenByHostEngine(profile *profiles.Profile) []profiles.Promise {
	broken := []profiles.Promise{
		profiles.PromiseFiles, profiles.PromiseCredentials, profiles.PromiseProtect, profiles.PromiseMetadata,
		profiles.PromisePrivateTmp, profiles.PromisePrivateProc, profiles.PromiseHostSockets, profiles.PromiseLandlock,
		profiles.PromiseKillTree,
	}
	needsWall := []profiles.PathKind{profiles.Read, profiles.Hide, profiles.HideUntracked, profiles.Protect, profiles.Mount}
	if profile.Git != profiles.GitWrite || profile.Unlisted != profiles.UnlistedRead ||
		slices.ContainsFunc(profile.Paths, func(r profiles.PathRule) bool { return slices.Contains(needsWall, r.Kind) }) {
		broken = append(broken, profiles.PromiseFileRules)
	}
	if profile.Network != profiles.NetworkHost {
		broken = append(broken, profiles.PromiseNetwork)
	}
	if profile.Seccomp != profiles.SeccompNone {
		broken = append(broken, profiles.PromiseSeccomp)
	}
	return broken
}
