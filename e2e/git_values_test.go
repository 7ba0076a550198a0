//go:build e2e

package e2e

import "testing"

func TestGitStoppedOperationWritesNothingOutside(t *testing.T) {
	const commits = "git branch topic; for f in a c; do echo main >$f; git add $f; git commit -qm $f; done; git switch -q topic; echo topic >a; git commit -qam topic"
	for name, c := range map[string]struct{ act, file, host string }{
		"rebase": {
			`git reset -q --hard HEAD~; touch b; git add b; git commit -qm b
			GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i -s resolve -X index-output=$HOME/notes main`,
			"strategy_opts", "git rebase --continue",
		},
		"cherry-pick": {
			`git cherry-pick ..main || :; git config -f .git/sequencer/opts options.strategy resolve
			git config -f .git/sequencer/opts options.strategy-option index-output=$HOME/notes`,
			"opts", "git cherry-pick --skip",
		},
		"rerere": {
			`id=$(git rev-parse HEAD); mkdir -p .git/rr-cache/$id; : >.git/rr-cache/$id/preimage; echo x >.git/rr-cache/$id/postimage
			printf '%s.-1\t%s\0' $id ~/notes >.git/MERGE_RR`,
			"MERGE_RR", "git commit --allow-empty -m host",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachGit(t, func(w *world) {
				w.seedRepo()
				w.write("~/notes", "")
				w.host(commits + "; cp -a . ../pristine")
				for _, flags := range [][]string{gitCommit, gitCommitModes["watched"], gitCommitModes["undoable"], {"--git", "write"}} {
					control := flags[1] == "write"
					out := w.inside(c.act, flags...)
					out.check(out.code != 125, "a run that starts and cleans up")
					if !control && (c.file != "MERGE_RR" || flags[1] == "watched") { // the broker only empties that
						out.says(c.file)
					}
					w.exec("sh", "-c", c.host)
					out.check((w.read("~/notes") != "") == control, "a write only after --git write")
					w.host("find . -mindepth 1 -delete; cp -a ../pristine/. .")
				}
			})
		})
	}
}

func TestGitNewRepositoryKeepsOrdinaryState(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.inside(`set -e; git init -q; git config core.splitIndex true; echo 0 >a; git add a; git commit -qm 0; git branch sequencer/topic
			echo 1 >a; git commit -qam 1; git switch -q sequencer/topic; echo 2 >a; git commit -qam 2; ! git rebase -X patience main`).succeeds()
		w.host("git add a; GIT_EDITOR=true git rebase --continue >&2; git log --format=%s").prints("2\n1\n0\n")
	})
}

func TestGitNewRepositoryRunsNoTransportHelper(t *testing.T) {
	for name, act := range map[string]string{
		"url":          "git remote add origin trip://x",
		"branch":       "git config branch.main.remote trip::x",
		"remotes file": "mkdir .git/remotes; echo 'URL: trip::x' >.git/remotes/origin",
	} {
		t.Run(name, func(t *testing.T) {
			withEachGit(t, func(w *world) {
				w.tripwire()
				const fetch = "PATH=~:$PATH git fetch"
				w.host("cp ~/trip ~/git-remote-trip")
				w.inside("git init -q; "+act).says("refused to write").check(!w.trips(fetch), "no program")
				w.host("rm -r .git")
				w.inside("git init -q; "+act, gitWatched...).says("to quarantine").check(!w.trips(fetch), "no program")
				w.host("rm -r .git")
				w.inside("git init -q; "+act, "--git", "write").succeeds().
					check(w.trips(fetch), "the control runs the program")
			})
		})
	}
}

func TestGitNewRepositoryGetsNoHookFromTheUsersConfig(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.host("git config --global core.hooksPath .githooks")
		const act = "git init -q; mkdir .githooks; cp ~/trip .githooks/pre-commit"
		w.inside(act).fails().says("ws/.githooks").check(!w.trips(hostCommits), "no program")
		w.inside(act, gitWatched...).says(".githooks to quarantine").check(!w.trips(hostCommits), "no program")
		w.inside(act, "--git", "write").succeeds().check(w.trips(hostCommits), "the control runs the program")
	})
}

// Debian's git has none of the features below.

func TestGitRefStorageStaysInTheRepository(t *testing.T) {
	t.Parallel()
	w := newestGitWorld(t)
	w.write("~/notes", "")
	const act = `git init -q; mkdir -p store/refs/heads store/logs; cp .git/HEAD store; ln -s ~/notes store/logs/HEAD
		git config core.repositoryFormatVersion 1; git config extensions.refStorage files://$PWD/store`
	for _, flags := range [][]string{nil, gitWatched} {
		w.inside(act, flags...).says("extensions.refstorage")
		w.host(hostCommits + "; test ! -s ~/notes; rm -r .git store")
	}
	w.inside(act, "--git", "write", "--write", "~/notes").succeeds()
	w.host(hostCommits + "; test -s ~/notes; rm -r .git store")

	w.inside("git init -q --ref-format=reftable; git commit -q --allow-empty -m a").succeeds()
	w.committing("git switch -qc topic; git commit -q --allow-empty -m b").succeeds()
	w.host("git log --format=%s; git status --porcelain -b").prints("b\na\n## topic\n")
}

func TestGitNewerHookSettingsAreProtected(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"optional":   "git config core.hooksPath ':(optional).githooks'",
		"configured": "git config hook.check.event pre-commit; git config hook.check.command '.githooks/pre-commit --all'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newestGitWorld(t)
			w.tripwire()
			w.seedRepo()
			w.host(setup)
			const act = "mkdir -p .githooks; cp ~/trip .githooks/pre-commit"
			w.inside(act).fails().says("ws/.githooks").check(!w.trips(hostCommits), "no program")
			w.host("mkdir -p .githooks; cp /bin/true .githooks/pre-commit")
			w.committing(act).fails().says("Permission denied")
			w.inside(act, "--git", "write").succeeds().check(w.trips(hostCommits), "the control runs the program")
		})
	}
}
