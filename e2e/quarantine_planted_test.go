//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// plantedFunctions are for the scripts of these tests. arm gives the git directory $1 a hook and a setting that trip the wire.
const plantedFunctions = `
	put() { mkdir -p "$(dirname "$1")"; echo "${2:-planted}" >"$1"; }
	arm() { mkdir -p "$1/hooks"; cp ~/trip "$1/hooks/pre-commit"; git config -f "$1/config" core.fsmonitor ~/trip; }
	repo() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m kept; }
	`

// plant runs a script that must succeed.
func (w *world) plant(script string, flags ...string) outcome {
	w.t.Helper()
	return w.inside("set -e; "+plantedFunctions+script, flags...).exits(0)
}

// tripsIn reports whether the host's git runs the tripwire in a working tree.
func (w *world) tripsIn(folder string) bool {
	return w.trips("cd " + folder + " && { git status; git commit --allow-empty -m host; }")
}

func TestPlantedRepositoriesRunNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		cases := map[string]string{
			"plain":          "repo plain; arm plain/.git",
			"node_modules/p": "repo node_modules/p; arm node_modules/p/.git",
			"moved/in":       "repo old/in; arm old/in/.git; mv old moved",
			"assembled": `repo /tmp/r; mkdir g assembled; cp /tmp/r/.git/config g; arm g
				cp -r /tmp/r/.git/HEAD /tmp/r/.git/refs /tmp/r/.git/objects g; mv g assembled/.git`,
			"pointed": "repo p0; mv p0/.git elsewhere; arm elsewhere; put pointed/.git 'gitdir: ../elsewhere'",
			"common": `repo c0; mv c0/.git c; mkdir -p common/.git; mv c/HEAD common/.git; arm c
				echo ../../c >common/.git/commondir`,
			"headless": `repo h0; mv h0/.git h; mkdir -p h/worktrees/x headless; mv h/HEAD h/worktrees/x; arm h
				echo ../.. >h/worktrees/x/commondir; put headless/.git 'gitdir: ../h/worktrees/x'
				echo $PWD/headless/.git >h/worktrees/x/gitdir`,
			"closed/in": "repo closed/in; arm closed/in/.git; chmod 000 closed/in/.git/hooks closed/in closed",
		}
		script := "git init -q --bare bare; arm bare; "
		for _, plant := range cases {
			script += plant + "\n"
		}
		reopen := "chmod 755 closed closed/in closed/in/.git/hooks"
		w.plant(script).says("to quarantine").says("--git write")
		w.host(reopen)
		for folder := range cases {
			if w.tripsIn(folder) {
				w.t.Error("the host's git ran a program in", folder)
			}
		}
		w.host("for d in plain node_modules/p moved/in assembled pointed; do git -C $d log --reverse --format=%s | head -1; done").
			prints(strings.Repeat("kept\n", 5))
		w.host("! git -C bare config core.fsmonitor; test ! -e bare/hooks/pre-commit; ls ~/.local/state/cordon/planted").prints("")

		w.ws += "/control"
		w.mkdir(w.ws)
		w.plant(script, "--git", "write").succeeds()
		w.host(reopen)
		for folder := range cases {
			if !w.tripsIn(folder) {
				w.t.Error("the control runs no program in", folder)
			}
		}
	})
}

func TestPlantedEditsOfTheUsersFilesArePutBack(t *testing.T) {
	onEachDisk(t, func(w *world) {
		w.tripwire()
		w.host(plantedFunctions + `repo sub; git -C sub config alias.st '!git status'; echo '# mine' >>sub/.git/config
			put sub/.git/hooks/pre-commit 'true'; chmod 750 sub/.git/hooks/pre-commit; put sub/.claude/settings.json own
			repo husky; git -C husky config core.hooksPath ci; put husky/ci/pre-commit true; chmod +x husky/ci/pre-commit`)
		const state = `cat sub/.git/config sub/.git/hooks/pre-commit sub/.claude/* husky/ci/*
			stat -c '%a %h %u' sub/.git/hooks/pre-commit; ls sub/.git/hooks sub/.claude`
		before := w.host(state).stdout
		for _, script := range []string{
			"arm sub/.git; put sub/.claude/settings.json; cp ~/trip husky/ci/pre-commit",
			"rm sub/.git/hooks/pre-commit sub/.claude/settings.json; arm sub/.git; put sub/.claude/settings.json",
			`ln sub/.git/hooks/pre-commit a; cat ~/trip >a; ln sub/.claude/settings.json b; put b
				ln sub/.git/config c; printf '[core]\nfsmonitor = %s\n' ~/trip >>c`,
			`mv sub/.git/hooks h; cp ~/trip h/pre-commit; cp ~/trip h/post-commit; mv h sub/.git/hooks
				mv sub/.claude k; put k/settings.json; mv k sub/.claude`,
			"mv sub/.git g; arm g; mv g sub/.git",
			"sed -i '1i <<<<' sub/.git/config; put sub/.claude/settings.json",
		} {
			w.plant(script).says("your version was put back")
			w.host(state).prints(before)
			if w.tripsIn("sub") || w.tripsIn("husky") {
				w.t.Fatal("the host's git ran a program after", script)
			}
		}
		w.plant(`git -C sub remote add up https://example.test/up; git -C sub commit -q --allow-empty -m x
			git -C sub worktree add -q ../linked; touch sub/.claude/settings.json; mv sub/.claude k; mv k sub/.claude
			mkdir deep; mv husky deep; mv deep/husky .`).succeeds()
		w.host("git -C linked remote; git -C sub config alias.st; grep -c mine sub/.git/config").prints("up\n!git status\n1\n")
	})
}

