//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// explains requires that cordon says no more than one cause, and its fix unless that is empty.
func (o outcome) explains(cause, fix string) outcome {
	o.t.Helper()
	lines := 1
	if fix != "" {
		lines++
		o.says("cordon: fix: " + fix + "\n")
	}
	return o.says(cause).check(strings.Count(o.stderr, "cordon: ") == lines, fmt.Sprint(lines, " lines of cordon's"))
}

func TestAFailedRunNamesTheArgumentThatWasOutOfSight(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/notes/a b.txt", "text\n")
		w.write("~/notes/c", "text\n")
		w.write("~/.config/tool/conf", "text\n")
		w.host("ln -s ../notes/c link")
		for _, c := range []struct{ script, path string }{
			{`cat ../notes/c`, "~/notes/c"},
			{`cat <"$HOME/notes/a b.txt"`, "~/notes/a b.txt"},
			{`cd ~/notes && cat c`, "~/notes"},
			{`cat ~/notes/*.txt`, "~/notes"},
			{`cat link`, "~/notes/c"},
			{`dd status=none if=` + w.path("~/notes/c"), "~/notes/c"},
			{`python3 -c 'import os; print(open(os.path.expanduser("~/notes/c")).read(), end="")'`, "~/notes/c"},
			{`timeout 99 sh -c 'cat ~/.config/tool/conf'`, "~/.config/tool/conf"},
		} {
			path := w.path(c.path)
			word := path
			if strings.Contains(path, " ") {
				word = "'" + path + "'"
			}
			w.inside(c.script).fails().explains("cordon: "+path+" is out of sight in the sandbox: ", "--read "+word)
			w.inside(c.script, "--read", path).succeeds().prints("text\n")
		}
		both := "--read " + w.path("~/notes/c") + " --read " + w.path("~/.config/tool/conf")
		for _, flags := range [][]string{nil, {"--session", "s"}, {"--writes", "watched"}, {"-p", "read-only"}} {
			w.cordon(slices.Concat([]string{"run"}, flags, []string{"--", "cat", "../notes/c", "../.config/tool/conf"})...).
				fails().explains("; likewise "+w.path("~/.config/tool/conf"), both)
		}
		w.cordon("session", "stop", "s").exits(0)
		w.deniedUntilPasted("read", w.path("~/notes/c"), "cat ~/notes/c")

		w.inside("chmod 600 ~/notes/c").fails().explains("is out of sight", "--write "+w.path("~/notes/c"))
		w.write("~/.ssh/id", fakeCredential)
		w.inside("cat ~/.ssh/id").fails().explains("hidden credential", "")
		w.write("~/e\x1b[2J\ncordon: ok", "")
		w.inside("cat ~/'e\x1b[2J\ncordon: ok' 2>&-").fails().says(`e\x1b[2J\ncordon: ok is out of sight`).lacks("\x1b")

		w.inside("cat ~/notes/c; true").succeeds()
		w.inside("echo ~/notes/c; cat ~/none ../notes/none /etc/passwd /proc/1/mem; ls ~; grep " + w.path("~/notes") + " /dev/null").
			fails().lacks("cordon:")
		w.inside("probe own-socket s; test -S s && false").fails().lacks("cordon:")
		// The command's own file of that name is what it has read.
		w.inside("mkdir -p ~/.config/tool; echo own >~/.config/tool/conf; cat ~/.config/tool/conf; false").fails().lacks("cordon:")
	})
}

