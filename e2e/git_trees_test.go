//go:build e2e

package e2e

import (
	"os"
	"testing"
)

func TestGitSubmodulesNamedLikeGitsFiles(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		const paths = "deploy/config src/index lib/hooks docs/info"
		w.host(allowFileURLs + "git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib")
		flags := []string{"--git", "commit", "--read", "../lib"}
		w.inside("set -e; for p in "+paths+`; do git submodule -q add ../lib $p; git -C $p commit -q --allow-empty -m $p; done
			git commit -qam all; rm -rf docs; git submodule -q update`, flags...).succeeds()
		w.host("git status --porcelain; git submodule -q foreach git log -1 --format=%s | xargs").
			prints("deploy/config docs/info lib/hooks src/index\n")
		w.committing("rm docs/info/.git").fails().says("git submodule deinit")

		for _, name := range []string{"app/logs", "src/modules"} {
			w.inside("git submodule -q add ../lib "+name, flags...).fails().says("add it with another --name")
		}
		w.inside("git submodule -q add --name app-logs ../lib app/logs", flags...).succeeds()
		w.host("git submodule -q add ../lib web/logs")
		w.committing("git -C web/logs commit -q --allow-empty -m inside").succeeds()
		w.repoIsSound()
	})
}

func TestGitModulesHoldNoUnvettedRepository(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.host(addSubmodule)
		for _, act := range []string{
			"mkdir -p x/info; echo ../../../../planted >x/info/commondir",
			"mkdir -p deps/lib/refs/e/objects",
			"mkdir -p y/info/objects; echo 'ref: refs/heads/a' >y/HEAD; echo '[core]fsmonitor=x' >y/info/config",
		} {
			w.committing("cd .git/modules; " + act).fails().says("refused to write")
			w.inside("set -e; cd .git/modules; "+act, "--git", "write").exits(0)
		}
	})
}

func TestGitLeavesAnUnseenWorktreeWhole(t *testing.T) {
	test := func(w *world, format string) {
		tmp, err := os.MkdirTemp("/tmp", "cordon-e2e-")
		w.must(err, os.Chown(tmp, w.uid, w.uid))
		w.t.Cleanup(func() { w.must(os.RemoveAll(tmp)) })
		there := "git -C " + tmp + "/far "
		w.host("git init -q " + format + "; git commit -q --allow-empty -m a; git worktree add -q " + tmp + "/far; " +
			there + "commit -q --allow-empty -m b; " + there + "update-ref --create-reflog refs/worktree/mine HEAD")
		view := there + "reflog; " + there + "rev-parse HEAD refs/worktree/mine; find .git/worktrees | sort"
		before := w.host(view).stdout
		w.committing("git gc -q").succeeds()
		w.committing(`git worktree prune; ! git worktree remove -f far || exit; ! rm .git/worktrees/far/gitdir || exit
			! git update-ref worktrees/far/refs/worktree/mine HEAD || exit
			! git update-ref -d worktrees/far/refs/worktree/mine || exit; ! git symbolic-ref worktrees/far/HEAD refs/heads/main`).exits(0)
		w.host(view).prints(before)
		w.repoIsSound()
		w.inside("rm -r .git/worktrees/far", "--git", "write").succeeds()
	}
	withEachGit(t, func(w *world) { test(w, "") })
	t.Run("reftable", func(t *testing.T) {
		t.Parallel()
		test(newestGitWorld(t), "--ref-format=reftable")
	})
}

func TestGitWorktreeIsRemovedLikeAFolder(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.committing("git worktree add -q tmp; git worktree add -q later; rm -rf tmp").succeeds()
		w.inside("rm later/.git").fails().says("fix: --git commit")
		w.committing("rm -rf later; git worktree prune").succeeds()
		w.host("ls; git worktree list | wc -l").prints("a\n1\n")
		w.repoIsSound()
	})
}

func TestGitRemovesASubmoduleFromBeforeTheRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.host(allowFileURLs + "git clone -q . ../lib; git submodule -q add ../lib one; git commit -qm one").succeeds()
		for _, act := range []string{"rm one/.git", "echo gitdir: .. >one/.git; git -C one status", "mv one/.git /tmp/x"} {
			w.inside(act, gitCommit...)
			w.host("cat one/.git").prints("gitdir: ../.git/modules/one\n")
		}
		w.committing("git submodule -q deinit one; ls -A one; git submodule -q update --init; ls -A one").succeeds().prints(".git\na\n")
		w.committing("git rm -q one; git commit -qm none; ls").succeeds().prints("a\n")

		w.inside("git submodule -q add ../lib two", "--git", "commit", "--undoable", "--read", "../lib").succeeds()
		w.host("cordon undo >&2 && ls").prints("a\n")
	})
}

func TestGitPrunesNoWorktreeThatIsOnlyOutOfSight(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		w.host("git worktree add -q ../live; git worktree add -q ../gone; rm -r ../gone").succeeds()
		w.inside("git worktree prune; ! git -C ../live status", "--git", "write").succeeds()
		w.host("git -C ../live status --short && ls .git/worktrees").prints("live\n")
	})
}
