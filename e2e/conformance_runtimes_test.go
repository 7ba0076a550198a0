//go:build e2e

package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/plan/engine"
)

func (w *world) configureRuntime(name, program string) {
	w.write("~/.config/cordon/settings.json", `{"runtimes": {"`+name+`": "`+w.path(program)+`"}}`)
}

func TestRuntimeOfTheUsers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	runc, err := exec.LookPath("/usr/sbin/runc")
	w.must(err)
	// It shows what any runtime is told, and what it can see.
	w.writeProgram("~/tools/spy", `#!/bin/sh
{ echo "$@"; env; cat /run/bundle/config.json; cat `+w.home+`/.gitconfig; } >&2
exec `+runc+` "$@"`)
	w.configureRuntime("spy", "~/tools/spy")
	o := w.inside(`echo "$CHOSEN"; ls -A /dev/.runtime /run`, "--engine", "spy", "--env", "CHOSEN=chosen-value").
		exits(0).says("ociVersion").says("--detach")
	o.prints("chosen-value\n/dev/.runtime:\ncordon-guest\n\n/run:\n")
	o.check(!strings.Contains(o.stderr, "chosen-value") && !strings.Contains(o.stderr, "ls -A") &&
		!strings.Contains(o.stderr, "[user]"), "nothing of the command or the home")

	w.inside("echo ran", "--engine", "spy", "--write", "~/tools").refuses("where a sandbox can write").prints("")
	w.host("ln -s ../tools/spy link")
	w.configureRuntime("spy", "link")
	w.inside("echo ran", "--engine", "spy", "-p", "read-only").refuses("where a sandbox can write").prints("")
	w.configureRuntime("spy", "~/tools/missing")
	w.inside("echo ran", "--engine", "spy").refuses("not a program").prints("")

	// A runtime that starts nothing must not read as a command that ran.
	for _, script := range []string{"echo broken >&2; exit 1", "echo broken >&2"} {
		w.writeProgram("~/tools/spy", "#!/bin/sh\n"+script+"\n")
		w.configureRuntime("spy", "~/tools/spy")
		w.inside("echo ran", "--engine", "spy").refuses("did not start the command").says("broken").prints("")
	}
	w.writeProgram("~/tools/spy", "#!/bin/sh\nexec sleep 999\n")
	w.inside("echo ran", "--engine", "spy", "--timeout", "100ms").exits(124).prints("")
}

func TestRuntimeIsNotTakenFromPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.writeProgram("runc", "#!/bin/sh\necho planted\n")
	w.host("PATH=$PWD:$PATH; runc; cordon --engine runc -- echo ran").succeeds().prints("planted\nran\n")
}

func TestRuntimeUnderACoveredProc(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	const cover = "mount --bind /dev/null /proc/uptime"
	fix := w.afterMounting(cover, "cordon --engine runc --waive private-proc -- echo ran").
		refuses("partly covered").prints("").printedFix()
	w.afterMounting(cover, "cordon --engine runc "+fix+" -- echo ran").succeeds().prints("ran\n")
}

func TestToolDoctorTriesEachEngine(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	o := w.cordon("doctor", "--json").exits(0)
	var report struct {
		Engines []struct {
			Name, Status, Detail string
			Promises             []struct{ Name, Kept string }
		}
	}
	w.must(json.Unmarshal([]byte(o.stdout), &report))
	o.check(len(report.Engines) == len(engine.BuiltIn), "every engine")
	for i, e := range report.Engines {
		for j, row := range engine.Table {
			o.check(e.Promises[j].Name == string(row.Promise) &&
				e.Promises[j].Kept == row.Under(builtInEngine(engine.BuiltIn[i])).String(), "the table")
		}
		o.check(e.Status == "ok" || !slices.Contains([]string{"namespaces", "runc", "runsc"}, e.Name), e.Name+" to work")
		o.check(strings.Contains(e.Detail, "held, with --waive private-tmp,private-proc,kill-tree") == (e.Name == "landlock"),
			"the landlock engine's waivers")
		o.check(strings.HasPrefix(e.Detail, "untested") == (e.Name == "krun"), "krun marked as untested")
	}
	w.cordon("doctor").exits(0).shows("\npromise ").shows("runsc, krun").shows("with the broker")
}
