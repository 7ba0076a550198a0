//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"

	"github.com/cordon/cordon/profiles"
)

func (r *engineWorld) passesStatusOn() {
	r.write("plain", "echo ran\n")
	r.writeProgram("orphan", "#!/nonexistent/interpreter\n")
	r.writeProgram("script", `printf '%s|' "$@" "$(umask)" "$CHOSEN"; exit 127`)
	program := func(args ...string) outcome { return r.exec(r.commandLine(append([]string{"--"}, args...)...)...) }
	program("no-such-program").exits(127).says("command not found")
	program("./plain").exits(126).says("permission denied")
	program("./orphan").exits(127).says("interpreter")
	// The same status is the command's own here, and cordon has nothing to say.
	r.exec(append([]string{"sh", "-c", `umask 027; exec "$@"`, "sh"},
		r.commandLine("--env", "CHOSEN=a b\xff", "--", "./script", "", "\xfe\n", "--help")...)...).
		exits(127).prints("|\xfe\n|--help|0027|a b\xff|").lacks("cordon:")
	o := r.run("kill -USR1 $$", "--json").exits(128 + int(syscall.SIGUSR1))
	o.check(o.decodeResult(o.stdout).Signal == "SIGUSR1", "the signal by name")
}

func (r *engineWorld) passesSignalsOn() {
	p := r.start(r.command(r.commandLine("--", "probe", "print-signals")...))
	want := "ready\n"
	p.await(want)
	for _, s := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGTERM} {
		r.must(p.Process.Signal(s))
		want += s.String() + "\n"
		p.await(want)
	}
	p.wait().succeeds().prints(want)

	// A stop that nobody outside asked for is the command's own affair.
	r.run(`(until grep -q 'State:.T' /proc/$$/status || test $((tries += 1)) = 20; do sleep 0.02; done; while kill -CONT $$; do sleep 0.02; done) & kill -STOP $$; echo went on`).
		exits(0).prints("went on\n")

	// The command gets to say goodbye, with its files still there. A slow host may miss that chance, but not each time.
	for limit := 1; ; limit *= 2 {
		o := r.run(`trap 'echo ended >said; read -r word <said; echo "$word"; exit' TERM; sleep 999 & echo ready; wait`,
			"--timeout", fmt.Sprint(limit, "s")).exits(124)
		if o.stdout == "ready\nended\n" || limit == 64 {
			o.prints("ready\nended\n")
			return
		}
	}
}

func (r *engineWorld) passesStreamsOn() {
	r.write("input", "first\nsecond\n")
	const script = `{ read -r _; echo before; "$@" -c 'cat; echo two >&2; echo three >/dev/stdout'; echo after; } <input 2>&1 | cat >piped
{ read -r _; echo before; "$@" -c 'cat; echo two >&2; echo three'; echo after; } <input >filed 2>&1
"$@" -c 'yes; echo ended >&2' | head -n 1`
	r.exec(append([]string{"sh", "-c", script, "sh"}, r.commandLine()...)...).succeeds().prints("y\n").says("ended")
	for _, name := range []string{"piped", "filed"} {
		if got := r.read(name); got != "before\nsecond\ntwo\nthree\nafter\n" {
			r.t.Fatalf("%s: %q", name, got)
		}
	}
}

func (r *engineWorld) givesATerminal() {
	r.write("job", `trap 'stty size; read -r line; echo "got $line"; exec sleep 999' WINCH
test -t 0 && test -t 1 && test -t 2 && echo "on $(stty size)" >/dev/stderr
sleep 999 & wait`)
	c := r.atPrompt()
	c.enter(strings.Join(r.commandLine("--", "sh", "job"), " ")).expect("on 24 200")
	r.must(pty.Setsize(c.tty, &pty.Winsize{Rows: 30, Cols: 190}))
	c.expect("30 190")
	c.press(ctrlZ).expect("Stopped", outerPrompt)
	c.enter("fg").expect("job")
	c.enter("more").expect("got more")
	c.press(ctrlC).status(130)
}

func (r *engineWorld) obeysCommandPolicy() {
	r.write("~/.config/cordon/settings.json", `{"commands": {"deny": ["touch"]}}`)
	r.run("touch made").exits(126).says("touch")
	r.run("mkdir made").succeeds()
}

