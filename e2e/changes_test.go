//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestStagedChangesWaitForApply(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 1 >a; mkdir ../lib; echo 2 >../lib/b; echo 3 >../single")
		workspace, lib := w.unchanged("."), w.unchanged("~/lib")
		flags := []string{"--stage", "--write", "../lib"}
		w.inside("echo x >>a; echo y >>../lib/b; touch new", flags...).succeeds()
		w.inside("cat a ../lib/b; rm new; touch other", flags...).succeeds().prints("1\nx\n2\ny\n")
		w.inside("cat a").succeeds().prints("1\n")
		workspace("before apply")
		lib("before apply")
		w.cordon("diff", "--stat").succeeds().prints("modified " + w.home + "/lib/b +1 -0\nmodified a +1 -0\nadded    other +0 -0\n3 changes, +2 -0\n")
		w.cordon("diff", "--json").succeeds().shows(`"path": "other",`).shows(`"kind": "added"`)
		w.inside("true", "--undoable", noBroker).refuses("staged")

		w.cordon("apply", "nothing").refuses("no change is staged at")
		w.cordon("apply", "").refuses("empty path")
		w.cordon("apply", "a").succeeds()
		w.host("cat a; ls").prints("1\nx\na\n")
		// What was applied is the host's again, and shares nothing with the stage.
		w.host("echo host >>a")
		w.inside("cat a; echo later >>a", "--stage").exits(0).prints("1\nx\nhost\n").says("/lib without its staged changes")
		w.host("cat a").prints("1\nx\nhost\n")
		w.cordon("discard").succeeds()
		w.cordon("diff").succeeds().prints("")
		lib("after discard")
	})
}

func TestASingleFileCanBeStaged(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir ../lib; echo 1 >../lib/a; echo 2 >../lib/b")
		w.inside("echo x >>../lib/b", "--stage", "--write", "../lib/a").fails()
		w.inside("echo x >>../lib/a", "--stage", "--write", "../lib/a").succeeds()
		w.host("cat ../lib/a").prints("1\n")
		w.cordon("apply").succeeds()
		w.host("cat ../lib/a ../lib/b").prints("1\nx\n2\n")
	})
}

func TestFoldersCanBeRenamedWhileStaged(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; mkdir -p src/deep lib; echo 1 >src/deep/a; echo 2 >lib/b; git add .; git commit -qm first")
		first := w.unchangedButForObjects(".")
		w.inside(`git mv src source && git commit -qm moved && python3 -c 'import os; os.rename("lib", "source/lib")'`, "--stage", "--git", "commit").succeeds()
		first("while the commit is staged")
		w.cordon("apply").succeeds()
		w.host("git fsck; git log --format=%s; git --no-optional-locks status --porcelain; cat source/lib/b").prints("moved\nfirst\n D lib/b\n?? source/lib/\n2\n")
		w.cordon("undo").succeeds()
		first("after undo")
	})
}

func TestTheDiffIsAPatch(t *testing.T) {
	asEach(t, func(w *world) {
		const work = `echo x >>edit; rm gone; printf 'no newline' >'a b'; printf '\0\1\0\0\0\0\0\0' >binary; head -c 999 /bin/sh >>old-binary; chmod +x mode
			rm link; echo file >link; rm type; ln -s edit type; rm dir; mkdir dir; touch dir/empty; printf '\033[2J\r\n-- a\n' >"$(printf 'odd\n\377')"`
		w.host(`git init -q; mkdir sub; cd sub; seq 20 >edit; for f in gone mode type dir; do echo $f >$f; done; printf '\0' >old-binary; ln -s edit link
			cp -a . ~/done; cd ~/done; ` + work)
		w.ws += "/sub"
		w.inside(work, "--stage").succeeds()
		w.onConsole("cordon", "diff").expect("\x1b[32m+x\x1b[m", `+\x1b[2J\r`)
		w.host("cordon diff | git apply")
		w.looks(".", false, w.picture("~/done", false), "after git apply")
	})
}

func TestConflictsLoseNothing(t *testing.T) {
	asEach(t, func(w *world) {
		for _, c := range [][3]string{
			{"echo x >>a", "touch -r a t; echo 2 >a; touch -r t a; rm t", "/a"},
			{"rm a", "echo host >>a", "/a"},
			{"echo x >>a", "rm a", "/a"},
			{"echo x >new", "echo host >new", "/new"},
			{"rm -r d", "mkdir -p d; echo host >d/mine; test -e d/b || echo host >d/b", "/d/"},
			{"echo x >>d/b", "rm -r d; ln -s ~ d", "/d"},
			{"mkdir made", "mkdir -p made; echo host >made/mine; chmod 700 made", "/made"},
		} {
			for _, verb := range []string{"apply", "undo"} {
				w.host("rm -rf ./*; mkdir d; echo 1 >a; echo 2 >d/b; touch other")
				w.inside(c[0]+"; echo x >other", map[string]string{"apply": "--stage", "undo": "--undoable"}[verb]).succeeds()
				w.host(c[1])
				hosts := w.unchanged(".")
				w.cordon(verb).refuses("conflict").says(w.ws + c[2])
				hosts("after a refused " + verb)
				w.cordon(verb, "--force").succeeds()
				w.host("cat other").prints(map[string]string{"apply": "x\n"}[verb])
				w.cordon("undo").succeeds()
				hosts("after undoing a forced " + verb + " of " + c[0])
			}
		}
		w.host("test ! -e ~/b")
	})
}

