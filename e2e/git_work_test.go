//go:build e2e

package e2e

import (
	"os"
	"testing"
)

func TestGitReadOnlyByDefault(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host("git init -q; echo x >a")
		const list = "git status --porcelain --ignored; ls -A . .git"
		w.inside(list).succeeds().prints(w.host(list).shows("?? a\n.:").stdout)
		w.inside("git add a").fails().says("Read-only file system")
		w.inside("mv .git g").fails()
		w.committing("git add a; git commit -qm first").succeeds()
		w.host("git log --format=%s; git reflog --format=%gs; git status --porcelain").
			prints("first\ncommit (initial): first\n")
		w.committing("git config a.b c").fails().says("--git write")
		w.inside("git config a.b c", "--git", "write").succeeds()
		w.repoIsSound()
	})
}

func TestGitCommitDoesOrdinaryWork(t *testing.T) {
	const work = `
		echo b >b; git add b; git commit -qm b; git commit -q --amend -m b2
		git switch -qc topic HEAD~; echo c >c; git add c; git commit -qm c
		git rebase -q main; git switch -q main; git merge -q --no-ff -m merge topic
		git revert --no-edit HEAD^2 >/dev/null; git cherry-pick topic >/dev/null
		echo 1 >>a; git stash -q; echo 2 >>a; git stash -q; git stash pop -q; git add a
		git tag light; git tag -am v1 v1; git notes add -m note; git branch gone
		git gc -q; git update-ref -d refs/heads/gone; git branch later`
	const view = "git for-each-ref; git status --porcelain -b; git stash list; git log --all --format=%s; git reflog"
	for name, setup := range map[string]string{
		"plain":       "git init -q",
		"sha256":      "git init -q --object-format=sha256",
		"split index": "git init -q; git config core.splitIndex true; git config index.version 4",
		"no template": "git init -q --template=",
		"linked":      "git init -q ../m; git -C ../m commit -q --allow-empty -m 0; git -C ../m switch -qc other; git -C ../m worktree add -q ../ws main",
		// Expiring reflogs would lock the other tree's HEAD, which is read-only.
		"beside another": "git init -q; git commit -q --allow-empty -m 0; git worktree add -q ../second; git config gc.reflogExpire never; git config gc.reflogExpireUnreachable never",
	} {
		t.Run(name, func(t *testing.T) {
			withEachGit(t, func(w *world) {
				w.host(setup + "; echo a >a; git add a; git commit -qm a")
				inside := w.committing(work + "; " + view).succeeds().shows("M  a").
					shows("refs/tags/v1").lacks("heads/gone").lacks("fatal")
				w.host(view).prints(inside.stdout)
				w.repoIsSound()
			})
		})
	}
}

func TestGitOperationContinuesInALaterRun(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.env = append(w.env, "GIT_EDITOR=true")
		w.host("git branch topic; echo main >a; git commit -qam main; git switch -q topic; echo topic >a; git commit -qam topic; git tag start")
		for _, op := range [][2]string{
			{"rebase", "main"}, {"rebase", "--apply main"}, {"merge", "main"}, {"cherry-pick", "main~..main"},
		} {
			w.committing("git " + op[0] + " " + op[1]).fails().lacks("cordon:")
			w.host("git status --porcelain").prints("UU a\n")
			w.committing("echo both >a; git add a; git " + op[0] + " --continue").succeeds()
			w.host("git status --porcelain -b; git show HEAD:a; ls .git | grep -E 'rebase-|sequencer|MERGE_HEAD' || :; git reset -q --hard start").prints("## topic\nboth\n")
		}
		w.committing("git rebase main").fails()
		w.host("git rebase --abort")
		w.repoIsSound()
	})
}

