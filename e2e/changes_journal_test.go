//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// awaitIdleJournal returns once a live run has seen that the command has closed its files. Its log then ends so.
func (w *world) awaitIdleJournal() {
	w.t.Helper()
	idle := append([]byte{10}, make([]byte, 14)...)
	w.eventually(func() bool {
		logs, _ := filepath.Glob(w.path("~/.local/state/cordon/journals/*/log"))
		for _, name := range logs {
			if data, _ := os.ReadFile(name); !bytes.HasSuffix(data, idle) {
				return false
			}
		}
		return len(logs) > 0
	}, func() string { return "an idle journal" })
}

func TestUndoableRunsAreLiveAndOverlap(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 0 | tee a >b")
		first := w.picture(".", false)
		w.inside("touch staged", "--stage").succeeds()
		_, finish := w.holding("echo 1 >>a", "--undoable")
		w.host("cat a").prints("0\n1\n")
		w.inside("echo 2 >>b", "--undoable").succeeds()
		w.cordon("history").succeeds().shows(">>b").lacks(">>a")
		w.cordon("diff", "--stat").succeeds().shows("staged")
		w.cordon("undo").succeeds()
		w.host("cat a b").prints("0\n1\n0\n")

		// A run that ends while another has the store is in the history for whoever comes next.
		_, finishStaged := w.holding("true", "--stage")
		finish().succeeds()
		finishStaged().succeeds()
		w.cordon("undo").succeeds()
		w.looks(".", false, first, "after undoing both")

		w.host(`for n in 1 2 3 4 5 6; do cordon --undoable touch $n & done; wait; cordon undo 6`).succeeds()
		w.looks(".", false, first, "after six runs at once")
	})
}

func TestAnEditBesideAnUndoableRunIsNotLost(t *testing.T) {
	asEach(t, func(w *world) {
		for _, edit := range []string{"echo host >>a", "sed -i '$ahost' a", "cordon --undoable -c 'echo host >>a'"} {
			w.host("echo 0 >a")
			_, finish := w.holding("echo 1 >>a", "--undoable")
			w.awaitIdleJournal()
			w.host(edit)
			finish().succeeds()
			w.cordon("undo").refuses("conflict").says(w.ws + "/a")
			w.host("cordon undo --force >&2; cat a; cordon undo >&2; cat a").prints("0\n0\n1\nhost\n")
		}

		// If the command then destroys the host's version, a turn begins there.
		w.host("echo 0 >a")
		_, finish := w.holding("echo 1 >a; echo holding; read -r _; rm a", "--undoable")
		w.awaitIdleJournal()
		w.host("echo host >>a")
		finish().succeeds()
		w.host("cordon undo >&2; cat a").prints("1\nhost\n")
		w.cordon("undo").refuses("conflict")

		// What the host does elsewhere is no part of the turn.
		w.host("rm a; mkdir d")
		_, finish = w.holding("touch d/new; mkdir made", "--undoable")
		w.host("chmod 700 d; touch d/mine made/mine")
		finish().succeeds()
		w.cordon("undo").refuses("made/mine")
		w.host("rm made/mine; cordon undo >&2; ls d; stat -c %a ./*").prints("mine\n700\n")
	})
}

