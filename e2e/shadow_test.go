//go:build e2e

package e2e

import (
	"os/exec"
	"testing"
)

// withPath prepares a sandbox whose caller has these folders first on PATH.
func (w *world) withPath(folders, script string, flags ...string) *exec.Cmd {
	return w.command(append(append([]string{"sh", "-c", `PATH="$0:$PATH" exec "$@"`, folders, bin + "/cordon", "run"}, flags...),
		"-c", script)...)
}

func TestProgramsOnPathCannotBeShadowed(t *testing.T) {
	asEach(t, func(w *world) {
		const prepare = `rm -rf ./* .venv; mkdir -p .venv/bin real tools; touch .venv/pyvenv.cfg f .venv/bin/ssh tools/curl
			ln -s real linked; ln -s ../../tools/curl .venv/bin/curl`
		folders := w.path(".venv/bin") + ":" + w.path("absent/bin") + ":" + w.path("linked") + ":relative"
		const script = `for act in 'touch .venv/bin/git' 'touch .venv/bin/cordon' 'touch .venv/bin/cordon-secret' 'ln f .venv/bin/sh' \
				'ln -s ../../f .venv/bin/ls' 'touch n; mv n .venv/bin/sudo' 'chmod +x .venv/bin/ssh' 'echo x >>.venv/bin/ssh' \
				'ln .venv/bin/ssh other' 'echo x >tools/curl' 'touch real/git' 'touch real/sqlite3' \
				'mkdir -p d/bin; touch d/bin/git; mv d absent' 'mkdir -p e/bin; touch e/bin/git; rm -rf absent; ln -s e absent' \
				'mkdir -p g; touch g/git; ln -s g l; mv -T l linked' 'mkdir relative; touch relative/git'; do
			if (eval "$act") 2>/dev/null; then echo "$act"; fi; done | /usr/bin/wc -l`
		w.host(prepare)
		w.start(w.withPath(folders, "PATH=/usr/bin; "+script)).wait().prints("0\n")
		w.host(prepare)
		w.inside(script).prints("16\n")

		w.host(prepare)
		w.start(w.withPath(folders, `touch .venv/bin/python .venv/bin/pip3 .venv/bin/sqlite3 real/mine git
			mkdir -p d/bin; touch d/bin/mine; mv d absent; rm .venv/bin/ssh; mkdir real/test`)).wait().succeeds().lacks("denied")
		w.start(w.withPath(folders, "touch .venv/bin/git")).wait().fails().says("on PATH").says("--write " + w.path(".venv/bin/git"))
		w.start(w.withPath(folders, "touch .venv/bin/git", "--write", ".venv/bin/git")).wait().succeeds()
	})
}

func TestAFolderOnPathCannotBeFilledByAnotherWay(t *testing.T) {
	asEach(t, func(w *world) {
		const prepare = `rm -rf ./*; mkdir -p bin scripts a/b x; touch scripts/wrap x/git; ln -s ../scripts/wrap bin/make`
		folders := w.path("bin") + ":" + w.path("later")
		for _, act := range []string{
			"ln -s " + w.path("~/.local/state/cordon/caches/x") + " later", "ln -s /tmp/x later", "ln -s /proc/self/cwd/y later",
			"mv scripts s; echo x >>s/wrap; mv s scripts", "mv scripts s; ln -s s scripts",
			"ln -s a/b l; ln -s l/../x later; rm l", "ln -s a/b l; ln -s l/../x later; mv l m",
			"ln -s a/b l; ln -s l/../x later; touch f; mv -T f l",
		} {
			w.host(prepare)
			w.start(w.withPath(folders, "set -e; "+act)).wait().fails().says("on PATH")
			w.host(prepare)
			w.inside("set -e; " + act).exits(0)
		}
		w.host(prepare)
		w.start(w.withPath(folders, "ln -s a later && ln -sfn a/b later && rm later && rm -r bin scripts")).wait().succeeds()
	})
}

func TestEveryCallersPathCountsInASession(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		s.run("mkdir a; touch a/git; rm a/git").succeeds()
		w.start(w.withPath(w.path("a"), "true", s.flags()...)).wait().succeeds()
		s.run("touch a/git").fails().says("on PATH")
	})
}

func TestToolPackagesInstallOnPath(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("tool/package.json", `{"name": "tool", "version": "1.0.0", "bin": {"sqlite3": "cli.js"}}`)
		w.write("tool/cli.js", "#!/usr/bin/env node\nconsole.log('from npm')\n")
		w.write("package.json", `{"dependencies": {"tool": "file:tool"}}`)
		w.start(w.withPath(w.path(".venv/bin")+":"+w.path("node_modules/.bin"), `set -e; /usr/bin/python3 -m venv .venv
			.venv/bin/pip --version; npm install --offline --no-audit --silent; sqlite3`)).wait().succeeds().shows("from npm")
	})
}

func TestAnActiveEnvironmentCanBeMadeWithItsMarkerLast(t *testing.T) {
	asEach(t, func(w *world) {
		const link = "mkdir -p .venv/bin && ln -s /bin/true .venv/bin/"
		w.start(w.withPath(w.path(".venv/bin"), link+"python3")).wait().succeeds()
		w.start(w.withPath(w.path(".venv/bin"), link+"sqlite3")).wait().fails().says("it is on PATH")
	})
}
