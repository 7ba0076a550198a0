//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	docker "github.com/moby/profiles/seccomp"

	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// refusing returns a seccomp file that answers these calls with action, and allows the rest.
func refusing(action, calls string) string {
	return fmt.Sprintf(`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": [%s], %s}]}`, calls, action)
}

const (
	withENOSPC = `"action": "SCMP_ACT_ERRNO", "errnoRet": 28`
	withENOSYS = `"action": "SCMP_ACT_ERRNO", "errnoRet": 38`
	withKill   = `"action": "SCMP_ACT_KILL_PROCESS"`
)

func TestBuiltInFilters(t *testing.T) {
	asEach(t, func(w *world) {
		const mode = "grep ^Seccomp: /proc/self/status"
		w.inside(mode).prints("Seccomp:\t2\n")
		w.inside(mode, "--seccomp", "nested").prints("Seccomp:\t2\n")
		w.inside(mode, "--seccomp", "none").prints(w.host(mode).stdout)
		w.inside("unshare -U true").fails().says("Operation not permitted")
		w.inside("unshare -U true", "--seccomp", "nested").succeeds()
		w.inside("unshare -U true", "--seccomp", "none").succeeds()
		w.inside("probe find-key").fails().says("not implemented")
		w.inside("probe find-key", "--seccomp", "nested").fails().says("not implemented")
		w.inside("probe find-key", "--seccomp", "none").fails().says("key not available")
	})
}

func TestSandboxesNest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("~/notes/plan", "private\n")
	for _, inner := range []string{"bwrap --unshare-all --bind / / --proc /proc --dev /dev", "cordon --read ~ --"} {
		cause := "namespace"
		if strings.HasPrefix(inner, "cordon") {
			cause = "--seccomp nested"
		}
		w.inside(inner + " echo ran").lacks("ran\n").says(cause)
		w.inside(inner+" cat ../notes/plan", "--seccomp", "nested").fails().prints("")
		w.inside(inner+" cat ../notes/plan", "--seccomp", "nested", "--read", "~").succeeds().prints("private\n")
		w.inside(inner+" cat ../notes/plan", "--seccomp", "nested", "--read", "~", "--hide", "~/notes").fails().lacks("private")
	}
	cause := "a seccomp filter forbids it"
	if landlockABI < landlock.TruncateABI { // the outer broker has no openat2
		cause = "openat2 is not available"
	}
	w.inside("cordon -- true").refuses(cause).says("--seccomp nested")
	w.inside("cordon -p read-only -- touch made", "--seccomp", "nested").fails().says("Read-only")
	// The mounts that hide a path are locked against the inner namespace's capabilities.
	w.inside("unshare -Urm sh -c 'id -u; umount -l ~/notes; cat ~/notes/plan'", "--seccomp", "nested", "--read", "~", "--hide", "~/notes").
		fails().prints("0\n").lacks("private")
}

func TestCommandCanAddItsOwnFilter(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("own.json", refusing(withENOSPC, `"mkdir", "mkdirat"`))
		w.host("cordon-seccomp compile <own.json >own.bpf")
		w.inside("probe under-filter own.bpf mkdir d").fails().says("No space left")
		w.inside("mkdir d").succeeds()
	})
}

func TestDebuggersWorkOnTheirChildren(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("strace -f -e trace=write sh -c '/bin/echo traced; true'").succeeds().says(`write(1, "traced\n"`)
		w.cordon("--", "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
			"-ex", "catch syscall write", "-ex", "run", "-ex", "x/i $pc",
			"-ex", "delete", "-ex", "continue", "--args", "/bin/echo", "traced").
			succeeds().shows("call to syscall write").shows("=> 0x").shows("exited normally").lacks("randomization")
	})
}

func TestSeccompFile(t *testing.T) {
	asEach(t, func(w *world) {
		profile, err := json.Marshal(docker.DefaultProfile())
		w.must(err)
		w.write("docker.json", string(profile))
		w.inside("python3 -c 'print(6 * 7)' | cat", "--seccomp", "docker.json").succeeds().prints("42\n")
		w.inside("unshare -U true", "--seccomp", "docker.json").fails().says("Operation not permitted")

		w.write("own.json", refusing(withENOSPC, `"mkdir", "mkdirat"`))
		w.inside("mkdir d", "--seccomp", "own.json").fails().says("No space left")
		w.inside("unshare -U true", "--seccomp", "own.json").succeeds() // it replaces the built-in filter
		w.write("own.json", refusing(withKill, `"mkdir", "mkdirat"`))
		w.inside("ulimit -c 0; exec mkdir d", "--seccomp", "own.json").exits(128 + 31)
		w.inside("mkdir d").succeeds()
	})
}

func TestSeccompFileMayForbidWhatInitNeeds(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("strict.json",
			refusing(withKill, `"wait4", "waitid", "kill", "sendmsg", "recvmsg", "setpgid", "socketpair"`))
		for _, profile := range []string{"default", "contained"} {
			w.inside("echo ran; exit 3", "-p", profile, "--seccomp", "strict.json").exits(3).prints("ran\n")
		}
		w.inside("exec sleep 999", "--seccomp", "strict.json", "--timeout", "1s").exits(124)
		w.write("strict.json", refusing(withENOSPC, `"execve"`))
		w.inside("echo ran", "--seccomp", "strict.json").exits(126).says("allows execve").prints("")
	})
}

func TestBadSeccompFileStopsTheRun(t *testing.T) {
	asEach(t, func(w *world) {
		for _, text := range []string{
			"", "{", "{}", `{"defaultAction": "SCMP_ACT_MAYBE"}`, refusing(withKill, `"no_such_call"`),
		} {
			w.write("bad.json", text)
			w.inside("echo ran", "--seccomp", "bad.json").refuses("bad.json").prints("")
		}
		w.inside("echo ran", "--seccomp", "absent.json").refuses("absent.json").prints("")
	})
}

// cordon-seccomp is taken only from beside cordon, and a damaged entry in its cache is not loaded.
func TestCompanionIsFoundBesideCordonAndAskedOnce(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("own.json", refusing(withENOSPC, `"mkdir", "mkdirat"`))
		w.host("mkdir ~/tools; cp " + bin + "/cordon ~/tools")
		run := func() outcome { return w.exec(w.path("~/tools/cordon"), "--seccomp", "own.json", "--", "mkdir", "d") }
		run().refuses("needs cordon-seccomp") // although PATH has one
		w.writeProgram("~/tools/cordon-seccomp",
			fmt.Sprintf("#!/bin/sh\necho asked >>%s/log\nexec %s/cordon-seccomp \"$@\"\n", w.home, bin))
		asked := func(times int) {
			w.t.Helper()
			run().fails().says("No space left")
			w.host("wc -l <~/log").prints(fmt.Sprintln(times))
		}
		asked(1)
		asked(1)
		w.host("truncate -s -8 ~/.local/state/cordon/seccomp*/*")
		asked(2)
		w.host("echo >>own.json")
		asked(3)
	})
}