func TestAProgramOrItsInterpreterThatIsOutOfSightIsNamed(t *testing.T) {
	asEach(t, func(w *world) {
		w.writeProgram("~/tools/run", "#!/bin/sh\necho ran\n")
		w.writeProgram("~/lang/bin/lang", "#!/bin/sh\ncat \"${0%/*}/../lib/std\"\n")
		w.write("~/lang/lib/std", "ran\n")
		w.writeProgram("script", "#!"+w.path("~/lang/bin/lang")+" -x\n")
		for _, c := range []struct{ program, hidden, grant string }{
			{"../tools/run", "~/tools/run", "~/tools/run"},
			{"./script", "~/lang/bin/lang", "~/lang"},
		} {
			cause, fix := w.path(c.hidden)+" is out of sight", "--read "+w.path(c.grant)
			w.inside(c.program).exits(127).explains(cause, fix)
			w.inside(c.program, strings.Fields(fix)...).succeeds().prints("ran\n")
		}
		w.cordon("--", "./script").exits(127).explains(w.path("~/lang/bin/lang")+" is out of sight", "--read "+w.path("~/lang"))
		w.inside("no-such-program").exits(127).lacks("cordon:")
	})
}

func TestAFailedRunNamesTheDroppedVariableThatItUses(t *testing.T) {
	asEach(t, func(w *world) {
		w.env = append(w.env, "DATABASE_URL=postgres://me:hunter2@db.test/app", "RELEASE_TOKEN=hunter2")
		w.write("app.py", "import os\nos.environ['DATABASE_URL']\n")
		w.write("indirect.py", "import app\n")
		w.write("Makefile", "serve:\n\t@python3 app.py\ntest:\n\tfalse\nrelease:\n\techo $(RELEASE_TOKEN)\n")
		const cause, fix = "cordon: the command did not get the variable DATABASE_URL: ", "--env DATABASE_URL"
		for _, script := range []string{`test -n "$DATABASE_URL"`, `printenv DATABASE_URL >/dev/null`, `python3 app.py`, `make`} {
			w.inside(script).fails().explains(cause, fix).lacks("hunter2").lacks("RELEASE_TOKEN:")
			w.inside(script, strings.Fields(fix)...).succeeds()
		}
		w.inside("python3 app.py", "--session", "s").fails().explains("used in app.py", fix)
		w.inside("python3 app.py; false", "--session", "s", "--env", "DATABASE_URL").fails().lacks("cordon:")
		w.cordon("session", "stop", "s").exits(0)
		w.deniedUntilPasted("env", "DATABASE_URL", "python3 app.py")
		w.cordon("learn", "--", "python3", "app.py").exits(0).says("not proposed: env DATABASE_URL").lacks("hunter2")

		w.inside("python3 indirect.py").fails().lacks("cordon:")
		w.write(".env.example", "DATABASE_URL=\n# RELEASE_TOKEN=\n")
		w.inside("python3 indirect.py").fails().explains("used in .env.example", fix)
		w.inside("python3 app.py; true").succeeds()
		w.inside("grep -q DATABASE_URL Makefile || grep nothing app.py").fails().lacks("cordon:")
		w.host("rm .env.example")
		w.inside("make test").fails().lacks("cordon:")
		w.inside("DATABASE_URL=own python3 app.py; false").fails().lacks("cordon:")
		// A hint tells nothing of what a hidden file holds.
		w.inside("python3 app.py", "--hide", "app.py").fails().lacks("DATABASE_URL")
	})
}

func TestAServerThatIsNotPublishedIsNamedWhileItRuns(t *testing.T) {
	asEach(t, func(w *world) {
		published := 23000 + w.uid%1000
		// The others listen first, so whatever tells of the last has seen them for as long.
		w.write("serve.py", fmt.Sprintf(`import socket, sys
servers = [socket.create_server(("127.0.0.1", port)) for port in (0, 4000, %d)]
client = socket.create_connection(("127.0.0.1", 4000))
server = socket.create_server(("127.0.0.1", 3000))
sys.stdin.read()
`, published))
		const cause = "cordon: the host cannot reach port 3000: a server listens on it only inside the sandbox\n"
		cmd := w.sandbox("python3 serve.py", "--json", "--publish", fmt.Sprint(published), "--allow-host", "api.test")
		stdin, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		w.namedSession("s")
		job := strings.TrimSpace(w.inside("exec python3 -m http.server -b 127.0.0.1 3000", "--session", "s", "--detach").succeeds().stdout)

		w.eventually(func() bool { return strings.Contains(p.stderr.String(), "fix") }, p.stderr.String)
		w.must(stdin.Close())
		o := p.wait().exits(0).explains(cause, "--publish 3000")
		r := o.decodeResult(o.stdout)
		o.check(len(r.Denials) == 1 && r.Denials[0].Kind == "publish" && r.Denials[0].Fix == "--publish 3000", "the port")
		w.eventually(func() bool { return strings.Contains(w.cordon("job", "logs", job).stdout, cause) },
			func() string { return "no hint in the job's log" })
		r, o = w.reported("true", "--session", "s")
		o.succeeds().check(len(r.Denials) == 0, "nothing of another command's server")
	})
}

