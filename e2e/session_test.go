//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

const sessionsFolder = "~/.local/state/cordon/sessions"

func TestSessionSharesTempAndLocalhost(t *testing.T) {
	asEach(t, func(w *world) {
		s, other := w.namedSession("dev"), w.namedSession("other")
		s.run("echo kept >/tmp/f; echo shm >/dev/shm/f").succeeds()
		s.detach(`python3 -uc 'import http.server as h; s = h.HTTPServer(("127.0.0.1", 8000), h.SimpleHTTPRequestHandler); print("up"); s.serve_forever()'`)
		const call = "curl -sf -o /dev/null http://localhost:8000/"
		s.run("cat /tmp/f /dev/shm/f && " + call).succeeds().prints("kept\nshm\n")
		other.run("cat /tmp/f || " + call).fails()
		w.inside("cat /tmp/f || " + call).fails()

		// The restrictions are those of a single run.
		w.write("~/.ssh/id", "key")
		s.run("cat ~/.ssh/id || touch ~/x || unshare -U true").fails()
		s.run("grep -E '^(Cap...|NoNewPrivs|Seccomp):' /proc/self/status; ls /proc/self/fd").
			prints(w.inside("grep -E '^(Cap...|NoNewPrivs|Seccomp):' /proc/self/status; ls /proc/self/fd").
				succeeds().stdout)
		s.run("cat /proc/$PPID/environ || cat /proc/1/environ").fails()

		w.cordon("session", "list").shows("dev").shows("1 job ").shows(w.ws)
		w.cordon("session", "stop", "dev", "other").succeeds()
		w.awaitNoProcess()
		w.host("ls -A " + sessionsFolder + " ~/.local/state/cordon/runs | grep -v : | grep . || true").prints("")
		w.cordon("session", "stop", "dev").refuses("no such session")
		s.run("cat /tmp/f").fails()
	})
}

func TestSessionCommandsAreTheirOwn(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.mkdir("sub")
		w.host(`trap '' INT; FIRST=1 cordon run --session s --env GIVEN=1 --timeout 1h -c 'test $FIRST$GIVEN = 11'`)
		w.host(`cd sub; umask 027; echo in | SECOND=2 MY_TOKEN=x cordon run --session s -c 'pwd; umask; cat; echo $FIRST$GIVEN$SECOND$MY_TOKEN; grep SigIgn /proc/self/status'`).
			prints(w.ws + "/sub\n0027\nin\n2\nSigIgn:\t0000000000000000\n")
		w.host(`cordon run --session s -c 'echo a; echo b >/dev/stderr; echo c' >~/log 2>&1; cat ~/log`).prints("a\nb\nc\n")
		w.host(`ulimit -Sn 777; cordon run --session limited -c 'ulimit -Sn'`).prints("777\n")
		s.run("exit 7").exits(7)
		s.run("kill -USR1 $$").exits(128 + int(syscall.SIGUSR1))
		w.cordon("run", "--session", "s", "no-such-program").exits(127).says("not found")
		w.cordon("run", "--session", "s", "./sub").exits(126)

		// A signal, a timeout and a denial reach only the command that they are for.
		bystander := s.begin("echo up; until [ -e /tmp/go ]; do sleep 0.05; done", "--report", "r.json")
		bystander.await("up")
		p := s.begin("trap 'exit 9' TERM; echo up; tail -f /dev/null & wait")
		p.await("up")
		w.must(p.Process.Signal(syscall.SIGTERM))
		p.wait().exits(9)
		r, o := w.reported("tail -f /dev/null", s.flags("--timeout", "50ms")...)
		o.exits(124).check(r.KilledBy == "timeout", "killedBy")
		r, o = w.reported("touch ~/no; touch /tmp/go", s.flags()...)
		o.check(len(r.Denials) == 1 && r.Denials[0].Target == w.home+"/no" && r.Enforced.Network == "none",
			"its own denial")
		o = bystander.wait().succeeds()
		o.check(len(o.decodeResult(w.read("r.json")).Denials) == 0, "no denial of another's")
		s.run("cat ~/.ssh/id 2>/dev/null; unshare -U true", "--explain").says("denied syscall")
	})
}

