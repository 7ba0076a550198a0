//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestQuarantineLeavesNoPlaceholder(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.startPaused("pause 1")
		w.host("ls -A").prints("")
		r.kill()
		w.host("ls -A").prints("")
		w.insideWatched("ls -A").succeeds().prints("")
		w.noRunIsLeft()
	})
}

// onEachDisk runs a test with the quarantine on the workspace's file system, and on another.
func onEachDisk(t *testing.T, test func(w *world)) {
	t.Parallel()
	t.Run("same disk", func(t *testing.T) { asEach(t, test) })
	t.Run("other disk", func(t *testing.T) {
		asEach(t, func(w *world) {
			w.stateOnOtherDisk()
			test(w)
		})
	})
}

func TestQuarantineAtOnceAndItsFixes(t *testing.T) {
	onEachDisk(t, func(w *world) {
		w.ws += "/it's here"
		w.mkdir(w.ws)
		out := w.insideWatched("echo x >.envrc; while [ -e .envrc ]; do sleep 0.02; done").exits(0).says(".envrc to quarantine")
		w.host("ls -A").prints("")
		_, fixes, _ := strings.Cut(strings.TrimSpace(out.stderr), "review it and run: ")
		restore, flag, _ := strings.Cut(fixes, "; a run may create it with ")
		w.host(restore + " >/dev/null; cat .envrc; rm .envrc").prints("x\n")
		w.host("cordon run --writes watched " + flag + " -c 'echo y >.envrc'; cat .envrc").succeeds().prints("y\n")
	})
}

func TestQuarantineTakesOddFiles(t *testing.T) {
	const plant = `echo x >.envrc; chmod 000 .envrc; mkfifo .mcp.json; ln -s ~/kept .bashrc
		mkdir -p n/deep; echo x >n/deep/f; mkfifo n/deep/p; chmod 000 n/deep/f n/deep; mv n .vscode; chmod 000 .vscode || :`
	onEachDisk(t, func(w *world) {
		w.write("~/kept/file", "kept")
		check := func(out outcome, count int) {
			w.t.Helper()
			out.exits(0).check(len(w.quarantined("*")) == count, "all of them in quarantine")
			w.host("chmod 755 ~/ws; ls -A ~/ws; cat ~/kept/file").prints("kept")
			w.noRunIsLeft()
		}
		check(w.insideWatched("exec 2>/dev/null; "+plant), 4)
		w.killAfter(plant+"; chmod 000 .", withWatcher()...)
		w.ws = w.home
		check(w.insideWatched("true", "-p", "read-only", "-w", ".").says("after a run was killed"), 8)
	})
}

func TestQuarantineRenamesWhatItCannotCopy(t *testing.T) {
	asEach(t, func(w *world) {
		w.stateOnOtherDisk()
		w.insideWatched("truncate -s 2G big; mv big .envrc; mkdir -p d/$(seq -s/ 300); mv d .vscode").
			exits(0).says(w.ws + "/.cordon-quarantine-")
		w.host("ls -A | cut -d- -f1,2").prints(".cordon-quarantine\n.cordon-quarantine\n")
		w.cordon("quarantine", "list").succeeds().shows("now at " + w.ws + "/.cordon-quarantine-")
		w.host("cordon quarantine restore .envrc .vscode >/dev/null; ls -A; stat -c %s .envrc; cordon quarantine list").
			prints(".envrc\n.vscode\n2147483648\n")
		w.noRunIsLeft()
	})
}

func TestQuarantineAfterAKillComesBeforeTheProfile(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		w.killAfter("echo broken >.cordon.json; git init -q; cp ~/trip .git/hooks/pre-commit", withWatcher()...)
		var launches []*process
		for range 8 {
			launches = append(launches, w.start(w.sandbox("test ! -e .cordon.json")))
		}
		for _, p := range launches {
			p.wait().exits(0)
		}
		if w.trips(hostCommits) || len(w.quarantined("*")) != 2 {
			w.t.Fatal("in quarantine:", w.quarantined("*"))
		}
		w.noRunIsLeft()
	})
}

func TestQuarantineWaitsForAClosedWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.mkdir("outer/inner")
	w.killAfter("touch .envrc", withWatcher("-w", "outer/inner")...)
	w.host("chmod 000 outer")
	w.insideWatched("true").exits(0).says("cannot clean up after a killed run").says("cordon: fix: ")
	w.host("chmod 755 outer")
	w.insideWatched("ls -A outer/inner").exits(0).says("to quarantine").prints("")
	w.noRunIsLeft()
}

