//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// withOwnTerminals gives the test's thread a /dev/pts in which no other test takes a number.
func (w *world) withOwnTerminals() {
	w.unshareMounts()
	w.mountAt("/dev/pts", "devpts", "devpts", "newinstance,ptmxmode=0666,mode=0620")
}

func TestNewTerminalsInPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.withOwnTerminals()
	r := w.withEngine(profiles.EngineLandlock)
	r.run(`set -e; probe use-terminals
		script -qec 'echo reopened >/dev/stderr; echo named >$(tty); echo own >/dev/tty' /dev/null </dev/null
		python3 -Sc 'import pty; pty.spawn(["stty", "size"])' </dev/null
		tmux -S "$TMUX_TMPDIR/tmux" -f /dev/null new -d 'tty -s && echo tmux >seen; tmux wait -S done' \; wait done; cat seen`).
		exits(0).prints("reopened\r\nnamed\r\nown\r\n0 0\r\ntmux\n")
	r.run(`test "$TMUX_TMPDIR" = "$TMPDIR" && mkdir /tmp/tmux-$$-$(id -u)`).succeeds()
	r.run("mkdir /tmp/tmux-$(id -u)").fails().says("refused to write /tmp/tmux-")
	r.run(`python3 -Sc 'import os
for n in range(300): os.openpty(); print(n + 1)' | tail -1`).prints("256\n").says("No space left")
	r.cordon(append(append([]string{"check", "--engine", "landlock"}, waiving(r.waivers...)...), "write", "/dev/ptmx")...).exits(0)
}

func TestATerminalsNumberGivesNoRightToTheNext(t *testing.T) {
	asEach(t, func(w *world) {
		w.withOwnTerminals()
		r := w.withEngine(profiles.EngineLandlock)
		const try = `(echo x >$name || chmod 666 $name || true <$name) 2>/dev/null && echo opened`
		cmd := r.prepare(`name=$(python3 -Sc 'import os; m, s = os.openpty(); print(os.ttyname(s))'); echo "$name"; read -r _; ` + try)
		stdin, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		p.await("\n")
		name := strings.TrimSpace(p.stdout.String())
		// The broker closes its copy of a master before the command goes on, so that number is the lowest free one.
		w.atPrompt().enter("tty").expect(name + "\r")
		w.must(stdin.Close())
		p.wait().fails().lacks("opened")
		w.host("name=" + name + "; " + try).prints("opened\n")
	})
}
