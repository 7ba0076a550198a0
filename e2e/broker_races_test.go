//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// describeRaced prints all that a race could change of a folder's two names.
const describeRaced = `cd "$1"; stat -c '%i %a %s %Y %h' "$2"; cat "$2"; getfattr -d "$2"; ls -d "$3" 2>&1 || true`

// harmlessInTemp is a folder in which the command makes its own calls, and that no other test has.
const harmlessInTemp = "${TMPDIR:-/tmp}/harmless$$"

// raceInside has the probe race calls at two names of a folder, after the host has replaced the file, which lifts its mount.
// It reports whether they changed.
func (w *world) raceInside(how, harmless, dir, taken, free string, flags ...string) (changed bool) {
	w.t.Helper()
	w.host(`rm -rf go harmless way other`)
	w.write(dir+"/"+taken, "mine\n")
	script := fmt.Sprintf(`mkdir %[2]s; touch %[2]s/%[4]s; echo ready; until [ -e go ]; do sleep 0.01; done
		probe race 40 %[1]s %[2]s %[3]s %[4]s %[5]s`, how, harmless, w.path(dir), taken, free)
	run := w.start(w.sandbox(script, flags...))
	run.await("ready")
	w.host(fmt.Sprintf(`cd %s; echo mine again >new; mv new %s`, w.path(dir), taken))
	describe := func() string { return w.exec("sh", "-c", describeRaced, "sh", w.path(dir), taken, free).stdout }
	before := describe()
	w.write("go", "")
	result := run.wait().exits(0)
	result.check(!strings.HasSuffix(result.stdout, "\n0\n"), "calls that succeed on the harmless folder")
	changed = describe() != before
	w.host(fmt.Sprintf(`cd %s; rm -rf %s %s`, w.path(dir), taken, free))
	return changed
}

// The broker makes each call from its own copy of the arguments, so a path, link or descriptor that another thread
// swaps gains nothing.
func TestRacedCallsNeverReachAProtectedName(t *testing.T) {
	for _, how := range []string{"path", "link", "folder", "descriptor"} {
		t.Run(how, func(t *testing.T) {
			asEach(t, func(w *world) {
				w.host(`git init -q`)
				// In /tmp a call continues, and in the workspace the broker makes it.
				for _, harmless := range []string{harmlessInTemp, w.path("harmless")} {
					if w.raceInside(how, harmless, ".", ".envrc", ".mcp.json") {
						w.t.Errorf("a protected name was changed, by way of %s", harmless)
					}
				}
				if !w.raceInside(how, harmlessInTemp, ".", "notes", "more-notes") {
					w.t.Error("the race never reached the names that are not protected")
				}
			})
		})
	}
}

// Landlock rules hold for all below them, so /tmp's must not reach a workspace there.
func TestAWorkspaceInATemporaryFolderIsBrokeredToo(t *testing.T) {
	asEach(t, func(w *world) {
		for _, temp := range []string{"/tmp", "/dev/shm"} {
			dir := strings.TrimSpace(w.host(`mktemp -d -p ` + temp).stdout)
			w.t.Cleanup(func() { w.host(`rm -rf ` + dir) })
			w.ws = dir + "/above/ws"
			w.mkdir(w.ws)
			w.host(`git init -q`)
			if w.raceInside("path", "/var/tmp/harmless", ".", ".envrc", ".mcp.json") {
				w.t.Errorf("a protected name was changed below %s", temp)
			}
			w.inside(`echo x >` + temp + `/own; chmod 4755 ` + temp + `/own; mv ` + temp + `/own /tmp/moved; stat -c %a /tmp/moved
				echo x >/dev/zero; script -qc true /dev/null; echo y >file`).succeeds().prints("4755\n")
			// Under another path, the rules would not be found.
			w.inside(`mv ` + dir + `/above ` + dir + `/other`).fails()
			w.inside(`mkdir ` + dir + `/own; mv ` + dir + `/own ` + dir + `/other`).succeeds()
			w.ws = w.home
		}
	})
}
