//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// goRuntimeSettings make a Go program collect at once or never, or change its threads and descriptors.
var goRuntimeSettings = []string{
	"GOMEMLIMIT=4MiB", "GOMEMLIMIT=1", "GOGC=0", "GOGC=off", "GOMAXPROCS=1", "GOMAXPROCS=64", "GOTRACEBACK=crash",
	"GODEBUG=containermaxprocs=1,updatemaxprocs=1", "GODEBUG=asyncpreemptoff=1,gcstoptheworld=2",
}

func TestGoRuntimeVariablesReachTheCommand(t *testing.T) {
	asEach(t, func(w *world) {
		for _, setting := range goRuntimeSettings {
			name, value, _ := strings.Cut(setting, "=")
			for _, launcher := range []string{"cordon-bwrap --ro-bind / / --unshare-all", "cordon --"} {
				w.host(fmt.Sprintf("%s %s printenv %s 2>&1", setting, launcher, name)).prints(value + "\n")
			}
		}
	})
}

func TestBwrapOutlastsAnEarlyCollection(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	const runs = 30
	inherited := w.host(`sh -c 'ls /proc/$$/fd; :'`).succeeds().stdout
	for _, setting := range []string{"GOMEMLIMIT=4MiB", "GOMEMLIMIT=1", "GOGC=0"} {
		// The command lasts long enough for the runtime's background work to start.
		w.host(fmt.Sprintf(`for i in $(seq %d); do
			%s cordon-bwrap --ro-bind / / --unshare-all --proc /proc sh -c 'sleep 0.02; ls /proc/$$/fd' 2>&1
		done`, runs, setting)).prints(strings.Repeat(inherited, runs))
	}
}

func TestCommandsMemoryLimitDoesNotBindCordon(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.host("mkdir many; cd many; seq 3000 | xargs touch")
	for _, setting := range []string{"GOMEMLIMIT=1", "GOGC=0"} {
		trace := w.host(setting + " GODEBUG=inittrace=1,gctrace=1 cordon --hide '**/*.pem' -- true").
			succeeds().says("init ").stderr
		// The runtime reports each package's start and each collection. Either variable would cause dozens in main.
		inMain := trace[strings.LastIndex(trace, "init "):]
		if count := strings.Count(inMain, " MB goal"); count > 10 {
			t.Errorf("%s: cordon collected %d times", setting, count)
		}
	}
}

func TestCommandsFIPSModeDoesNotBindCordon(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	const fips = "export GODEBUG=fips140=only; "
	w.host(fips + "echo fake-value-1 | cordon secret set KEY").succeeds()
	w.host(fips + `cordon --secret KEY -c 'echo $GODEBUG ${#KEY}'`).prints("fips140=only 12\n")
	w.host(fips + "cordon --stage -c 'head -c9 /dev/zero >binary' && cordon diff").succeeds().shows("GIT binary patch")
}
