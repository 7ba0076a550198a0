//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// The tests named TestTool… run large programs, so scripts/test-vm leaves them out by default.

func TestToolGoBuildsFromTheHostsModules(t *testing.T) {
	asEach(t, func(w *world) {
		const module, release = "module example.test/dep\n", "~/proxy/example.test/dep/@v/v1.0.0"
		w.write("~/src/example.test/dep@v1.0.0/go.mod", module)
		w.write("~/src/example.test/dep@v1.0.0/dep.go", "package dep\n\nfunc Answer() int { return 42 }\n")
		w.write(release+".mod", module)
		w.write(release+".info", `{"Version": "v1.0.0"}`)
		w.write("go.mod", "module example.test/app\n\ngo 1.21\n\nrequire example.test/dep v1.0.0\n")
		w.write("app.go", "package app\n\nimport \"example.test/dep\"\n\nvar Answer = dep.Answer()\n")
		w.env = append(w.env, "GOPROXY=off", "GOSUMDB=off")
		w.write("~/.config/go/telemetry/mode", "off") // else go leaves a process behind that writes in the home
		w.host(`(cd ~/src; python3 -c 'import glob, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as z: [z.write(f) for f in glob.glob("*/*/*")]' ` + release + `.zip)
			GOPROXY=file://$HOME/proxy go mod tidy; rm -r ~/src ~/proxy`)
		unchanged := w.snapshotHost("go .cache/go-build")

		// With -v, go names each package that it compiles.
		w.cordon("--", "go", "build", "-v", "./...").succeeds().says("example.test/dep\nexample.test/app\n")
		w.cordon("--", "go", "build", "-v", "./...").succeeds().lacks("example.test")
		w.inside("go clean -cache && go build -v ./...").succeeds().says("example.test/dep\n")
		w.inside("chmod -R u+w ~/go/pkg/mod && rm -r ~/go/pkg/mod/* && go build ./...").fails().says("GOPROXY=off")
		unchanged()
		w.host("go build -v ./...").says("example.test/dep\n")
	})
}

func TestToolNpmInstallsAndTests(t *testing.T) {
	asEach(t, func(w *world) {
		w.env = append(w.env, "npm_config_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false")
		w.write("~/package/package.json", `{"name": "cached", "version": "1.0.0"}`)
		w.write("~/package/index.js", "module.exports = 40")
		digest := w.host(`cd; tar czf cached.tgz package; npm cache add ./cached.tgz
			python3 -c 'import base64, hashlib; print(base64.b64encode(hashlib.sha512(open("cached.tgz", "rb").read()).digest()).decode())'
			rm -r package cached.tgz`).stdout
		unchanged := w.snapshotHost(".npm")
		w.write("package.json", `{"name": "app", "dependencies": {"cached": "1.0.0"}, "scripts": {"test": "node test.js"}}`)
		w.write("package-lock.json",
			`{"name": "app", "lockfileVersion": 3, "packages": {"": {"dependencies": {"cached": "1.0.0"}},
			"node_modules/cached": {"version": "1.0.0", "resolved": "http://127.0.0.1:9/cached.tgz", "integrity": "sha512-`+
				strings.TrimSpace(digest)+`"}}}`)
		w.write("test.js", `console.log("sum", require("cached") + require("local"))`)
		w.write("local/package.json", `{"name": "local", "version": "1.0.0"}`)
		w.write("local/index.js", "module.exports = 2")

		w.inside("tar czf local.tgz local && npm install ./local.tgz && npm test").succeeds().shows("sum 42\n")
		w.inside("rm -r local local.tgz node_modules && npm ci && node test.js").succeeds().shows("sum 42\n")
		unchanged()
	})
}

func TestToolCargoBuildsFromTheHostsCheckouts(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/fresh")
		for name, value := range map[string]int{"cached": 40, "fresh": 2} {
			w.write("~/"+name+"/Cargo.toml", fmt.Sprintf("[package]\nname = %q\nversion = \"1.0.0\"\n", name))
			w.write("~/"+name+"/src/lib.rs", fmt.Sprintf("pub const N: i32 = %d;\n", value))
			w.host("cd ~/" + name + "; git init -q; git add .; git commit -qm first")
		}
		dependOn := func(name string) string { return fmt.Sprintf("%s = { git = \"file://%s/%[1]s\" }\n", name, w.home) }
		manifest := "[package]\nname = \"app\"\nversion = \"1.0.0\"\nedition = \"2021\"\n[dependencies]\n" +
			dependOn("cached")
		w.write("Cargo.toml", manifest)
		w.write("src/main.rs", `fn main() { println!("{}", cached::N + fresh::N) }`)
		w.host("cargo fetch; rm -rf ~/cached")
		unchanged := w.snapshotHost(".cargo")

		w.write("Cargo.toml", manifest+dependOn("fresh"))
		w.cordon("--", "cargo", "build").succeeds().says("Compiling cached").says("Compiling fresh")
		w.host("rm -rf ~/fresh")
		w.cordon("--", "cargo", "run", "--offline").succeeds().prints("42\n").lacks("Compiling")
		unchanged()
	})
}

