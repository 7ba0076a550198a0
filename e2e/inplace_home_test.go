//go:build e2e

package e2e

import (
	"slices"
	"testing"
)

// moveIntoDocker puts the world's cordon under Docker's filter and the landlock engine.
func (w *world) moveIntoDocker() *world {
	w.t.Helper()
	// A promise is still kept where it can be. The first four are for the runs with no broker.
	w.docker = w.inDocker()
	w.dockerFlags = slices.Concat([]string{"--engine", "landlock"},
		waiving("files,protect,metadata,host-sockets,private-tmp,private-proc,kill-tree"))
	return w
}

// cordonLine returns the command line of cordon with these arguments.
func (w *world) cordonLine(args ...string) []string {
	if w.docker != nil && (args[0] == "run" || args[0] == "check" || args[0] == "agent" && args[1] != "list" && args[1] != "forget") {
		args = slices.Concat(args[:1], w.dockerFlags, args[1:])
	}
	return slices.Concat(w.docker, []string{"cordon"}, args)
}

// inRealHome returns a script whose ~ is the host's home under the landlock engine too.
func (w *world) inRealHome(script string) string { return "(HOME=" + w.home + "; " + script + ")" }

// asEachInDocker is asEach under the landlock engine.
func asEachInDocker(t *testing.T, test func(w *world)) {
	t.Helper()
	asEach(t, func(w *world) { test(w.moveIntoDocker()) })
}

// asEachAndInDocker is asEach under the namespaces engine and under the landlock engine.
func asEachAndInDocker(t *testing.T, test func(w *world)) {
	t.Helper()
	asEach(t, test)
	t.Run("docker", func(t *testing.T) { asEachInDocker(t, test) })
}

func TestLinkedHomeLeadsToWhatIsShown(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		w.installScript("~/.cargo/bin/fake-tool", "echo tool")
		w.prependPath("~/.cargo/bin")
		w.write("~/.bashrc", "private\n")
		w.write("~/data/a", "data\n")
		w.write("~/.npmrc", "fund=false\n//a.test/:_authToken=hunter2\n")
		w.env = append(w.env, "CARGO_HOME="+w.path("~/.cargo"))
		w.inside(`set -e; ~/.cargo/bin/fake-tool; git config user.name; cat ~/data/a; echo new >~/ws/file
			echo state >"$CARGO_HOME/state"; cat ~/.cargo/state; ls ~ >/dev/null; ! test -e ~/.bashrc`, "--read", "~/data").
			succeeds().prints("tool\nTest\ndata\nstate\n")
		w.host("cat file; ls ~/.cargo").prints("new\nbin\n")
		w.write("~/.cargo/config.toml", "[registries.a]\nindex = 'https://a.test'\ntoken = 'hunter2'\n")
		w.write("~/.config/uv/uv.toml", "index-url = 'https://me:hunter2@b.test'\n")
		w.inside("cat ~/.npmrc ~/.config/uv/uv.toml ../.cargo/config.toml").
			succeeds().shows("fund=false").shows("//a.test").shows("//b.test").lacks("hunter2")
		w.inside(`cat "$npm_config_userconfig" ~/.npmrc ~/.config/uv/uv.toml ../.cargo/config.toml`, "--writes", "watched").
			fails().shows("fund=false").lacks("hunter2")
		w.inside("cat ~/.npmrc", "--expose", "~/.npmrc").succeeds().shows("hunter2")

		// A link that seemed to be replaced would look like a change to the user's file.
		for _, work := range []string{"echo 1 >~/.cargo/bin/new", "rm ~/.cargo/bin", "mv ~/.cargo/state ~/.gitconfig", "mv ~/.cargo ~/.moved"} {
			w.inside(work).fails()
		}
		w.inside("mkdir ~/go/bin").fails().says("refused to write " + w.path("~/go/bin"))
		w.inside("find ~ -name state -printf %P; cd ~/.cache; probe own-socket own").succeeds().prints(".cargo/state")
		w.inside("cat ~/data/a").fails().says("--read " + w.path("~/data/a"))

		// Where the profile shows the whole home, that is the command's.
		w.inside("echo ~", "--read", "~").succeeds().prints(w.home + "\n")
		w.inside("echo ~").succeeds().shows(w.path("~/.local/state/cordon/"))
	})
}