func (r *engineWorld) commits() {
	r.host("git init -q; git commit -q --allow-empty -m first")
	r.write("~/commit.json", `{"filesystem": {"git": "commit"}}`)
	o := r.run("echo x >tool && chmod +x tool && git add tool && git commit -qm second; echo x >.git/hooks/pre-commit",
		"-p", r.path("~/commit.json"))
	r.host("git fsck; git log --format=%s; test -x tool").prints("second\nfirst\n")
	o.check(r.exists(".git/hooks/pre-commit") == slices.Contains(r.waivers, "protect"), "a hook only under that waiver")
}

func (r *engineWorld) stagesOrRefuses() {
	o := r.run("echo x >made", "--stage")
	o.check(!r.exists("made"), "no change on the host")
	if r.engine == profiles.EngineLandlock || r.engine == profiles.EngineHost {
		o.refuses("cannot stage")
		return
	}
	o.exits(0)
	r.cordon("apply").exits(0)
	r.host("cat made").prints("x\n")
}

func (r *engineWorld) keepsSecrets() {
	const value = "fake-value-0123456789"
	r.setSecret(value, "API_KEY").succeeds()
	cmd := r.prepare(
		`echo "$API_KEY"; echo "$API_KEY" | wc -c; cat /dev/.runtime/guest-config /dev/.runtime/settings; echo ready; read -r _`,
		"--secret", "API_KEY")
	stdin, err := cmd.StdinPipe()
	r.must(err)
	p := r.start(cmd)
	p.await("ready")
	for _, pid := range descendantsOf(p.Process.Pid) {
		// Either read fails only for a process that has gone.
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		config, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root/run/bundle/config.json", pid))
		if strings.Contains(string(args)+string(config), value) || strings.Contains(string(env), value) &&
			!strings.HasPrefix(string(args), "/bin/sh\x00") && !strings.HasPrefix(string(args), "sh\x00") {
			r.t.Fatalf("the secret has reached %q", args)
		}
	}
	r.must(stdin.Close())
	p.wait().prints(fmt.Sprintf("[secret:API_KEY]\n%d\nready\n", len(value)+1))
	// The private home's mount points are empty, and nobody may read them.
	r.exec("find", r.dir, "-type", "f", "!", "-empty", "-exec", "grep", "-l", value, "{}", "+").exits(1).prints("").lacks("denied")
}

func (r *engineWorld) keepsSessions() {
	r.t.Cleanup(func() { r.cordon("session", "stop", "one") })
	r.run(`echo kept >"${TMPDIR:-/tmp}/$MARK"; (until test -e go; do sleep 0.05; done; echo late; echo lived >lived) &`,
		"--json", "--session", "one", "--env", "MARK="+r.uniqueName()).exits(0)
	r.run(`cat "${TMPDIR:-/tmp}/$MARK"; rm "${TMPDIR:-/tmp}/$MARK"; touch go; until test -s lived; do sleep 0.05; done; exit 3`, "--session", "one", "--env", "MARK="+r.uniqueName()).
		exits(3).prints("kept\n")
	r.exec(r.commandLine("--session", "one", "--", "no-such-program")...).exits(127)
	r.cordon("session", "stop", "one").succeeds()
}

// uniqueName is a file name that no other test has, for the /tmp that the host engine shares.
func (r *engineWorld) uniqueName() string {
	return "cordon-e2e-" + r.dir[strings.LastIndexByte(r.dir, '/')+1:]
}

func (r *engineWorld) sealsHomes() {
	network := "none"
	if r.engine == profiles.EngineHost {
		network = "host"
	}
	r.write("~/diary", "private\n")
	r.run(`echo mine >~/own && echo ours >"$SHARED_PATH/common" && test "$PROJECT_PATH" = "$HOME"`,
		"--home", "first", "--net", network).succeeds()
	first := strings.TrimSpace(r.cordon("home", "path", "first").succeeds().stdout)
	o := r.run(`cat "$SHARED_PATH/common" ~/own; echo "$PROJECT_PATH"; cat `+first+"/own "+
		r.home+"/diary; echo "+first+"/*", "--home", "second", "-w", ".", "--net", network)
	if r.engine == profiles.EngineHost {
		o.prints("ours\n" + r.ws + "\nmine\nprivate\n" + first + "/own\n")
	} else {
		o.prints("ours\n" + r.ws + "\n" + first + "/*\n")
	}
}