func TestSessionOnATerminal(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.run("true").succeeds()
		c := w.atPrompt()
		c.enter("cordon run --session s -c 'tty; read -r line </dev/tty; echo got$line'").expect("/dev/pts/")
		c.enter("it").expect("gotit")
		c.status(0)
		c.enter("cordon run --session s -- probe print-signals").expect("ready")
		c.press(ctrlC).expect("interrupt")
		c.press("\x1a").expect("Stopped")
		s.run("echo others go on").succeeds()
		c.enter("fg").expect("probe print-signals")
		c.awaitMode(syscall.ICANON, false)
		w.must(syscall.Kill(-c.foreground(), syscall.SIGTERM))
		c.expect("terminated")
		c.status(0)
	})
}

func TestSessionRefusesAnotherPolicy(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.mkdir("~/lib")
		w.mkdir("~/elsewhere")
		s.run("true", "--write", "../lib", "--allow-host", "a.test").succeeds()
		s.run("touch ~/lib/a").succeeds()
		s.run("touch ~/lib/b", "--allow-host", "A.TEST", "--write", w.home+"/lib").succeeds()
		s.run("touch ran", "--write", "../lib", "--allow-host", "b.test").
			refuses("+ network.allow: b.test").says("- network.allow: a.test")
		s.run("touch ran", "-p", "read-only").refuses("- filesystem.write: " + w.ws)
		s.run("touch ran", "--yolo").refuses("+ engine: host")
		s.run("touch ran", "--stage").refuses("+ staging: stage")
		s.run("touch ran", "-w", "../elsewhere").refuses("+ workspace: " + w.home + "/elsewhere")
		w.exec("sh", "-c", "cd ~/elsewhere; cordon run --session s touch ran").refuses("- workspace: " + w.ws)
		w.host("cd ~/elsewhere; cordon run --session s -w ~/ws pwd").prints(w.ws + "\n")
		// A restriction that the user has added since must not be passed over.
		w.host("echo x | cordon cp - s:deploy && cordon cp s:deploy -").prints("x\n")
		w.write("~/.config/cordon/settings.json", `{"filesystem": {"protect": ["deploy"]}}`)
		s.run("touch ran").refuses("+ filesystem.protect").says("fix: change them back")
		w.cordon("cp", "s:deploy", "-").refuses("have changed")
		w.cordon("cp", "/etc/passwd", "s:ran").refuses("have changed")
		w.cordon("session", "allow", "s", "b.test").refuses("have changed")
		if w.exists("ran") || w.exists("~/elsewhere/ran") {
			w.t.Fatal("a refused command ran")
		}
	})
}

func TestSessionRacingFirstUsesStartOne(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		var racers []*process
		for range 12 {
			racers = append(racers, s.begin("echo >>/tmp/count"))
		}
		for _, p := range racers {
			p.wait().succeeds()
		}
		s.run("wc -l </tmp/count").prints("12\n")
		// All hear of a start that fails, and nothing is left of it.
		racers = nil
		for range 4 {
			racers = append(racers, w.namedSession("bad").begin("true", "--write", "/no/such"))
		}
		for _, p := range racers {
			p.wait().refuses("/no/such")
		}
		w.host("ls " + sessionsFolder).prints("s.lock\ns.sock\n")
	})
}

func TestSessionRestartsAfterACrash(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.run("touch /tmp/old", "-p", "read-only").succeeds()
		p := s.begin("echo up; sleep 999")
		p.await("up")
		w.must(syscall.Kill(s.info().Pid, syscall.SIGKILL))
		p.wait().refuses("ended meanwhile")
		w.awaitNoProcess()
		w.cordon("session", "list").shows("crashed")
		w.cordon("job", "logs", "s.abc").refuses("crashed")
		// The stale socket is replaced, and the policy is the old one.
		s.run("test ! -e /tmp/old && ! touch made").exits(0).says("had crashed, and was started again")
		s.run("echo new >/tmp/new").succeeds()

		// Init alone: the supervisor builds the sandbox again.
		first := s.pids()[1]
		w.must(syscall.Kill(first, syscall.SIGKILL))
		w.eventually(func() bool { return statFields(first)[0] == "Z" }, func() string { return "init lives" })
		s.run("cat /tmp/new").exits(0).prints("new\n").says("was built again")

		w.must(syscall.Kill(s.info().Pid, syscall.SIGKILL))
		w.awaitNoProcess()
		w.cordon("session", "stop", "s").succeeds()
		w.host("ls " + sessionsFolder).prints("")
		// Rubbish in its place is no obstacle.
		w.write(sessionsFolder+"/s.lock", "\xff\xffrubbish")
		w.mkdir(sessionsFolder + "/s.sock/folder")
		s.run("touch made").exits(0).says("had crashed")
	})
}

