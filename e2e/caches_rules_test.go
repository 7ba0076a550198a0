//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func TestCachesBringNoLogsOrLoginsAlong(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(cacheFolders + " .ccache .gradle/caches/8.9 .local/share/NuGet/http-cache")
		const unwanted = ".npm/_logs/a.log .gradle/daemon/8.9/registry.bin .gradle/caches/8.9/cc-keystore/gradle.keystore " +
			".cache/deno/location_data/a/local_storage .cache/pypoetry/virtualenvs/other/a .conda/pkgs/urls.txt " +
			".conda/envs/other/a .ccache/ccache.conf .cache/ms-playwright/mcp-chrome/Cookies .local/share/NuGet/plugins-cache/a"
		for name := range strings.FieldsSeq(unwanted) {
			w.write("~/"+name, "fake-secret\n")
		}
		w.host("cd; cat " + unwanted).succeeds()
		for _, flags := range [][]string{nil, w.inOldView()} {
			w.inside("cd; cat .npm/seed/host; grep -rs fake-secret . ; ls -lA .npm .ccache >/dev/null", flags...).
				succeeds().prints("host\n")
		}
		// The tools can keep their own there.
		w.inside("set -e; cd; for f in " + unwanted + "; do mkdir -p $(dirname $f); echo own >$f; done").succeeds()
		w.inside("cd; cat " + unwanted + " | uniq; ls .npm/_logs").succeeds().prints("own\na.log\n")
	})
}

func TestCachesLeaveOutALogThatTheHostWritesDuringTheRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(".npm")
		_, finish := w.holdRun("true", "cd ~/.npm; cat later/a; ! cat _logs/a hidden/deep/a", "--hide", "~/.npm/hidden/deep")
		w.write("~/.npm/later/a", "shown\n")
		w.write("~/.npm/_logs/a", "fake-secret\n")
		w.write("~/.npm/hidden/deep/a", "fake-secret\n")
		finish().succeeds().shows("shown").lacks("fake-secret")
	})
}

func TestCachesOfASessionLeaveOutWhatTheHostHasAdded(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(".cache/ms-playwright")
		defer w.exec("cordon", "session", "stop", "s")
		w.inside("true", "--session", "s").succeeds()
		w.write("~/.cache/ms-playwright/firefox/a", "shown\n")
		w.write("~/.cache/ms-playwright/mcp-chrome/a", "fake-secret\n")
		w.inside("cat ~/.cache/ms-playwright/*/a", "--session", "s").succeeds().prints("shown\n")
	})
}

func TestCachesStayWarmUnderARuleForAPathInThem(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{"hidden/a", "secret", "read/a", "file", "written/a"} {
			w.write("~/.npm/d/"+name, name+"\n")
		}
		w.seedCaches(".npm")
		// What an earlier run leaves there decides nothing.
		w.inside("cd ~/.npm; echo warm >warm; echo more >>d/secret; rm -r d/read d/file; ln -s /etc d/read; mkdir d/file").succeeds()
		rules := []string{
			"--hide", "~/.npm/d/hidden", "--hide", "~/.npm/d/secret", "--read", "~/.npm/d/read", "--read", "~/.npm/d/file",
			"--write", "~/.npm/d/written",
		}
		for _, flags := range [][]string{rules, w.inOldView(rules...)} {
			w.inside(`cd ~/.npm; cat seed/host warm d/read/a d/file; ls d | xargs
				cat d/secret d/hidden/a; touch d/read/b d/file; echo changed >d/written/a; touch new`, flags...).
				succeeds().prints("host\nwarm\nread/a\nfile\nfile read written\n").says("Read-only file system")
			w.host("cd ~/.npm; cat d/written/a; ls . d/read | xargs; : >d/written/a").prints("changed\n.: d seed d/read: a\n")
		}
		w.inside("cd ~/.npm; cat d/secret d/hidden/a; ls new").succeeds().prints("secret\nmore\nhidden/a\nnew\n")
	})
}

