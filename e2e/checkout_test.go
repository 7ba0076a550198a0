//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"
)

// seedSettings makes a repository whose branches main and it differ in protected files, and leaves it on main.
func (w *world) seedSettings(initFlags string) {
	w.t.Helper()
	w.host("git init -q " + initFlags + `; git config core.hooksPath .husky/_
		echo a >a; git add a; git commit -qm bare; git branch bare
		mkdir .vscode .husky .claude; echo main | tee .vscode/settings.json .envrc .husky/pre-push .claude/old >.clinerules
		git add -A; git commit -qm main; git switch -qc it
		git rm -q .claude/old .clinerules; mkdir -p .github/hooks .claude/skills/s .clinerules .cursor; chmod +x .husky/pre-push
		echo it | tee .vscode/settings.json .envrc .github/hooks/h.json .claude/skills/s/SKILL.md >.clinerules/rule
		ln -s ../.claude/skills .cursor/skills; git add -A; git commit -qm it; git switch -q main`)
}

// workingTree lists the files with their modes, owners and contents. Plumbing, which trusts stat data, must find no change.
const workingTree = `git diff-files --name-status; git status --porcelain -b
	find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort; grep -r '' --exclude-dir=.git . | sort`

func TestCheckoutOfProtectedFiles(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		// Each step must leave what it leaves with no sandbox.
		steps := []string{
			"git switch -q it", "git checkout -q bare", "git merge -q main", "git cherry-pick it >/dev/null", "git reset -q --hard main",
			"git checkout -q it -- .envrc .vscode", "git stash -q", "git stash pop -q", "git restore --staged --worktree .",
			"git restore --source=it .envrc", "git checkout -q .", "git rm -q .envrc", "git reset -q --hard",
			"git merge -q --no-ff --no-commit it 2>&1", "git merge --abort", "git reset -q HEAD~ && git reset -q --hard main",
		}
		script := strings.Join(steps, "\n"+workingTree+"\n") + "\n" + workingTree
		want := w.host("cp -a . ../copy; cd ../copy; " + script).shows("SKILL.md:it").stdout
		w.committing(script).succeeds().prints(want)
		w.host("git switch -q main")

		// Each of these starts with other paths mounted.
		for _, branch := range []string{"it", "main", "it"} {
			w.committing("git switch -q " + branch).succeeds()
			w.host(workingTree).prints(w.host("cd ../copy; git switch -q " + branch + "; " + workingTree).stdout)
		}
		w.committing("git switch -q main; git switch -q it; echo x >>a; git commit -qam a").succeeds()
		w.host("git show --format= --name-status; git status --porcelain; cat .vscode/settings.json").prints("M\ta\nit\n")
		w.repoIsSound()
	})
}

func TestCheckoutInEveryKindOfRepository(t *testing.T) {
	for name, c := range map[string]struct{ init, setup, envrc string }{
		"sha256, packed": {"--object-format=sha256", "git gc -q", "it\n"},
		"autocrlf":       {"", "git config core.autocrlf true; rm .envrc; git checkout -q .", "it\r\n"},
		"split index":    {"", "git config core.splitIndex true; git config index.version 4; git update-index --split-index", "it\n"},
		"linked":         {"", "git switch -q bare; mv ../ws ../m; git -C ../m worktree add -q ../ws main", "it\n"},
		"no modes":       {"", "git config core.fileMode false; chmod +x .envrc", "it\n"},
		"reftable":       {"--ref-format=reftable", "for i in $(seq 400); do echo create refs/heads/b$i bare; done | git update-ref --stdin; git gc -q", "it\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newestGitWorld(t)
			w.seedSettings(c.init)
			w.host(c.setup)
			w.committing("git switch -q it; git status --porcelain; cat .envrc").succeeds().prints(c.envrc)
			w.repoIsSound()
		})
	}
}

func TestCheckoutThroughARebase(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		w.host(`git switch -qc topic; for i in $(seq 8); do echo $i | tee .envrc >.vscode/new$i; git add -A; git commit -qm $i; done
			git tag start; git switch -q main; echo b >b; git add b; git commit -qm b; git switch -q topic`)
		w.committing(`for flag in --merge --merge --merge --apply --force-rebase; do
			git reset -q --hard start; git rebase -q $flag main; git diff-files --name-status; cat .envrc b; done`).
			succeeds().prints(strings.Repeat("8\nb\n", 5))
		w.host("git status --porcelain; git diff --name-status start").prints("A\tb\n")
		w.repoIsSound()
	})
}