func TestPlantedWaysToAnotherConfigOrHookLeadNowhere(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		const prepare = `rm -rf ./*; repo r; git -C r worktree add -q ../w; repo h; git -C h config core.hooksPath ci; mkdir h/ci
			repo below; repo named`
		const script = `mkdir -p v/p; cp -r r/.git/objects r/.git/refs r/.git/config v; arm v; mv r/.git/worktrees/w v/p/.git
			mkdir ci; cp ~/trip ci/pre-commit; rm -r h/ci; ln -s ../ci h/ci
			mkdir -p o/objects o/refs; touch o/HEAD; mv named/.git o/sequencer; arm o/sequencer; mv o/sequencer named/.git
			mkdir o/sequencer; mv below o/sequencer; arm o/sequencer/below/.git; mv o/sequencer/below .; rm -r o`
		for flags, trips := range map[string]bool{"": false, "--git write": true} {
			w.host(plantedFunctions + prepare)
			w.plant(script, strings.Fields(flags)...)
			for _, folder := range []string{"v/p", "h", "named", "below"} {
				if w.tripsIn(folder) != trips {
					w.t.Errorf("with %q, the host's git ran a program in %s: %t", flags, folder, !trips)
				}
			}
		}
	})
}

func TestAFileWithTwoPlantedNamesGetsNoOtherFilesVersion(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(plantedFunctions + "put a/.mcp.json mineA; put b/.mcp.json mineB")
		w.plant("put t; ln -f t a/.mcp.json; ln -f t b/.mcp.json")
		w.host("cat b/.mcp.json; ! grep -s 'mineB\\|planted' a/.mcp.json").prints("mineB\n")
	})
}

func TestPlantedSettingsDoNotStay(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("node_modules/old/.claude/settings.json", "shipped")
		const script = `put sub/.claude/skills/s/SKILL.md; put a/.mcp.json; put b/.github/hooks/h.json
			put c/tmp/skills/vendor/SKILL.md; mv c/tmp c/.claude; put d/x/hooks/h.json; mv d/x d/.github
			put node_modules/out/.codex/config.toml; mv node_modules/out e; mv node_modules/old f
			put g0; mkdir -p g/.gemini; ln g0 g/.gemini/settings.json; put h0/settings.json; mkdir h; ln -s ../h0 h/.claude
			put in/.claude/settings.json; mv in node_modules/in; put vendor/v/.claude/x; put b/.github/workflows/ci.yml
			mkdir -p o/objects o/refs; touch o/HEAD; put o/sequencer/p/.mcp.json; rm o/HEAD`
		out := w.plant(script, "--json").says("SKILL.md to quarantine")
		out.says("--write " + w.path("sub/.claude")).shows(`"quarantined: an agent would obey it`)
		w.host("find . ! -type d | sort").
			prints("./b/.github/workflows/ci.yml\n./g0\n./h0/settings.json\n./node_modules/in/.claude/settings.json\n./vendor/v/.claude/x\n")
		w.restoreQuarantined("sub/.claude/skills/s/SKILL.md").succeeds()
		w.plant("put sub/.claude/skills/s/SKILL.md granted; put new/.claude/x granted",
			"--write", "sub/.claude", "--write", "new/.claude").succeeds()
		w.host("cat sub/.claude/skills/s/SKILL.md new/.claude/x").prints("granted\ngranted\n")
	})
}

