//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestJobLogsAndWait(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		id := s.detach("cat; echo up; echo err >&2; until [ -e go ]; do sleep 0.02; done; echo last; exit 5")
		follower, waiter := w.start(w.command("cordon", "job", "logs", "-f", id)), w.start(w.command(
			"cordon", "job", "wait", "--json", id))
		follower.await("err")
		var list struct{ Jobs []listedJob }
		o := w.cordon("job", "list", "--json", "--session", "s").succeeds()
		w.must(json.Unmarshal([]byte(o.stdout), &list))
		o.check(len(list.Jobs) == 1 && list.Jobs[0].ID == id && list.Jobs[0].Running &&
			strings.Contains(list.Jobs[0].Command, "echo last"), "the job")
		w.write("go", "")
		follower.wait().succeeds().prints("up\nerr\nlast\n")
		waiter.wait().exits(5).shows(`"exitCode":5`)
		w.cordon("job", "wait", id).exits(5)
		w.cordon("job", "stop", id).succeeds()
		w.cordon("job", "list").shows("exited 5")
		for _, verb := range []string{"logs", "wait", "stop"} {
			w.cordon("job", verb, "s.none").refuses("there is no job")
			w.cordon("job", verb, "none").refuses("there is no job")
		}
		w.cordon("run", "--session", "s", "--detach", "no-such-program").exits(127).prints("")
	})
}

func TestJobLogsAreBounded(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		id := s.detach("echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo up")
		o := w.cordon("job", "logs", id).succeeds()
		head, rest, _ := strings.Cut(o.stdout, "\n")
		if head != "[cordon: 48951433 bytes left out]" || len(rest) != 1<<20 || !strings.HasSuffix(rest, "xup\n") {
			w.t.Fatalf("%.80q and %d bytes", head, len(rest))
		}
	})
}

// A command in a session cannot outlive its timeout or its caller by detaching, or by killing the subreaper above it.
// See TestSessionOutlivesBadCallers too.
func TestJobStopAndTimeoutEndTheWholeTree(t *testing.T) {
	for _, engine := range [][]string{nil, {"--yolo"}} {
		t.Run(strings.Join(engine, ""), func(t *testing.T) {
			asEach(t, func(w *world) {
				s := w.namedSession("s")
				tails := func() (n int) {
					for pid := range w.runProcesses() {
						if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "tail\n" {
							n++
						}
					}
					return n
				}
				const tree = `trap '' TERM HUP; t='tail -f /dev/null'; setsid $t & (setsid sh -c "$t &" &); $t & echo up; `
				bystander := s.detach("echo up; exec tail -f /dev/null", engine...)
				// The first process of one has ended, and that of the other has not.
				ids := []string{s.detach(tree), s.detach(tree + "wait")}
				w.eventually(func() bool { return tails() == 7 }, func() string { return "not all have started" })
				timed := s.begin(tree+"wait", "--timeout", "300ms")
				timedJob := strings.TrimSpace(s.run(tree, "--detach", "--timeout", "300ms").stdout)
				stoppers := []*process{
					w.start(w.command("cordon", "job", "stop", ids[0])),
					w.start(w.command("cordon", "job", "stop", ids[1])),
				}
				stoppers[0].wait().succeeds()
				stoppers[1].wait().succeeds()
				timed.wait().exits(124)
				w.cordon("job", "wait", timedJob).exits(124).says("timed out")
				if n := tails(); n != 1 {
					w.t.Fatalf("%d are left, not the bystander alone", n)
				}
				w.cordon("job", "stop", bystander).succeeds()
				w.cordon("job", "wait", bystander).exits(143)
				s.detach(tree)
				w.cordon("session", "stop", "s").succeeds()
				if n := tails(); n != 0 {
					w.t.Fatalf("%d outlived the session", n)
				}
			})
		})
	}
}

func TestJobOfWhatACommandLeaves(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		r, o := w.reported("(until [ -e go ]; do sleep 0.02; done; echo later; sleep 999) & echo now", s.flags()...)
		o.succeeds().check(r.Stdout == "now\n", "what it wrote in time")
		id := s.info().Jobs[0].ID
		o.shows(`"job":"` + id + `"`)
		w.write("go", "")
		w.awaitLog(id, "later")
		w.cordon("job", "stop", id).succeeds()
		s.run(sleepers).prints("0\n")

		w.write("~/quiet.json", `{"commands": {"background": false}}`)
		quiet := w.namedSession("quiet")
		quiet.run("touch ran", "--detach", "-p", "../quiet.json").refuses("commands.background")
		quiet.run(detachedSleepers).exits(0).says("killed the daemon sleep")
		quiet.run("test ! -e ran && " + sleepers).prints("0\n")
		w.inside("touch ran", "--detach", "-p", "../quiet.json").refuses("commands.background")
		if list := w.listSessions(); len(list) != 2 {
			w.t.Fatalf("a refused job left a session: %v", list)
		}
	})
}

func TestJobWithNoSession(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		id := strings.TrimSpace(w.inside("echo x >made; echo done", "--detach", "--undoable").succeeds().stdout)
		w.cordon("job", "wait", id, "--json").succeeds().shows(`"exitCode":0`)
		w.cordon("job", "wait", "--", id, "--json").refuses("wrong number")
		w.cordon("job", "wait", "--json", id).succeeds().shows(`"changes":[{"path":"made","kind":"added"}]`)
		w.cordon("job", "logs", id).prints("done\n")
		w.host("cat made; cordon undo >/dev/null; ls").prints("x\n")
	})
}