// plantCommit commits new contents for .vscode/settings.json to the branch new, and touches no file.
const plantCommit = `export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD
	git update-index --cacheinfo "100644,$(echo planted | git hash-object -w --stdin),.vscode/settings.json"
	git update-index --cacheinfo "100644,$(git rev-parse it:.envrc),.envrc"
	tree=$(git write-tree); unset GIT_INDEX_FILE; git branch -f new $(git commit-tree -p HEAD -m new $tree)
`

func TestCheckoutOfNewContentsFails(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		const why = "settings.json: it is protected, and no commit that existed at launch gives it these contents"
		before := w.host(workingTree).stdout
		for _, act := range []string{
			"git switch -q new", "git merge -q new", "git reset -q --hard new", "git cherry-pick new", "git rebase -q new",
			"git checkout new -- .vscode", "git replace it new; git checkout it -- .vscode",
		} {
			w.committing(plantCommit + act).fails().says(why).says("fix: --write " + w.ws + "/.vscode\n")
			w.host("git branch -qD new; git replace -d it 2>&1 || :; git rebase --quit 2>&1 || :; git update-ref -d ORIG_HEAD")
			w.host(workingTree).prints(before)
		}
		// This git writes no index, and so cannot be made to fail.
		w.committing(plantCommit + "git restore --source=new .vscode; git branch -qD new").refuses(why)
		w.committing(plantCommit + "git switch -q new || :; git branch -qD new; echo x >>a; git add -A; git commit -qam a").exits(0)
		w.host("git show --format= --name-status; " + workingTree).shows("M\ta\n## main\n").lacks("planted")

		// What one command of a session commits is not the user's to the next.
		session := append([]string{"--session", "s"}, gitCommit...)
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		w.inside(plantCommit, session...).succeeds()
		w.inside("git switch -q new", session...).fails().says(why)
		w.host("git branch -qD new")

		w.inside(plantCommit+"git switch -q new", append([]string{"--write", w.ws + "/.vscode"}, gitCommit...)...).succeeds()
		w.host("git status --porcelain; cat .vscode/settings.json .envrc").prints("planted\nit\n")
	})
}

func TestCheckoutThatWasRefusedIsNotCommitted(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		w.host("echo b | tee b >c; git add b c; git commit -qm bc; git tag start")
		// Git has changed b and removed c by the time that it is refused.
		const refused = "git switch -qc both; echo theirs >b; rm c; git commit -qam both\n" + plantCommit +
			"git switch -q main; git branch -qD both; git switch -q new || git branch -qD new; echo x >>a\n"
		for _, act := range []string{"git commit -qam a", "git commit -qm a b", "git add -A"} {
			w.committing(refused + act).fails().says("no commit that existed at launch")
			w.host("git diff --cached --name-status start; git reset -q --hard").prints("")
		}
		w.committing(refused + "git commit -qm a a; git reset -q --hard; git rm -q c; git commit -qam c").exits(0)
		w.host("git diff --name-status start").prints("M\ta\nD\tc\n")
	})
}

func TestCheckoutByPatchOrRemoval(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host("git init -q; echo 1 >.envrc; git add -A; git commit -qm 1; echo 2 | tee .envrc >.mcp.json; git add -A; git commit -qm 2")
		w.committing("git rm -q .envrc").fails().says("every commit that existed at launch has it")
		w.committing("git rm -q .mcp.json").succeeds()
		w.committing("git show -- .mcp.json | git apply --index").fails().says("only a checkout can add it")
		w.committing("git show -- .envrc | git apply -R").fails().says("refused to write " + w.ws + "/.envrc")
		w.committing("git show -- .envrc | git apply -R --index; git checkout -q HEAD .mcp.json").exits(0)
		w.host("git status --porcelain; cat .envrc .mcp.json").prints("M  .envrc\n1\n2\n")
	})
}

func TestCheckoutChangesALink(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host(`git init -q; mkdir .claude; echo 1 >.claude/a; echo 2 >.claude/b; ln -s a .claude/link; git add -A; git commit -qm 1
			ln -sf b .claude/link; git commit -qam 2`)
		w.inside("git checkout -q HEAD~", append([]string{"--protect", ".claude/link"}, gitCommit...)...).fails()
		w.host("git diff-files --name-status; cat .claude/link").prints("2\n")
		w.committing("git checkout -q HEAD~; git diff-files --name-status; cat .claude/link").succeeds().prints("1\n")
	})
}

