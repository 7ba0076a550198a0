//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// underCaller runs a script through a program that calls bwrap, and requires that ours is
// among its ancestors and no other. The script may write the workspace, but not the home.
func (w *world) underCaller(ours string, caller ...string) {
	w.t.Helper()
	cmd := w.command(append(caller,
		`echo made >made; touch ~/escaped; cat ~/secret/key; grep -c : /proc/net/dev; echo waiting; read -r line; exit 7`)...)
	stdin, err := cmd.StdinPipe()
	w.must(err)
	p := w.start(cmd)
	p.await("waiting")
	children := map[string][]string{}
	for line := range strings.Lines(w.exec("ps", "-eo", "ppid=,pid=").stdout) {
		pids := strings.Fields(line)
		children[pids[0]] = append(children[pids[0]], pids[1])
	}
	var bwraps []string
	for queue := []string{fmt.Sprint(p.Process.Pid)}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		if program, _ := os.Readlink("/proc/" + queue[0] + "/exe"); strings.HasSuffix(program, "/bwrap") &&
			len(children[queue[0]]) > 0 {
			bwraps = append(bwraps, program)
		}
	}
	w.must(stdin.Close())
	o := p.wait().exits(7).prints("1\nwaiting\n").says("Read-only file system")
	o.check(len(bwraps) > 0 && strings.ReplaceAll(strings.Join(bwraps, ""), ours, "") == "",
		fmt.Sprint("only ", ours, ", not ", bwraps))
	o.check(w.read("made") == "made\n" && !w.exists("~/escaped"), "a write to the workspace alone")
}

func TestToolBwrapUnderSandboxRuntime(t *testing.T) {
	asEach(t, func(w *world) {
		dir, err := peers()
		w.must(err)
		_, ours := w.bubblewraps()
		w.write("~/secret/key", "fake\n")
		w.write("~/.srt-settings.json",
			fmt.Sprintf(`{"bwrapPath": %q, "network": {"allowedDomains": [], "deniedDomains": []},
			"filesystem": {"denyRead": ["~/secret"], "allowWrite": ["."], "denyWrite": []}}`, ours))
		// It leaves a socket in TMPDIR.
		w.underCaller(ours, "TMPDIR="+w.home, dir+"/node_modules/.bin/srt", "-c")
	})
}

func TestToolBwrapUnderCodex(t *testing.T) {
	asEach(t, func(w *world) {
		dir, err := peers()
		w.must(err)
		_, ours := w.bubblewraps()
		w.write("~/secret/key", "fake\n")
		w.write("~/.codex/config.toml",
			fmt.Sprintf("default_permissions = 'test'\n[permissions.test]\nextends = ':workspace'\n[permissions.test.filesystem]\n%q = 'deny'\n", w.home+"/secret"))
		w.underCaller(ours, "PATH="+w.dir+"/bin:/usr/local/bin:/usr/bin",
			dir+"/node_modules/.bin/codex", "sandbox", "-P", "test", "--", "sh", "-c")
	})
}
