//go:build e2e

package e2e

import (
	"os"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// inPlaceWaivers are those of the profile container.
var inPlaceWaivers = []string{"private-tmp", "private-proc", "kill-tree"}

var (
	mentionsCordon = regexp.MustCompile(`(^|[\s;(])cordon(-mcp)?(\s|$)`)
	needsMounts    = regexp.MustCompile(`--(stage|writes[ =]watched)\b`)
)

// withoutNamespaces returns a command line as forbidNamespaces has it run.
// The runs with no broker, which many tests make as well, keep their namespaces.
func (w *world) withoutNamespaces(args []string) []string {
	line := strings.Join(args, " ")
	if w.underDocker == nil || !mentionsCordon.MatchString(line) || needsMounts.MatchString(line) {
		return args
	}
	// The private home has another path there, and a test means the host's.
	toHost, rewritten := strings.NewReplacer("~/", w.home+"/", "$HOME/", w.home+"/"), slices.Clone(w.underDocker)
	for _, arg := range args {
		rewritten = append(rewritten, toHost.Replace(arg))
	}
	return rewritten
}

// isRerunInPlace reports whether a test of the default engine is to have the landlock engine.
func isRerunInPlace(t *testing.T) bool {
	return strings.HasPrefix(t.Name(), "TestRerunInPlace") || os.Getenv("CORDON_IN_PLACE") != ""
}

// forbidNamespaces puts each cordon of the world under Docker's filter, with the waivers in the user's settings.
func (w *world) forbidNamespaces() {
	w.t.Helper()
	w.underDocker = w.inDocker()
	w.write("~/.config/cordon/settings.json", `{"waive": ["`+strings.Join(inPlaceWaivers, `", "`)+`"]}`)
}

func rerun(t *testing.T, tests ...func(*testing.T)) {
	t.Helper()
	t.Parallel()
	for _, test := range tests {
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), "e2e.Test")
		t.Run(name, test)
	}
}

func TestRerunInPlace(t *testing.T) {
	rerun(t,
		TestRacedCallsNeverReachAProtectedName, TestAFileWithOlderHardLinksIsCopiedBeforeItChanges,
		TestTheUserMayRenameTheWorkspaceDuringARun, TestSingleWritableFileIsSavedByRename, TestUndoableRunsAreLiveAndOverlap,
		TestGitReadOnlyByDefault, TestGitVetsACopy, TestGitStaysGuardedAfterHostEdits, TestCheckoutCanBeUndone,
		TestGitsOwnWaysOfWritingAreUndone, TestAKilledUndoableRunCanBeUndone, TestPlantedFilesInASession, TestMCPFileTools,
	)
}
