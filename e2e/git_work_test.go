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
		w.inside("git add a").fails().says("Permission denied")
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
		"plain":          "git init -q",
		"sha256":         "git init -q --object-format=sha256",
		"split index":    "git init -q; git config core.splitIndex true; git config index.version 4",
		"no template":    "git init -q --template=",
		"linked":         "git init -q ../m; git -C ../m commit -q --allow-empty -m 0; git -C ../m switch -qc other; git -C ../m worktree add -q ../ws main",
		"beside another": "git init -q; git commit -q --allow-empty -m 0; git worktree add -q ../second",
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
			fails().says("adds the hidden file .env")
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
				w.committing("printf '' >>" + file).fails().says("Permission denied")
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
	root.committing(`git remote add origin ../origin; git worktree add -q inner
		git -c protocol.file.allow=always submodule -q add "$PWD" sub; git rm -qf sub .gitmodules`).succeeds()
	owner.host("git worktree add -q ../linked")
	root.ws = owner.home + "/linked"
	root.committing("touch b; git add b; git commit -qm b").succeeds()
	owner.host("find ~ ! -user other; cd ../linked; git commit -q --allow-empty -m c; git log --format=%s").
		prints("c\nb\na\n")
	root.noRunIsLeft()
}

func TestGitFromASubfolder(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.mkdir("sub")
		w.ws += "/sub"
		w.inside("touch b; git add b").fails()
		w.committing("git add -A; git commit -qam b").succeeds()
		w.inside("touch c; git add -A; git commit -qam c", "-p", "contained", "--git", "commit").succeeds()
		w.inside("echo x >../a", "--git", "commit", "-w", ".").fails()
		w.inside("touch d; git add -A; git commit -qam d", "--git", "commit", "-w", ".").succeeds()
		w.committing("echo x >../a; git commit -qam x").succeeds()
		w.host("git ls-tree -r --full-tree --name-only HEAD; git status --porcelain").prints("a\nsub/b\nsub/c\nsub/d\n")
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

func TestGitKilledRunLosesNothing(t *testing.T) {
	inEachGuarding(t, func(w *world, flags []string) {
		killAfter := func(script string) {
			w.startPaused(script+"; pause done", append(flags, gitCommit...)...).kill()
		}
		w.seedRepo()
		w.host("git branch old; git pack-refs --all")
		killAfter("git switch -qc inside; echo b >b; git add b; git commit -qm b; git tag -am v v; git branch -qD old; git pack-refs --all")
		w.host("git branch outside; git pack-refs --all")
		w.inside("true").succeeds()
		w.host("git for-each-ref --format='%(refname:short)' | xargs; git status --porcelain -b; git log --format=%s").
			prints("inside main outside v\n## inside\nb\na\n")

		w.host("git switch -q main; echo other >b; git add b; git commit -qm other")
		killAfter("git rebase inside || :")
		w.committing("git rebase --abort").succeeds()

		// What the host did after the kill stands.
		w.host("git merge inside || :")
		killAfter("true")
		w.host("git merge --abort")
		w.inside("test ! -e .git/MERGE_HEAD && git status --porcelain -b").succeeds().prints("## main\n")
		w.repoIsSound()
	})
}

func TestGitSurvivesDamage(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("git pack-refs --all")
		const sound = "git status --porcelain -b; git log --format=%s"
		for _, damage := range []string{
			"chmod 000 .git", "chmod 000 .git/objects", "rm .git/HEAD", "echo x >.git/HEAD",
			"echo x >.git/HEAD.lock; mv .git/HEAD.lock .git/HEAD",
		} {
			w.committing(damage).fails().says("refused to write")
			w.host(sound).prints("## main\na\n")
			w.inside(damage, append(gitWatched, gitCommit...)...).exits(0)
			w.host(sound).prints("## main\na\n")
		}
		for _, damage := range []string{
			"chmod 000 .git/index", "chmod 000 .git/packed-refs", "mkfifo .git/index.lock", "echo x >.git/index",
			"echo x >.git/index.lock; mv .git/index.lock .git/index", "mkdir .git/index.lock", "touch .git/x",
			"setfacl -m u::--- .git/objects", "mv .git/refs .git/logs/", "mv .git/packed-refs .", ": >.git/packed-refs",
		} {
			w.committing(damage).fails().says("refused to write")
			w.host(sound + " --; rm -f packed-refs").shows("## main\n").shows("a\n")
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
