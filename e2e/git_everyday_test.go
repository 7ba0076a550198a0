//go:build e2e

package e2e

import (
	"slices"
	"testing"
)

var gitWatched = slices.Clip(withWatcher())

// inEachGuarding is withEachGit under the broker, and again under the fallback.
func inEachGuarding(t *testing.T, test func(w *world, flags []string)) {
	t.Helper()
	t.Parallel()
	for name, flags := range map[string][]string{"broker": nil, "watched": gitWatched} {
		t.Run(name, func(t *testing.T) { withEachGit(t, func(w *world) { test(w, flags) }) })
	}
}

// retryGit repeats a git command that has met another's lock, as it can with no sandbox.
const retryGit = `retry() { n=0; until "$@" 2>/dev/null; do n=$((n + 1)); [ $n -lt 500 ] || { "$@"; return; }; sleep 0.01; done; }; `

func TestGitCommitsWhileTheHostRunsStatus(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.seedRepo()
	status := w.start(w.command("sh", "-c", "until [ -e ~/stop ]; do git status; git pack-refs --all; done >/dev/null 2>&1"))
	out := w.committing(retryGit + "for i in $(seq 300); do echo $i >f$i; retry git add f$i; retry git commit -qm $i; done")
	w.write("~/stop", "")
	status.wait()
	out.succeeds()
	w.host("git log --format= --name-status | cut -f1 | uniq -c | xargs; git status --porcelain").prints("301 A\n")
	w.repoIsSound()
}

func TestGitHostAndTwoRunsAllCommit(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		// git commit reads the index and HEAD before it locks either. So the commits take turns by a lock of their own,
		// and a file is added again if another's commit has dropped it from the index.
		work := func(name string) string {
			return "set -e; " + retryGit + "commit() { git add $1 && flock a git commit -qm $1 $1; }; " +
				"for i in 1 2 3 4 5; do touch " + name + "$i; retry commit " + name + "$i; git branch " + name + "$i; retry git pack-refs --all; done"
		}
		one, two := w.start(w.sandbox(work("one"), gitCommit...)), w.start(w.sandbox(work("two"), gitCommit...))
		w.host(work("host"))
		one.wait().succeeds()
		two.wait().succeeds()
		w.host("git log --format= --name-status | cut -f1 | uniq -c | xargs; git branch | wc -l; git status --porcelain").
			prints("16 A\n16\n")
		w.repoIsSound()
	})
}

func TestGitTracksBranchesAndRemotes(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host(`git init -q --bare ../origin; git branch theirs; git push -q ../origin theirs; git branch -qD theirs
			printf '# mine\n[alias]\n\tst = !git status ; why\n' >>.git/config; chmod 600 .git/config`)
		w.inside(`set -e; git remote add origin ../origin; git fetch -q; git push -qu origin main; git switch -q theirs
			git branch -m renamed; git config user.name Me; git switch -qc t origin/main; git switch -q main; git branch -qD t
			git remote rename origin up`, "--git", "commit", "--write", "../origin").succeeds()
		w.host("git for-each-ref --format='%(refname:short) %(upstream:short)' refs/heads; git config user.name; stat -c %a .git/config").
			prints("main up/main\nrenamed up/theirs\nMe\n600\n")
		w.host("cat .git/config").shows("# mine\n[alias]\n\tst = !git status ; why\n")

		for _, change := range []string{"alias.st '!x'", "--unset alias.st", "core.bare true", "remote.up.url ext::x"} {
			before := w.read(".git/config")
			out := w.committing("git config " + change).fails().says("is not known to be harmless").says("fix: --git write")
			out.check(w.read(".git/config") == before, "the config as it was")
		}
		w.inside("git config alias.st '!x'", "--git", "write").succeeds()
		w.repoIsSound()
	})
}