func TestGitHiddenFilesAreNeverCommitted(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("echo example >.env.example; echo key >tracked.pem; git add .; git commit -qm env; echo FAKE >.env; echo edit >>a")
		contained := append([]string{"-p", "contained"}, gitCommit...)
		w.inside("git stash -q && cat .env.example", contained...).succeeds().prints("example\n")
		w.inside("cat .env", contained...).fails().lacks("FAKE")
		w.inside("git stash pop -q && touch b && git add -A && git commit -qm all", contained...).succeeds()
		w.host("git show --format= --name-status; cat .env").prints("M\ta\nA\tb\nFAKE\n")

		// Once tracked, it would be shown to the next run.
		w.inside("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:a),.env", contained...).
			says("adds the hidden file .env")
		w.inside("cat .env", contained...).fails()

		w.inside("echo more >>a; git add -A; git commit -qam more; git stash", "--git", "commit", "--hide", "tracked.pem")
		w.host("git show HEAD:tracked.pem :tracked.pem; cat tracked.pem").prints("key\nkey\nkey\n")
	})
}

func TestGitLinkedWorktree(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		tmp, err := os.MkdirTemp("/tmp", "cordon-e2e-")
		w.must(err, os.Chown(tmp, w.uid, w.uid))
		w.t.Cleanup(func() { w.must(os.RemoveAll(tmp)) })
		w.host("git clone -q . " + tmp + "/main")
		for _, c := range [][2]string{
			{w.ws, w.home + "/linked"}, {w.ws, tmp + "/linked2"}, {tmp + "/main", tmp + "/linked"},
		} {
			w.ws = c[0]
			w.host("git worktree add -q " + c[1])
			w.ws = c[1]
			w.inside("git status --porcelain && git log --format=%s").succeeds().prints("a\n")
			w.committing("touch b; git add b; git commit -qm b").succeeds()
			w.host("git log --format=%s; git status --porcelain; git -C " + c[0] + " status --porcelain").prints("b\na\n")
			for _, file := range []string{
				c[0] + "/.git/hooks/x", c[0] + "/.git/config", "$(git rev-parse --git-dir)/commondir", ".git",
			} {
				w.committing("printf '' >>" + file).fails().says("Read-only file system")
				w.inside("printf '' >>"+file, "--git", "write").succeeds()
			}
			w.repoIsSound()
		}
	})
}

func TestGitRootCommitsInAnotherUsersRepository(t *testing.T) {
	t.Parallel()
	owner := newWorld(t, otherID)
	owner.host("git init -q")
	root := newWorld(t, 0)
	root.ws = owner.ws
	root.committing("touch a; git add a; git commit -qm a; git pack-refs --all").succeeds()
	owner.host("git worktree add -q ../linked")
	root.ws = owner.home + "/linked"
	root.committing("touch b; git add b; git commit -qm b").succeeds()
	owner.host("find ~ ! -user other; cd ../linked; git commit -q --allow-empty -m c; git log --format=%s").
		prints("c\nb\na\n")
	root.noRunIsLeft()
}

func TestGitTrackingIsRefusedAndExplained(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host("git init -q ../origin; cd ../origin; git commit -q --allow-empty -m 0; git clone -q . ../ws; touch new; git add new; git commit -qm new; git -C ../ws fetch -q")
		w.committing("git switch -c t origin/main").says("could not change the repository's config").
			says("git switch BRANCH").says("--no-track")
		w.host("git config a.b c")
		w.committing("git switch -q t; git status --porcelain -b").succeeds().prints("## t\n")
		w.committing("git switch -qc u --no-track origin/main").succeeds()
		w.host("git branch -u origin/main t")
		w.repoIsSound()
	})
}

func TestGitFromASubfolder(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.mkdir("sub")
		w.ws += "/sub"
		w.inside("touch b; git add b").fails()
		w.committing("git add -A; git commit -qam b").succeeds()
		w.inside("touch c; git add -A; git commit -qam c", "-p", "contained", "--git", "commit").succeeds()
		w.committing("echo x >../a").fails()
		w.host("git ls-tree -r --full-tree --name-only HEAD; git status --porcelain").prints("a\nsub/b\nsub/c\n")
		w.repoIsSound()
	})
}

const addSubmodule = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git -c protocol.file.allow=always submodule -q add ../lib deps/lib; git commit -qm sub"

