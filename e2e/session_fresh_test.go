//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestSessionHasTheRestrictionsOfASingleRunBegunNow(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/alt")
		w.host("git init -q; mkdir .husky sub ~/alt; touch .husky/pre-commit; echo token >~/alt/auth.json")
		s := w.namedSession("s")
		s.run("echo kept >/tmp/f; touch .husky/pre-commit; cat ~/alt/auth.json",
			"--hide", "**/*.pem", "--git", "commit").succeeds()
		w.host("echo key >sub/k.pem")
		s.run("cat sub/k.pem").fails()
		w.host("git config core.hooksPath .husky")
		s.run("touch .husky/pre-commit").fails()
		w.host("git config a.b local; git config --global a.c global")
		s.run("git config a.b; git config a.c; cat /tmp/f").succeeds().prints("local\nglobal\nkept\n")

		// A caller's variable can name a credential that the starter's did not.
		id := s.detach("echo up; sleep 999")
		told := []string{"CODEX_HOME=" + w.home + "/alt", "cordon", "run", "--session", "s", "-c", "cat ~/alt/auth.json"}
		w.exec(told...).refuses("CODEX_HOME").lacks("token")
		w.cordon("job", "stop", id).succeeds()
		w.exec(told...).fails().lacks("token")
		s.run("cat ~/alt/auth.json").fails()

		// With no change, the sandbox stays.
		first := s.pids()[1]
		s.run("touch a sub/b").succeeds()
		s.run("true").succeeds()
		if s.pids()[1] != first {
			w.t.Fatal("the sandbox was built again for nothing")
		}
	})
}

// With no glob to walk for, a look at the files' times stands in for planning again.
// The server looks at the host as soon as a caller connects. A secret's program runs after that.
func TestSessionNoticesAChangeWhileItsCallerWaits(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; mkdir local; touch local/hook")
		w.nameSecret(`{"name": "KEY", "from": {"command": ["sh", "-c", ". ~/vault; echo a-fake-value"]}}`)
		w.host("echo >~/vault")
		s := w.namedSession("s")
		for range 2 {
			w.host("sleep 0.05") // past the tick of the clock that dates files, so that the quick look is enough
			s.run("echo >>local/hook").succeeds()
		}
		w.host(`echo "echo '[core] hooksPath = local' >>$PWD/.git/config" >~/vault; sleep 0.05`)
		s.run("echo >>local/hook").fails()
	})
}

func TestSessionNoticesEditsInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; mkdir global local; touch global/hook local/hook")
		s := w.namedSession("s")
		for _, edit := range [][2]string{{"global", "~/.gitconfig"}, {"local", ".git/config"}} {
			w.host("sleep 0.05")
			s.run("true").succeeds()
			s.run("echo >>" + edit[0] + "/hook").succeeds()
			w.host(`printf '[core]\nhooksPath = ` + edit[0] + `\n' >>` + edit[1])
			s.run("echo >>" + edit[0] + "/hook").fails()
		}
	})
}

func TestSessionComesBackNoWider(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.write("secret", "x")
		crash := func() {
			w.must(syscall.Kill(s.info().Pid, syscall.SIGKILL))
			w.awaitNoProcess()
		}
		const script = "touch made; ! cat secret"
		s.run(script, "--stage", "--hide", "secret").succeeds()
		w.must(syscall.Kill(s.info().Pid, syscall.SIGTERM)) // as a shutdown does
		w.awaitNoProcess()
		s.run(script).succeeds()
		for _, flags := range [][]string{{"--stage"}, {"--hide", "secret", "--idle", "1s"}} {
			crash()
			s.run(script, "-p", "mistyped").refuses("mistyped")
			s.run(script, flags...).exits(0).says("had crashed")
		}
		// Nor after it has stopped for being idle, unless the name is used elsewhere.
		w.awaitNoProcess()
		w.cordon("session", "list").succeeds().prints("")
		s.run(script).succeeds()
		if w.exists("made") {
			w.t.Fatal("a change reached the host")
		}
		w.awaitNoProcess()
		w.host("mkdir ~/other; cd ~/other; cordon run --session s touch made; test -e made").succeeds()
	})
}

func TestSessionSurvivesWhatDoesNotFit(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.run("true").succeeds()
		s.detach("echo up # " + strings.Repeat("x", 100_000))
		if command := s.info().Jobs[0].Command; len(command) > 300 {
			w.t.Fatalf("every caller is sent %d bytes of a job's command", len(command))
		}
		w.cordon("run", "--session", "s", "--detach", "./missing").exits(127).prints("")

		// A grant that cannot be had is not kept.
		w.namedSession("other").run("true", "--publish", fmt.Sprint(41000+w.uid%1000)).succeeds()
		w.cordon("session", "allow", "s", "--publish", fmt.Sprint(41000+w.uid%1000)).refuses("in use")
		s.run("true").succeeds()

		// The next command hears of a job's clean-up.
		watched := w.namedSession("watched")
		id := watched.detach("echo x >.envrc; echo up", "--writes", "watched")
		w.cordon("job", "wait", id).exits(0)
		watched.run("true").exits(0).says(".envrc to quarantine")

		pid := s.info().Pid
		w.must(syscall.Kill(pid, syscall.SIGSTOP))
		o := w.cordon("session", "list")
		w.must(syscall.Kill(pid, syscall.SIGCONT))
		o.refuses("session s has not answered").shows("other")
	})
}

func TestSessionTerminalAcrossTurnsAndJobs(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		c := w.atPrompt()
		for _, turn := range []string{"one", "two"} {
			c.enter("cordon run --session s --undoable --turn " + turn + " -c 'tty && echo x >/dev/stderr'").status(0)
		}
		c.enter("cordon run --session s -c '(until [ -e /tmp/go ]; do sleep 0.02; done; echo later) &'").status(0)
		s.run("touch /tmp/go").exits(0)
		id := s.info().Jobs[0].ID
		w.cordon("job", "wait", id).succeeds()
		w.cordon("job", "logs", id).shows("later")
	})
}
