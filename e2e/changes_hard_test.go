//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// holding starts a run that waits after script, until the returned function lets it end.
func (w *world) holding(script string, flags ...string) (*process, func() outcome) {
	w.t.Helper()
	cmd := w.sandbox(script+"; echo holding; read -r _; true", flags...)
	stdin, err := cmd.StdinPipe()
	w.must(err)
	run := w.start(cmd)
	run.await("holding")
	return run, func() outcome {
		w.must(stdin.Close())
		return run.wait()
	}
}

func TestAKilledStagedRunIsStillScreened(t *testing.T) {
	asEach(t, func(w *world) {
		run, _ := w.holding("echo work >a; echo evil >.envrc; git init -q; echo evil >.git/hooks/pre-commit", "--undoable", noBroker)
		w.must(run.Process.Kill())
		run.wait()
		w.inside("ls -A; echo plain >b").exits(0).prints("")
		w.inside("true", "--undoable", noBroker).refuses("changes are staged").says("cut short").says("dropped the change to " + w.ws + "/.envrc")
		w.cordon("apply").succeeds()
		w.host("test ! -e .git/hooks/pre-commit; ls -A").prints(".git\na\nb\n")
	})
}

func TestAHostFolderChangedDuringTheRunIsAConflict(t *testing.T) {
	asEach(t, func(w *world) {
		for edit, conflict := range map[string]string{
			"mv d old; mv other d": "/d/f", "cd; mv ws old; mv next ws": "/d/f", "chmod 700 d": "/d", "touch d/mine mine": "",
		} {
			w.host("rm -rf ./*; mkdir -p d other ~/next/d; echo 1 >d/f; echo precious | tee other/f ~/next/d/f")
			_, finish := w.holding("echo x >>d/f", "--undoable", noBroker)
			w.host(edit)
			hosts := w.unchanged(".")
			if conflict == "" {
				finish().succeeds()
				continue
			}
			finish().refuses("conflict").says(w.ws + conflict)
			hosts("after " + edit)
			w.cordon("discard").succeeds()
		}
	})
}

func TestUndoMeetsTheHostsFilesInAFolderThatATurnMade(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("mkdir d", "--undoable").succeeds()
		w.host("mkdir d/sub; echo host >d/mine")
		w.inside("echo x >>d/mine; touch d/sub/new", "--undoable").succeeds()
		last := w.unchanged(".")
		w.cordon("undo", "2").refuses("conflict").says("/d/mine")
		w.cordon("undo", "--force", "2").succeeds()
		w.host("ls").prints("")
		w.cordon("undo").succeeds()
		last("after undoing the forced undo")
	})
}

func TestARootWithNoChangeHindersNothing(t *testing.T) {
	asEach(t, func(w *world) {
		for _, flag := range []string{"--stage", "--undoable"} {
			w.mkdir("~/scratch/idle")
			w.inside("touch a", flag, "--write", "../scratch/idle").succeeds()
			w.host("rm -r ~/scratch")
			w.cordon("apply").succeeds()
			w.cordon("undo").succeeds()
			w.host("ls").prints("")
		}
	})
}

func TestPartOfARemovedOrRemadeFolderCanBeApplied(t *testing.T) {
	asEach(t, func(w *world) {
		const work = "rm -r gone remade file; mkdir remade file; echo 3 >remade/a; echo 4 >remade/c; touch file/x file/y"
		w.host("mkdir gone remade; touch file gone/a gone/b remade/a remade/b; cp -a . ~/done; cd ~/done; " + work)
		first := w.unchanged(".")
		w.inside(work, "--stage").succeeds()
		w.cordon("apply", "gone/a", "remade/c", "file/x").succeeds()
		w.host("echo */*").prints("file/x gone/b remade/a remade/b remade/c\n")
		w.inside("echo */*", "--stage").succeeds().prints("file/x file/y remade/a remade/c\n")
		w.cordon("apply").succeeds()
		w.looks(".", false, w.picture("~/done", false), "after both applies")
		w.cordon("undo", "2").succeeds()
		first("after undoing both")
	})
}

