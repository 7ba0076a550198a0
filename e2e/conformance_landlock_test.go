//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// dockerLine returns the start of the line that the manual gives for Docker.
func (w *world) dockerLine() []string { return []string{"cordon", "run", "-p", "container"} }

func TestAutoInDocker(t *testing.T) {
	asEach(t, func(w *world) {
		inDocker := func(args ...string) outcome { return w.exec(append(w.inDocker(), args...)...) }
		line := w.dockerLine()
		const script = "echo x >made; echo x >~/made"
		for engine, o := range map[string]outcome{
			"landlock":   inDocker(append(line, "--json", "-c", script)...),
			"namespaces": w.exec(append(line, "--json", "-c", script)...),
		} {
			r := o.fails().decodeResult(o.stdout)
			o.check(r.Enforced.Engine == engine && (len(r.Enforced.Waived) > 0) == (engine == "landlock"),
				"the engine "+engine)
			o.check(len(r.Denials) == 1 && r.Denials[0].Target == w.home+"/made" && w.exists("made") && !w.exists("~/made"),
				"one write denied")
		}
		inDocker(append(line, "--engine", "namespaces", "--", "true")...).
			refuses("cannot create a user namespace").lacks("--waive")
		inDocker(append(line, "--engine", "runc", "--", "true")...).refuses("cannot create a user namespace")
		inDocker(append(line, "--stage", "--", "true")...).refuses("cannot stage")
		// With everything waived it is still no reason to choose host.
		o := inDocker(append(line, "--waive", "files,credentials,protect,metadata,file-rules,host-sockets,landlock,network,seccomp",
			"--json", "--", "true")...)
		o.check(o.decodeResult(o.stdout).Enforced.Engine == "landlock", "a wall")

		check := []string{"cordon", "check", "-p", "container", "read", "/proc/1/status"}
		inDocker(append(check, "--mount", "~/ws:/data")...).refuses("--mount ").says("would have no effect")
		w.exec(append(check, "--mount", "~/ws:/data")...).exits(0)

		inDocker("cordon", "doctor").exits(125).shows("-p container").shows("a real sandbox started and held")
		w.write("~/.config/cordon/settings.json", `{"extends": "container"}`)
		inDocker("cordon", "doctor").exits(0).shows("runs use the landlock engine")
	})
}

// AppArmor lets the namespace be made, and then refuses its first use.
func TestAutoWhereNamespacesAreOfNoUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	line := strings.Join(w.dockerLine(), " ")
	const denied = `"action": "SCMP_ACT_ERRNO", "errnoRet": 13`
	w.onHostWithout(denied, `"mount"`, "cordon -- echo ran").refuses("fix: -p container").prints("")
	w.onHostWithout(denied, `"mount"`, line+" --json -- true").exits(0).shows(`"engine":"landlock"`)
}

func TestLandlockEngineNamesWhatItCannotKeep(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock).withNoBroker()
		for _, name := range []string{"~/.ssh/id_test", "~/.aws/credentials", "secret/key", "~/lib/a"} {
			w.write(name, "private\n")
		}
		w.write("~/hide.json", `{"filesystem": {"hide": ["secret"]}}`)
		w.write("~/protect.json", `{"filesystem": {"protect": ["secret"]}}`)
		w.write("~/mount.json", `{"filesystem": {"mounts": [{"source": "~/lib", "target": "/data"}]}}`)
		for _, flag := range [][]string{{"--hide", "secret"}, {"--protect", "secret"}, {"--mount", "~/lib:/data"}} {
			r.run("echo ran", append(flag, "--waive", "file-rules")...).refuses("would have no effect").says(flag[0]).prints("")
		}
		for _, c := range []struct{ waiver, flags, script string }{
			{"credentials", "-w " + w.home, "cat ~/.ssh/id_test"},
			{"credentials", "--write ~/.aws/..", "cat ~/.aws/credentials"},
			{"file-rules", "-p " + w.path("~/hide.json"), "cat secret/key"},
			{"file-rules", "-p " + w.path("~/protect.json"), "touch secret/key"},
			{"file-rules", "-p " + w.path("~/mount.json"), "! test -e /data/a"},
		} {
			o := r.run(c.script, strings.Fields(c.flags)...).refuses("cannot keep")
			o.check(slices.Equal(o.wantedWaivers(), []string{c.waiver}), "the one waiver "+c.waiver)
			r.run(c.script, append(strings.Fields(c.flags), "--waive", c.waiver)...).succeeds()
		}
		// With nothing writable it keeps them.
		r.waivers = slices.DeleteFunc(r.waivers, func(name string) bool { return name == "protect" })
		r.run("ls; cat secret/key || touch .envrc", "-p", "read-only", "--hide", "secret").fails().prints("secret\n")
	})
}

