//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// testSession is a named session of a world's.
type testSession struct {
	*world
	name string
}

type listedJob struct {
	ID, Command string
	Running     bool
	ExitCode    int
}

type listedSession struct {
	Name, Workspace, Staging string
	Crashed                  bool
	Pid, Commands            int
	Policy                   []string
	Jobs                     []listedJob
}

// namedSession names a session. All of the world's are stopped when the test ends.
func (w *world) namedSession(name string) testSession {
	w.t.Cleanup(func() {
		for _, s := range w.listSessions() {
			w.cordon("session", "stop", s.Name)
		}
	})
	return testSession{w, name}
}

func (w *world) listSessions() []listedSession {
	w.t.Helper()
	var list struct{ Sessions []listedSession }
	w.must(json.Unmarshal([]byte(w.cordon("session", "list", "--json").exits(0).stdout), &list))
	return list.Sessions
}

func (s testSession) flags(more ...string) []string {
	return append([]string{"--session", s.name}, more...)
}

func (s testSession) run(script string, flags ...string) outcome {
	s.t.Helper()
	return s.inside(script, s.flags(flags...)...)
}

func (s testSession) begin(script string, flags ...string) *process {
	s.t.Helper()
	return s.start(s.sandbox(script, s.flags(flags...)...))
}

// detach starts a job, and returns its ID once it has printed "up".
func (s testSession) detach(script string, flags ...string) string {
	s.t.Helper()
	id := strings.TrimSpace(s.run(script, append(flags, "--detach")...).succeeds().stdout)
	s.awaitLog(id, "up")
	return id
}

func (w *world) awaitLog(id, text string) {
	w.t.Helper()
	var o outcome
	w.eventually(func() bool {
		o = w.cordon("job", "logs", id).exits(0)
		return strings.Contains(o.stdout, text)
	}, func() string { return fmt.Sprintf("no %q in the log:\n%s", text, o.stdout) })
}

func (s testSession) info() listedSession {
	s.t.Helper()
	list := s.listSessions()
	i := slices.IndexFunc(list, func(l listedSession) bool { return l.Name == s.name })
	if i < 0 {
		s.t.Fatalf("no session %s in %v", s.name, list)
	}
	return list[i]
}

// sleepers counts the session's sleep processes.
const sleepers = `cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep; true`

// detachedSleepers starts three sleepers that leave their group, their session and their parent, and ignore SIGTERM.
const detachedSleepers = `trap '' TERM HUP; setsid sleep 999 & (setsid sh -c 'sleep 999 &' &); sleep 999 &
	until [ "$(` + sleepers + `)" -ge 3 ]; do :; done; echo up; `

// pids returns the session's supervisor, and its descendants from init on, but for the witness.
func (s testSession) pids() []int {
	pids := []int{s.info().Pid}
	entries, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	for i := 0; i < len(pids); i++ {
		for _, entry := range entries {
			pid, _ := strconv.Atoi(filepath.Base(entry))
			if stat := statFields(pid); len(stat) > 1 && stat[1] == strconv.Itoa(pids[i]) && !isWitness(pid) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
