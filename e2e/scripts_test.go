//go:build e2e

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs the command line's specification, as far as it launches
// sandboxes; the rest is in cmd/cordon. "exits N PROGRAM…" requires that
// status. A script's folder is the home, and it starts in the workspace ws.
func TestScripts(t *testing.T) {
	asEach(t, func(w *world) {
		id := strconv.Itoa(w.uid)
		testscript.Run(w.t, testscript.Params{
			Dir: "testdata", WorkdirRoot: w.dir,
			Setup: func(env *testscript.Env) error {
				env.Vars = append(env.Vars, w.env...)
				env.Setenv("HOME", env.WorkDir)
				env.Cd = env.WorkDir + "/ws"
				return errors.Join(os.MkdirAll(env.Cd, 0o755), exec.Command("chown", "-R", id+":"+id, env.WorkDir).Run())
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){
				"exits": func(ts *testscript.TestScript, _ bool, args []string) {
					code, err := 0, ts.Exec("setpriv",
						append([]string{"--reuid", id, "--regid", id, "--clear-groups"}, args[1:]...)...)
					if exit, ok := errors.AsType[*exec.ExitError](err); ok {
						code, err = exit.ExitCode(), nil
					}
					ts.Check(err)
					if strconv.Itoa(code) != args[0] {
						ts.Fatalf("exit %d", code)
					}
				},
			},
		})
	})
}

func TestBadProfileStopsTheRun(t *testing.T) {
	asEach(t, func(w *world) {
		for cause, text := range map[string]string{
			"bad.json:1":      `{"filesystem": `,
			"1 MiB":           strings.Repeat(" ", 1<<20) + "{}",
			"nest":            strings.Repeat("[", 100_000),
			"cycle":           `{"extends": "./bad.json"}`,
			"NUL":             `{"filesystem": {"hide": ["a\u0000b"]}}`,
			`"filesystem"`:    `{"filesytem": {}}`,
			"no-such-folder":  `{"filesystem": {"write": ["../no-such-folder"]}}`,
			"no-such-profile": `{"extends": "no-such-profile"}`,
		} {
			w.write("bad.json", text)
			w.inside("echo ran", "-p", "bad.json").refuses(cause).prints("")
		}
		w.write("bad.json", "{}")
		w.inside("echo ran", "-p", "bad.json").succeeds().prints("ran\n")
	})
}
