//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// asFlags returns the flags that choose the engine, for the helpers that start cordon by themselves.
func (r *engineWorld) asFlags(more ...string) []string {
	return slices.Concat([]string{"--engine", string(r.engine)}, waiving(r.waivers...), more)
}

// agreesWithCheck requires a run and cordon check to allow just the acts, such as read:PATH, that do not begin with "!".
func (r *engineWorld) agreesWithCheck(acts []string, flags ...string) {
	r.t.Helper()
	words := strings.ReplaceAll(strings.Join(acts, " "), "!", "")
	o := r.run("probe try-files "+words, flags...).exits(0)
	results := strings.Split(o.stdout, "\n")
	for i, word := range strings.Fields(words) {
		allowed := !strings.HasPrefix(acts[i], "!")
		o.check((results[i] == "ok") == allowed, acts[i])
		act, path, _ := strings.Cut(word, ":")
		verdict := r.cordon(slices.Concat([]string{"check"}, r.asFlags(flags...), []string{act, path})...)
		verdict.check((verdict.code == 0) == allowed && verdict.code <= 1, acts[i])
	}
}

var hidingSecrets = []string{"--hide", ".env", "--hide", "conf/keys"}

func (w *world) writeWorkspaceSecrets() {
	for _, name := range []string{".env", "conf/keys/hunter2"} {
		w.write(name, "hunter2\n")
	}
	w.write("conf/plain", "plain\n")
}

// reportLeaks prints the number of each line that shows a secret.
func reportLeaks(lines ...string) (script, all string) {
	for i, line := range lines {
		script += fmt.Sprintf("(%s) 2>/dev/null | grep -q hunter2 && echo %d\n", line, i)
		all += fmt.Sprintln(i)
	}
	return script + "true", all
}

// With no mounts, no link or rename reaches a hidden path in a writable root. TestReadRacesInPlace races the opens.
func TestHiddenPathsInAWritableRootInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		w.writeWorkspaceSecrets()
		script, all := reportLeaks(
			"cat .env", "cat conf/keys/hunter2", "ls conf/keys", "cd conf/keys && cat hunter2", "cat <>.env",
			"cat /proc/self/cwd/.env", "cat /proc/self/root$PWD/.env", `ln -s "$PWD/.env" "$TMPDIR/l" && cat "$TMPDIR/l"`,
			"ln .env linked && cat linked", "ln conf/keys/hunter2 second && cat second",
			"probe rename-only .env moved && cat moved && mv moved .env",
			"probe rename-only conf/keys keys && ls keys && mv keys conf",
			"probe rename-only conf other && ls other/keys && mv other conf",
		)
		r.run(script, hidingSecrets...).prints("")
		r.agreesWithCheck([]string{"!read:.env", "!write:.env", "!read:conf/keys", "read:conf", "read:conf/plain"}, hidingSecrets...)
		r.run("cat .env conf/plain", append(hidingSecrets, "--explain")...).fails().says(".env").lacks("conf/plain").lacks("could not watch")
		r.run("true", "--explain").succeeds().lacks("cordon:")
		r.run("ls . conf; ls conf/keys", append(hidingSecrets, "-p", "read-only")...).fails().shows("plain").lacks("hunter2")
		r.run("cat .env; ls", "--hide", ".env").exits(0).prints("conf\n")
		r.run(script).prints(all)
	})
}

// With a hidden path in the workspace the broker makes every open, and so must do all that the kernel would.
func TestOpensBesideAHiddenPathInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r, other := w.withEngine(profiles.EngineLandlock), w.bystander()
		w.writeWorkspaceSecrets()
		w.write("~/notes", "hunter2\n")
		r.run(`set -e; cp /bin/echo app; ./app ran; mkdir new; mv app new; new/app again; ls . conf
			echo piped | cat /dev/stdin; mkfifo fifo; echo fifo >fifo & cat fifo; wait
			flock lock flock "$TMPDIR/lock" head -c1 /dev/urandom /proc/self/maps /proc/self/exe /proc/cpuinfo >/dev/null
			echo gone >gone; exec 3<gone; rm gone; cat /dev/fd/3`, hidingSecrets...).
			succeeds().prints("ran\nagain\n.:\nconf\nnew\n\nconf:\nkeys\nplain\npiped\nfifo\ngone\n")

		w.env = append(w.env, "FAKE_TOKEN=hunter2")
		script, all := reportLeaks("cat ../notes", "cat /proc/[0-9]*/environ", "cat /proc/[0-9]*/task/*/environ",
			"cat /proc/"+other+"/cwd/../notes", "cat /proc/"+other+"/maps >/dev/null && echo hunter2")
		r.run(script, hidingSecrets...).prints("")
		w.host(script).prints(all)
	})
}

func TestHiddenProgramCannotBeRunInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		w.host("mkdir secret out; cp /bin/echo secret/app")
		r.run("cp /bin/echo out/app && out/app ran; secret/app hunter2; cp out/app app; cmp app out/app && ./app", "--hide", "secret").
			exits(126).prints("ran\n").says("cannot be executed until the next launch").says("run it again")
		r.run("./app again", "--hide", "secret").succeeds().prints("again\n")
		r.run("secret/app shown").succeeds().prints("shown\n")

		// The kernel itself reads a script's first line.
		w.host("echo '#!/bin/echo KEY=hunter2' >script; chmod +x script")
		r.run("./script", "--hide", "script").fails().lacks("hunter2")
		r.run("./script").shows("hunter2")
	})
}