// The private home is on the workspace's mount, so only cordon keeps a file from getting a second name there.
func TestLinkedHomeTakesInNoFileOfTheHosts(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		w.write("~/.ssh/id_test", "private\n")
		w.host("git init -q; echo mine | tee file >.envrc; mkdir folder")
		for _, file := range []string{w.path("~/.ssh/id_test"), "~/.gitconfig", ".envrc", ".git/config", "file"} {
			w.inside("ln -L " + file + " ~/.cache/taken || probe rename-only " + file + " ~/.cache/taken").fails()
		}
		w.inside("probe rename-only folder ~/.cache/taken").fails()
		w.inside("cd ~/.cache; ln -s " + w.path("~/.ssh") + " keys; ln -s " + w.ws + " ws; cat keys/id_test || echo x >>ws/.envrc").fails().prints("")
		w.inside("mv file ~/.cache/a; cd ~/.cache; ln a b; probe rename-only b c; cat c ws/.envrc").succeeds().prints("mine\nmine\n")
	})
}

func TestLinkedHomeIsHostileToTheNextLaunch(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		w.write("~/victim/tool/rc", "victim\n")
		w.write("~/.config/tool/rc", "shown\n")
		unchanged := w.snapshotHost("victim")
		victim := w.path("~/victim")
		plant := "cd; rm -rf .config/tool .npm; ln -s " + victim + "/tool .config/tool; mkdir -p go/pkg; ln -s " + victim + " go/pkg/mod"
		const use = "cat ~/.config/tool/rc; touch ~/.npm/a ~/.cache/a; ! touch ~/go/pkg/mod/a 2>/dev/null"
		for _, flags := range [][]string{nil, {"--writes", "watched"}} {
			flags = append(flags, "--read", "~/.config/tool/rc")
			w.inside("rm -f ~/go/pkg/mod; " + plant).exits(0)
			w.inside(use, flags...).exits(0).prints("shown\n")
		}

		// A run that is going keeps what it has, and the other gets a home of its own.
		_, finish := w.holdRun("rm -rf ~/.config/tool; ln -s "+victim+"/tool ~/.config/tool; echo ~ >first", "readlink ~/.config/tool")
		w.inside(`cat ~/.config/tool/rc; test ~ != "$(cat first)"`, "--read", "~/.config/tool/rc").succeeds().prints("shown\n")
		w.inside(`test ~ = "$(cat first)"`).succeeds()
		finish().succeeds().shows(victim)

		// It swaps the folder for a link while launches put their own link in it.
		p := w.start(w.sandbox(`cd ~/.config; echo ready; until test -e ~/ws/stop; do
			rm -rf tool; mkdir tool; mv -T tool gone; ln -sT ` + victim + `/tool tool; rm -rf gone; done 2>/dev/null; true`))
		p.await("ready")
		for range 5 {
			w.inside("! echo x >>"+victim+"/tool/rc", "--read", "~/.config/tool/rc", "--writes", "watched").exits(0)
		}
		w.write("stop", "")
		p.wait().exits(0)
		w.cordon("cache", "clean").succeeds()
		unchanged()
	})
}

func TestLinkedHomeKeepsStateThatAGrantCovers(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		w.write("~/.tool/state", "host\n")
		w.inside("mkdir ~/.tool; echo own >~/.tool/state").succeeds()
		w.inside("cat ~/.tool/state; echo more >>~/.tool/state", "--write", "~/.tool").succeeds().prints("host\n")
		w.inside("cat ~/.tool/state").succeeds().prints("own\n")
		w.host("cat ~/.tool/state").prints("host\nmore\n")

		s := w.namedSession("one")
		for range 2 {
			w.inside("cat ~/.tool/state; echo again >~/.cache/note", s.flags()...).succeeds().prints("own\n")
		}
		w.inside("cat ~/.cache/note").succeeds().prints("again\n")
	})
}

func TestLinkedHomeIsListedAndBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID).moveIntoDocker()
	const fill = "cd; mkdir -p .tool; head -c 2M /dev/zero >.npm/a; head -c 1M /dev/zero >.tool/a"
	w.inside(fill).succeeds()
	if list := w.listedCaches(); len(list) != 1 || list[0].Project != w.ws || list[0].Bytes>>20 != 3 || list[0].StateBytes>>20 != 1 {
		t.Fatalf("the list is %+v", list)
	}
	_, finish := w.holdRun("true", "true")
	w.cordon("cache", "clean").refuses("a sandbox is using")
	finish().succeeds()
	w.cordon("cache", "clean").succeeds()
	w.host("cd ~/.local/state/cordon/caches-v1; find . -mindepth 2 -o -type l").prints("")

	w.write("~/.config/cordon/settings.json", `{"filesystem": {"cacheLimit": "2MiB"}}`)
	w.inside(fill).exits(0).says("removed this project's private caches")
	w.inside("cd; find .npm .tool -type f").succeeds().prints(".tool/a\n")
}

