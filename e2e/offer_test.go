//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestAFailedRunOffersTheNarrowestGrant(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/lib/a", "old\n")
		w.write("~/lib/b", "old\n")
		w.write("~/.ssh/config", "")
		const line = ` -c 'echo >>~/.ssh/config; echo new >~/lib/a'`
		c := w.atPrompt()
		for _, flags := range []string{"", "--approval never"} {
			c.enter("cordon " + flags + line).status(2)
		}
		c.enter("cordon --approval on-request -c 'echo >~/lib/a; true'").status(0)
		c.enter("echo | cordon --approval on-request" + line).status(2)
		c.enter("cordon --approval on-request" + line).question("write " + w.path("~/lib/a") + ",")
		c.enter("").status(2)
		w.exec("cat", w.path("~/lib/a")).prints("old\n")

		c.enter("cordon --approval on-request -c 'echo new >~/lib/a && echo new >~/lib/b'")
		c.enter(c.question("write " + w.path("~/lib/a") + ",")).question("write " + w.path("~/lib/b") + ",")
		c.enter("").status(2)
		w.exec("cat", w.path("~/lib/a"), w.path("~/lib/b")).prints("new\nold\n")
		if strings.Count(c.screen.String(), "allow this?") != 3 {
			w.t.Fatalf("want three questions:\n%s", &c.screen)
		}

		// A command that has the terminal asks for a reply, which arrives when it has gone.
		c.enter(`cordon --approval on-request -c 'printf "\033[5n"; echo >~/lib/b'`).question("write ")
		c.enter("\x1b[0ny").status(2)
		c.enter("cordon --approval on-request" + line).question("write ")
		c.press(ctrlC).status(130)

		c.enter("cordon --approval on-request -- getent hosts a.test").question("connect to a.test on ports 80 and 443")
		c.enter("").status(2)
	})
}

func TestGrantsInASession(t *testing.T) {
	asEach(t, func(w *world) {
		w.fakePrograms("deploy")
		w.write(".cordon.json", commandRules)
		w.write("~/lib/a", "")
		w.inside("true", "--session", "s", "--approval", "on-request").succeeds()
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		c := w.atPrompt()
		for _, step := range []struct {
			line, action string
			refused      int
		}{{"deploy one", "run ", 126}, {"echo x >>~/lib/a", "write ", 2}} {
			typed := "cordon run --session s -c '" + step.line + "'"
			c.enter(c.enter(typed).question(step.action)).status(0)
			w.inside(step.line, "--session", "s").exits(step.refused)
			c.enter(c.enter(typed).question(step.action) + "s").status(0)
			w.inside(step.line, "--session", "s").succeeds()
		}
		w.inside("deploy two", "--session", "s").exits(126)
		w.inside("touch ~/lib/b", "--session", "s").fails()
		w.exec("cat", w.path("~/lib/a")).prints("x\nx\nx\n")
	})
}