func TestARenameKeepsNothingAndIsUndone(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir -p a/in/deep other; for f in a/x a/y a/in/z a/in/deep/q other/x; do echo $f >$f; done; touch -r a/x other/x")
		first, inode := w.unchanged("."), w.inode("a/in/z")
		w.inside("mv a b; mv other/x moved; chmod 600 moved", "--undoable", "--json").succeeds().
			shows(`[{"path":"a","kind":"deleted"},{"path":"b","kind":"added"},{"path":"moved","kind":"added"},{"path":"other/x","kind":"deleted"}]`)
		w.host("find ~/.local/state/cordon/changes -path '*/old/*'; stat -c %h moved b/x").prints("1\n1\n")
		w.cordon("undo").succeeds()
		w.host("stat -c %h a/x").prints("1\n")
		if w.inode("a/in/z") != inode {
			w.t.Error("the undo copied a file that it could have moved")
		}
		const exchange = `python3 -c 'import ctypes; assert ctypes.CDLL(None).renameat2(-100, b"a", -100, b"other", 2) == 0'`
		for _, turns := range [][]string{
			{"echo 1 >>a/x; rm a/y; mv a b; echo 2 >>b/in/z; touch b/new; mv b/in/deep c"},
			{"mv a b; rm -r b"},
			{"mv a t; mv other a; mv t other"},
			{exchange + "; echo 1 >>a/x"},
			{"mkdir n; mv a n/a; mv n m; mkdir a; echo 1 >a/x"},
			{"echo 1 >>a/x", "mv a b", "echo 2 >>b/x; chmod 600 b/y", "mv b/in c", "rm -r b c"},
		} {
			for _, work := range turns {
				w.inside(work, "--undoable", "--turn", "t").succeeds()
			}
			last := w.unchanged(".")
			for range 2 {
				w.cordon("undo").succeeds()
				first("after undoing " + turns[0])
				w.cordon("redo").succeeds()
				last("after redoing " + turns[0])
			}
			w.cordon("undo").succeeds()
		}

		// Either end of a rename can be undone by itself, and the host's work in the folder goes back with it.
		w.inside("mv a b", "--undoable").succeeds()
		w.host("echo host >>b/in/z; cordon undo a/x >&2; cordon undo b/y >&2; echo [ab]/?").prints("a/x b/x\n")
		w.host("cordon undo >&2; cat a/x a/y a/in/z; ls").prints("a/x\na/y\na/in/z\nhost\na\nother\n")
		w.inside("mv a/x x", "--undoable").succeeds()
		w.host("rm x")
		w.cordon("undo").exits(0).says("cannot bring back " + w.ws + "/a/x")
	})
}

func TestUndoableWritesThroughHardLinks(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/store")
		w.host("echo 0 | tee a >shared; ln shared ~/store")
		first := w.unchanged(".")
		for work, want := range map[string]string{
			"ln a b; echo 1 >>b; cat a":       "0\n1\n",
			"ln a b; rm a; echo 1 >>b; cat b": "0\n1\n",
			"echo 1 >>shared; cat ~/store":    "0\n",
			": >>shared; stat -c %h shared":   "1\n",
		} {
			w.inside(work, "--undoable").succeeds().prints(want)
			w.cordon("undo").succeeds()
			first("after undoing " + work)
			w.host("test shared -ef ~/store")
		}
		s := w.namedSession("s")
		s.run("ln a b", "--undoable").succeeds()
		s.run("echo 1 >>b").succeeds()
		w.host("cordon undo >&2; cat a b").prints("0\n0\n")
	})
}

func TestAnUndoableRunLeavesOpenFilesOpen(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 1 >log; exec 7>>log; cordon --undoable -c 'echo 2 >>log'; echo 3 >&7; cat log").prints("1\n2\n3\n")
		w.host("echo 1 >log; exec 7>>log; cordon --undoable -c 'echo 2 >>log'; cordon undo >&2; echo 3 >&7; cat log").prints("1\n3\n")
		w.host("echo 1 >log; exec 7>>log; cordon --undoable mv log log.1; echo 2 >&7; cat log.1").prints("1\n2\n")
		w.host("echo 1 >log; exec 7>>log; cordon --undoable rm log; echo 2 >&7; cordon undo >&2; echo 3 >&7; cat log").prints("1\n2\n3\n")
	})
}

func TestUndoTakesAToolsCacheAlong(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("mkdir p; echo 1 >p/m.py", "--undoable").succeeds()
		w.host("env -u PYTHONDONTWRITEBYTECODE python3 -c 'import p.m'; test -d p/__pycache__; touch p/mine")
		w.cordon("undo").refuses("p/mine")
		w.host("rm p/mine")
		last := w.unchanged(".")
		w.host("cordon undo >&2; ls").prints("")
		w.cordon("redo").succeeds()
		last("after redo")
	})
}

func TestGitsOwnWaysOfWritingAreUndone(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir -p ~/template/hooks; echo true >~/template/hooks/pre-commit")
		w.inside("git init -q --template ~/template; touch a; git add a; git commit -qm a", "--undoable").exits(0)
		first := w.unchangedButForObjects(".")
		w.inside(`echo 1 >a; git commit -qam b; git config user.name x; git switch -qc other
			GIT_SEQUENCE_EDITOR='sleep 0.1; echo break >>' git rebase -qi HEAD~; git pack-refs --all; test -d .git/rebase-merge`,
			"--undoable", "--git", "commit").exits(0)
		w.cordon("undo").succeeds()
		first("after undo")
		w.host("cordon undo >&2; ls -A").prints("")
	})
}