func TestToolPipInstallsFromTheHostsCache(t *testing.T) {
	asEach(t, func(w *world) {
		const wheel = "~/.cache/pip/wheels/aa/dep-1.0-py3-none-any.whl"
		w.write("~/src/dep.py", "print(42)\n")
		w.write("~/src/dep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n")
		w.write("~/src/dep-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
		w.write("~/src/dep-1.0.dist-info/RECORD", "")
		w.write(wheel, "")
		w.host("cd ~/src; python3 -m zipfile -c " + wheel + " *")
		unchanged := w.snapshotHost(".cache/pip")

		// pip gives up, with a warning, a cache that it does not own or cannot write.
		w.inside(`set -e; python3 -m venv --without-pip --system-site-packages venv; . venv/bin/activate
			python -m pip install -q --no-index "$(python -m pip cache list --format=abspath)"
			python -m dep; python -m pip cache purge`).succeeds().shows("42\n").shows("Files removed: 1").lacks("WARNING")
		w.inside("test -e " + wheel).exits(1)
		unchanged()
	})
}

func TestToolMavenResolvesFromTheHostsRepository(t *testing.T) {
	asEach(t, func(w *world) {
		w.letSee("~/remote")
		// Java takes the home from the account, not from $HOME.
		w.env = append(w.env, "MAVEN_OPTS=-XX:TieredStopAtLevel=1 -Duser.home="+w.home)
		id := func(name string) string {
			return "<groupId>test</groupId><artifactId>" + name + "</artifactId><version>1</version>"
		}
		pom := func(name, rest string) string {
			return "<project><modelVersion>4.0.0</modelVersion>" + id(name) +
				"<packaging>pom</packaging>" + rest + "</project>"
		}
		w.write("~/.m2/repository/test/cached/1/cached-1.pom", pom("cached", ""))
		w.write("~/remote/test/fresh/1/fresh-1.pom", pom("fresh", "<parent>"+id("cached")+"</parent>"))
		w.write("pom.xml", pom("app", "<parent>"+id("fresh")+"</parent>"+
			"<repositories><repository><id>central</id><url>file://"+w.home+"/remote</url></repository></repositories>"))
		unchanged := w.snapshotHost(".m2")

		w.cordon("--", "mvn", "-B", "validate").succeeds().shows("Downloaded from central")
		w.host("rm -r ~/remote")
		w.cordon("--", "mvn", "-B", "--offline", "validate").succeeds().shows("BUILD SUCCESS")
		unchanged()
	})
}

func TestPythonMultiprocessing(t *testing.T) {
	asEach(t, func(w *world) {
		w.cordon("--", "python3", "-c", "import multiprocessing as m; print(m.Pool(2).map(abs,[-1]))").
			succeeds().prints("[1]\n")
		// A fork server adds a unix socket in the temporary folder to the semaphores in /dev/shm.
		w.cordon("--", "python3",
			"-c", "import multiprocessing as m; print(m.get_context('forkserver').Pool(1).map(abs,[-1]))").
			succeeds().prints("[1]\n")
	})
}

func TestToolChromiumRendersAPage(t *testing.T) {
	asEach(t, func(w *world) {
		const browse, page = "chromium --headless --dump-dom data:text/html,ok", "<body>ok</body>"
		w.write("~/.config/chromium/Default/Cookies", "fake-secret")
		unchanged := w.snapshotHost(".config")
		w.inside(browse + " --no-sandbox").succeeds().shows(page)
		if w.uid != 0 { // Chromium refuses its own sandbox to root
			w.inside(browse).fails().lacks(page)
			w.inside(browse, "--seccomp", "nested").succeeds().shows(page)
		}
		unchanged()
	})
}

// A newcomer's first command, in a fresh checkout; and then cordon's own unit tests inside it.
func TestToolCordonTestsItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("~/.config/go/telemetry/mode", "off")
	w.env = append(w.env, "GOPROXY=file://"+base+"/modules/cache/download", "GOSUMDB=off")
	// The checkout itself may be closed to other users.
	copying := w.command("sh",
		"-ec", "tar -c -C "+base+"/checkout --exclude=./.git --exclude=./bin . | tar -x; chown -R tester: .")
	copying.SysProcAttr.Credential = nil
	w.start(copying).wait().exits(0)
	w.host(copyStandardCache() + "go run ./cmd/cordon -- true").lacks("cordon:")
	w.inside("go test -vet=off "+ownPackages, "--read", base+"/modules").succeeds().shows("/profiles").lacks("FAIL")
}

// ownPackages are those whose tests TestToolCordonTestsItself runs in a sandbox. The build tag slow makes that all.
var ownPackages = "./profiles ./internal/fsat ./internal/git ./internal/store/caches"