func TestAHostEditDuringTheRunIsAConflict(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo 1 >a; touch b")
		cmd := w.sandbox("echo x >>a; echo holding; read -r _", "--undoable", noBroker)
		stdin, err := cmd.StdinPipe()
		w.must(err)
		run := w.start(cmd)
		run.await("holding")
		for _, second := range [][]string{{"--stage", "true"}, {"apply"}, {"undo"}, {"discard"}} {
			w.cordon(second...).refuses("another cordon")
		}
		w.inside("echo host >>a").succeeds()
		w.must(stdin.Close())
		run.wait().refuses("conflict")
		w.host("cat a").prints("1\nhost\n")
		w.cordon("diff", "--stat").succeeds().shows("conflict")
	})
}

func TestTurns(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("echo 1 >a", "--turn", "t").refuses("--undoable")
		w.inside("echo 1 >a; exit 3", "--undoable").exits(3)
		w.inside("true", "--undoable").succeeds()
		w.inside("echo 2 >>a", "--undoable", "--turn", "t").succeeds()
		w.inside("echo 3 >>a; touch b", "--undoable", "--turn", "t", "--json").succeeds().shows(`"modified"`).shows(`"added"`)
		if lines := strings.Split(w.cordon("history").succeeds().stdout, "\n"); len(lines) != 3 || !strings.Contains(lines[0], "[t]") {
			t.Fatalf("history: %q", lines)
		}
		w.cordon("undo", "3").refuses("has 2 turns")
		w.cordon("undo", "x").refuses("changed nothing at " + w.ws + "/x")
		w.cordon("undo", "0").refuses("at least one turn")
		w.cordon("undo").succeeds()
		w.host("cat ./*").prints("1\n")
		// An edit between two turns would be lost with them.
		w.host("echo host >>a")
		w.inside("echo 4 >>a", "--undoable").succeeds()
		w.cordon("undo", "2").refuses("conflict")
		w.cordon("undo").succeeds()
		w.host("cat a").prints("1\nhost\n")
	})
}

func TestTheStagedTreeIsHostile(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir ~/outside d .vscode; echo keep >~/outside/b; echo 1 >d/b; echo 2 >.vscode/tasks.json")
		outside, first := w.unchanged("~/outside"), w.unchanged(".")
		w.inside("echo x >.vscode/tasks.json", "--stage").fails()
		w.inside(`rm -r d; ln -s ~/outside d; cp /bin/true suid; chmod 6755 suid; mkdir -p shut/in; echo x >shut/in/f; chmod 0 shut/in/f shut/in shut
			echo evil >.envrc; touch .cordon-incoming; git init -q; echo evil >.git/hooks/pre-commit; git config core.fsmonitor evil`, "--undoable", noBroker).
			exits(0).says("dropped the change to " + w.ws + "/.envrc").says("hooks/pre-commit")
		w.host("test ! -e .envrc; test ! -e .git/hooks/pre-commit; test ! -e .cordon-incoming; git config core.fsmonitor || stat -c %a suid shut").prints("755\n0\n")
		outside("after apply")
		w.cordon("undo").succeeds()
		first("after undo")
		outside("after undo")

		w.inside("echo mine >.envrc", "--undoable", noBroker, "--write", ".envrc").succeeds()
		w.host("cat .envrc").prints("mine\n")

		deep := "python3 -c 'import os\nfor _ in range(400): os.mkdir(\"x\"); os.chdir(\"x\")'"
		w.inside(deep, "--stage").refuses("nested more than")
		w.cordon("discard").succeeds()
		w.cordon("diff").succeeds().prints("")
	})
}

func TestAStagedCommitChangesOnlyGitsData(t *testing.T) {
	asEach(t, func(w *world) {
		const plant = "echo ../x >.git/commondir; ln -s ~/.bashrc .git/logs/refs/heads/x; echo junk >.git/HEAD; echo x >twin; ln twin .git/ORIG_HEAD"
		w.host("git init -q; git commit -q --allow-empty -m first")
		first := w.picture(".git", false)
		w.inside("echo x >.git/hooks/pre-commit", "--undoable", noBroker, "--git", "commit").fails()
		w.inside(plant, "--undoable", noBroker, "--git", "commit").exits(0).says("commondir")
		w.looks(".git", false, first, "after the run")
		w.inside("git commit -q --allow-empty -m second", "--stage", "--git", "commit").succeeds()
		w.inside("git log --format=%s", "--stage").succeeds().prints("second\nfirst\n")
		w.inside("echo x >.git/hooks/pre-commit", "--stage", "--git", "write").succeeds()
		w.cordon("apply").succeeds()
		w.host("git log --format=%s; cat .git/hooks/pre-commit").prints("second\nfirst\nx\n")
	})
}

func TestWhatCannotBeStagedIsRefused(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("inner")
		w.afterMounting("mount -t tmpfs tmpfs inner", "cordon --stage true").refuses("inner is mounted in it")
		w.inside("true", "--stage").succeeds()
		w.inside("touch ran", "--stage", "--yolo").refuses("host engine")
		w.inside("touch ran", "--stage", "--undoable").refuses("leave one out")
		w.must(os.Chown(w.ws, w.uid, otherID))
		w.inside("true", "--stage").refuses("it belongs to")
		w.host("test ! -e ran")
	})
}

func TestRootStagesForTheWorkspacesOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.host("mkdir d; echo 1 >d/a; chown -R other:other .")
	first := w.unchanged(".")
	w.inside("echo x >>d/a; touch d/b", "--undoable").succeeds()
	w.host("stat -c %U d d/a d/b; cat d/a").prints("other\nother\nother\n1\nx\n")
	w.cordon("undo").succeeds()
	first("after undo")
}