func TestCachesStayWarmBesideToolchainsAndSettings(t *testing.T) {
	asEach(t, func(w *world) {
		const folders = ".cargo/registry .m2/repository .gradle/caches miniforge3/pkgs .local/share/gem/ruby .local/share/pnpm/store"
		w.write("~/.m2/settings.xml", "<settings/>\n")
		w.write("~/.gradle/gradle.properties", "a=b\n")
		w.write("~/.cargo/config.toml", "[net]\nretry = 1\n")
		w.write("~/miniforge3/conda-meta/history", "")
		path := "PATH="
		for i, dir := range []string{".cargo/bin", "miniforge3/bin", ".local/share/gem/ruby/3.1.0/bin", ".local/share/pnpm"} {
			w.write(fmt.Sprintf("~/%s/tool%d", dir, i), "#!/bin/sh\necho ran\n")
			w.host(fmt.Sprintf("chmod +x ~/%s/tool%d", dir, i))
			path += w.home + "/" + dir + ":"
		}
		w.env = append(w.env, path+bin+":/usr/bin:/bin")
		unchanged := w.seedCaches(folders)
		w.inside("tool0; tool1; tool2; tool3; " + inEachCache(folders, "cp seed/host copy")).succeeds().prints(strings.Repeat("ran\n", 4))
		w.inside(inEachCache(folders, "test -s copy") + "; mkdir -p ~/.cargo/git/db; touch ~/miniforge3/bin/x").
			fails().says("miniforge3/bin/x': Read-only file system")
		unchanged()
	})
}

func TestCachePathsAddACacheAndUncoverNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.cache/huggingface/token", "fake-secret\n")
		w.write("~/.cache/ms-playwright/mcp-chrome/Cookies", "fake-secret\n")
		w.write("~/.cache/pypoetry/virtualenvs/other/a", "fake-secret\n")
		w.write("~/.aws/cli/cache/a", "fake-secret\n")
		unchanged := w.seedCaches(".cache/huggingface .cache/pip models")
		const look = "cd; cat .cache/huggingface/seed/host models/seed/host"
		w.inside(look).fails().prints("")

		w.write(".cordon.json", `{"filesystem": {"cachePaths": ["~/.cache", "~/models", "~/absent", "~/.aws/cli/cache", "~"]}}`)
		w.inside(look).exits(125).says("cachePaths").says("cordon profile trust")
		w.host("cordon profile trust").succeeds()
		w.inside(look + " && touch models/a absent/a .cache/a && ! grep -rs fake-secret .").exits(0).prints("host\nhost\n").
			says("~/.aws/cli/cache").says("does not uncover the credential").says("it holds your home")
		w.inside("cd; ls models/a absent/a .cache/a").exits(0)
		w.inside("cat ~/.cache/huggingface/token", "--expose", "~/.cache/huggingface/token").exits(0).prints("fake-secret\n")
		w.host("cd; test ! -e absent; test ! -e .cache/a")
		unchanged()

		// A cache further in is still mounted after a run has put a link in its place.
		w.inside("cd ~/.cache; rm -r pip; ln -s ../.aws pip").exits(0)
		w.inside("ls -A ~/.cache/pip", "--no-project").succeeds().prints("")
	})
}

func TestCachesShowNothingElseOfTheHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(".npm .cache/pip")
		w.write("~/diary", "fake-secret\n")
		w.write("~/.cache/other/a", "fake-secret\n")
		w.host("ln -s ../diary ~/.npm/link")
		const search = "cd ~/.npm; touch a; cat seed/host link ../diary ../.cache/pip/../other/a; grep -Rs fake-secret ~; true"
		w.inside(search).exits(0).prints("host\n")
		w.inside(search).exits(0).prints("host\n")
		w.inside(search, "--read", "~/diary").exits(0).shows("fake-secret")
	})
}

func TestCachesInAnXDGFolderThatHasMoved(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(w.dir+"/disk/pip/host", "host\n")
		w.write(w.dir+"/disk/other/a", "fake-secret\n")
		w.host("ln -s " + w.dir + "/disk ~/.cache")
		w.inside("cd ~/.cache; mkdir uv tool; cp pip/host uv/a; cp pip/host tool/a; ls -d *").succeeds().prints("pip\ntool\nuv\n")
		w.inside("cat ~/.cache/uv/a", w.inOldView()...).succeeds().prints("host\n")
		w.write(w.dir+"/disk/uv/b", "later\n")
		w.inside("cd ~/.cache; cat uv/a uv/b tool/a").succeeds().prints("host\nlater\nhost\n")
	})
}

func TestCachesFollowNoLinkThatARunLeftInThePrivateHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/precious/pip/a", "fake-secret\n")
		w.write("~/precious/repositories/a", "fake-secret\n")
		unchanged := w.snapshotHost("precious")
		w.inside("cd ~/.cache; ln -s ~/precious/pip pip; ln -s ~/precious pypoetry; ln -s ~/precious deno").succeeds()
		w.seedCaches(".cache/pip")
		const use = "cd ~/.cache; cat pip/seed/host; grep -Rs fake-secret pip pypoetry deno; mkdir -p pypoetry/cache; touch pypoetry/cache/a"
		w.inside(use, w.inOldView()...).succeeds().prints("host\n")
		w.inside(use).succeeds().prints("host\n")
		w.inside("cd ~/.cache; rm -r pypoetry deno; ln -s ~/precious pypoetry; ln -s ~/precious deno").succeeds()
		w.host("cordon cache clean").succeeds()
		unchanged()
	})
}