func TestGitCommitsInASubmodule(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host(addSubmodule)
		const work = "set -e; cd deps/lib; touch b; git add b; git commit -qm b; cd ../..; git commit -qam bump"
		w.inside(work).fails()
		w.committing(work).succeeds()
		w.host("git status --porcelain; git -C deps/lib log --format=%s; git -C deps/lib fsck").prints("b\nlib\n")
		w.repoIsSound()
		w.ws += "/deps/lib"
		w.committing("git commit -q --allow-empty -m c").succeeds()
		w.repoIsSound()
	})
}

func TestGitHostAndSandboxTakeTurns(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		const settle = `until [ -z "$(git --no-optional-locks status --porcelain 2>&1)" ] && [ ! -e .git/index.lock ]; do sleep 0.02; done; `
		r := w.startPaused(`for i in 1 2 3; do `+settle+
			`touch in$i; git add .; git commit -qm in$i; pause $i; done`, gitCommit...)
		for _, i := range []string{"1", "2", "3"} {
			if i != "1" {
				r.resume(i)
			}
			w.host(settle + "git config turn.n " + i + "; touch out" + i + "; git add .; git commit -qm out" + i)
		}
		r.finish().succeeds()
		w.host("git log --reverse --format= --name-status | xargs; git status --porcelain").
			prints("A a A in1 A out1 A in2 A out2 A in3 A out3\n")
		w.repoIsSound()
	})
}

func TestGitKilledRunLosesNothing(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("git branch old; git pack-refs --all")
		w.killAfter("git switch -qc inside; echo b >b; git add b; git commit -qm b; git tag -am v v; git update-ref -d refs/heads/old; git pack-refs --all", gitCommit...)
		w.host("git branch outside; git pack-refs --all")
		w.inside("true").succeeds()
		w.host("git for-each-ref --format='%(refname:short)' | xargs; git status --porcelain -b; git log --format=%s").
			prints("inside main outside v\n## inside\nb\na\n")

		w.host("git switch -q main; echo other >b; git add b; git commit -qm other")
		w.killAfter("git rebase inside || :", gitCommit...)
		w.committing("git rebase --abort").succeeds()

		// What the host did after the kill stands.
		w.host("git merge inside || :")
		w.killAfter("true", gitCommit...)
		w.host("git merge --abort")
		w.inside("test ! -e .git/MERGE_HEAD && git status --porcelain -b").succeeds().prints("## main\n")
		w.repoIsSound()
	})
}

func TestGitTwoRunsBothKeepTheirRefs(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host("git init -q")
		first := w.startPaused(
			"git commit -q --allow-empty -m a; c=$(git rev-parse HEAD); pause 1; git branch one $c; git pack-refs --all; pause 2", gitCommit...)
		first.freeze()
		second := w.startPaused("git branch two; pause 1; git pack-refs --all", gitCommit...)
		second.finish().succeeds()
		w.host("git branch three")
		first.resume("2")
		first.kill()
		w.inside("git for-each-ref --format='%(refname:short)' | xargs; git reflog --format=%gs").
			succeeds().prints("main one three two\ncommit (initial): a\n")
		w.repoIsSound()
	})
}

func TestGitSurvivesADamagedStandIn(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("git pack-refs --all")
		for _, damage := range []string{
			"chmod 000 .git", "chmod 000 .git/index .git/packed-refs",
			"mkfifo .git/f; mv .git/f .git/index", "rm .git/HEAD", "echo x >.git/HEAD",
			"echo x >.git/index", "chmod 000 .git/objects",
			"cd .git; seq -f x%g.lock 10001 | xargs touch", "mkdir -p .git/x.lock/$(seq -s/ 300)",
			"mkdir -p .git/logs/$(seq -s/ 300)",
		} {
			w.committing(damage).exits(0)
			w.host("git status --porcelain -b; git log --format=%s").prints("## main\na\n")
		}
		w.repoIsSound()
	})
}

func TestGitStartsWhileFilesVanish(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		churn := w.start(w.command("sh",
			"-c", `cd .git; until [ -e ~/stop ]; do echo x >ORIG_HEAD; echo x >passing; mkdir tmp; rm -r ORIG_HEAD passing tmp; done`))
		for range 10 {
			w.inside("true").succeeds()
			w.committing("true").succeeds()
		}
		w.write("~/stop", "")
		churn.wait()
		w.repoIsSound()
	})
}