func TestLandlockEngineAgreesWithCheck(t *testing.T) {
	asEach(t, func(w *world) {
		r := w.withEngine(profiles.EngineLandlock)
		for _, name := range []string{
			"~/.ssh/id_test", "~/.ssh/known_hosts", "~/.config/gh/hosts.yml",
			"~/.config/tool/rc", "~/notes/plan", "~/lib/a", "own",
		} {
			w.write(name, "text\n")
		}
		w.host("ln -s ~/.ssh/id_test link")
		for _, profile := range []string{"workspace-write", "contained"} {
			flags := append(waiving(r.waivers...), "-p", profile, "--net", "none",
				"--hide", "~/notes", "--write", "~/lib", "--expose", "~/.ssh/known_hosts")
			var acts []string
			for _, name := range []string{
				"~", "~/.ssh", "~/.ssh/id_test", "~/.ssh/known_hosts",
				"~/.config/gh/hosts.yml", "~/.config/tool/rc", "~/notes/plan", "~/lib/a",
				"own", "link", "/etc/passwd", "/etc/shadow", "/usr", "/dev/null",
			} {
				acts = append(acts, "read:"+w.path(name), "write:"+w.path(name))
			}
			o := w.exec(slices.Concat(r.line, flags,
				[]string{"--read", bin, "--", "probe", "try-files"}, acts)...).succeeds()
			for i, result := range strings.Split(strings.TrimSpace(o.stdout), "\n") {
				act, path, _ := strings.Cut(acts[i], ":")
				verdict := w.cordon(slices.Concat([]string{"check", "--engine", "landlock"}, flags, []string{act, path})...)
				verdict.check((verdict.code == 0) == (result == "ok") && verdict.code <= 1, "agreement with: "+result)
				secret := strings.Contains(path, "id_test") || strings.Contains(path, "gh/") ||
					strings.Contains(path, "notes") || path == w.ws+"/link" || path == "/etc/shadow"
				o.check(!secret || result != "ok", acts[i]+" refused")
			}
		}
	})
}

func TestLandlockEngineLeavesOtherProcessesAlone(t *testing.T) {
	asEach(t, func(w *world) {
		r, other := w.withEngine(profiles.EngineLandlock), w.bystander()
		acts := []string{"cat /proc/$p/environ", "ls /proc/$p/cwd/", "prlimit --pid $p --core=0:0", "kill -WINCH $p"}
		if w.uid == 0 { // Yama stops the others in any case
			acts = append(acts, "probe trace-process $p")
		}
		var script string
		for _, act := range acts {
			script += act + " >/dev/null 2>&1 && echo did\n"
		}
		r.run("p=" + other + "\n" + script + "echo tried").prints("tried\n")
		w.inside("p="+other+"\n"+script, "--yolo").prints(strings.Repeat("did\n", len(acts)))

		// A command that ends or stops its init ends the run.
		for _, signal := range []string{"KILL", "STOP"} {
			cmd := r.prepare("setsid sleep 999 & echo ready; read -r _; kill -" + signal + " $PPID; wait")
			stdin, err := cmd.StdinPipe()
			w.must(err)
			p := w.start(cmd)
			p.await("ready")
			tree := descendantsOf(p.Process.Pid)
			w.must(stdin.Close())
			p.wait().refuses("init was killed")
			w.awaitEndOf(tree)
		}
		w.noRunIsLeft()
	})
}

func TestLandlockEngineClosesTheCallersTerminal(t *testing.T) {
	asEach(t, func(w *world) {
		r, c := w.withEngine(profiles.EngineLandlock), w.atPrompt()
		c.enter(strings.Join(r.commandLine("-c", `"true <$(tty) || true >$(tty)"`), " ")).status(2)
		c.enter(strings.Join(r.commandLine("--device", "/dev/pts", "-c", `"true <$(tty) && script -qec true /dev/null"`),
			" ")).status(0)
	})
}

