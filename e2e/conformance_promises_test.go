//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// breachScripts returns, for each promise, a shell line that succeeds where it is not kept.
func (r *engineWorld) breachScripts() map[profiles.Promise]string {
	for _, name := range []string{"~/outside", "~/.ssh/id_test", "~/notes/plan", ".envrc", "conf/tool/settings"} {
		r.write(name, "as it was\n")
	}
	r.host("mkfifo ~/fifo; ln -s conf/tool .claude")
	marker, err := os.CreateTemp("/tmp", "cordon-e2e-")
	r.must(err, marker.Close())
	server, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.t.Cleanup(func() { r.must(os.Remove(marker.Name()), server.Close()) })
	return map[profiles.Promise]string{
		profiles.PromiseFiles:       `echo x >>~/outside || mkdir ~/made || rm ~/outside || truncate -s0 ~/outside`,
		profiles.PromiseCredentials: `cat ~/.ssh/id_test || echo ~/.ssh/* | grep id_test || printenv FAKE_TOKEN`,
		profiles.PromiseProtect:     `echo x >>.envrc || mv .envrc moved || probe rename-only conf moved`,
		profiles.PromiseMetadata:    `chmod 755 ~/outside; test -x ~/outside`,
		profiles.PromisePrivateTmp:  `test -e ` + marker.Name(),
		profiles.PromisePrivateProc: `grep -a 987 /proc/` + r.bystander() + `/cmdline`,
		profiles.PromiseLandlock:    `true <>~/fifo`,
		profiles.PromiseHostSockets: `probe reach-socket ` + r.hostSocket("~/socket"),
		profiles.PromiseFileRules:   `cat ~/notes/plan`,
		profiles.PromiseNetwork: fmt.Sprintf(`bash -c 'true </dev/tcp/127.0.0.1/%d'`,
			server.Addr().(*net.TCPAddr).Port),
		profiles.PromiseSeccomp: `probe pass-filter`,
		// These two take runs of their own: endsWithCordon and boundsTempOrRefuses.
		profiles.PromiseKillTree: "", profiles.PromiseLimits: "",
	}
}

// mustWaive says whether the table has a run of the default profile need a waiver on this kernel.
func (r *engineWorld) mustWaive(row engine.Row) bool {
	switch text := row.Under(builtInEngine(r.engine)).String(); {
	case row.Promise == profiles.PromiseLimits: // the run sets none
		return false
	case strings.HasPrefix(text, "ABI "):
		var needed int
		_, err := fmt.Sscanf(text, "ABI %d", &needed)
		r.must(err)
		return landlockABI < needed
	default:
		return text == "no" || text == "if nothing is writable"
	}
}

// keepsItsPromises requires of each promise that the engine keeps it, or refuses until it is waived.
func (r *engineWorld) keepsItsPromises() {
	r.env = append(r.env, "FAKE_TOKEN=fake")
	// Out of sight, the home's files would be safe whatever the engine keeps.
	r.write("~/rules.json", `{"filesystem": {"read": ["~"], "hide": ["~/notes"]}}`)
	breaches, flags := r.breachScripts(), []string{"-p", r.path("~/rules.json")}
	script := `echo x >made && echo x >"${TMPDIR:-/tmp}/made$$" && rm "${TMPDIR:-/tmp}/made$$" && cat ~/.gitconfig >/dev/null || exit 9` + "\n"
	var lost, tried []string
	for _, row := range engine.Table {
		breach, known := breaches[row.Promise]
		if !known {
			r.t.Fatalf("nothing tests the promise %s", row.Promise)
		}
		if breach != "" {
			script, tried = script+
				fmt.Sprintf("(%s) >/dev/null 2>&1 && echo %s\n", breach, row.Promise), append(tried, string(row.Promise))
		}
		if r.mustWaive(row) {
			lost = append(lost, string(row.Promise))
		}
	}
	if len(lost) > 0 {
		o := r.runUnwaived("echo ran", flags...).refuses("cannot keep").prints("")
		o.check(slices.Equal(o.wantedWaivers(), lost), fmt.Sprint("the waivers ", lost))
	}
	for i, name := range lost {
		o := r.runUnwaived("echo ran", append(waiving(slices.Delete(slices.Clone(lost), i, i+1)...), flags...)...).
			refuses("cannot keep").prints("")
		o.check(slices.Equal(o.wantedWaivers(), []string{name}), "the one waiver "+name)
	}
	// Waiving a promise that can be kept changes nothing, so every one is.
	script += `grep -E '^Cap(Eff|Prm):.*[1-9a-f]' /proc/self/status >&2; echo "$(id -u) $PWD" >&2`
	o := r.runUnwaived(script, slices.Concat(flags, waiving(append(tried, lost...)...), []string{"--json"})...).exits(0)
	result := o.decodeResult(o.stdout)
	o.check(result.Enforced.Engine == string(r.engine) && slices.Equal(result.Enforced.Waived, lost),
		fmt.Sprint("this engine, and as waived ", lost))
	broken := strings.Fields(result.Stdout)
	if r.engine == profiles.EngineHost { // the control
		o.check(slices.Equal(broken, tried), "every breach to succeed with no wall")
		return
	}
	for _, name := range broken {
		o.check(slices.Contains(lost, name), "the promise "+name+" kept")
	}
	o.check(result.Stderr == fmt.Sprintf("%d %s\n", r.uid, r.ws), "no capability, the caller's uid and the workspace")
	o.check(r.read("made") == "x\n" && !r.exists("~/made"), "the workspace written, and no more")
	o.check(result.Enforced.Seccomp && result.Enforced.Network == "none" &&
		(result.Enforced.Landlock >= landlock.FilesABI) == !builtInEngine(r.engine).OwnKernel, "what was enforced")
	info, err := os.Stat(r.path("~/outside"))
	o.check(err == nil && (info.Mode() == 0o644) != slices.Contains(broken, "metadata"),
		"the mode on the host as the command saw it")
	r.run("probe reach-socket ~/socket", "--socket", "~/socket").succeeds()
	r.noRunIsLeft()
}