func TestPlantedLinksLeadNowhere(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.bashrc", "own\n")
		w.write(".envrc", "own\n")
		w.plant("ln -s node_modules/later/.bashrc older.log; mkdir -p x/y; ln -s ../../notes x/y/earlier.log").succeeds()
		const script = `ln -s ~/.bashrc test.log; ln -s ../.bashrc relative.log; ln -s ~/absent dangling.log
			mkdir -p a/b node_modules/p; ln -s ../.bashrc a/moved.log; mv a/moved.log .; ln -s ../../notes a/b/in.log; mv a/b b
			mv x/y y; ln -s ~ node_modules/home; ln -s node_modules/home/.bashrc through.log; ln -s ~ node_modules/later
			ln -s ~/.bashrc node_modules/p/out.log; mv node_modules/p p; ln -s ~/.bashrc node_modules/l; ln node_modules/l hard.log
			ln -s .envrc protected.log; ln -s /proc/self/cwd/../.bashrc proc.log`
		const redirect = "for f in test relative dangling moved b/in y/earlier through older p/out hard protected proc; do " +
			"(echo output >$f.log) || :; done; cat ~/.bashrc .envrc; ls ~"
		w.plant(script).says("test.log to quarantine: it is a link to " + w.path("~/.bashrc"))
		w.host(redirect).prints("own\nown\nws\n")
		w.host("readlink node_modules/home").prints(w.home + "\n")
		w.host("echo own >test.log")
		w.plant("ln -sf ~/.bashrc test.log").says("your version was put back")
		w.host("test ! -L test.log; cat test.log; rm test.log").prints("own\n")
		w.plant("ln -s ~/notes test.log", "--write", w.home).succeeds()
		w.host("echo output >test.log; cat ~/notes").prints("output\n")
	})
}

func TestOrdinaryWorkIsNotTakenForPlanted(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/up", "~/pkg", "~/tools")
		w.host(plantedFunctions + `repo ~/up; put ~/up/f; git -C ~/up add f; git -C ~/up commit -qm f; put ~/pkg/index.js
			mkdir -p ~/tools/bin; cp "$(realpath /usr/bin/python3)" ~/tools/bin/python3; put .claude/settings.json own; ln -s ~/pkg own`)
		w.plant(`git clone -q ~/up dir; git -C dir worktree add -q ../linked; git clone -q --bare ~/up bare.git
			git -C dir -c protocol.file.allow=always submodule -q add ~/up module; cp -r .claude linked
			~/tools/bin/python3 -m venv --without-pip env; /usr/bin/python3 -m venv --without-pip .venv
			ln -s /tmp/x t; ln -s /etc/hosts h; ln -s /dev/stdout o; ln -s dir/f f; ln -s $PWD/dir/../f g; ln -s .claude k
			mkdir -p node_modules/.bin; ln -s ../../pkg node_modules/pkg; ln -s ../pkg/index.js node_modules/.bin/pkg
			put src/hooks/use.js; put src/config; put src/objects/o; put src/refs/r; put scripts/pre-commit; put cache/.git ''
			for i in 1 2 3; do repo tmp/$i; echo true >tmp/$i/.git/hooks/pre-push; git -C tmp/$i config alias.x '!true'; done; rm -rf tmp`).
			succeeds()
		w.host(`git -C dir status -s; git -C linked status -s; git -C dir/module log -1 --format=%s; env/bin/python -c 'print(1)'
			cat node_modules/.bin/pkg g; ls -d t h o k own src/config scripts/* cache/.git | wc -l; cordon quarantine list`).
			prints("A  .gitmodules\nA  module\n?? .claude/\nf\n1\nplanted\nplanted\n8\n")
	})
}

// awaitSettled waits until a journal has what the command left in a config, and so in the files that it wrote before.
func (w *world) awaitSettled(text string) {
	w.t.Helper()
	w.eventually(func() bool { return w.exec("sh", "-c", "grep -q "+text+" ~/.local/state/cordon/planted/*").code == 0 },
		func() string { return "no journal has " + text })
}

