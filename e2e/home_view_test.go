//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// oldView returns the flags of a profile under which all but the credentials can be read.
func (w *world) oldView() []string {
	file := w.dir + "/old-view.json"
	w.write(file, `{"filesystem": {"unlisted": "read"}}`)
	return []string{"-p", file}
}

// withAndWithoutBroker lists flags under which the home is built in each of its two ways, the last with no Landlock.
var withAndWithoutBroker = [][]string{nil, {"--writes", "watched"}, {"--seccomp", "nested"}}

func TestOnlyWhatIsNeededIsInSight(t *testing.T) {
	asEach(t, func(w *world) {
		files := []string{"~/other/.env", "~/.bashrc", "~/Downloads/a", "~/.claude/projects/a", "~/.config/stripe/a", w.dir + "/a"}
		for _, name := range files {
			w.write(name, "KEY=fake\n")
		}
		search := "grep -rl KEY= " + w.dir + "; test -x /bin/sh -a -r /etc/passwd"
		for _, flags := range append(withAndWithoutBroker, []string{"-p", "read-only"}, []string{"-p", "contained"}, []string{"-p", "ci"}) {
			w.inside(search, flags...).succeeds().prints("")
		}
		if found := w.inside(search, w.oldView()...).succeeds().stdout; strings.Count(found, "\n") != len(files) {
			w.t.Errorf("the old view has only\n%s", found)
		}
		for _, name := range files {
			w.inside("cat "+w.path(name), w.checkFix("read", w.path(name))...).succeeds().prints("KEY=fake\n")
		}
	})
}

func TestAToolsStateLastsForTheProject(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.write("~/.tool/count", "host\n")
		w.mkdir("~/elsewhere")
		const work = `for d in .tool .new-tool/a .cache/t .config/t .local/share/t .local/state/t; do
			mkdir -p ~/$d && echo x >>~/$d/count && wc -l <~/$d/count; done | sort -u`
		w.inside(work).succeeds().prints("1\n")
		for i, flags := range withAndWithoutBroker {
			w.inside(work, flags...).succeeds().prints(string(rune('2'+i)) + "\n")
		}
		w.inside(work, "-w", w.path("~/elsewhere")).succeeds().prints("1\n")
		w.host("cat ~/.tool/count; ls -A ~").prints("host\n.gitconfig\n.local\n.tool\nelsewhere\nws\n")
		w.inside("mkdir -p ~/.tool/new", "-p", "read-only").fails()
	})
}

func TestStateCanBeMovedBetweenDotFolders(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		// mv would copy where a rename fails.
		w.inside(`cd; mkdir .a .cache/d; echo 1 >.a/f; python3 -c 'import os
os.rename(".a/f", ".cache/f"); os.link(".cache/f", ".a/g"); os.rename(".cache/f", ".config/f"); os.rename(".cache/d", ".d")
os.rename(".a", ".b")'; cat .config/f .b/g; rm -r .b .d && mkdir .b`).succeeds().prints("1\n1\n")
	})
}

func TestAWriteThatIsMeantForTheUserFails(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		for _, flags := range withAndWithoutBroker {
			w.inside("mkdir -p ~/.cache/d; echo 1 >~/.cache/f", flags...).succeeds()
			for _, work := range []string{
				"echo 1 >~/notes.txt", "mkdir -p ~/.ssh && echo 1 >~/.ssh/config", "echo 1 >>~/.bashrc", "mkdir ~/.bashrc",
				"echo 1 >~/.newrc", "mkdir ~/folder", "ln -s .cache ~/.link", "ln ~/.cache/f ~/.linked", "mv ~/.cache/f ~/.moved",
				"mv ~/.cache/d ~/moved", "git config --global a.b c",
			} {
				w.inside(work, flags...).fails()
			}
			// With neither mounts nor a broker, metadata is waived.
			if w.docker == nil || flags == nil {
				w.inside("chmod 0 ~", flags...).fails()
			}
		}
		w.inside("echo 1 >~/notes.txt").fails().says("refused to write " + w.path("~/notes.txt"))
		w.inside("echo 1 >~/.newrc").fails().says("holds only tools' dot-folders").says("--write " + w.path("~/.newrc"))
		w.inside("echo 1 >~/notes.txt; echo 1 >~/.newrc; mkdir ~/folder", "--write", w.home).succeeds()
		w.host("cat ~/notes.txt ~/.newrc").prints("1\n1\n")
	})
}

func TestHidingHoldsForPrivateStateToo(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.inside("mkdir ~/.tool; echo 1 | tee ~/.tool/f ~/.config/token").succeeds()
		for _, flags := range withAndWithoutBroker {
			flags = append([]string{"--hide", "~/.tool", "--hide", "~/.config/token", "--hide", "~/.cache/new"}, flags...)
			w.inside("cat ~/.tool/f || cat ~/.config/token || echo 2 >~/.config/token || mkdir -p ~/.cache/new/d", flags...).fails().prints("")
		}
		w.inside("mkdir -p ~/.cache/new/d; cat ~/.tool/f ~/.config/token").succeeds().prints("1\n1\n")
	})
}

