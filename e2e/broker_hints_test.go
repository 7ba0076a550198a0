//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestAFailedRunSaysWhichWritesWereRefused(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`git init -q; git commit -q --allow-empty -m first; mkdir ~/lib; echo 1 >~/tool.conf; echo 1 >new`)
		for _, c := range []struct{ script, path, fix string }{
			{`echo x >.envrc`, ".envrc", "--write " + w.path(".envrc")},
			{`echo x >>~/tool.conf`, "~/tool.conf", "--write " + w.path("~/tool.conf")},
			{`touch ~/lib/a.o ~/lib/b.o ~/lib/c.o`, "~/lib/a.o", "--write " + w.path("~/lib")},
			{`python3 -c 'import os; os.chmod("../tool.conf", 0o600)'`, "~/tool.conf", "--write " + w.path("~/tool.conf")},
			{`git add new`, ".git/index.lock", "--git commit"},
		} {
			for _, session := range [][]string{nil, {"--session", "hints"}} {
				failed := w.inside(c.script, session...).fails().says("cordon: refused to write " + w.path(c.path)).
					says("cordon: fix: " + c.fix + "\n")
				failed.check(strings.Count(failed.stderr, "cordon: ") == 2, "two lines")
				w.inside(c.script+` 2>/dev/null; true`, session...).succeeds()
			}
			w.cordon("session", "stop", "hints").exits(0)
			w.inside(c.script, strings.Fields(c.fix)...).succeeds()
		}
		// What fails outside too, or for another reason, is not laid at the sandbox's door.
		w.inside(`mkdir d; chmod 500 d; touch d/f missing/f; false`).fails().lacks("cordon:")
		w.inside(`git status >/dev/null; false`).fails().lacks("cordon:")
		w.write("~/.ssh/config", "")
		w.inside(`echo x >>~/.ssh/config`).fails().says("refused to write").lacks("--expose")
	})
}

// Its own rules would not bind the calls that the broker makes.
func TestACommandIsToldThatItCannotUseLandlockUnderTheBroker(t *testing.T) {
	asEach(t, func(w *world) {
		const asks = `python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 0)'`
		w.inside(asks).fails().says("the command asked for Landlock").says("cordon: fix: --writes watched;")
		w.inside(asks, "--writes", "watched").succeeds()
		w.inside(`seq 1000 >numbers; xz numbers`).succeeds()
		w.inside(`cordon check write file`).succeeds().shows("allowed")
		const inner = `cordon --engine landlock --waive protect,metadata,private-tmp,private-proc,kill-tree,host-sockets,files -- echo ran`
		cause := "load Landlock"
		if landlockABI < 3 {
			cause = "openat2 is not available"
		}
		w.inside(inner).refuses(cause).lacks("ran\n").says("--writes watched")
		w.inside(inner, "--writes", "watched").succeeds().prints("ran\n")
	})
}

func TestTheResultSaysHowWritesWereGuarded(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside(`true`, "--json").exits(0).shows(`"writes":"broker"`)
		w.inside(`true`, "--json", "--writes", "watched").exits(0).shows(`"writes":"watched"`)
		w.inside(`true`, "--json", "--seccomp", "nested").exits(0).shows(`"writes":"watched"`)
		w.inside(`true`, "--json", "-p", "danger-full-access").exits(0).shows(`"writes":""`)
		// A project may not choose the weaker way for itself.
		w.write(".cordon.json", `{"filesystem": {"writes": "watched"}}`)
		w.inside(`true`, "--json").lacks(`"writes":"watched"`)
		w.cordon("profile", "trust").exits(0)
		w.inside(`true`, "--json").exits(0).shows(`"writes":"watched"`)
	})
}

func TestASessionsCommandReopensAStreamThatLiesInTheWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("s")
		w.host(`cordon run --session s -c 'echo one >&2; echo two >>/dev/stderr' 2>log; cat log`).prints("one\ntwo\n")
		w.write(".envrc", "mine\n")
		w.host(`! cordon run --session s -c 'echo x >>/dev/stdin' <.envrc; cat .envrc`).prints("mine\n")
		w.host(`fchmod='import os; os.fchmod(0, 0o600)'; touch plain; cordon -- python3 -c "$fchmod" <plain
			! cordon -- python3 -c "$fchmod" <.envrc; stat -c %a plain .envrc`).prints("600\n644\n")
	})
}