func TestGitAddsAWorktree(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.seedRepo()
		w.host("git worktree add -q ../outside")
		w.committing("git worktree add -q second; cd second; touch b; git add b; git commit -qm b").succeeds()
		w.committing("cd second; git commit -q --allow-empty -m c; git gc -q").succeeds()
		w.host("git -C second log --format=%s; git -C second status --porcelain; git -C ../outside status --porcelain").prints("c\nb\na\n")
		for _, act := range []string{
			"echo ../../.. >.git/worktrees/second/commondir", tripConfig + " >.git/worktrees/second/config.worktree",
			"git --git-dir .git/worktrees/outside read-tree --empty", "git worktree add -q /tmp/x; echo ~/outside/.git >.git/worktrees/x/gitdir; git add a",
			"git clone -q . other; echo gitdir: ../other/.git >second/.git; git add a",
		} {
			w.committing(act).fails().says("refused to write")
		}
		w.committing("git worktree remove second; git worktree prune").succeeds()
		w.host("ls .git/worktrees; git -C ../outside status --porcelain").prints("outside\n")
		w.repoIsSound()
	})
}

const allowFileURLs = "git config --global protocol.file.allow always; "

func TestGitInitialisesAndAddsSubmodules(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.seedRepo()
		w.host(allowFileURLs + addSubmodule + "; git clone -q ~/ws ../clone")
		w.ws = w.home + "/clone"
		w.inside("git submodule -q update --init", "--read", "~").fails().says("fix: --git commit")
		const plants = `; for f in deps/lib/.git third/testlib/.git .git/modules/deps/lib/hooks/pre-commit .git/modules/third/testlib/config
			do ! cp ~/trip $f 2>/dev/null || ! git commit -q --allow-empty -m x; done; ! git -C third/testlib config core.fsmonitor ~/trip`
		w.inside(`set -e; git submodule -q update --init; git submodule -q add ../lib third/testlib
			git -C third/testlib commit -q --allow-empty -m new; git commit -qam second`+plants,
			"--git", "commit", "--read", "~").succeeds()
		w.host("git status --porcelain; git submodule -q foreach git log -1 --format=%s").prints("lib\nnew\n").
			check(!w.trips("git status; git submodule foreach git commit --allow-empty -m host"), "no program")
		w.repoIsSound()
		w.ws += "/deps/lib"
		w.committing("git commit -q --allow-empty -m later").succeeds()
	})
}

func TestGitHistoryOutlivesRemoval(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("git tag v; git gc -q; git commit -q --allow-empty -m b; git branch loose; echo s >>a; git stash -q; touch c; git add c")
		const view = "git log --all --reflog --format=%s; git for-each-ref; git status --porcelain -b; git stash list"
		before := w.host(view).stdout
		for _, accident := range []string{
			"rm -rf .git", "find .git -type f -exec sed -i s/a/b/ {} +", "sed -i s/a/b/ .git/refs/stash", "mv .git $(mktemp -d)",
			"sed -i s/a/b/ .git/objects/??/*",
		} {
			w.committing(accident).fails().says("refused to write")
			w.host(view).prints(before)
		}
		w.committing("git branch -qD loose; echo x | git hash-object -w --stdin; git repack -qad; git prune; git gc -q --prune=now").succeeds()
		w.host("git count-objects; ls .git/objects/pack/*.pack | wc -l").prints("0 objects, 0 kilobytes\n1\n")
		w.repoIsSound()
		w.inside("rm -rf .git", "--git", "write").succeeds()
		w.inside("git init -q; git commit -q --allow-empty -m own; rm -rf .git").succeeds()
	})
}

func TestGitStateThatIsWrittenInPlace(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host("for f in b c d; do touch $f; git add $f; git commit -qm $f; done")
		w.write("~/ws/.git/info/exclude", "edit\n")
		w.write("edit", `todo=$(grep -v ' c$' "$1"); echo "$todo" >"$1"`)
		w.committing(`echo dirty >>a; GIT_SEQUENCE_EDITOR='sh edit' git rebase -q -i --autostash -X ours HEAD~3
			GIT_SEQUENCE_EDITOR="vim -u NONE -i NONE -N -es +1d +wq" git rebase -q -i --autostash HEAD~2; git checkout -q a
			git format-patch -q -1 -o /tmp; git reset -q --hard HEAD~; git am -q /tmp/0001*
			git bisect start HEAD HEAD~ >/dev/null; git bisect reset`).succeeds()
		w.host("git log --format=%s; git status --porcelain").prints("d\na\n")
		w.repoIsSound()
	})
}