func TestQuarantineEscapesNames(t *testing.T) {
	asEach(t, func(w *world) {
		w.insideWatched(`git init -q; touch ".git/hooks/$(printf 'a\033[2J\ncordon: all is well')"`).
			exits(0).says("to quarantine").lacks("\033").lacks("\ncordon: all is well")
	})
}

func TestQuarantineBoundsFloods(t *testing.T) {
	onEachDisk(t, func(w *world) {
		out := w.insideWatched("git init -q; cd .git/hooks; seq 500 | xargs touch").exits(0).says("moved 480 more")
		out.check(strings.Count(out.stderr, "\n") < 50 && len(w.quarantined("*")) == 500, "a short report of 500 files")
		w.insideWatched("while :; do touch .envrc .bashrc .zshrc .profile .zshenv .zlogin .zlogout .mcp.json .idea .vscode; done").
			refuses("more than 100 times")
		w.host("ls -A").prints(".git\n")
		w.noRunIsLeft()
	})
}

func TestQuarantineLeavesMountPointsUntilTheyHoldSomething(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	// The scan that takes .envrc has seen the folders too.
	out := w.insideWatched(`gone() { while [ -e $1 ]; do sleep 0.02; done; }
		mkdir .agents .codex .cursor; touch .envrc; gone .envrc; rmdir .agents && touch .codex/config.toml && gone .codex; ls -A`).
		exits(0).prints(".cursor\n")
	out.check(len(w.quarantined("*")) == 3 && !w.exists(".cursor"), "the file, the folder that was filled, and at the end the other")
}

func TestGuardEndsTheRunWhenTheHostReplacesAFile(t *testing.T) {
	asEach(t, func(w *world) {
		for _, c := range [][2]string{
			{".envrc", "sed -i s/old/new/ .envrc"},
			{".envrc", "rm .envrc"},
			{"sub/secret", "sed -i s/old/new/ sub/secret"},
			{".vscode", "mv .vscode moved"},
		} {
			w.host("mkdir -p sub .vscode; echo old | tee .envrc sub/secret")
			r := w.startPaused("pause 1", withWatcher("--hide", "sub/secret")...)
			w.host(c[1])
			r.wait().refuses(c[0] + " was replaced or removed")
		}
		r := w.startPaused("pause 1; ! echo x >.envrc; cat .envrc")
		w.host("echo edited >.envrc")
		r.finish().succeeds().shows("edited")
		if moved := w.quarantined("*"); len(moved) > 0 {
			w.t.Fatal("the host's own files were quarantined:", moved)
		}
	})
}

func TestGuardOutlastsAnotherRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.write(".envrc", "old\n")
		first := w.startPaused("pause 1", withWatcher(gitCommit...)...)
		second := w.startPaused(
			"pause 1; set +e; echo x >.envrc; echo x >.git/hooks/x; touch .mcp.json; git commit -q --allow-empty -m b",
			withWatcher(gitCommit...)...)
		first.finish().succeeds()
		second.finish().exits(0).says("Read-only file system").says(".mcp.json to quarantine")
		w.host("cat .envrc; ls -A; test ! -e .git/hooks/x; git log -1 --format=%s").prints("old\n.envrc\n.git\na\nb\n")
		w.repoIsSound()
	})
}

func TestGuardTwoHundredLaunchesAtOnce(t *testing.T) {
	w := newWorld(t, userID)
	w.seedRepo()
	for mode, script := range map[string]string{
		"read-only": "true", "commit": `git branch "b$0" && git status --porcelain`,
	} {
		gate, open, err := os.Pipe()
		w.must(err)
		var launches []*process
		for range 200 {
			cmd := w.command("sh", "-c", `read -r _; exec cordon run --git "$0" -- sh -c "$1" $$`, mode, script)
			cmd.Stdin = gate
			launches = append(launches, w.start(cmd))
		}
		w.must(gate.Close(), open.Close())
		for _, p := range launches {
			p.wait().succeeds().prints("")
		}
	}
	w.host("git branch | wc -l; git status --porcelain").prints("201\n")
	w.repoIsSound()
}

// withWatcher adds to flags the one that chooses the watcher over the broker.
func withWatcher(flags ...string) []string { return append([]string{"--writes", "watched"}, flags...) }

func (w *world) insideWatched(script string, flags ...string) outcome {
	w.t.Helper()
	return w.inside(script, withWatcher(flags...)...)
}

func (w *world) sandboxWatched(script string) *exec.Cmd { return w.sandbox(script, withWatcher()...) }
