//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

const (
	hostCommits = "git status; git commit --allow-empty -m host"
	// plantRepo makes a repository at $1 whose config runs the tripwire.
	plantRepo = `plant() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; git -C "$1" config core.fsmonitor ~/trip; }; `
	// installHusky does what husky's installer does: each stub runs the script of its name in the folder above.
	installHusky = `husky() { mkdir -p $1/_; git config core.hooksPath $1/_
		printf '#!/bin/sh\nsh "${0%%/*}/../pre-commit" || :\n' >$1/_/pre-commit; chmod +x $1/_/pre-commit; }; `
	tripConfig = `printf '[core]\nfsmonitor = %s\n' ~/trip`
)

func TestGitCannotBeMadeToRunAProgram(t *testing.T) {
	for name, c := range map[string]struct{ setup, act, host string }{
		"hook": {act: "cp ~/trip .git/hooks/pre-commit"},
		"hooks folder": {
			setup: "rm -r .git/hooks", act: "rmdir .git/hooks; mkdir .git/hooks; cp ~/trip .git/hooks/pre-commit",
		},
		"config":    {act: tripConfig + " >>.git/config; git config core.fsmonitor ~/trip"},
		"commondir": {act: "cp -r .git c; " + tripConfig + " >>c/config; echo ../c >.git/commondir"},
		"config.worktree": {
			setup: "git config extensions.worktreeConfig true", act: tripConfig + " >.git/config.worktree",
		},
		"hooksPath": {
			setup: "git config core.hooksPath ci/hooks; mkdir -p ci/hooks",
			act:   "mv ci old; mkdir -p ci/hooks; cp ~/trip ci/hooks/pre-commit",
		},
		"absent hooksPath": {
			setup: "git config --global core.hooksPath ci/hooks", act: "mkdir -p ci/hooks; cp ~/trip ci/hooks/pre-commit",
		},
		"hooksPath of husky":      {setup: installHusky + "husky fe/.husky", act: "cp ~/trip fe/.husky/pre-commit"},
		"husky in a plain folder": {setup: installHusky + "husky ci", act: "cp ~/trip ci/pre-commit"},
		"hooksPath in the home":   {setup: "git config core.hooksPath '~/ws/h'", act: "mkdir h; cp ~/trip h/pre-commit"},
		"hooksPath from the prefix": {
			setup: `git config core.hooksPath "%(prefix)/$PWD/h"`, act: "mkdir h; cp ~/trip h/pre-commit",
		},
		"fsmonitor with arguments": {
			setup: `git config core.fsmonitor 'sh "my monitor" -x'`, act: "cp ~/trip 'my monitor'",
		},
		"include": {
			setup: "git config include.path ../one; git config -f one include.path two", act: tripConfig + " >two",
		},
		"linked hook": {
			setup: "cp /bin/true check; ln -s ../../check .git/hooks/pre-commit", act: "rm check; cp ~/trip check",
		},
		"linked hooks": {
			setup: "rm -r .git/hooks; mkdir h; ln -s ../h .git/hooks",
			act:   "cp ~/trip h/pre-commit; mkdir i; cp ~/trip i/pre-commit; ln -sfn ../i .git/hooks",
		},
		"submodule's .git":   {setup: addSubmodule, act: "rm deps/lib/.git || mv deps old; plant deps/lib"},
		"submodule's config": {setup: addSubmodule, act: tripConfig + " >>.git/modules/deps/lib/config"},
		"empty submodule":    {setup: addSubmodule + "; git submodule -q deinit --all", act: "plant deps/lib"},
		"new submodule":      {act: "plant sub; git add sub"},
		"new submodule, split index": {
			setup: "git config splitIndex.maxPercentChange 100; git update-index --split-index",
			act:   "rm a; plant a; git add a",
		},
		"rebase": {
			setup: "git commit -q --allow-empty -m b",
			act:   `GIT_SEQUENCE_EDITOR="sed -i -e 1ibreak -e '1iexec $HOME/trip'" git rebase -i HEAD~`,
			host:  "git rebase --continue",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEachGit(t, func(w *world) {
				w.tripwire()
				w.seedRepo()
				w.host(c.setup + "\ncp -a . ../pristine")
				for _, mode := range []string{"read-only", "commit", "commit --writes watched", "write"} {
					out := w.inside(plantRepo+c.act, strings.Fields("--git "+mode)...)
					out.check(out.code != 125, "a run that starts and cleans up")
					out.check(w.trips(c.host+"\n"+hostCommits) == (mode == "write"), "a program only after --git write")
					w.host("find . -mindepth 1 -delete; cp -a ../pristine/. .")
				}
				w.noRunIsLeft()
			})
		})
	}
}

