//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

// cacheFolders are the caches' usual places in a home.
const cacheFolders = ".cache/go-build go/pkg/mod .npm .cache/node-gyp .cache/pip .cache/uv .cargo/registry .cargo/git " +
	".m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .local/share/pnpm/store .cache/pnpm .cache/yarn .yarn/berry " +
	".bun/install/cache .cache/deno/remote .cache/deno/npm .cache/pypoetry/artifacts .conda/pkgs .nuget/packages " +
	".cache/gem .local/share/gem/ruby .bundle/cache .cache/composer .cache/ccache .cache/ms-playwright"

// optionalCacheFolders are caches only where the host has them.
const optionalCacheFolders = ".ccache .composer/cache .gem/specs miniforge3/pkgs"

// inOldView returns the flags for a run that reads the host's home, and has no private one.
func (w *world) inOldView(flags ...string) []string {
	w.write("~/old-view.json", `{"filesystem": {"unlisted": "read"}}`)
	return append([]string{"-p", w.path("~/old-view.json")}, flags...)
}

// snapshotHost returns a check that the host's folders still have the same names, modes, times and contents.
func (w *world) snapshotHost(folders string) (unchanged func()) {
	w.t.Helper()
	script := `cd; { find ` + folders + ` -printf '%p %y %m %T@ %l\n'; find ` +
		folders + ` -type f -exec sha256sum {} +; } | sort`
	before := w.host(script)
	before.check(before.stdout != "" && before.stderr == "", "a listing")
	return func() {
		w.t.Helper()
		w.host(script).prints(before.stdout)
	}
}

// seedCaches puts a file of the host's in each folder, and returns freezeHost's check.
func (w *world) seedCaches(folders string) (unchanged func()) {
	w.t.Helper()
	for folder := range strings.FieldsSeq(folders) {
		w.write("~/"+folder+"/seed/host", "host\n")
	}
	return w.snapshotHost(folders)
}

// inEachCache makes a script that runs body in each folder of the home.
func inEachCache(folders, body string) string {
	return "set -e; for dir in " + folders + "; do cd ~/$dir; " + body + "; done"
}

// holdRun runs a script, and keeps its sandbox open until finish runs a second one there.
func (w *world) holdRun(first, second string, flags ...string) (p *process, finish func() outcome) {
	w.t.Helper()
	cmd := w.sandbox("set -e; "+first+"; echo holding; read -r _; "+second, flags...)
	stdin, err := cmd.StdinPipe()
	w.must(err)
	p = w.start(cmd)
	p.await("holding\n")
	return p, func() outcome {
		_, err := io.WriteString(stdin, "\n")
		w.must(err)
		return p.wait()
	}
}

func TestCachesStartFromTheHostsAndStayWarm(t *testing.T) {
	asEach(t, func(w *world) {
		const all = cacheFolders + " " + optionalCacheFolders
		unchanged := w.seedCaches(all)
		n := len(strings.Fields(all))
		w.inside(inEachCache(all, "cat seed/host; echo poison >seed/host; echo added >seed/added; chmod 700 .")).
			succeeds().prints(strings.Repeat("host\n", n))
		for _, flags := range [][]string{nil, w.inOldView(), {"--writes", "watched"}} {
			w.inside(inEachCache(all, "cat seed/host seed/added"), flags...).
				succeeds().prints(strings.Repeat("poison\nadded\n", n))
		}
		unchanged()
	})
}

func TestCachesThatTheHostLacksAreNotMadeThere(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("set -e; for dir in " + cacheFolders + "; do mkdir -p ~/$dir; echo $dir >~/$dir/a; done").succeeds()
		w.host("cd; ls -A").prints(".gitconfig\n.local\nws\n")
		for _, flags := range [][]string{nil, w.inOldView(), {"--writes", "watched"}} {
			w.inside(inEachCache(cacheFolders, `test "$(cat a)" = $dir; echo x >>runs`), flags...).succeeds()
			// Their tools would take these over the usual folders.
			w.inside("cd; ls -d .ccache .composer .gem miniforge3", flags...).fails().prints("")
		}
		w.inside(inEachCache(cacheFolders, "test $(wc -l <runs) = 3")).succeeds()
		w.inside(`grep -c " $HOME/" /proc/self/mountinfo; grep -E " $HOME/(.npm|.cache|.gradle|go)" /proc/self/mountinfo | wc -l`).
			shows("\n0\n")
	})
}