func TestLinkedHomeLeavesTheCachesOfOtherRunsAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID).moveIntoDocker()
	w.inside(`echo warm >"${GOCACHE:?}/a"`, w.oldView()...).succeeds()
	w.inside("! test -e ~/.cache/go-build/a").succeeds()
	w.inside(`cat "$GOCACHE/a"`, w.oldView()...).succeeds().prints("warm\n")
}

func TestLinkedHomeIsTheAccountsToo(t *testing.T) {
	t.Parallel()
	w := newToolWorld(t).moveIntoDocker()
	const keep = `home=$(getent passwd "$(id -u)" | cut -d: -f6); mkdir -p "$home/.tool" && ls -d ~/.tool`
	w.inside(keep).succeeds()
	w.inside(keep, "--writes", "watched").fails()
}

func TestRuntimeFolderIsTheRunsOwnInDocker(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		const use = `cd "${XDG_RUNTIME_DIR:?}" && ls && touch lock && stat -c %a .`
		w.inside(use).succeeds().prints("700\n")
		socket := w.hostSocket(w.dir + "/run/bus")
		w.env = append(w.env, "XDG_RUNTIME_DIR="+w.dir+"/run")
		w.inside(use).succeeds().prints("700\n")
		w.inside(`probe reach-socket "$XDG_RUNTIME_DIR/bus"`).fails()
		w.inside(`probe reach-socket "$XDG_RUNTIME_DIR/bus"`, "--socket", socket).succeeds()
	})
}

// A container's user often has no home to write, and cordon's state is then in a folder that others share.
func TestLinkedHomeInTheHostsTemporaryFolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.unshareMounts()
	w.tmpfsAt("/tmp")
	w.moveIntoDocker()
	w.env = append(w.env, "HOME=/")
	w.inside("true").succeeds()
	w.env = append(w.env, "HOME=/nonexistent")
	w.inside("mkdir ~/.tool && echo kept >~/.tool/a && ! touch ~/notes ~/../beside").exits(0)
	w.inside("cat ~/.tool/a; echo ~; ls ~/..").fails().shows("kept\n/tmp/cordon-")
}

func TestAgentsStateIsClosedToOtherSandboxesInDocker(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		w.installFakeAgent("")
		w.write("~/.fake/NOTES.md", "Be brief. Use "+boundKey+"\n")
		w.write("~/.fake/transcript", "of the host")
		w.fakeAgent(`cat ~/.fake/NOTES.md `+w.path("~/.fake/transcript"), "--no-undo").fails().shows("Be brief.").lacks(boundKey).lacks("of the host")

		// By their real paths, which a process's variables or a shared file could tell.
		const keep = `echo talk | tee "$FAKE_HOME/history" >~/.cache/note; realpath "$FAKE_HOME/history" ~/.cache/note >paths`
		_, finish := w.startFakeAgent(keep, "cat $(cat paths)", "--no-undo")
		const look = `for file in $(cat paths); do cat $file || echo x >>$file || ln $file ~/.cache/taken || rm $file; done 2>/dev/null`
		w.inside(look).fails().prints("")
		w.inside(look, w.oldView()...).fails().prints("")
		w.cordon("agent", "--no-undo", "twin", look).fails().prints("")
		finish().exits(0).shows("talk\ntalk\n")

		w.namedSession("one")
		for _, flags := range [][]string{{"-p", "read-only"}, w.oldView(), {"--session", "one"}, {"--writes", "watched"}} {
			w.fakeAgent(`cat ~/.fake/history; echo more >"$FAKE_HOME/more"`, append(flags, "--no-undo")...).succeeds().prints("talk\n")
		}
		w.host("ls ~/.fake").prints("NOTES.md\ntranscript\n")

		w.fakeAgent("mkdir -p .claude; echo {} >.claude/settings.local.json", "--no-undo").fails().says("--write")
	})
}