func TestCachesFollowNoLinkThatAGrantLetARunMake(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/precious/a", "fake-secret\n")
		w.write("~/elsewhere/a", "host\n")
		w.host("mkdir ~/.cache; ln -s elsewhere ~/.npm")
		w.inside("true", "--write", "~/.cache").succeeds()
		w.host("ln -s ../precious ~/.cache/uv")
		w.inside("cat ~/.npm/a ~/.cache/uv/a; mkdir ~/.cache/uv").exits(0).prints("host\n")
	})
}

func TestCachesTellPnpmAndMambaWhereToWrite(t *testing.T) {
	asEach(t, func(w *world) {
		const show = `echo "$pnpm_config_store_dir,$npm_config_store_dir,$CONDA_ENVS_DIRS"`
		w.inside(show).succeeds().prints(",,\n")
		w.seedCaches(".local/share/pnpm/store micromamba/pkgs micromamba/envs")
		w.inside(show).succeeds().prints(w.home + "/.local/share/pnpm/store,," + w.home + "/.conda/envs\n")
		w.write("pnpm-workspace.yaml", "storeDir: .store\n")
		w.inside(show, "--write", "~/micromamba/envs").succeeds().prints(",,\n")

		w.mkdir(w.dir + "/disk")
		store := w.dir + "/disk/.pnpm-store"
		w.afterMounting("mount -t tmpfs none ~/../disk; chown --reference ~ ~/../disk", `set -e
			cd ~/../disk; mkdir .pnpm-store project; echo host >.pnpm-store/a; cd project
			cordon run -c 'cd "$npm_config_store_dir"; cp a b; cat b; echo "$pnpm_config_store_dir"'
			ls ../.pnpm-store`).succeeds().prints("host\n" + store + "\na\n")
	})
}

// Earlier, each cache that the host lacked had a folder in the store, named by a hash of its path.
func TestCachesOfTheEarlierLayoutStayWarm(t *testing.T) {
	asEach(t, func(w *world) {
		key := func(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
		store := "~/.local/state/cordon/caches-v1/" + key(w.ws)
		w.write(store+"/"+key(w.home+"/.npm")+"/d/a", "npm\n")
		w.write(store+"/"+key(w.home+"/go/pkg")+"/mod/a", "go\n")
		w.write(store+"/over-"+key(w.home)+"/1/.cache/uv/a", "uv\n")
		w.seedCaches("go/pkg")
		w.host("cordon cache list").succeeds().shows("(unknown project)")
		for range 2 {
			w.inside("cd; cat .npm/d/a go/pkg/mod/a .cache/uv/a").succeeds().prints("npm\ngo\nuv\n")
		}
		w.host("cd " + store + "; find . -name a | wc -l; cordon cache list").shows("3\n").shows(w.ws)
	})
}

func TestCachesWithNoMountsStartEmptyAndStayWarm(t *testing.T) {
	asEachInDocker(t, func(w *world) {
		w.write("~/.npm/_logs/a", "fake-secret\n")
		w.write("~/.cache/ms-playwright/mcp-chrome/Cookies", "fake-secret\n")
		unchanged := w.seedCaches(".npm .m2/repository .cache/ms-playwright")
		const fill = `set -e; for dir in "$@"; do mkdir -p "$dir"; echo a >>"$dir/a"; wc -l <"$dir/a"; done | sort -u`
		startAndStayWarm := func(folders string, flags ...string) {
			w.inside("set -- "+folders+"; "+fill, flags...).succeeds().prints("1\n")
			w.inside("set -- "+folders+"; "+fill, flags...).succeeds().prints("2\n")
		}
		// This comes first, since a new private home takes over the caches that variables have moved.
		startAndStayWarm("~/.npm ~/.cache/ccache ~/.nuget/packages ~/.m2/repository ~/go/pkg/mod")
		// The home is then the host's, and variables move the caches.
		startAndStayWarm(`"$npm_config_cache" "$CCACHE_DIR" "$NUGET_PACKAGES" "$BUN_INSTALL_CACHE_DIR" "$GOPATH"`, w.oldView()...)
		const maven = `tail=${MAVEN_OPTS##*local.tail=}; cat "$tail/seed/host"; `
		w.inside(maven + "cat ~/.cache/ms-playwright/seed/host ~/.cache/ms-playwright/mcp-chrome/Cookies ~/.npm/_logs/a " + w.path("~/.npm/_logs/a")).
			prints("host\nhost\n")
		w.inside("cat "+w.path("~/.m2/repository/seed/host"), "--hide", "~/.m2").fails().prints("")
		unchanged()
	})
}