func TestCachesShowWhatTheHostAddsLater(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(".npm")
		w.inside("echo 1 >~/.npm/seed/ours; mkdir -p ~/.cache/pip; echo 2 >~/.cache/pip/ours").succeeds()
		w.write("~/.npm/seed/later", "3\n")
		w.write("~/.cache/pip/later", "4\n")
		w.inside("cd; cat .npm/seed/ours .npm/seed/later .cache/pip/ours .cache/pip/later").
			succeeds().prints("1\n3\n2\n4\n")
	})
}

func TestCachesLeaveTheRestOfAToolsFolderAlone(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(cacheFolders)
		w.write("~/.m2/settings.xml", "fake-secret")
		w.write("~/.cargo/credentials.toml", "fake-secret")
		w.write("~/.gradle/gradle.properties", "fake-secret")
		w.inside("cd; cat .m2/settings.xml .cargo/credentials.toml .gradle/gradle.properties").fails().lacks("fake-secret")
		w.inside("cat ~/.m2/settings.xml", "--expose", "~/.m2/settings.xml").succeeds().prints("fake-secret")
		for _, name := range []string{"go/bin", ".cargo/bin", ".gradle/init.d", ".cache/other"} {
			w.inside("mkdir ~/"+name, w.inOldView()...).fails().says("Read-only file system")
		}
	})
}

func TestCachesFollowTheirVariables(t *testing.T) {
	asEach(t, func(w *world) {
		var folders []string
		for variable, below := range map[string]string{
			"GOCACHE": "", "GOPATH": "/pkg/mod", "npm_config_cache": "", "PIP_CACHE_DIR": "", "CARGO_HOME": "/registry",
			"PNPM_HOME": "/store", "BUN_INSTALL": "/install/cache", "DENO_DIR": "/npm", "MAMBA_ROOT_PREFIX": "/pkgs",
			"MAVEN_USER_HOME": "/wrapper", "GRADLE_USER_HOME": "/caches", "XDG_CACHE_HOME": "/uv",
		} {
			w.env = append(w.env, variable+"="+w.dir+"/"+variable)
			folders = append(folders, "../"+variable+below)
		}
		w.write("~/.config/go/env", "GOFLAGS=-v\nGOMODCACHE="+w.home+"/modules\n")
		all := strings.Join(append(folders, "modules"), " ")
		unchanged := w.seedCaches(all)
		w.inside(inEachCache(all, "cp seed/host copy; rm seed/host")).succeeds()
		w.inside(inEachCache(all, "test -s copy; test ! -e seed/host")).succeeds()
		unchanged()
	})
}

func TestCacheInTheWorkspaceIsTheProjects(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("cache")
		w.inside(`echo a >"$GOCACHE/a"`, "--env", "GOCACHE="+w.path("cache")).succeeds()
		w.host("cat cache/a").prints("a\n")
	})
}

func TestCachesRememberDeletions(t *testing.T) {
	asEach(t, func(w *world) {
		unchanged := w.seedCaches(".npm/gone .npm/remade .npm/thinned .npm/file")
		const list = "cd ~/.npm; find . -mindepth 1 -printf '%P %y\\n' | sort"
		// Each step must leave to the next run exactly what it saw itself.
		for _, step := range []string{
			"mkdir -p ours/locked; touch ours/a ours/b ours/locked/c remade/old; chmod 555 ours/locked",
			"rm -r gone remade file thinned/seed/host ours/a; mkdir remade; touch remade/new file",
			"rm file remade/new; mkdir file gone; chmod 755 ours/locked; rm ours/locked/c",
			"rmdir ours/locked remade; rm -r ours",
		} {
			seen := w.inside("set -e; cd ~/.npm; " + step + "; " + list).succeeds()
			w.inside(list).succeeds().prints(seen.stdout).lacks("No such file")
		}
		w.inside(list).prints("file d\ngone d\nthinned d\nthinned/seed d\n")
		unchanged()
	})
}