func TestACheckoutOfAProtectedFileIsUndone(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`git init -q; mkdir .vscode; echo 1 >.vscode/tasks.json; git add .; git commit -qm a; git switch -qc other
			echo 2 | tee .envrc >.vscode/tasks.json; git add .; git commit -qm b; git switch -q -`)
		w.inside("git switch -q other", "--undoable", "--git", "commit").succeeds()
		w.host("cat .envrc .vscode/tasks.json; cordon undo >&2; cat .vscode/tasks.json; git status -s; ls -A").prints("2\n2\n1\n.git\n.vscode\n")
	})
}

func TestManyNewFilesAreUndone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.inside("mkdir d; cd d; for n in $(seq 600); do echo $n >$n; done", "--undoable").succeeds()
	w.cordon("history").shows("601 changes")
	w.host("cp -a d ~/d; for f in d/*; do echo >>$f; done")
	w.cordon("undo").refuses("and 590 more")
	w.host("cp -a ~/d .; cordon undo; ls").prints("undid 1 turn, 601 changes\n")
}

func TestAChangeThatCannotBeUndoneIsRefused(t *testing.T) {
	asEach(t, func(w *world) {
		disk := w.useSmallStateDisk()
		w.host("head -c 2000000 /dev/urandom >large; echo 1 >small")
		first := w.picture(".", false)
		const deep = "python3 -c 'import os\nfor _ in range(400): os.mkdir(\"x\"); os.chdir(\"x\")'"
		for work, why := range map[string]string{
			"rm large": "no space left in " + disk, "echo >large": "no space left in " + disk,
			"touch .cordon-incoming": "undo uses that name", deep: "nested more than",
		} {
			w.inside("rm small; "+work, "--undoable").fails().says(why)
			w.cordon("undo").succeeds()
			w.looks(".", false, first, "after "+work)
		}
		w.inside("rm large; touch .cordon-incoming").succeeds()
	})
}

func TestASingleFileIsUndoable(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 1 >~/tool.conf")
		for _, work := range []string{"echo 2 >~/tool.conf", "sed -i s/1/2/ ~/tool.conf"} {
			w.inside(work, "--undoable", "--write", w.path("~/tool.conf")).succeeds()
			w.host("cat ~/tool.conf; cordon undo >&2; cat ~/tool.conf").prints("2\n1\n")
		}
	})
}

func TestAKilledUndoableRunCanBeUndone(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(someTree + "; mkdir from; echo 1 >from/f")
		first := w.unchanged(".")
		kill := func(work string) {
			run, _ := w.holding(work, "--undoable")
			w.awaitIdleJournal()
			w.must(run.Process.Kill())
			run.wait()
		}
		kill(someWork + "; mkdir -p n/in; mv from n/in/to; mv n/in n/out; echo 2 >>n/out/to/f; touch n/x")
		w.inside("true").exits(0).says("cut short")
		w.cordon("undo").succeeds()
		first("after undoing the killed run")

		kill("echo 1 >>edit")
		w.host("echo host >>edit")
		w.cordon("undo").refuses("conflict").says("cut short")
	})
}

// TestAKillAtAnyStepOfAJournalLosesNothing has strace kill cordon at each call that saves or changes a file.
func TestAKillAtAnyStepOfAJournalLosesNothing(t *testing.T) {
	t.Parallel()
	const work = "echo new >>edit; mv d e; rm e/e/f; echo x >t; mv t gone/g; chmod 600 becomes-dir; rm becomes-dir"
	for _, call := range []string{"pwrite64", "linkat", "renameat2", "unlinkat", "fsync"} {
		t.Run(call, func(t *testing.T) { killAtEach(t, call, work) })
	}
	// In a pause the log says that the run is idle. Saving a file by a hard link changes its ctime.
	t.Run("after a pause", func(t *testing.T) { killAtEach(t, "pwrite64", "chmod 600 edit; sleep .3; rm edit; sleep .3") })
}

