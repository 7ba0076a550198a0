//go:build e2e

package e2e

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

// inHome runs a script in a home, and stops it at the first failure.
func (w *world) inHome(name, script string, flags ...string) outcome {
	w.t.Helper()
	return w.inside("set -e; "+script, append([]string{"--home", name}, flags...)...)
}

func (w *world) homePath(args ...string) string {
	w.t.Helper()
	return strings.TrimSuffix(w.cordon(append([]string{"home", "path"}, args...)...).succeeds().stdout, "\n")
}

func TestHomeLastsAndStartsEmpty(t *testing.T) {
	asEach(t, func(w *world) {
		w.cordon("home", "list").succeeds().prints("")
		w.cordon("check", "--home", "ada", "write", "notes").succeeds().shows("/cordon/home/notes")
		w.cordon("home", "path", "ada").refuses("no home named ada")
		w.inHome("ada",
			`ls -A; echo "$PWD $HOME $PROJECT_PATH $SHARED_PATH"; getent passwd "$(id -u)" | cut -d: -f6; echo kept >notes`).
			succeeds().prints("/cordon/home /cordon/home /cordon/home /cordon/shared\n/cordon/home\n")
		w.inHome("ada", "cat ~/notes").succeeds().prints("kept\n")
		w.host("cd '" + w.homePath("ada") + "'; ls -A; cat notes").prints("notes\nkept\n")
		w.inside("echo first >notes", "-p", "sealed").succeeds()
		w.inHome("default", "cat notes").succeeds().prints("first\n")
		w.cordon("home", "list").succeeds().prints("ada\ndefault\n")
		w.cordon("profile", "show", "--home", "ada").succeeds().shows(`"open"`).shows("512MiB")
		w.host("ls -A").prints("")
	})
}

func TestHomeSeesNothingOfTheUsers(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/diary", "private-diary")
		w.write("~/.local/bin/tool", "private-tool")
		w.write("~/.npm/cached", "private-cache")
		w.write("plans", "private-plans")
		w.write(w.dir+"/elsewhere", "private-elsewhere")
		w.host("git init -q")
		w.env = append(w.env, "EDITOR=private-editor",
			"GOPATH="+w.home+"/private-go", "XDG_RUNTIME_DIR="+w.home+"/private-run")
		look := "cat " + strings.Join([]string{
			w.path("~/diary"), w.path("~/.local/bin/tool"), w.path("~/.npm/cached"), w.path("plans"), w.dir + "/elsewhere",
		}, " ") + " 2>/dev/null; env"
		w.inside(look, w.oldView()...).succeeds().shows("private-diaryprivate-toolprivate-cacheprivate-plansprivate-elsewhere").
			shows("private-editor")
		for _, profile := range []string{"default", "sealed", "workspace-write", "read-only", "contained", "ci"} {
			w.inside(look+"; test ! -e "+base, "-p", profile, "--home", "ada").
				succeeds().lacks("private-").lacks(w.dir).shows("TERM=xterm")
		}
		w.inHome("ada", "cat /etc/passwd").succeeds().lacks("other").lacks("tester")

		denied := w.cordon("check", "--home", "ada", "read", w.path("~/diary")).
			exits(1).shows("fix: --read " + w.path("~/diary"))
		denied.shows("ada is sealed")
		w.inHome("ada", "cat "+w.path("~/diary")+`; echo " $EDITOR"; ls -A `+w.home,
			"--read", "~/diary", "--env", "EDITOR").
			succeeds().prints("private-diary private-editor\ndiary\n")
	})
}

func TestHomesShareOneFolderAndNothingElse(t *testing.T) {
	asEach(t, func(w *world) {
		w.inHome("ada", `echo own-of-ada >own; echo hello >"$SHARED_PATH/note"`).succeeds()
		own := w.homePath("ada") + "/own"
		w.host("cat " + own + " " + w.homePath("--shared") + "/note").prints("own-of-ada\nhello\n")
		w.inHome("bob", `cat "$SHARED_PATH/note"; ls -A ~ /cordon`).succeeds().
			prints("hello\n/cordon:\nhome\nshared\n\n/cordon/home:\n")
		// Not even where the folder that holds all homes is granted or attached.
		for _, flags := range [][]string{
			{"--home", "bob"}, {"--home", "bob", "--read", "~"}, {"--home", "bob", "-w", w.home}, {},
		} {
			w.inside("cat "+own, flags...).fails().lacks("own-of-ada")
		}
		w.cordon("home", "remove", "ada").succeeds()
		w.inHome("bob", `cat "$SHARED_PATH/note"`).succeeds().prints("hello\n")
	})
}