func TestUsersOwnWorkIsNotTakenForPlanted(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		for _, killed := range []bool{false, true} {
			w.ws += "/next"
			w.mkdir(w.ws)
			w.host(plantedFunctions + "put sub/.claude/edited own; put sub/.claude/untouched own")
			r := w.startPaused(plantedFunctions + `for f in edited renamed in-place left; do put sub/.claude/$f; done
				ln -s ~/.bashrc link; ln -s ~/.bashrc left; repo new; arm new/.git; git -C new config user.name last-write; pause 1`)
			w.awaitSettled("last-write")
			if killed {
				r.kill()
			}
			w.host(plantedFunctions + `put sub/.claude/new own; put x own; mv x sub/.claude/renamed; put sub/.claude/in-place own
				ln -sf ~/.profile link; put new/.git/hooks/pre-push own; git -C new config alias.st '!own'
				repo mine; git -C mine config alias.st '!own'; mv sub moved`)
			if killed {
				w.inside("true").exits(0).says("after a run was killed")
			} else {
				r.finish().exits(0).says("to quarantine")
			}
			w.host(`cd moved/.claude; grep . *; cd ../..; ls; cat new/.git/hooks/pre-push
				git -C new config alias.st; git -C mine config alias.st; ls ~/.local/state/cordon/planted`).
				prints("edited:own\nin-place:own\nnew:own\nrenamed:own\nuntouched:own\nlink\nmine\nmoved\nnew\nown\n!own\n!own\n")
			if w.tripsIn("new") {
				w.t.Fatal("the host's git ran the command's program")
			}
		}
	})
}

func TestPlantedFilesAreFoundWhereOthersMoveThem(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		w.write("sub/.mcp.json", "own\n")
		r := w.startPaused(plantedFunctions + `put node_modules/a/.claude/x; put node_modules/b/.claude/x; put c/.claude/x
			ln -s ~/.bashrc node_modules/a/l; repo r; arm r/.git; put sub/.mcp.json; pause 1`)
		w.host("mv node_modules/a a; mv c node_modules/c")
		second := w.startPaused("mv r node_modules/r; mv node_modules/b b; echo second >>sub/.mcp.json; pause 1")
		r.finish().exits(0).says("to quarantine")
		second.finish().exits(0)
		w.host("find a b node_modules/c ! -type d; cat sub/.mcp.json").prints("node_modules/c/.claude/x\nown\n")
		if w.tripsIn("node_modules/r") {
			w.t.Fatal("the host's git ran the command's program")
		}
	})
}

func TestPlantingToTheLastIsCaughtAfterAKill(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.startPaused(`mkdir -p a b; (while :; do echo x >n; mv n a/.mcp.json; done) &
			(while :; do ln -sf ~/.bashrc b/l; done) & until [ -e a/.mcp.json -a -L b/l ]; do sleep 0.01; done; pause 1`)
		r.kill()
		w.inside("find a b ! -type d").exits(0).prints("").says("after a run was killed")
	})
}

func TestPlantedFilesInASession(t *testing.T) {
	asEach(t, func(w *world) {
		w.tripwire()
		s := w.namedSession("s")
		sandbox := s.run("readlink /proc/self/ns/mnt /proc/self/ns/pid; stat -c %Y /proc/1").succeeds().stdout
		id := s.detach(plantedFunctions + "repo job; arm job/.git; echo up; until [ -e go ]; do sleep 0.02; done")
		s.run(plantedFunctions + "put sub/.mcp.json; ln -s ~/.bashrc l").exits(0).says(".mcp.json to quarantine").lacks("job")
		w.host("ls . sub job/.git/hooks/pre-commit").prints("job/.git/hooks/pre-commit\n\n.:\njob\nsub\n\nsub:\n")
		w.write("go", "")
		w.cordon("job", "wait", id).exits(0).says("pre-commit to quarantine")
		if w.tripsIn("job") {
			w.t.Fatal("the host's git ran the job's program")
		}
		s.run("readlink /proc/self/ns/mnt /proc/self/ns/pid; stat -c %Y /proc/1").exits(0).prints(sandbox)
		w.host("ls ~/.local/state/cordon/planted").prints("")
	})
}

func TestPlantingPastTheLimitsIsRefused(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir -p sub/.claude; truncate -s 9M sub/.claude/big")
		w.inside("echo x >>sub/.claude/big").fails().says("at most 8 MiB")
		w.inside("echo x >>sub/.claude/big", "--write", "sub/.claude").succeeds()
		w.inside("rm -r sub").succeeds()
	})
}

func TestCommittedSettingsAreNotTakenForPlanted(t *testing.T) {
	asEach(t, func(w *world) {
		w.host(plantedFunctions + `repo .; for v in old new; do put sub/.claude/s $v; git add .; git commit -qm $v; git tag $v; done`)
		w.plant("git worktree add -q linked new; git switch -q --detach old", "--git", "commit").succeeds()
		w.plant("put sub/.claude/s; git commit -qam planted", "--git", "commit").says("your version was put back")
		w.host("cat sub/.claude/s linked/sub/.claude/s").prints("old\nnew\n")
	})
}