// killAtEach runs work again and again, with a kill at a later call each time, and undoes it.
func killAtEach(t *testing.T, call, work string) {
	t.Parallel()
	w := newWorld(t, userID)
	w.host(someTree)
	first := w.picture(".", false)
	for n := 1; ; n++ {
		// With -b, strace lets go of the sandbox.
		out := w.exec("strace", "-f", "-b", "execve", "-o", "/dev/null", "-e", "trace="+call,
			"-e", fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, n), "cordon", "--undoable", "-c", work)
		if w.cordon("history").exits(0).stdout != "" {
			w.cordon("undo").succeeds()
		}
		w.looks(".", false, first, fmt.Sprintf("after a kill at call %d and an undo", n))
		if out.code == 0 && n == 1 {
			t.Fatal("it never made that call, so nothing was tested")
		} else if out.code == 0 {
			return
		}
	}
}

func TestAnUndoableSessionKeepsItsSandboxAndJobs(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 0 >log")
		s := w.namedSession("s")
		const sandbox = "cut -d' ' -f22 /proc/1/stat; readlink /proc/self/ns/pid"
		built := s.run(sandbox, "--undoable").succeeds().stdout
		s.run("mkfifo /tmp/next; echo 1 >a", "--json").succeeds().shows(`"changes":[{"path":"a","kind":"added"}]`)
		s.run(sandbox).prints(built)
		id := s.detach("exec 7>>log; echo 1 >&7; echo up; read -r _ </tmp/next; echo 2 >&7")
		s.run("echo 2 >a", "--json").succeeds().shows(`"changes":[{"path":"a","kind":"modified"}]`)
		w.host("cordon undo >&2; cat a log").prints("1\n0\n1\n")

		// The job goes on writing to the file that it has open, in the next turn.
		w.cordon("session", "end-turn", "s").succeeds()
		s.run("echo >/tmp/next").succeeds()
		w.cordon("job", "wait", "--json", id).succeeds().shows(`"changes":[{"path":"log","kind":"modified"}]`)
		w.host("cat log; cordon undo >&2; cat log; cordon undo >&2; cat log").prints("0\n1\n2\n0\n1\n0\n")
		s.run(sandbox).prints(built)

		s.detach("echo 3 >c; echo up; sleep 999")
		w.cordon("session", "stop", "s").succeeds()
		w.cordon("undo").succeeds()
		w.host("ls").prints("a\nlog\n")
	})
}

func TestUndoBringsBackNothingThatQuarantineHasNotSeen(t *testing.T) {
	asEach(t, func(w *world) {
		const planted = "sub/.claude/settings.json"
		w.host("mkdir -p sub/.claude; echo mine >" + planted)
		s := w.namedSession("s")
		s.run("rm "+planted, "--undoable").succeeds()
		w.host("cordon undo >&2; cat " + planted + "; rm " + planted).prints("mine\n")

		id := s.detach("echo evil >" + planted + "; echo up; sleep 999")
		s.run("rm " + planted).exits(0)
		w.cordon("job", "stop", id).exits(0)
		w.cordon("undo").refuses("conflict")

		id = s.detach("exec 7>" + planted + "; echo evil >&7; echo up; sleep 999")
		w.cordon("session", "end-turn", "s").exits(0)
		w.cordon("job", "stop", id).exits(0)
		w.cordon("undo").refuses("conflict")
		w.host("test ! -e " + planted)
	})
}

func TestAResultListsTheNetChanges(t *testing.T) {
	asEach(t, func(w *world) {
		const work = `echo 2 >>edit; rm gone; touch temp; rm temp; mkdir t; touch t/in; mv t made; mv old new; rm new/x; chmod 600 mode
			echo 2 >t; mv t replaced; cat same >/tmp/x`
		var want []string
		for _, change := range []string{
			"edit modified", "gone deleted", "made added", "made/in added", "mode modified", "new added", "old deleted", "replaced modified",
		} {
			path, kind, _ := strings.Cut(change, " ")
			want = append(want, fmt.Sprintf(`{"path":%q,"kind":%q}`, path, kind))
		}
		for _, flags := range [][]string{{"--json"}, {"--json", "--session", w.namedSession("s").name}} {
			w.host("rm -rf ./*; mkdir old; for f in edit gone mode replaced same old/x; do echo 1 >$f; done")
			w.inside(work, flags...).succeeds().shows(`"changes":[` + strings.Join(want, ",") + `],"connections":`)
		}
	})
}

func TestAResultSaysThatItsChangesAreCutShort(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.smallDisk("4m")
	w.inside("seq 10001 | xargs mkdir", "--json").succeeds().shows(`],"changesTruncated":true}`)
}