func TestHomeWithAWorkspaceAttached(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/diary", "private")
		w.write("hidden", "private")
		w.write(".cordon.json", `{"filesystem": {"hide": ["hidden"]}}`)
		w.host("git init -q")
		w.inHome("ada", `echo "$PWD $PROJECT_PATH $HOME"; echo made >made; echo own >~/own; ls -A ..`, "-w", ".").
			succeeds().prints(w.ws + " " + w.ws + " /cordon/home\nws\n")
		w.host("cat made").prints("made\n")
		w.inHome("ada", "cat hidden", "-w", ".").fails().lacks("private")
		w.inHome("ada", "touch .git/hooks/pre-commit", "-w", ".").fails()
		w.inHome("ada", "touch made", "-w", ".", "-p", "read-only").fails()

		w.inHome("ada", "echo staged >made; echo direct >~/own", "-w", ".", "--stage").exits(0)
		w.host("cat made " + w.homePath("ada") + "/own").prints("made\ndirect\n")
		w.cordon("diff").exits(0).shows("+staged").lacks("direct")
		w.inHome("ada", "true", "--stage").refuses("none attached").says("--workspace")
	})
}

func TestHomeIgnoresAnUnattachedProject(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".cordon.json", "not JSON")
		w.inHome("ada", "true").succeeds()
		w.inside("true", "-p", "sealed").succeeds()
		w.inHome("ada", "true", "-w", ".").refuses(".cordon.json")
		// Nor does a glob walk it.
		w.host("rm .cordon.json")
		w.mkdir(strings.Repeat("d/", 300))
		w.inHome("ada", "true", "--hide", "**/.env").succeeds()
		w.inHome("ada", "true", "--hide", "**/.env", "--read", ".").exits(125)
	})
}

func TestHomeKeepsOutAProjectInASystemFolder(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(w.dir+"/opt/app/.git/config", "")
		w.write(w.dir+"/opt/tool/file", "tool\n")
		run := func(dir string) outcome {
			cmd := w.command("unshare", "-m", "sh",
				"-ec", `mount --bind "$0/opt" /opt; cd "$1"; exec setpriv --reuid "$2" --regid "$2" --clear-groups cordon --home ada -- ls -A /opt/app /opt/tool`,
				w.dir, dir, strconv.Itoa(w.uid))
			cmd.SysProcAttr.Credential = nil
			return w.start(cmd).wait().succeeds().shows("file")
		}
		run("/").shows(".git")
		run("/opt/app").lacks(".git")
	})
}

func TestHomeThatACommandSpoiled(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/victim/file", "safe\n")
		const deep = `d=$(printf 'd/%.0s' $(seq 100)); (for i in 1 2 3 4 5 6; do mkdir -p $d; cd -P $d; done)`
		w.inHome("ada", "ln -s "+w.path("~/victim")+
			" link; ln -s ../../../../../../victim relative; mkfifo fifo; mkdir -p shut/in; "+deep+
			`; chmod 0 shut/in shut "$SHARED_PATH" .`).succeeds()
		w.inHome("ada", `touch again "$SHARED_PATH/again"; chmod 0 .`).succeeds()
		w.cordon("home", "reset", "ada").succeeds()
		w.inHome("ada", "test -e again; chmod 0 .").succeeds()
		w.cordon("home", "remove", "ada").succeeds()
		w.host("ls -A ~/.local/state/cordon/homes; cat ~/victim/file").prints("safe\n")
		w.inHome("ada", "ls -A").succeeds().prints("")
	})
}

func TestHomeInUseIsKept(t *testing.T) {
	asEach(t, func(w *world) {
		_, finish := w.holdRun("echo 1 >first", "cat second", "--home", "ada")
		w.inHome("ada", "cat first; echo 2 >second").succeeds().prints("1\n")
		var list []struct {
			Name, Path string
			InUse      bool
		}
		listed := w.cordon("home", "list", "--json").succeeds()
		var all struct{ Homes json.RawMessage }
		w.must(json.Unmarshal([]byte(listed.stdout), &all))
		w.must(json.Unmarshal(all.Homes, &list))
		listed.check(len(list) == 1 && list[0].Name == "ada" && list[0].InUse && w.exists(list[0].Path+"/first"),
			"ada, in use")
		w.cordon("home", "reset", "ada").refuses("in use")
		w.cordon("home", "remove", "ada").refuses("in use")
		finish().succeeds().prints("holding\n2\n")
		w.cordon("home", "remove", "ada").succeeds()
		w.cordon("home", "list", "--json").succeeds().prints("{\n  \"version\": 1,\n  \"homes\": []\n}\n")
	})
}