func TestSessionStopsWhenIdle(t *testing.T) {
	asEach(t, func(w *world) {
		s, brief := w.namedSession("s"), w.namedSession("brief")
		id := s.detach("echo up; sleep 999", "--idle", "1s")
		brief.run("sleep 999 >/dev/null 2>&1 &", "--idle", "1500ms").succeeds()
		w.eventually(func() bool {
			return !w.exists(sessionsFolder + "/brief.lock")
		}, func() string { return "it has not stopped" })
		// A job keeps the other alive for longer than its own time.
		w.cordon("job", "stop", id).succeeds()
		w.awaitNoProcess()
		w.host("ls " + sessionsFolder).prints("")
	})
}

func TestSessionNamesAreNoPaths(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{
			"", ".", "..", "../x", "/tmp/x", "a/b", "-a", ".a", "a b", "a\nb", "é", strings.Repeat("a", 65),
		} {
			w.inside("touch ran", "--session", name).refuses("is not a session's name")
			w.cordon("session", "stop", "--", name).refuses("is not a session's name")
			w.cordon("job", "logs", "--", name+".abc").refuses("there is no job")
		}
		// The longest name fits a socket's address, however deep the state folder is.
		w.env = append(w.env, "XDG_STATE_HOME="+w.home+"/"+strings.Repeat("d", 200))
		w.namedSession("A.b_" + strings.Repeat("-", 60)).run("test ! -e ran").succeeds()
	})
}

// A session admits only a caller that can open its lock file for writing, so reaching the socket is not enough.
func TestSessionIsOutOfReachOfSandboxesAndOtherUsers(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.run("true").succeeds()
		socket := w.path(sessionsFolder + "/s.sock")
		w.exec("probe", "reach-socket", socket).exits(0)
		s.run("probe reach-socket " + socket).fails()
		w.inside("probe reach-socket "+socket, "--write", "~").fails()
		newWorld(w.t, otherID).exec("probe", "reach-socket", socket).fails()
		// Reaching the socket is not enough, for a sandbox that no kernel keeps from it.
		greet := `import socket, os, sys
s = socket.socket(socket.AF_UNIX); s.connect("s.sock")
socket.send_fds(s, [b"\1\0\0\0\1"], [os.open("s.lock", getattr(os, sys.argv[1]))])
print(len(s.recv(1)))`
		w.write("~/greet.py", greet)
		for mode, welcomed := range map[string]string{"O_RDWR": "1\n", "O_RDONLY": "0\n", "O_PATH": "0\n"} {
			w.host("cd " + sessionsFolder + "; python3 ~/greet.py " + mode).prints(welcomed)
		}
	})
}

func TestSessionOutlivesBadCallers(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		dying := s.begin(detachedSleepers + "wait")
		dying.await("up")
		s.run(sleepers).prints("3\n")
		w.must(dying.Process.Kill())
		dying.wait()
		w.eventually(func() bool {
			return s.run(sleepers).stdout == "0\n"
		}, func() string { return "its processes live on" })

		// One that stops reading holds up nobody else, and its timeout still comes.
		stuck := s.begin("echo up; (while :; do kill -CONT $$; done) & while :; do kill -STOP $$; done", "--timeout", "2s")
		stuck.await("up")
		w.must(stuck.Process.Signal(syscall.SIGSTOP))
		w.eventually(func() bool {
			return s.run("pgrep -cf 'while [:]'; true").stdout == "0\n"
		}, func() string { return "no timeout" })
		w.must(stuck.Process.Signal(syscall.SIGCONT))
		stuck.wait().exits(124)
		w.host("cordon run --session s yes | head -1").prints("y\n")
		w.host("cd " + sessionsFolder +
			`; python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.connect("s.sock"); s.send(b"\xff" * 99)'`)

		// A command that kills its subreaper, or all that it can, takes its own tree along.
		s.run(detachedSleepers + "kill -STOP $PPID; kill -9 $PPID; wait").exits(137)
		s.run(sleepers).prints("0\n")
		s.run("kill -9 -1; sleep 999").exits(137)
		s.run("true").succeeds()
	})
}