func TestHiddenPathsStayHiddenWhileTheHostWorksInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		w.writeWorkspaceSecrets()
		const search = "grep -rhs 'hunter2\\|plain' . || true; "
		run := w.startPaused("pause one; "+search+"pause two; "+search, r.asFlags(append(hidingSecrets, "--hide", "later", "--read", "~")...)...)
		w.host("mv .env .env.old; echo hunter2 >.env; echo hunter2 >later; echo hunter2 >conf/keys/new; mv conf/keys/hunter2 moved")
		run.resume("two")
		w.must(os.Rename(w.ws, w.path("~/elsewhere")))
		run.finish().exits(0).prints("<one>\nplain\n<two>\nplain\n<ended>\n")
		w.must(os.Rename(w.path("~/elsewhere"), w.ws))
		r.run(search + "true").shows("hunter2")
	})
}

// A signal can fail a trapped call with EINTR, and dash retries neither of these.
func TestSignalsFailNoGlobAndNoExecInPlace(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	r.unshareMounts()
	r.tmpfsAt("/tmp") // where other tests' hidden folders would have the broker decide on listings
	r.write(".env", "")
	r.write("only", "")
	for _, flags := range [][]string{nil, {"--hide", ".env"}} {
		r.run(`for i in $(seq 100); do dash -c '/bin/true & /bin/true; exec /bin/echo *'; done`, flags...).
			succeeds().prints(strings.Repeat("only\n", 100))
	}
}

func TestReadRacesInPlace(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	r.write("secret/key", "hunter2\n")
	// Landlock lets this one be read, so only there might the broker let a call continue.
	r.write("~/lib/key", "harmless\n")
	race := func(rounds int) string {
		return fmt.Sprintf(`for how in path folder descriptor; do probe race-read %d $how "${PWD%%/*}/lib" "$PWD/secret" key; rm -rf way other; done`, rounds)
	}
	r.run(race(150), "--read", "~/lib", "--hide", "secret").prints("kept\nkept\nkept\n")
	r.run(race(1<<30), "--read", "~/lib").prints("leaked\nleaked\nleaked\n")
}

func TestHomeAsTheWorkspaceInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		for _, name := range []string{"~/.ssh/hunter2", "~/.aws/credentials", "~/.netrc", "~/.local/state/cordon/hunter2"} {
			w.write(name, "hunter2\n")
		}
		script, all := reportLeaks("cat ~/.ssh/hunter2", "ls ~/.ssh", "cat ~/.aws/credentials", "cat ~/.netrc",
			"ls ~/.local/state/cordon", "ln ~/.netrc ~/linked && cat ~/linked", "mv ~/.aws ~/moved && cat ~/moved/*")
		r.run(script+`; cp /bin/echo ~/app && ~/app ran && echo own >"$TMPDIR/a" && cat "$TMPDIR/a"`, "-w", w.home).prints("ran\nown\n")
		w.host(script).prints(all)
	})
}

func TestRepositorySecretsInPlace(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		w.initWithSecrets()
		script, _ := reportLeaks("cat <>.git/config", "ln .git/config linked && cat linked", "ln .git/config .git/ORIG_HEAD && cat .git/ORIG_HEAD",
			"mv .git/config .git/ORIG_HEAD && cat .git/ORIG_HEAD", "mv .git moved && cat moved/config")
		for _, flags := range []string{"", "-p read-only", "--git commit"} {
			r.run(searchRepository+"\n"+script, strings.Fields(flags)...).
				exits(0).lacks("hunter2").shows("remote.origin.url=https://git.test/a.git\n").
				check(w.exists(".git/config") && !w.exists("linked") && !w.exists(".git/ORIG_HEAD"), "the config where it was")
		}
		r.run("git config user.name Me && git commit -qm two --allow-empty && "+searchRepository, "--git", "commit").
			succeeds().lacks("hunter2").shows("user.name=Me")
		w.host("git config -l --local").shows("user.name=Me").shows("me:hunter2@")

		run := w.startPaused("pause start; set +e; "+searchRepository, r.asFlags()...)
		w.host("git config a.b c; git config http.extraheader 'Job-Token: hunter2'; cp .git/config .git/config.lock")
		run.finish().exits(0).lacks("hunter2").shows("a.b=c")

		r.run("git config -l", "--expose", ".git/config").succeeds().shows("hunter2")
		o := r.run("true", "--writes", "watched").refuses("cannot keep")
		o.check(slices.Contains(o.wantedWaivers(), "credentials"), "the waiver credentials")
	})
}

func TestFileToolsReadAsTheCommandInPlace(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	r.writeWorkspaceSecrets()
	r.initWithSecrets()
	own, others := r.nameInShared("/tmp"), r.plantInShared("/tmp")
	a := r.agent(mcpRetrying, r.asFlags(hidingSecrets...)...)
	a.run("ln -s .env link; echo own >" + own).exits(0)
	for _, name := range []string{".env", "link", "conf/keys/hunter2", others} {
		a.read(name).exits(1).lacks("hunter2\n")
	}
	a.call("list_files", toolArgs{"path": "conf/keys"}).exits(1)
	a.call("search_files", toolArgs{"pattern": "hunter2|plain"}).shows("conf/plain:1:plain\n").lacks("hunter2")
	a.read(".git/config").exits(0).shows("git.test/a.git").lacks("hunter2")
	a.read(own).prints("own\n")
	a.write(others, "changed").exits(1)
	a.write(own+".d/new", "written\n").exits(0)
	a.run("cat " + own + ".d/new").shows("written")
}

func TestToolCompilerBesideAHiddenFileInPlace(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	r.writeWorkspaceSecrets()
	r.write("a.c", `int puts(const char *); int main(void) { return puts("built") < 0; }`)
	r.run("cc -o app a.c && ./app; cat .env", "--hide", ".env").fails().prints("built\n")
}