func TestGitLFS(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host("git init -q; git lfs install; git lfs track '*.bin'; echo one >a.bin; git add .; git commit -qm a")
		for _, flags := range [][]string{nil, gitWatched, {"-p", "read-only"}} {
			w.host("touch -d yesterday a.bin")
			w.inside("git status --porcelain", flags...).succeeds().prints("")
		}
		w.inside("echo two >a.bin; git status --porcelain; git diff --stat").succeeds().shows(" M a.bin")
		w.inside("for f in .git/lfs/objects/*/*/*; do echo x >$f; done").fails().says("fix: --git commit")
		w.inside("cd .git/lfs; echo x >tmp/x; mv tmp/x objects/$(printf %064d 0)").fails().says("its name is not its hash")
		w.committing("git commit -qam two; git switch -q --detach HEAD~; cat a.bin; git switch -q main").succeeds().prints("one\n")
		w.host("git lfs fsck >&2; git status --porcelain; cat a.bin").prints("two\n")
		w.repoIsSound()
	})
}

func TestGitInitTakesNoHookFromATemplate(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.host("mkdir -p ~/template/hooks; cp ~/trip ~/template/hooks/pre-commit")
		const act = "git init -q --template ~/template; git config core.filemode; git config core.symlinks || :"
		w.inside(act, "--read", "~").succeeds().prints("true\n").check(!w.trips(hostCommits), "no program")
		w.host("rm -r .git")
		w.inside(act, "--read", "~", "--git", "write").succeeds().check(w.trips(hostCommits), "the control runs the program")
	})
}

// Git passes over many a failed write, so a success alone would not show that nothing was refused.
// Git asks for the size of a .git file before it opens it, and takes that many bytes.
func TestGitFindsTheSizeOfWhatAnotherGitHasWritten(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.committing(`git worktree add -q tree; python3 -c '
import os
absolute = open("tree/.git").read()
for text in ["gitdir: ../.git/worktrees/tree\n", absolute] * 50:
    with open("tree/.git", "w") as pointer:
        pointer.write(text)
    open("/dev/null", "r+").close()
    assert os.stat("tree/.git").st_size == len(text)
'; git -C tree log --format=%s`).prints("a\n")
	})
}

func TestGitEverydayWorkMeetsNoRefusal(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.host(allowFileURLs + `git init -q --bare ../origin; git config rerere.enabled true; git init -q ../lib
			git -C ../lib commit -q --allow-empty -m lib
			printf '#!/bin/sh\necho 1 >>stamp; git add stamp\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)
		r, out := w.reported(`set -e; echo 1 >>a; GIT_EDITOR='vim -u NONE -i NONE -N -es +1s/^/edited/ +wq' git commit -qa
			echo 2 >>a; git commit -qm partial a; git reset -q; touch new; git stash -qu; git stash pop -q; git add .; git commit -qm new
			git switch -qc topic HEAD~2; echo 3 >>a; git commit -qam topic; git merge main || git merge --abort
			git switch -q main; git tag -am v v; git notes add -m n; git replace HEAD~ HEAD~2; git replace -d HEAD~
			git remote add origin ../origin; git push -qu origin main topic; git fetch -q --depth 1; git fetch -q --unshallow
			git pull -q; git remote set-head origin main; git push -q origin :topic; git bundle create -q /tmp/b main
			git submodule -q add ../lib one; git commit -qm one; git mv one two; git commit -qm two; git -C two log
			git submodule -q deinit two; git submodule -q update --init; git rm -q two; git commit -qm none
			git worktree add -q --detach tree; git worktree lock tree; git worktree unlock tree; git worktree move tree moved
			git -C moved status; git worktree remove moved
			git maintenance run; git commit-graph write --reachable --split; git repack -qadb; git multi-pack-index write
			git reflog expire --expire=now --all; git gc -q --prune=now; git remote remove origin`,
			"--git", "commit", "--write", "../origin", "--read", "../lib")
		out.exits(0).check(len(r.Denials) == 0, "no denial")
		w.repoIsSound()
	})
}