func TestSessionAllowAddsAHostWhileItRuns(t *testing.T) {
	online(t, func(w *netWorld) {
		s := w.namedSession("s")
		id := s.detach("echo up; sleep 999")
		r, o := w.reported(webGet+"http://api.test", s.flags()...)
		o.fails().check(len(r.Denials) == 1 && r.Denials[0].Fix == "--allow-host api.test" &&
			r.Enforced.Network == "none", "the fix")
		w.expect(&w.queries, "", false)
		w.cordon("session", "allow", "s", "api.test").succeeds()
		r, o = w.reported(webGet+"http://api.test", s.flags()...)
		o.succeeds().check(len(r.Denials) == 0 && r.Enforced.Network == "allow", "no earlier denial")
		s.run(webGet+"http://api.test", "--allow-host", "api.test").succeeds()
		s.run(webGet + "http://second.test:8080").fails().says("--allow-host second.test")
		w.cordon("session", "allow", "s", "bad host").refuses("bad host")
		w.cordon("session", "allow", "s", "--seccomp", "none").refuses("--seccomp")
		w.cordon("session", "allow", "absent", "api.test").refuses("no such session")

		// A path needs a new view, which the job would not survive.
		w.mkdir("~/lib")
		s.run("echo kept >/tmp/f; touch ~/lib/x").fails()
		w.cordon("session", "allow", "s", "--write", "../lib").refuses("job " + id)
		w.cordon("job", "stop", id).succeeds()
		w.cordon("session", "allow", "s", "--write", "../lib", "--allow-host=second.test:8080").succeeds()
		s.run("cat /tmp/f; touch ~/lib/x && " + webGet + "http://api.test http://second.test:8080").succeeds().shows("kept")

		denied := w.namedSession("denied")
		denied.run("true", "--deny-host", "api.test").succeeds()
		w.cordon("session", "allow", "denied", "api.test").succeeds()
		denied.run(webGet + "http://api.test").fails()
	})
}

func TestSessionCleansUpAfterEachCommand(t *testing.T) {
	asEach(t, func(w *world) {
		const plant = "git init -q; echo x >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; echo x >.envrc; echo kept >/tmp/f"
		for _, busy := range []bool{false, true} {
			s := w.namedSession(fmt.Sprint(busy))
			if busy {
				s.detach("echo up; sleep 999", "--writes", "watched")
			}
			s.run(plant, "--writes", "watched").exits(0).says("pre-commit to quarantine").says(".envrc to quarantine")
			if w.exists(".git/hooks/pre-commit") || w.exists(".envrc") || !w.exists(".git/HEAD") {
				w.t.Fatal("the workspace was not cleaned up when the command ended")
			}
			s.run("cat /tmp/f").succeeds().prints("kept\n")
			w.cordon("session", "stop", s.name).succeeds()
			w.must(os.RemoveAll(w.path(".git")))
		}
		w.host("git init -q")
		s := w.namedSession("git")
		for n := 1; n <= 3; n++ {
			s.run("git commit -q --allow-empty -m m", "--git", "commit").succeeds()
			w.host("git rev-list --count HEAD; git reflog | wc -l").prints(fmt.Sprintf("%d\n%[1]d\n", n))
		}
	})
}

func TestSessionLeavesTheUsersOwnFilesAlone(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		const hook = "git init -q; echo x >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
		// While nothing runs, only the host can have made or replaced them. The next command finds them protected.
		for _, script := range []string{"echo old >.envrc; " + hook, "sed -i s/old/new/ .envrc"} {
			s.run("echo kept >/tmp/f").succeeds()
			w.host(script + "; sleep 0.2")
			s.run("cat /tmp/f .envrc .git/hooks/pre-commit && ! echo x >>.envrc").succeeds().shows("kept")
		}
		w.host("mkdir .vscode")
		w.cordon("session", "stop", "s").succeeds()
		s.run("true").succeeds()
		w.must(syscall.Kill(s.info().Pid, syscall.SIGKILL))
		w.awaitNoProcess()
		w.host("mkdir .idea; cordon -- true; test -d .vscode -a -d .idea").succeeds()

		// While a job runs, the same edit disturbs nobody.
		s.run("true").exits(0)
		id := s.detach("echo up; until [ -e go ]; do sleep 0.01; done; cat .envrc; ! echo x >>.envrc")
		w.host("sed -i s/new/newest/ .envrc; touch go")
		w.cordon("job", "wait", id).exits(0)
		w.awaitLog(id, "newest\n")

		// Where a mount is all that protects the file, it ends the job.
		s = w.namedSession("watched")
		id = s.detach("echo up; sleep 999", "--writes", "watched")
		w.host("sed -i s/newest/newer/ .envrc")
		w.cordon("job", "wait", id).refuses("lifts its protection")
		s.run("cat .envrc; ! echo x >>.envrc").exits(0).prints("newer\n")
	})
}

