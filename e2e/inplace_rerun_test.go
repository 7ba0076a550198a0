//go:build e2e

package e2e

import (
	"os"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// inPlaceWaivers are enough for the landlock engine. None is about writes.
var inPlaceWaivers = []string{"private-tmp", "private-proc", "host-sockets", "kill-tree"}

var (
	mentionsCordon = regexp.MustCompile(`(^|[\s;(])cordon(-mcp)?(\s|$)`)
	needsMounts    = regexp.MustCompile(`--(stage|writes watched)\b`)
)

// canRunInPlace leaves namespaces to the runs with no broker, which many tests make as well.
func canRunInPlace(args []string) bool {
	line := strings.Join(args, " ")
	return mentionsCordon.MatchString(line) && !needsMounts.MatchString(line)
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
		TestRacedCallsNeverReachAProtectedName, TestRacedCallsNeverLeaveTheRoots,
	)
}