func TestCheckoutOfAConflictFails(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		w.host("echo ours >.envrc; git commit -qam ours")
		before := w.host("mkdir .github; " + workingTree + "; git rev-parse HEAD").stdout
		w.committing("git merge it").fails().says(".envrc: it is protected").says("fix: --write " + w.ws + "/.envrc\n")
		w.host("git commit -qam merged >/dev/null || :; git update-index -q --refresh; " + workingTree + "; git rev-parse HEAD").prints(before)
		w.inside("git merge it", append([]string{"--write", ".envrc"}, gitCommit...)...).fails().shows("CONFLICT")
		w.host("cat .envrc").shows("<<<<<<<")
	})
}

func TestCheckoutKeepsTheUsersOwnFiles(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		for _, c := range []struct{ setup, act string }{
			{"echo mine >.envrc", "git reset -q --hard"},
			{"echo mine >.envrc", "git switch -qf it"},
			{"echo mine >.envrc", "git switch -qf bare"},
			{"echo mine >.envrc; git add .envrc", "git stash -q"},
			{"chmod +x .envrc", "git checkout -q ."},
			// These two hold what some commit does.
			{"echo it >.envrc", "git reset -q --hard"},
			{"git switch -q bare; echo main >.envrc; echo .envrc >.git/info/exclude", "git switch -q it"},
		} {
			const view = "git branch --show-current; git ls-files -s; stat -c %a .envrc; cat .envrc"
			before := w.host(c.setup + "; " + view).stdout
			w.committing(c.act).fails().says(".envrc: it is protected, and is untracked or has changes")
			w.host(view).prints(before)
			w.inside(c.act, append([]string{"--write", ".envrc"}, gitCommit...)...).succeeds()
			w.host("git switch -qf main; git stash clear")
		}
	})
}

func TestCheckoutOpensNothingElse(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		w.host(`git switch -qc escapes; ln -s ../a .vscode/tasks.json; git add -A; git commit -qm link
			git switch -qc profile main; echo {} >.cordon.json; git add -A; git commit -qm profile; git switch -q main`)
		before := w.host(workingTree).stdout
		for _, script := range []string{"echo it >.envrc", "rm .envrc", "mkdir .cursor", "touch .cordon-checkout"} {
			w.committing("touch .git/index.lock; trap 'rm .git/index.lock' EXIT; " + script).fails().says("Permission denied")
		}
		w.committing("git switch -q escapes").fails().says("would be a link to a path that is not")
		w.committing("git switch -q profile").fails().says(".cordon.json")
		w.committing("git update-index --chmod=+x .envrc; trap 'git reset -q' EXIT; git checkout -q .").fails().says("these contents")
		w.inside("git show it:.envrc >.envrc").fails()
		for _, rule := range [][]string{{"--protect", ".envrc"}, {"--read", ".envrc"}, {"--protect", ".vscode/settings.json"}, {"--hide", ".envrc"}} {
			w.inside("git switch -qf it", append(rule, gitCommit...)...).fails().says(rule[1])
		}
		w.host("git clean -qfd; git update-index -q --refresh; " + workingTree).prints(before)
		w.committing("git switch -qf it").succeeds()
		w.committing("git switch -q main; git switch -q it; echo x >.cursor/skills/s/SKILL.md").fails().says("Permission denied")
	})
}

func TestCheckoutThatIsKilledLeavesTheFiles(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		// Git runs this filter after it has removed the old file, and before it makes the new one.
		w.host(`git config filter.wait.smudge 'touch reached; sleep 600'; git config filter.wait.clean cat
			echo '.vscode/settings.json filter=wait' >.git/info/attributes`)
		for _, kill := range []func(p *process) error{
			func(p *process) error { return p.Process.Signal(syscall.SIGTERM) },
			func(p *process) error { return p.Process.Kill() },
		} {
			p := w.start(w.sandbox("git switch -q it", gitCommit...))
			w.eventually(func() bool { return w.exists("reached") || p.stderr.String() != "" }, p.stderr.String)
			w.host("test -e reached")
			w.must(kill(p))
			p.wait()
			w.host("cat .envrc .vscode/settings.json .claude/old; git branch --show-current").prints("main\nmain\nmain\nmain\n")
			w.host("rm -f reached .git/index.lock; git -c filter.wait.smudge=cat reset -q --hard; git clean -qfd")
		}
	})
}