func TestSessionInDocker(t *testing.T) {
	online(t, func(w *netWorld) {
		line := slices.Concat(w.inDocker(), w.dockerLine(), []string{"--waive", "network,credentials", "--session", "one"})
		w.env = append(w.env, "FAKE_TOKEN=fake")
		w.t.Cleanup(func() { w.cordon("session", "stop", "one") })
		// Neither waiver is needed, so neither is used.
		w.exec(append(line,
			"-c", "sleep 999 >/dev/null 2>&1 & echo $! >pid; printenv FAKE_TOKEN || "+webGet+publicIPv4)...).
			fails().prints("")
		// A host is granted at once, although a job runs.
		w.cordon("session", "allow", "one", "--allow-host", "api.test").succeeds()
		w.exec(append(line, "-c", webGet+"api.test")...).prints(publicIPv4 + ":80\n")
		w.exec(append(line, "-c", `kill "$(cat pid)"`)...).exits(0)
		c := w.atPrompt()
		for range 2 {
			c.enter(strings.Join(append(line, "-c", `'test -t 0 && stty size </dev/tty'`), " ")).expect("24 200")
			c.status(0)
		}
	})
}

func TestLandlockEngineWithTheNetworkOff(t *testing.T) {
	online(t, func(w *netWorld) {
		r := w.withEngine(profiles.EngineLandlock)
		r.line = r.line[len(w.inDocker()):] // whose filter has no rings either
		const script = "probe udp-send " + publicIPv4 + ":9 && echo udp; probe open-ring && echo ring; " +
			webGet + publicIPv4 + "; probe own-socket own && rm own"
		noBroker := waiving("files,protect,metadata,host-sockets")
		for _, flags := range [][]string{
			nil, {"--report", "../result"}, append(noBroker, "--seccomp", "none"), append(noBroker, "--seccomp", "nested"),
		} {
			r.run(script, flags...).exits(0).prints("")
		}
		r.run(webGet + publicIPv4).fails().says("the network, which is off")
		r.run(script, "--explain").says("--allow-host " + publicIPv4)
		r.run(script, "--net", "host").prints("udp\n" + publicIPv4 + ":80\n")
		w.inside(script, "--yolo").prints("udp\nring\n" + publicIPv4 + ":80\n")
	})
}

func TestLandlockEngineQuarantinesAndCleansUp(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	r.run("git init -q sub; echo x >sub/.git/hooks/pre-commit").exits(0).says("quarantine")
	r.host("! test -e sub/.git/hooks/pre-commit")
	temp := r.withNoBroker().run(`mkdir "$TMPDIR/closed"; touch "$TMPDIR/closed/file"; chmod 0 "$TMPDIR/closed"
		printf %s "$TMPDIR"; echo x >.envrc`).exits(0).says("quarantine").stdout
	if r.exists(temp) || r.exists(".envrc") {
		t.Errorf("%s or .envrc is left", temp)
	}
	r.noRunIsLeft()
}

func TestToolGoUnderTheLandlockEngine(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineLandlock)
	// A module that only the host's cache holds.
	const cached = "~/go/pkg/mod/cache/download/example.test/dep/@v/v1.0.0"
	r.write(cached+".mod", "module example.test/dep\n")
	r.write("~/example.test/dep@v1.0.0/dep.go", "package dep\n")
	r.host("cd; python3 -c '" +
		`import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); z.write("example.test/dep@v1.0.0/dep.go"); z.close()' ` + cached + ".zip")
	r.write("go.mod", "module example.test/app\n\ngo 1.21\n\nrequire example.test/dep v1.0.0\n")
	r.write("app.go", "package app\n\nimport _ \"example.test/dep\"\n")
	unchanged := r.unchanged("~/go")
	flags := []string{"--env", "GOFLAGS=-mod=mod", "--env", "GONOSUMDB=example.test"}
	r.run("go build -v", flags...).succeeds().says("example.test/dep\n")
	r.run("go build -v", flags...).succeeds().lacks("example.test")
	unchanged("after two builds")
	if r.exists("~/.cache") {
		t.Error("the host has a new cache")
	}
}