func TestHomeMadeByManyRunsAtOnce(t *testing.T) {
	asEach(t, func(w *world) {
		var runs []*process
		for range 6 {
			runs = append(runs, w.start(w.sandbox("echo x >>count", "--home", "new", "--net", "none")))
		}
		for _, run := range runs {
			run.wait().succeeds()
		}
		w.host("ls -A ~/.local/state/cordon/homes; wc -l <" + w.homePath("new") + "/count").prints("new\n6\n")
	})
}

func TestHomeBadNamesAndNewerVersions(t *testing.T) {
	asEach(t, func(w *world) {
		w.inHome("ada", "touch file").succeeds()
		for _, name := range []string{"..", ".", "../shared", "ada/files", ""} {
			w.cordon("home", "remove", name).refuses("name")
			w.inHome(name, "true").refuses("name")
		}
		w.cordon("home", "remove", "bob").refuses("no home named bob")
		w.cordon("home", "remove", "ada", "--json").refuses("unknown flag --json")
		w.write("~/.local/state/cordon/homes/ada/version", "2\n")
		w.inHome("ada", "true").refuses("version 2")
		w.cordon("home", "remove", "ada").refuses("version 2")
		w.write("~/.local/state/cordon/homes/ada/version", "1\n")
		w.inHome("ada", "test -e file").succeeds()
	})
}

func TestToolPipInAHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("wheel/greet.py", "def main(): print('from pip')\n")
		w.write("wheel/greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
		w.write("wheel/greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
		w.write("wheel/greet-1.dist-info/entry_points.txt", "[console_scripts]\ngreet = greet:main\n")
		w.write("wheel/greet-1.dist-info/RECORD", "")
		w.host("cd wheel; python3 -m zipfile -c ../greet-1-py3-none-any.whl *")
		w.inHome("ada", "pip install --no-index greet-1-py3-none-any.whl", "-w", ".").succeeds()
		w.inHome("ada", "greet").succeeds().prints("from pip\n")
		w.inHome("bob", "greet").fails()
	})
}

func TestToolNpmInAHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("package/package.json", `{"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}}`)
		w.write("package/greet.js", "#!/usr/bin/env node\nconsole.log('from npm')\n")
		w.host("tar czf greet.tgz package")
		w.inHome("ada", "npm install -g ./greet.tgz", "-w", ".", "--net", "none",
			"--env", "npm_config_update_notifier=false").succeeds()
		w.inHome("ada", "greet").succeeds().prints("from npm\n")
	})
}

func TestToolGoInstallInAHome(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("go.mod", "module example.test/greet\n\ngo 1.24\n")
	w.write("main.go", "package main\n\nfunc main() { println(\"from go\") }\n")
	w.inHome("ada", copyStandardCache()+"go install", "-w", ".", "--read", base+"/go", "--read", standardCache()).succeeds()
	w.inHome("ada", "greet").succeeds().says("from go")
}

func TestUnconfinedHomeHasTheSameVariables(t *testing.T) {
	asEach(t, func(w *world) {
		w.inHome("ada", `echo own >own; echo shared >"$SHARED_PATH/note"`).succeeds()
		const look = `cat ~/own "$SHARED_PATH/note"; echo "$PROJECT_PATH"`
		w.inHome("ada", look, "--yolo").succeeds().prints("own\nshared\n" + w.homePath("ada") + "\n")
		w.inHome("ada", look, "--yolo", "-w", ".").succeeds().prints("own\nshared\n" + w.ws + "\n")
	})
}

func TestHomeExplainsADenial(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/diary", "private")
		w.inHome("ada", "echo own >own; cat own absent "+w.path("~/diary"), "--explain").fails().
			says("--read " + w.path("~/diary")).lacks("/cordon/home").lacks("private")
	})
}

func TestHomeTakesItsSecretsAlong(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("echo fake-value | cordon secret set --home ada KEY")
		w.inHome("ada", `test "$KEY" = fake-value`, "--secret", "KEY").succeeds()
		w.cordon("home", "remove", "ada").succeeds()
		w.inHome("ada", "true", "--secret", "KEY").refuses("KEY")
	})
}