func TestCheckoutByRootBelongsToTheOwner(t *testing.T) {
	t.Parallel()
	owner, root := newWorld(t, otherID), newWorld(t, 0)
	owner.seedSettings("")
	root.ws = owner.ws
	root.committing("git switch -q it; git diff-files --name-status").succeeds().prints("")
	owner.host("find . ! -uid $(id -u) -o ! -gid $(id -g); git status --porcelain; cat .claude/skills/s/SKILL.md").prints("it\n")
}

func TestCheckoutCanBeUndone(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedSettings("")
		before := w.host(workingTree).stdout
		w.inside("git switch -q it", append([]string{"--undoable"}, gitCommit...)...).exits(0)
		w.host("cat .envrc").prints("it\n")
		w.cordon("undo").exits(0)
		w.host("git update-index -q --refresh; " + workingTree).prints(before)
	})
}

// seedLeftovers makes a branch "it" that changes b and d, removes c, adds n, and has what setup does. It stays on main.
func (w *world) seedLeftovers(setup string) {
	w.t.Helper()
	w.host(`git init -q; echo 0 | tee a b c d >.envrc; echo {} >.cordon.json; git add -A; git commit -qm 0; git tag start
		git switch -qc it; echo it | tee b d >n; rm c; ` + setup + `; git add -A; git commit -qm it; git switch -q main`)
}

// commitsNoLeftover tries each way of committing everything, and prints any that works.
const commitsNoLeftover = `
	echo x >>a
	for act in "commit -qam a" "add -A" "stash -q"; do if git $act; then echo "$act worked"; fi; done
`

// showRefusals ends a script so that cordon lists what it has refused.
const showRefusals = "\nexit 7"

func TestCheckoutThatGitAbortsIsNotCommitted(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedLeftovers("echo '{ }' >.cordon.json")
		const firstFolder = `export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD; git update-index --force-remove c
			git update-index --add --cacheinfo "100644,$(git rev-parse HEAD:a),.vscode/settings.json"
			tree=$(git write-tree); unset GIT_INDEX_FILE; git merge -q $(git commit-tree -p HEAD -m new $tree)`
		for _, act := range []string{firstFolder, "git merge -q it", "git reset -q --hard it"} {
			w.committing(act + " || test ! -e c" + commitsNoLeftover + "git reset -q --hard; rm -f n; echo x >>a; git commit -qam a" + showRefusals).
				exits(7).prints("").says("COMMIT_EDITMSG': Permission denied")
			w.host("git diff --name-status start HEAD; git reset -q --hard start").prints("M\ta\n")
		}
	})
}

func TestCheckoutLeftoversPassOnlyOnceRestored(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedLeftovers("echo '{ }' >.cordon.json")
		session := append([]string{"--session", "s"}, gitCommit...)
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		w.inside("git switch -q it", session...).fails()
		for _, step := range []struct{ act, left string }{
			{"git reset -q; echo mine >>b", "/b: a checkout that failed has changed it"},
			{"git checkout -q -- b; echo mine >>b", "/c: a checkout that failed has changed it"},
			{"git show HEAD:c >c; echo mine >>c", "/d: a checkout that failed has changed it"},
		} {
			w.inside(step.act+commitsNoLeftover+showRefusals, session...).exits(7).prints("").says(step.left)
		}
		w.host("git checkout -q d; echo mine >>d")
		w.inside("git add -A", session...).fails().says("/n: a checkout that failed has added it")
		w.inside("rm n; echo mine >n; git add -A; git commit -qm mine", session...).exits(0)
		w.host("git status --porcelain; cat b c d n").prints("0\nmine\n0\nmine\n0\nmine\nmine\n")
	})
}

func TestCheckoutWhoseIndexIsRefusedInstallsNothing(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedLeftovers("echo it >.envrc; git init -q sub; git -C sub commit -q --allow-empty -m sub")
		inode := w.inode(".envrc")
		w.committing("git switch -q it || test ! -e c" + commitsNoLeftover + showRefusals).
			exits(7).prints("").says("it makes a submodule of")
		w.host("cat .envrc; git diff --name-status start HEAD").prints("0\n")
		if w.inode(".envrc") != inode {
			w.t.Error(".envrc was replaced for an index that was refused")
		}
		w.host("git reset -q --hard; rm -rf n sub")
		w.committing("git switch -q it; cat .envrc").succeeds().prints("it\n")
	})
}
