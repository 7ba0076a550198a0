//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// saveAsVim is a shell function that moves a file aside, writes a new one, and removes the old.
const saveAsVim = `save() { [ ! -e "$1" ] || mv "$1" "$1~"; echo "$2" >"$1"; rm -f "$1~"; }; `

func TestUsersProtectedFilesAreLeftAloneDuringARun(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`git init -q ~/up; cd ~/up; echo one >.mcp.json; git add .; git commit -qm one; git clone -q . ~/ws
			echo two >.mcp.json; git commit -qam two`)
		r := w.startPaused(`try() {
				for f in .envrc .mcp.json; do
					for act in "echo x >>$f" "rm -f $f" "echo x >new; mv new $f"; do
						if (eval "$act") 2>/dev/null && [ "$act" != "rm -f .envrc" -o $1 != 0 ]; then echo "did $act"; fi
					done
				done
			}
			try 0; pause 1; try 1; pause 2; try 2; pause 3; try 3; cat .envrc .mcp.json; echo x >other`)
		w.host("echo created >.envrc")
		r.resume("2")
		w.host(saveAsVim + "save .envrc saved")
		r.resume("3")
		w.host("git pull -q")
		r.finish().succeeds().lacks("did ").shows("saved\ntwo\n")
		w.host("cat .envrc .mcp.json other; cordon quarantine list").prints("saved\ntwo\nx\n")
	})
}

func TestHiddenFileThatTheHostPutsEndsTheRunAndStays(t *testing.T) {
	asEach(t, func(w *world) {
		for _, c := range []struct {
			before, file, says string
			flags              []string
		}{
			{"", "secret", "was created", []string{"--hide", "secret"}},
			{"echo old >secret", "secret", "was replaced", []string{"--hide", "secret"}},
			{"echo old >.env", ".env", "was replaced", []string{"-p", "contained"}},
			{"", "~/.netrc", "was created", []string{"-w", w.home}},
			{"echo old >~/.netrc", "~/.netrc", "was replaced", []string{"-w", w.home}},
			{"echo old >secret", "secret", "was replaced", []string{"--hide", "secret", "--stage"}},
		} {
			w.host(c.before)
			r := w.startPaused("pause 1; cat "+w.path(c.file), c.flags...)
			w.host(saveAsVim + "save " + c.file + " fake-key")
			r.wait().refuses("the hidden path " + w.path(c.file) + " " + c.says).lacks("fake-key").lacks("quarantine")
			w.inside("cat "+w.path(c.file), c.flags...).fails().lacks("fake-key")
			w.host("cat " + c.file + "; rm " + c.file + "; cordon quarantine list").prints("fake-key\n")
		}
	})
}

func TestHiddenFileThatTheHostRemovesEndsNoRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo fake-key | tee a b")
		r := w.startPaused("pause 1; sleep 0.1; ! cat moved; ! touch a; ! touch b; touch c", "--hide", "a", "--hide", "b")
		w.host("rm a; mv b moved")
		r.finish().exits(0).lacks("fake-key").lacks("ended the run")
		w.host("ls").prints("c\nmoved\n")
	})
}

func TestStagedRunOutlastsTheUsersSave(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".envrc", "old\n")
		r := w.startPaused("pause 1; sleep 0.1; (echo x >.envrc) || (echo x >n; mv n .envrc) || rm n; echo y >f", "--stage")
		w.host(saveAsVim + "save .envrc saved")
		r.finish().exits(0).lacks("ended the run")
		w.cordon("apply").exits(0)
		w.host("cat .envrc f").prints("saved\ny\n")
	})
}

func TestBrokeredLaunchKeepsNoWitnessOrJournal(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		kept := func(flags ...string) (witness bool, journals string) {
			r := w.startPaused("mkdir -p d; echo x >d/f; mv d/f d/g; pause 1", flags...)
			witness = slices.ContainsFunc(descendantsOf(r.Process.Pid), isWitness)
			journals = w.host("find ~/.local/state/cordon -type f -path '*/runs/*' -o -path '*/planted*'").stdout
			r.finish().succeeds()
			return witness, journals
		}
		for _, flags := range [][]string{nil, {"--hide", "secret"}} {
			if witness, journals := kept(flags...); witness || journals != "" {
				w.t.Errorf("with %q: witness %t, journals %q", flags, witness, journals)
			}
		}
		if witness, journals := kept(withWatcher()...); !witness || !strings.Contains(journals, "/runs/") {
			w.t.Errorf("with the watcher: witness %t, journals %q", witness, journals)
		}
	})
}

// WSL2's mirrored networking puts every process under a listener, and the kernel allows no second one.
func TestWatcherTakesOverUnderAnotherListener(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".mcp.json", "own\n")
		const plant = "echo x >.envrc; ! echo x >.mcp.json"
		out := w.exec("probe", "under-listener", "cordon", "run", "--json", "-c", plant).exits(0)
		out.shows(`"writes":"watched"`).check(strings.Contains(out.stdout+out.stderr, ".envrc to quarantine"), "a move")
		w.inside(plant, "--json").shows(`"writes":"broker"`).lacks("to quarantine")
		w.host("ls -A; cat .mcp.json").prints(".mcp.json\nown\n")
	})
}