func TestAnUnreadableStageCanBeMended(t *testing.T) {
	asEach(t, func(w *world) {
		out := w.inside("echo work >a; truncate -s 65G huge", "--stage").refuses("huge is larger")
		_, rest, _ := strings.Cut(out.stderr, "remove that path from ")
		upper, _, _ := strings.Cut(rest, ";")
		w.host("rm " + upper + "/huge; cordon apply >/dev/null; cat ./*").prints("work\n")
	})
}

func TestAHalfRenamedFolderIsNotApplied(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir d; echo 1 >d/a; echo 2 >d/b")
		first := w.unchanged(".")
		// What is left if the run ends while init moves d aside.
		out := w.inside("touch work; mkdir -p .cordon-moving-x/d; mv d/a .cordon-moving-x/d", "--undoable", noBroker).refuses("while it renamed " + w.ws + "/d")
		first("after the refusal")
		_, fix, _ := strings.Cut(out.stderr, "cordon: fix: ")
		w.host(fix)
		w.cordon("apply").succeeds()
		w.host("ls -A; cat d/*").prints("d\nwork\n1\n2\n")
	})
}

// useSmallStateDisk puts the state folder on a file system of 1 MiB, and returns where that is mounted.
func (w *world) useSmallStateDisk() string {
	disk := w.dir + "/state"
	w.mkdir(disk)
	w.must(syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprintf("size=1m,uid=%d,gid=%[1]d,mode=755", w.uid)))
	w.t.Cleanup(func() { w.must(syscall.Unmount(disk, syscall.MNT_DETACH)) })
	w.env = append(w.env, "XDG_STATE_HOME="+disk)
	return disk
}

func TestAFullStateDiskLosesNothing(t *testing.T) {
	asEach(t, func(w *world) {
		disk := w.useSmallStateDisk()
		w.host("head -c 2000000 /dev/zero >large; head -c 300000 /dev/zero >" + disk + "/ballast")
		first := w.unchanged(".")
		w.inside("rm large", "--undoable", noBroker).refuses("no space left")
		first("when there was no room to keep what is replaced")
		w.cordon("discard").succeeds()

		w.inside("echo work >a", "--stage").succeeds()
		w.host("cat /dev/zero >>" + disk + "/ballast || true")
		w.cordon("apply").refuses("no space left")
		first("when there was no room at all")
		w.host("rm " + disk + "/ballast")
		w.cordon("apply").succeeds()
		w.host("cat a").prints("work\n")
	})
}

func TestTheHomeCanBeStaged(t *testing.T) {
	asEach(t, func(w *world) {
		w.ws = w.home
		w.host("mkdir .ssh; echo secret >.ssh/id_rsa; echo 1 >.bashrc")
		w.inside("echo work >a; mkdir -p .aws .config/mine; echo evil >.aws/credentials; echo evil >.zshrc; echo 2 >.config/mine/b", "--stage", "-w", ".").exits(0)
		w.inside("cat a .config/mine/b .ssh/id_rsa; ls .local/state/cordon/*; echo evil >>.bashrc; mv .ssh s; mv .local l; true", "--stage", "-w", ".").exits(0).prints("work\n2\n")
		w.cordon("apply").succeeds()
		w.host("test ! -e .aws/credentials; test ! -e .zshrc; test ! -e s; test ! -e l; cat a .config/mine/b .bashrc .ssh/id_rsa").prints("work\n2\n1\nsecret\n")
		w.cordon("undo").succeeds()
		w.host("test ! -e a")
	})
}