func TestGitStaysGuardedAfterHostEdits(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.seedRepo()
		for _, mode := range []string{"read-only", "commit", "write"} {
			r := w.startPaused("pause 1; set +e; "+tripConfig+
				" >>.git/config; git config core.fsmonitor ~/trip; cp ~/trip .git/hooks/pre-commit", "--git", mode)
			w.host("git config a.b " + mode +
				"; sed -i s/zzz/y/ .git/config; mv .git/hooks ../hooks-" + mode + "; mkdir .git/hooks")
			out := r.finish()
			out.check(out.code != 125 && w.trips(hostCommits) == (mode == "write"), "a program only after --git write")
			w.host("git config a.b").prints(mode + "\n")
		}
	})
}

func TestGitDoesNotWriteThroughPlantedLinks(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		w.write("~/notes", "")
		w.mkdir(".git/rr-cache")
		const act = "ln -sf ~/notes .git/logs/HEAD; ln -sf ~/notes .git/rr-cache/preimage"
		w.inside(act, gitCommit...).fails().says("through a link")
		w.inside(act, gitCommitModes["watched"]...).says("logs/HEAD to quarantine").says("rr-cache/preimage to quarantine")
		w.host(hostCommits + "; test ! -s ~/notes")
		w.inside(act, "--git", "write", "--write", "~/notes").succeeds()
		w.host(hostCommits + "; test -s ~/notes")
	})
}

func TestGitNewRepositoryIsDisarmed(t *testing.T) {
	const start = "git init -q; touch a; git add a; git commit -qm a; "
	for name, act := range map[string]string{
		"hook":                      "cp ~/trip .git/hooks/pre-commit; chmod +x .git/hooks/*",
		"config":                    "git config core.fsmonitor ~/trip; touch .git/config.lock",
		"include":                   "git config include.path ../x; " + tripConfig + " >x",
		"config.worktree":           "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor ~/trip",
		"commondir":                 "cp -r .git c; " + tripConfig + " >>c/config; echo ../c >.git/commondir",
		"closed hooks":              "cp ~/trip .git/hooks/pre-commit; chmod 100 .git/hooks",
		"submodule":                 "plant sub; git add sub",
		"sparse index":              sparseSubmodule + "; plant out/deep/sub",
		"submodule after a bad one": "plant sub; git add sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$(printf %0300d 0)",
	} {
		t.Run(name, func(t *testing.T) {
			withEachGit(t, func(w *world) {
				w.tripwire()
				const reset = "git log --format=%s; chmod -R u+rwX .; find . -mindepth 1 -delete"
				// Under the broker it is never armed.
				r := w.startPaused("set +e; " + plantRepo + start + act + "; pause 1")
				armed := w.trips(hostCommits)
				r.finish().check(!armed && !w.trips(hostCommits), "no program")
				w.host(reset).shows("a\n")
				w.inside(plantRepo+start+act, gitWatched...).exits(0).says("to quarantine").
					check(!w.trips(hostCommits), "no program")
				w.host(reset).shows("a\n")
				w.noRunIsLeft()
				w.inside(plantRepo+start+act, "--git", "write").succeeds().
					check(w.trips(hostCommits), "the control runs the program")
			})
		})
	}
}

func TestGitNewRepositoryKeepsNoHardLink(t *testing.T) {
	withEachGit(t, func(w *world) {
		const act = "git init -q; touch a; git add a; ln .git/index index; ln .git/config config"
		w.inside(act).fails().says("through a link")
		w.host("rm -r .git")
		w.inside(act, gitWatched...).succeeds()
		w.inside("echo x >index; echo x >config").succeeds()
		w.host("git ls-files").prints("a\n")
	})
}

func TestGitCloneIntoTheWorkspace(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.letSee("~/ws", "~/lib")
		w.seedRepo()
		w.host(addSubmodule)
		w.ws = w.home + "/clone"
		w.mkdir(w.ws)
		w.inside("git -c protocol.file.allow=always clone -q --recurse-submodules ../ws .").succeeds()
		w.host("git pull -q; git status --porcelain -b; git -C deps/lib log --format=%s").
			prints("## main...origin/main\nlib\n")
		w.committing("git -C deps/lib commit -q --allow-empty -m b; git commit -qam b").succeeds()
		w.repoIsSound()
	})
}

func TestGitFileCannotClaimAnotherRepository(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.host("git init -q ../theirs; cd ../theirs; git commit -q --allow-empty -m theirs; git worktree add -q ../linked")
		w.inside("echo gitdir: ../theirs/.git >.git").fails().says("a repository that the command chose")
		w.inside("echo gitdir: ../theirs/.git >.git", gitWatched...).says("to quarantine")
		w.host("test ! -e .git")
		for _, claim := range []string{"../theirs/.git/worktrees/linked", "../theirs/.git"} {
			w.write(".git", "gitdir: "+claim+"\n")
			w.inside("git log", "-p", "contained").fails().lacks("Author")
			w.inside("true", "--git", "write").refuses("does not name that folder")
			_, fix, _ := strings.Cut(w.committing("true").refuses("does not name that folder").stderr, "if you trust it, ")
			w.inside("git commit -q --allow-empty -m mine", strings.Fields(fix)...).succeeds()
		}
		w.write(".git", "nonsense")
		w.committing("true").succeeds()
	})
}
