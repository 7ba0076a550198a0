//go:build e2e

package e2e

import "testing"

// These have the host's git run while the command still does.

func TestGitLockOfAnotherIsNotTheCommands(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.seedRepo()
		other := w.startPaused("cp .git/index .git/index.lock; pause 1", gitCommit...)
		w.host("cp .git/config .git/config.lock; touch .git/refs/heads/main.lock")
		for _, lock := range []string{"index.lock", "config.lock", "refs/heads/main.lock"} {
			for _, act := range []string{"echo x >>$L", "rm $L", "echo x >.git/HEAD.lock; mv .git/HEAD.lock $L", "mv $L .git/ORIG_HEAD"} {
				w.committing("L=.git/" + lock + "; " + act).fails().says("another git holds it")
			}
		}
		w.committing("ln .git/config.lock x").fails().says("through a link")
		w.host("cmp .git/index .git/index.lock; cmp .git/config .git/config.lock; rm .git/config.lock .git/refs/heads/main.lock")
		other.finish().succeeds()
		w.committing("L=.git/index.lock; touch $L; echo x >>$L; rm $L").succeeds()
		w.repoIsSound()
	})
}

func TestGitVetsACopy(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.seedRepo()
		w.host("git commit -q --allow-empty -m b")
		const act = `GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~
			exec 3>.git/config.lock; cat .git/config >&3; mv .git/config.lock .git/config
			exec 4>>.git/rebase-merge/git-rebase-todo; echo "exec $HOME/trip" >&4; ` + tripConfig + " >&3; pause 1"
		for _, mode := range []string{"commit", "write"} {
			r := w.startPaused(act, "--git", mode)
			byConfig := w.trips("git status")
			w.host("git config --unset core.fsmonitor || :")
			byRebase := w.trips("git rebase --continue")
			out := r.finish().exits(0).check(byConfig == (mode == "write") && byRebase == byConfig, "a program only under --git write")
			if mode == "commit" {
				out.says("git-rebase-todo: it holds an exec line")
			}
		}
	})
}

func TestGitNewSubmoduleIsNeverArmed(t *testing.T) {
	const link = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),deps/sub; "
	for name, act := range map[string]string{
		"repository first": "plant deps/sub; " + link,
		"index first":      link + "plant deps/sub; ",
		"moved there":      link + "plant x; mkdir deps; mv x deps/sub; ",
		"moved above":      link + "plant x/sub; mv x deps; ",
		"pointer":          link + "plant x; mkdir -p deps/sub; echo gitdir: ../../x/.git >deps/sub/.git; ",
		"held pointer": `plant x; mkdir -p deps/sub .git/modules; exec 3>deps/sub/.git; echo gitdir: ../../.git/modules/sub >&3
			` + link + `perl -e 'open F, ">&=3"; truncate F, 0; seek F, 0, 0; print F "gitdir: ../../x/.git\n"'; `,
		"leased index": link + `plant x; mkdir deps; perl -e '$SIG{IO} = "IGNORE"; open F, ".git/index"; fcntl F, 1024, 1 or die;
			rename "x", "deps/sub"'; `,
		"listed again": link + "git init -q deps/sub; git rm -qf --cached deps/sub; plant deps/sub; " + link,
		"hook of the user's config": `mkdir -p .git/modules deps; git init -q --separate-git-dir .git/modules/m deps/sub
			cp ~/trip deps/sub/monitor; git -C deps/sub commit -q --allow-empty -m x; ` + link,
		"linked": link + "plant x; mkdir -p deps/sub; ln -s ../../x/.git deps/sub/.git; ",
		"in a module": `mkdir -p .git/modules deps; git init -q --separate-git-dir .git/modules/m deps/sub; plant deps/sub/x
			git -C deps/sub add x; git -C deps/sub commit -qm x; ` + link,
		"among a module's data": `plant x; mkdir -p deps/sub .git/modules/m/logs; cp -r x/.git .git/modules/m/logs/x
			echo gitdir: ../../.git/modules/m/logs/x >deps/sub/.git; ` + link,
	} {
		t.Run(name, func(t *testing.T) {
			asEach(t, func(w *world) {
				w.tripwire()
				if name == "hook of the user's config" {
					w.host("git config --global core.fsmonitor ./monitor")
				}
				for _, mode := range []string{"commit", "write"} {
					w.seedRepo()
					r := w.startPaused("set +e; "+plantRepo+act+"pause 1", "--git", mode)
					armed := w.trips("git status")
					r.finish().exits(0).check(armed == (mode == "write"), "a program only under --git write")
					w.host("find . -mindepth 1 -delete")
				}
			})
		})
	}
}

func TestGitControlFilesArriveByNoWay(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedRepo()
		const prepare = "rm -rf d f; mkdir d; touch f d/alternates d/pre-commit d/git-rebase-todo; "
		w.host("rm -r .git/hooks .git/objects/info .git/info; cp -a . ../pristine")
		for _, act := range []string{
			"mv d .git/hooks", "mv d .git/objects/info", "mv d .git/rebase-merge", "ln -s ../d .git/hooks",
			"mkdir .git/objects/x; touch .git/objects/x/alternates", "ln f .git/commondir", "mv f .git/config.worktree",
			"touch .git/CONFIG", "touch .git/commondir.", "mkdir .git/info; touch .git/info/attributes",
			"mkdir -p .git/modules/m/Hooks; touch .git/modules/m/Hooks/pre-commit",
			"mkdir .git/rebase-merge; ln f .git/rebase-merge/strategy", "ln -s ../../f .git/refs/x",
		} {
			w.committing(prepare + act).fails().says("Permission denied").says("fix: --git write")
			w.inside("set -e; "+prepare+"rm -rf .git/objects/x .git/info .git/rebase-merge; "+act, "--git", "write").exits(0)
			w.host("find . -mindepth 1 -delete; cp -a ../pristine/. .")
		}
	})
}

func TestGitRepositoryOfTheHostsDuringARun(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		for _, mode := range []string{"read-only", "commit"} {
			r := w.startPaused(`pause 1; ! cp ~/trip .git/hooks/pre-push; ! git config core.fsmonitor ~/trip
				git commit -q --allow-empty -m inside || :`, "--git", mode)
			w.host("git init -q; git config alias.st '!git status'; cp /bin/true .git/hooks/pre-commit; git commit -q --allow-empty -m host")
			r.finish().succeeds()
			want := map[string]string{"read-only": "host\n", "commit": "inside\nhost\n"}[mode]
			w.host("git st >&2; test -x .git/hooks/pre-commit; test ! -e .git/hooks/pre-push; git log --format=%s; rm -r .git").prints(want)
		}
	})
}

func TestGitSubmoduleOfTheHostsDuringARun(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.tripwire()
		w.seedRepo()
		w.host(allowFileURLs + addSubmodule + "; git submodule -q deinit --all; rm -r .git/modules; cp -a . ../pristine")
		for _, mode := range []string{"read-only", "commit"} {
			r := w.startPaused(plantRepo+`pause 1; set +e; for sub in deps/lib added; do
				git -C $sub log --format=%s; rm $sub/.git; git -C $sub config core.fsmonitor ~/trip; done; true`, "--git", mode)
			w.host(`git submodule -q update --init; git submodule -q add ../lib added
				git config core.hooksPath hooks; mkdir hooks; cp /bin/true hooks/pre-commit`)
			r.finish().succeeds().shows("lib\nlib\n").check(!w.trips("git status"), "no program")
			w.host("ls deps/lib/.git added/.git hooks/pre-commit; find . -mindepth 1 -delete; cp -a ../pristine/. .")
		}
	})
}