func TestCachesOfOverlappingRunsAreAllKept(t *testing.T) {
	asEach(t, func(w *world) {
		unchanged := w.seedCaches(".npm")
		w.inside("echo first >~/.npm/seed/first").succeeds()
		var finishers []func() outcome
		for i := range 3 {
			_, finish := w.holdRun(fmt.Sprintf("cd ~/.npm/seed; echo %d >run%[1]d", i),
				fmt.Sprintf("cat first host run%d", i))
			finishers = append(finishers, finish)
		}
		finishers[1]().succeeds().prints("holding\nfirst\nhost\n1\n")
		w.inside("cd ~/.npm/seed; cat run1 && echo changed >first").succeeds().prints("1\n")
		finishers[0]().succeeds().shows("host\n0\n")
		finishers[2]().succeeds().shows("host\n2\n")
		w.inside("cd ~/.npm/seed; cat first host run0 run1 run2").succeeds().prints("changed\nhost\n0\n1\n2\n")
		unchanged()
	})
}

func TestCachesOutliveAKilledRun(t *testing.T) {
	asEach(t, func(w *world) {
		unchanged := w.seedCaches(".npm")
		w.inside("echo before >~/.npm/before").succeeds()
		p, _ := w.holdRun("echo killed >~/.npm/killed", "true")
		w.must(p.Process.Kill())
		p.wait().exits(-1)
		w.inside("cd ~/.npm; cat seed/host before && echo after >after").succeeds().prints("host\nbefore\n")
		w.inside("cd ~/.npm; cat before after").succeeds().prints("before\nafter\n")
		unchanged()
	})
}

func TestCachesOfOneProjectDoNotReachAnother(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(".npm")
		w.mkdir("~/second")
		w.mkdir("nested")
		w.host("git init -q")
		w.inside("mkdir -p ~/.cache/pip; echo poison | tee ~/.npm/seed/host ~/.cache/pip/a").succeeds()
		const search = "cat ~/.npm/seed/host; grep -rsh poison ~; true"
		w.inside(search).succeeds().prints("poison\npoison\npoison\n")
		w.inside(search, "-w", w.path("~/second")).succeeds().prints("host\n")
		w.inside(search, "-w", w.path("nested")).succeeds().prints("poison\npoison\npoison\n")
	})
}

func TestCachesStayPrivateInAWritableHome(t *testing.T) {
	asEach(t, func(w *world) {
		unchanged := w.seedCaches(cacheFolders)
		w.inside(inEachCache(cacheFolders, "echo poison >seed/host")+"; touch ~/mine", "-w", w.home).succeeds()
		w.host("test -e ~/mine")
		unchanged()
	})
}

func TestCachesWithMountsInTheHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("~/drive")
		w.mkdir("~/.cache/uv/drive")
		unchanged := w.seedCaches(".npm .cache/pip .cache/uv")
		w.afterMounting(
			`for dir in drive .cache/pip .cache/uv/drive; do mount -t tmpfs none ~/$dir; chown --reference ~ ~/$dir; done`, `set -e
			echo mounted >~/.cache/pip/host
			cordon run -c 'cd; cat .npm/seed/host .cache/pip/host && mkdir -p .cache/uv && echo new | tee .npm/a .cache/pip/a .cache/uv/a'
			cordon run -c 'cd; cat .npm/a .cache/pip/a .cache/uv/a'
			ls ~/.cache/pip`).succeeds().prints("host\nmounted\nnew\n" + "new\nnew\nnew\n" + "host\n")
		unchanged()
	})
}

// In a container the state folder is itself on an overlay, which cannot be an upper layer.
func TestCachesWhereTheStateFolderCannotHoldALayer(t *testing.T) {
	asEach(t, func(w *world) {
		unchanged := w.seedCaches(".npm")
		for _, name := range []string{"lower", "upper", "work", "state"} {
			w.mkdir(w.dir + "/" + name)
		}
		w.env = append(w.env, "XDG_STATE_HOME="+w.dir+"/state")
		w.afterMounting(`(cd ~/..; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none state)`, `set -e
			for run in 1 2; do
				cordon run -c 'cd; cat .npm/seed/host && echo new >.npm/a && cat .npm/a && mkdir -p .cache/pip && echo run >>.cache/pip/runs'
			done
			cordon run -c 'cat ~/.cache/pip/runs'`).exits(0).prints("host\nnew\nhost\nnew\nrun\nrun\n")
		unchanged()
	})
}