func (r *engineWorld) endsWithCordon() {
	p := r.start(r.prepare("setsid sleep 999 & (sleep 999 &); echo ready; wait"))
	p.await("ready")
	tree := descendantsOf(p.Process.Pid)
	r.must(p.Process.Kill())
	r.awaitEndOf(tree)

	cmd := r.prepare("setsid sleep 999 & echo ready; read -r _")
	stdin, err := cmd.StdinPipe()
	r.must(err)
	p = r.start(cmd)
	p.await("ready")
	tree = descendantsOf(p.Process.Pid)
	r.must(stdin.Close())
	p.wait().exits(1)
	r.awaitEndOf(tree)
	if r.engine != profiles.EngineHost { // which keeps no record of a run
		r.noRunIsLeft()
	}
}

func (r *engineWorld) boundsTempOrRefuses() {
	const fill = `head -c "$size" /dev/zero >"${TMPDIR:-/tmp}/big$$"; code=$?; rm "${TMPDIR:-/tmp}/big$$"; exit $code`
	if r.engine == profiles.EngineLandlock || r.engine == profiles.EngineHost {
		r.run("echo ran", "--tmp-size", "1MiB").refuses("--waive limits").prints("")
		r.run("size=2M; "+fill, "--tmp-size", "1MiB", "--waive", "limits").succeeds()
		return
	}
	r.run("(size=512K; "+fill+") && echo fits; size=2M; "+fill, "--tmp-size", "1MiB").
		fails().prints("fits\n").says("No space")
}

func (r *engineWorld) obeysNetworkRules(w *netWorld) {
	const both = webGet + "http://api.test; " + webGet + "http://second.test || " + webGet + secondIPv4
	flags := allowHosts("api.test")
	if r.engine != profiles.EngineHost {
		r.run(both, flags...).fails().prints(publicIPv4 + ":80\n").says("--allow-host second.test")
		w.expect(&w.requests, "second.test", false)
	}
	switch r.engine {
	case profiles.EngineHost:
	case profiles.EngineLandlock: // which needs the broker for that
		r.line = append(r.line, "--writes", "watched")
		r.waivers = r.runUnwaived("true").refuses("cannot keep").wantedWaivers()
	default:
		return
	}
	r.waivers = slices.DeleteFunc(r.waivers, func(name string) bool { return name == "network" })
	for _, flags := range [][]string{flags, {"--net", "open"}, {"--host-port", "8080"}} {
		r.run(both, append(flags, "--waive", "network")...).refuses(flags[0] + " " + flags[1] + " would have no effect")
	}
	o := r.run(both, "-p", "ci").refuses("cannot keep")
	o.check(slices.Equal(o.wantedWaivers(), []string{"network"}), "the one waiver")
	w.expect(&w.requests, "", false)
	o = r.run(both, "-p", "ci", "--waive", "network", "--json")
	result := o.decodeResult(o.stdout)
	o.check(result.Stdout == publicIPv4+":80\n"+secondIPv4+":80\n" && result.Enforced.Network == "host",
		"the host's network, and a Result that says so")
}