func TestAWritableMountIsStaged(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir -p ~/vault/d; echo 1 >~/vault/d/a")
		first := w.unchanged("~/vault")
		w.inside(`cd /mnt/v; python3 -c 'import os; os.rename("d", "e")'; echo evil >.envrc`, "--stage", "--mount", w.path("~/vault")+":/mnt/v:rw").exits(0).says("vault/.envrc")
		first("while staged")
		w.cordon("apply").succeeds()
		w.host("ls -A ~/vault; cat ~/vault/e/a").prints("e\n1\n")
	})
}

func TestWorktreesAndSubmodulesCanBeStaged(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(`git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m lib; git init -q
			git -c protocol.file.allow=always submodule -q add ~/lib sub; git commit -qm first; git worktree add -q ~/linked`)
		for _, c := range [][2]string{{w.ws, "sub"}, {w.path("~/linked"), "."}} {
			w.ws = c[0]
			first, git := w.unchangedButForObjects("~/ws"), "git -C "+c[1]
			w.inside(git+" commit -q --allow-empty -m one", "--stage", "--git", "commit").succeeds()
			w.inside(git+" commit -q --allow-empty -m two", "--stage", "--git", "commit").succeeds()
			w.inside(git+" config core.fsmonitor evil", "--stage", "--git", "commit").fails()
			first("while staged")
			w.cordon("apply").succeeds()
			w.host(git + " log -2 --format=%s").prints("two\none\n")
			w.cordon("undo").succeeds()
			first("after undo")
		}
	})
}

func TestANewRepositoryIsDisarmedAfterEveryStagedRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("git init -q; git commit -q --allow-empty -m first; echo x >notes", "--stage").succeeds()
		w.inside("git config core.fsmonitor evil; ln .git/config twin", "--stage").exits(0).says(".git/config")
		w.inside("cat notes", "--stage", "--hide", "notes").refuses("notes is staged")
		w.cordon("apply").succeeds()
		w.host("git config core.fsmonitor || git log --format=%s; stat -c %h .git/config").prints("first\n1\n")
	})
}

func TestAStagedRepositoryAdoptsNoUncheckedSubmodule(t *testing.T) {
	asEach(t, func(w *world) {
		const commit = "git commit -q --allow-empty -m first"
		w.host("git init -q mid/inner; cd mid/inner; " + commit + "; git config core.fsmonitor 'touch ~/ran; false'")
		const direct, nested = "git init -q; git add mid/inner", "git init -q mid; (cd mid; git add inner; " + commit + "); git init -q; git add mid"
		for _, work := range []string{direct, nested} {
			w.inside(work, "--undoable", noBroker).exits(0).says("makes a submodule of " + w.ws + "/mid/inner")
			w.host("git status >/dev/null; test ! -e ~/ran; rm -rf .git mid/.git")
		}
		w.inside(direct, "--undoable", noBroker, "--git", "write").succeeds()
		w.host("git status >/dev/null; test -e ~/ran; rm -rf .git")
		w.inside("git init -q own; (cd own; "+commit+"); git init -q; git add own", "--undoable", noBroker).succeeds()
		w.host("git ls-files").prints("own\n")
	})
}

func TestNpmReplacesAPackageWhileStaged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.letSee("~/2.tgz", "~/3.tgz")
	const install, version = "npm install --offline --no-audit --no-fund --silent ~/%d.tgz", "cat node_modules/p/lib/version"
	w.host(`echo {} >package.json; cd; mkdir -p package/lib; for v in 1 2 3; do
		echo '{"name": "p", "version": "'$v'.0.0"}' >package/package.json; echo $v >package/lib/version; tar czf $v.tgz package; done`)
	w.host(fmt.Sprintf(install, 1))
	first := w.unchanged(".")
	w.inside(fmt.Sprintf(install, 2)+" && "+version, "--stage").succeeds().prints("2\n")
	first("while staged")
	w.cordon("apply").succeeds()
	w.inside(fmt.Sprintf(install, 3), "--undoable").succeeds()
	w.host(version + "; ls -A node_modules").prints("3\n.package-lock.json\np\n")
	w.cordon("undo", "2").succeeds()
	first("after undo")
}