func TestSessionStagesUntilReviewed(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.write("host", "one\n")
		s.run("echo a >a; mkdir d; echo kept >/tmp/f", "--stage").succeeds()
		w.write("host", "two\n")
		r, o := w.reported("cat a host /tmp/f; echo b >b", s.flags()...)
		o.check(r.Stdout == "a\ntwo\nkept\n" && len(r.Changes) == 3 && !w.exists("a"), "the staged view, over the host's")

		id := s.detach("echo c >c; echo up; sleep 999")
		w.cordon("diff", "--stat").succeeds().shows("added    c")
		for _, args := range [][]string{
			{"apply"}, {"discard"}, {"undo"}, {"session", "end-turn", "s"}, {"--stage", "--", "true"},
		} {
			w.cordon(args...).refuses("job " + id).says("cordon job stop " + id)
		}
		w.cordon("job", "stop", id).succeeds()
		w.cordon("session", "end-turn", "s").succeeds()
		w.cordon("apply").succeeds()
		w.host("cat a b c").prints("a\nb\nc\n")
		s.run("cat a /tmp/f").prints("a\nkept\n")
		w.cordon("undo").succeeds()
		s.run("ls; echo e >e").prints("host\n")
		w.cordon("session", "stop", "s").succeeds()
		w.cordon("diff", "--stat").shows("added    e")
	})
}

func TestSessionTurnsCanBeUndoneWithNoBroker(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.run("echo 1 >a", "--undoable", noBroker, "--turn", "one").succeeds()
		s.run("echo 1 >b", "--turn", "one").succeeds()
		id := s.detach("echo up; sleep 999", "--turn", "two")
		s.run("echo 2 >a", "--turn", "two").exits(0).says("stay staged")
		s.run("touch ran", "--turn", "three").refuses("job " + id)
		w.host("cat a b").prints("1\n1\n")
		w.cordon("job", "stop", id).succeeds()
		w.host("cat a; cordon undo >/dev/null; cat a; cordon undo >/dev/null; ls").prints("2\n1\n")
		// What a job wrote is applied when the session stops.
		s.detach("echo 3 >c; echo up; sleep 999")
		w.cordon("session", "stop", "s").succeeds()
		w.host("cat c").prints("3\n")
	})
}

func TestSessionCapsTheCommandsOfATurn(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.write(".cordon.json", `{"commands": {"perTurn": 2}}`)
		s.run("true").succeeds()
		s.run("true").succeeds()
		s.run("touch ran").exits(126).says("commands.perTurn").says("cordon session end-turn s")
		w.cordon("session", "end-turn", "s").succeeds()
		s.run("test ! -e ran").succeeds()
		s.run("true").succeeds()
		s.run("true", "--turn", "next").succeeds()
	})
}

func TestSessionStaysFlat(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		// Each way that a command can go.
		const round = `cordon run --session s true; cordon run --session s --json -c 'touch ~/no; sleep 0.01 &' >/dev/null
			cordon run --session s missing 2>/dev/null || cordon job wait $(cordon run --session s --detach true)
			cordon run --session s --timeout 1ms sleep 9 2>/dev/null || true`
		held := func() (n int) {
			w.eventually(func() bool { return len(s.pids()) == 2 }, func() string { return fmt.Sprint(s.pids()) })
			for _, pid := range s.pids() {
				fds, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
				n += len(fds)
			}
			return n
		}
		s.run("true").succeeds()
		w.host(round)
		before := held()
		w.host("for i in 1 2 3 4 5; do " + round + "; done")
		w.eventually(func() bool {
			return held() <= before
		}, func() string { return fmt.Sprint(before, " descriptors became ", held()) })
	})
}