func TestAnXDGFolderIsPrivateWhereverItIs(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.write(w.dir+"/data/secret", "host\n")
		w.env = append(w.env, "XDG_DATA_HOME="+w.dir+"/data", "XDG_CACHE_HOME="+w.home+"/var/cache")
		const work = `for d in $XDG_DATA_HOME $XDG_CACHE_HOME; do echo x >>$d/f; wc -l <$d/f; done; ls $XDG_DATA_HOME`
		w.inside(work).succeeds().prints("1\n1\nf\n")
		w.inside(work, "--writes", "watched").succeeds().prints("2\n2\nf\n")
		w.host("ls $XDG_DATA_HOME; ls ~").prints("secret\nws\n")
	})
}

func TestAGrantLeavesNothingInThePrivateHome(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.host("mkdir -p ~/a/b ~/.config/t; echo 1 >~/a/b/f; echo 2 >~/.config/t/f; ln -s a/b ~/link")
		const list = "cd; find . -path ./ws -prune -o -print | sort"
		before := w.inside(list).succeeds().stdout
		grants := []string{"--read", w.path("~/link/f"), "--read", w.path("~/.config/t/f")}
		w.inside("cat ~/link/f ~/.config/t/f", grants...).succeeds().prints("1\n2\n")
		w.inside(list).succeeds().prints(before)

		// Removing a mount point would take the mount from the run that is still going.
		w.insideAfter(func() { w.inside("cat ~/link/f").fails() }, "cat ~/link/f ~/.config/t/f", grants...).succeeds().shows("1\n2\n")
		w.inside(list).succeeds().prints(before)
	})
}

// What a run leaves in the private home neither redirects nor stops the next run's mounts.
func TestWhatARunLeavesInThePrivateHomeCannotMisleadTheNext(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.host("mkdir -p ~/.config/link/d ~/.config/file/d ~/.config/closed/d ~/victim; echo 1 >~/.config/link/d/f")
		w.inside("cd ~/.config; ln -s ~/victim link; echo kept >file; mkdir -m0 closed; chmod 0 .").succeeds()
		w.inside("cd ~/.config; cat link/d/f file.displaced-*; ls closed",
			"--read", w.path("~/.config/link/d"), "--read", w.path("~/.config/file/d"), "--read", w.path("~/.config/closed/d")).
			succeeds().prints("1\nkept\nd\n")
		w.host("ls -A ~/victim").prints("")
	})
}

func TestARootKeepsItsRulesWhenAnotherSandboxMovesItsMountPoint(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("~/.tool/data")
		move := func() {
			w.inside("cd; rm -rf .moved; mv .tool .moved && mkdir -p .tool/data && mv .moved .tool/data/below").succeeds()
		}
		root := []string{"--write", w.path("~/.tool/data")}
		// The broker looks for its mounts at the first change.
		const moved = "cd ~/.tool/data/below/data; "
		w.insideAfter(move, moved+"ls -A; echo 1 >.envrc", root...).fails().prints("")
		_, release := w.holding("cd ~/.tool/data; echo 1 >early; trap 'echo 1 >late; echo 1 >.envrc' EXIT", root...)
		move()
		release().says(".envrc: Permission denied")
		w.host("ls -A ~/.tool/data").prints("early\nlate\n")
	})
}

func TestAHomeThatIsMissingOrTemporaryIsPrivateToo(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.env = append(w.env, "XDG_STATE_HOME="+w.dir+"/state")
		for _, home := range []string{"/nonexistent", "/tmp/nowhere/home"} {
			w.env = append(w.env, "HOME="+home)
			w.inside("mkdir -p ~/.tool && echo x >~/.tool/f && ! touch ~/notes").exits(0)
			w.inside("cat ~/.tool/f; rm -r ~/.tool").succeeds().prints("x\n")
		}
	})
}

func TestAToolsFolderThatIsALinkIsPrivateToo(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(w.dir+"/disk/cargo/registry/index/warm", "warm\n")
		w.write("~/dotfiles/m2/settings.xml", "<settings/>\n")
		w.host("ln -s " + w.dir + "/disk/cargo ~/.cargo; ln -s dotfiles/m2 ~/.m2")
		w.inside("echo a >~/.cargo/.package-cache && echo b >~/.m2/state").succeeds()
		w.inside("cat ~/.cargo/.package-cache ~/.m2/state ~/.cargo/registry/index/warm").prints("a\nb\nwarm\n")
		w.host("ls -A ~/.cargo/; ls -A ~/.m2/").prints("registry\nsettings.xml\n")
	})
}