func TestADaemonThatIsKilledAtTheEndIsNamed(t *testing.T) {
	asEach(t, func(w *world) {
		// As pg_ctl does, this waits until the daemon is up.
		w.writeProgram("start", `#!/bin/sh
mkdir -p /tmp/bin; cp /bin/sleep "/tmp/bin/$1"
setsid "/tmp/bin/$1" 999 >/dev/null 2>&1 &
until [ "$(cat /proc/$!/comm)" = "$1" ]; do :; done
`)
		const fix = "--session dev, where it stays as a job that the session's later commands can reach"
		w.cordon("--", "./start", "server").exits(0).explains("cordon: killed the daemon server: ", fix)
		w.cordon("--", "./start", "a\x1b[2Jb").exits(0).explains(`daemon a\x1b[2Jb: `, fix)
		// This one may not even have left the session yet.
		w.cordon("--", "python3", "-c", "import os, time\nif not os.fork(): time.sleep(999)").exits(0).explains("daemon python3", fix)
		d, o := w.denied("daemon", "server", "./start server")
		o.check(d.Fix == "--session dev", "the flag")

		w.namedSession("dev")
		r, o := w.reported("./start server", "--session", "dev")
		o.succeeds().check(r.Job != "" && len(r.Denials) == 0, "a job")
		w.write("~/foreground.json", `{"extends": "workspace-write", "commands": {"background": false}}`)
		w.namedSession("foreground")
		w.inside("./start server", "--session", "foreground", "-p", "../foreground.json").exits(0).
			explains("killed the daemon server", "set commands.background to true, and use a --session")

		w.inside("./start sccache; sleep 999 & (sleep 999; :) & yes | head -1").succeeds()
	})
}

func TestGitCommitNamesItsFlag(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; touch a; git add a")
		w.cordon("--", "git", "commit", "-qm", "a").fails().explains("cordon: refused to write "+w.path(".git/index.lock"), "--git commit")
		w.cordon("--git", "commit", "--", "git", "commit", "-qm", "a").succeeds()
	})
}

func TestGitCommitNamesItsFlagInASubfolder(t *testing.T) {
	asEachAndInDocker(t, func(w *world) {
		w.seedRepo()
		w.mkdir("src")
		in := func(script string, flags ...string) outcome {
			cmd := w.sandbox(script, flags...)
			cmd.Dir = w.path("src")
			return w.start(cmd).wait()
		}
		const commit = "git commit -q --allow-empty -m b"
		in(commit).fails().says("fix: --git commit\n")
		in(commit, gitCommit...).succeeds()
	})
}

func TestRefusalsWithTwoCausesGiveBoth(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.inside("touch .envrc ~/notes").fails().says(".envrc: protect").says("/notes: private home")
}

func TestAGrantThatAReadOnlyFolderDefeatsIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.mkdir(".vscode")
	const write, grant = "echo {} >.vscode/launch.json", "--write=.vscode/launch.json"
	w.inside(write, grant).fails().says("has no effect").says("create it first")
	w.write(".vscode/launch.json", "")
	w.inside(write, grant).succeeds().lacks("cordon:")
}

func TestAFlagBeforeASubcommandIsExplained(t *testing.T) {
	t.Parallel()
	newWorld(t, userID).cordon("-p", "ci", "doctor").exits(127).says("put the flags after it: cordon doctor")
}