func TestCachesStayWholeWhileRunsOverlapWithoutAPause(t *testing.T) {
	asEach(t, func(w *world) {
		unchanged := w.seedCaches(".npm .npm/gone")
		w.inside("cd ~/.npm; echo warm >warm; rm -r gone").succeeds()
		// Three run at a time. Each looks for the first run's work, and for that of all that ended before it.
		const runs, look = 120, `cd ~/.npm; mkdir -p d
			[ -s warm ] && [ ! -e gone ] && [ $(ls d | wc -l) = %d ] && echo whole; touch d/%d`
		var finishers []func() outcome
		whole := 0
		for i := range runs + 3 {
			if i >= 3 {
				whole += strings.Count(finishers[i-3]().succeeds().stdout, "whole")
			}
			if i < runs {
				_, finish := w.holdRun(fmt.Sprintf(look, max(0, i-2), i), "true")
				finishers = append(finishers, finish)
			}
		}
		if whole != runs {
			w.t.Fatalf("%d of %d runs saw the whole cache", whole, runs)
		}
		w.inside("cd ~/.npm; find d -type f -links 1 | wc -l").succeeds().prints("120\n")
		w.host("ls ~/.local/state/cordon/caches-v1/*/over-* | grep -c '^[0-9]'").prints("1\n")
		unchanged()
	})
}

func TestCachesKeepTheirFilesWhenTheHostChanges(t *testing.T) {
	asEach(t, func(w *world) {
		const list = "cd ~/.npm; find . ! -type d -printf '%P\\n' | sort | xargs"
		w.inside("cd ~/.npm; mkdir d; touch d/1 dropped; chmod 555 d").succeeds()
		_, finish := w.holdRun("cd ~/.npm; touch 2", "ls 2; touch late")
		w.host("mkdir ~/.npm; touch ~/.npm/host ~/.npm/deleted")
		w.inside("rm ~/.npm/deleted ~/.npm/dropped; touch ~/.npm/3; " + list).succeeds().prints("2 3 d/1 host\n")
		finish().succeeds().shows("2\n")
		w.inside(list).succeeds().prints("2 3 d/1 host late\n")

		w.mkdir("~/drive")
		w.afterMounting("mount -t tmpfs none ~/drive", `cordon run -c "touch ~/.npm/4; `+list+`"`).
			succeeds().prints("2 3 4 d/1 host late\n")
		w.inside(list).succeeds().prints("2 3 4 d/1 host late\n")

		w.host("ls ~/.npm; rm -r ~/.npm").prints("deleted\nhost\n")
		w.inside("touch ~/.npm/5; " + list).succeeds().prints("2 3 4 5 d/1 late\n")
		w.host("mkdir ~/.npm; touch ~/.npm/again")
		w.inside(list + "; stat -c %a d").succeeds().prints("2 3 4 5 again d/1 late\n555\n")
	})
}

func TestCachesCarryOverNothingThatIsHidden(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.ssh/id_ed25519", "fake-key")
		// Outside an overlay the command can set the marks that an overlay reads.
		w.inside("cd ~/.npm; mkdir d; setfattr -n user.overlay.redirect -v /.ssh d; ln -s ~/.ssh l").succeeds()
		w.write("~/.npm/private", "fake-package\n")
		w.inside("cd ~/.npm; echo more >>private; cat private d/* l/*; ls -d d").
			shows("fake-package").shows("\nd\n").lacks("fake-key")
		w.inside("grep -r fake ~/.npm; touch ~/.npm/own", "--hide", "~/.npm/private").succeeds().prints("")
		w.inside("cat ~/.npm/private").succeeds().prints("fake-package\nmore\n")
		w.inside("test -e ~/.npm/own", "--hide", "~/.npm/private").succeeds()
	})
}
