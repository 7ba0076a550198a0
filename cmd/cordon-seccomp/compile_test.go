//go:build cgo

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	docker "github.com/moby/profiles/seccomp"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
)

// roleEnv makes the test binary act as the command ("main"), or run a shell line
// under the file on its stdin ("shell").
const roleEnv = "CORDON_SECCOMP_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleEnv) {
	case "main":
		main()
	case "shell":
		runtime.LockOSThread()
		program, err := compileJSON(os.Stdin)
		if err == nil {
			err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		}
		if err == nil {
			err = spawn.FilterProcess(program)
		}
		if err == nil {
			err = unix.Exec("/bin/sh", []string{"sh", "-c", os.Args[1]}, os.Environ())
		}
		log.Fatal(err)
	default:
		os.Exit(m.Run())
	}
}

func reexec(t *testing.T, role, arg, input string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", arg)
	cmd.Env = append(os.Environ(), roleEnv+"="+role, "LC_ALL=C")
	cmd.Dir = t.TempDir()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	err := cmd.Run()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func mustCompile(t *testing.T, input string) []byte {
	t.Helper()
	stdout, stderr, status := reexec(t, "main", "compile", input)
	if status != 0 || stderr != "" {
		t.Fatalf("exit %d: %s", status, stderr)
	}
	return []byte(stdout)
}

func file(defaultAction, entries string) string {
	return fmt.Sprintf(`{"defaultAction": "SCMP_ACT_%s", "syscalls": [%s]}`, defaultAction, entries)
}

func dockerDefault(t *testing.T) string {
	t.Helper()
	text, err := json.Marshal(docker.DefaultProfile())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// podmanStyle has what sets Podman's own file apart from Docker's.
const podmanStyle = `{"defaultAction": "SCMP_ACT_ERRNO", "defaultErrno": "ENOSYS", "syscalls": [
	{"names": ["write", "setns"], "action": "SCMP_ACT_ALLOW", "args": [], "comment": "", "includes": {}, "excludes": {}},
	{"names": ["sethostname", "setns"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_SYS_ADMIN"]}},
	{"names": ["sethostname", "setns"], "action": "SCMP_ACT_ERRNO", "errno": "EPERM", "excludes": {"caps": ["CAP_SYS_ADMIN"]}}]}`

func TestBadInput(t *testing.T) {
	with := func(key string) string { return `{"defaultAction": "SCMP_ACT_ALLOW", ` + key + `}` }
	denyRead := func(more string) string {
		return file("ALLOW", `{"names": ["read"], "action": "SCMP_ACT_ERRNO", `+more+`}`)
	}
	many := func(count int) string {
		var entries []string
		for i := range count {
			entries = append(entries, fmt.Sprintf(`{"name": "read", "action": "SCMP_ACT_ERRNO", "errnoRet": %d, "args": [{"value": %d, "op": "SCMP_CMP_EQ"}]}`, i%4000, i<<32|i))
		}
		return file("ALLOW", strings.Join(entries, ","))
	}
	for _, tc := range []struct{ input, want string }{
		{"", "empty"},
		{"{\n\n,}", "line 3"},
		{`{"defaultAction"`, "unexpected EOF"},
		{"[]", "unexpected array"},
		{"null", "defaultAction is missing"},
		{`{"syscalls": []}`, "defaultAction is missing"},
		{file("ALLOW", "") + "{}", "follows the closing brace"},
		{file("ALLOW", "") + strings.Repeat(" ", 1<<20), "1 MiB"},
		{file("ALOW", ""), `unknown action "SCMP_ACT_ALOW"`},
		{file("NOTIFY", ""), "SCMP_ACT_NOTIFY"},
		{with(`"syscall\n": []`), `unknown field "syscall\n"`},
		{with(`"architectures": ["SCMP_ARCH_VAX"]`), "SCMP_ARCH_VAX"},
		{with(`"archMap": [{"architecture": "SCMP_ARCH_S390X", "subArchitectures": ["S390"]}]`), `"S390"`},
		{with(`"architectures": ["SCMP_ARCH_X86"], "archMap": [{"architecture": "SCMP_ARCH_X86"}]`), "both"},
		{with(`"flags": ["SECCOMP_FILTER_FLAG_LOG"]`), "SECCOMP_FILTER_FLAG_LOG"},
		{with(`"listenerPath": "agent.sock"`), "listenerPath"},
		{file("ALLOW", "null"), "syscalls[0]: names is missing"},
		{file("ALLOW", `{"names": ["read"], "action": "SCMP_ACT_NOTIFY"}`), "SCMP_ACT_NOTIFY"},
		{file("ALLOW", `{"names": ["read"], "action": "DENY", "includes": {"caps": ["CAP_BPF"]}}`), `"DENY"`},
		{denyRead(`"arg": []`), `unknown field "arg"`},
		{denyRead(`"errnoRet": 65536`), "out of range"},
		{denyRead(`"args": [{"op": "SCMP_CMP_IN"}]`), "SCMP_CMP_IN"},
		{denyRead(`"args": [{"index": 6, "op": "SCMP_CMP_EQ"}]`), "6 arguments"},
		{denyRead(`"includes": {"arches": ["vax"]}`), `"vax"`},
		{denyRead(`"includes": {"arches": ["x86_64", "aarch64"]}`), "must be written"},
		{file("ALLOW", `{"names": ["mout"], "action": "SCMP_ACT_ERRNO"}`), `"mout"`},
		{file("ERRNO", `{"names": ["mout"], "action": "SCMP_ACT_KILL"}`), `"mout"`},
		{file("ERRNO", `{"name": "read", "action": "SCMP_ACT_ALLOW"},
			{"name": "read", "action": "SCMP_ACT_ERRNO", "args": [{"op": "SCMP_CMP_EQ"}]}`), "override a stricter rule"},
		{with(`"defaultErrno": "ENOPE"`), `defaultErrno: unknown errno "ENOPE"`},
		{denyRead(`"errno": "eperm"`), `syscalls[0]: unknown errno "eperm"`},
		{denyRead(`"errno": "65536"`), "errno 65536 is out of range"},
		{strings.ReplaceAll(podmanStyle, "setns", "mount"), `for "mount" would override`},
		{strings.ReplaceAll(podmanStyle, "CAP_SYS_ADMIN", "CAP_BPF"), `for "setns" would override`},
		{many(1000), "at most 4096"},
		{many(5000), "more than 4096 rules"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			stdout, stderr, status := reexec(t, "main", "compile", tc.input)
			if status != 1 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, tc.want) {
				t.Errorf("exit %d, %d bytes of output, stderr %q", status, len(stdout), stderr)
			}
		})
	}
}

func TestByteOrderMarks(t *testing.T) {
	input := file("ALLOW", `{"names": ["mkdirat"], "action": "SCMP_ACT_ERRNO", "comment": "é"}`)
	for _, e := range []encoding.Encoding{
		unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		encoded, err := e.NewEncoder().String(input)
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(mustCompile(t, encoded), mustCompile(t, input)) {
			t.Errorf("%v gives another program", e)
		}
	}
}

func TestVerdicts(t *testing.T) {
	const allow = seccomptest.Allow
	eperm, enosys := seccomptest.Errno(unix.EPERM), seccomptest.Errno(unix.ENOSYS)
	type args = seccomptest.Args
	entry := func(action, more string) string {
		return `{"name": "write", "action": "SCMP_ACT_` + action + `"` + more + `}`
	}
	both := file("ALLOW", entry("ERRNO", `, "args": [{"value": 3, "op": "SCMP_CMP_GT"}, {"index": 2, "value": 6, "valueTwo": 2, "op": "SCMP_CMP_MASKED_EQ"}]`))
	either := file("ALLOW", entry("ERRNO", `, "args": [{"value": 3, "op": "SCMP_CMP_EQ"}, {"value": 5, "op": "SCMP_CMP_EQ"}]`))
	for _, tc := range []struct {
		name, input string
		nr          uint32
		args        args
		want        seccomptest.Verdict
	}{
		{"no rules", file("ALLOW", ""), 900, args{}, allow},
		{"errnoRet", file("ALLOW", entry("ERRNO", `, "errnoRet": 28`)), unix.SYS_WRITE, args{}, seccomptest.Errno(unix.ENOSPC)},
		{"errno by name", file("ALLOW", entry("ERRNO", `, "errnoRet": 1, "errno": "ENOSPC"`)), unix.SYS_WRITE, args{}, seccomptest.Errno(unix.ENOSPC)},
		{"errno by alias", file("ALLOW", entry("ERRNO", `, "errno": "EOPNOTSUPP"`)), unix.SYS_WRITE, args{}, seccomptest.Errno(unix.ENOTSUP)},
		{"errno by number", file("ALLOW", entry("ERRNO", `, "errno": "28"`)), unix.SYS_WRITE, args{}, seccomptest.Errno(unix.ENOSPC)},
		{"Podman default", podmanStyle, unix.SYS_READ, args{}, enosys},
		{"Podman setns", podmanStyle, unix.SYS_SETNS, args{}, allow},
		{"Podman sethostname", podmanStyle, unix.SYS_SETHOSTNAME, args{}, eperm},
		{"setns never allowed", strings.Replace(podmanStyle, `"write", "setns"`, `"write"`, 1), unix.SYS_SETNS, args{}, eperm},
		{"kill", file("ALLOW", entry("KILL_PROCESS", "")), unix.SYS_WRITE, args{}, seccomptest.Kill},
		{"both conditions", both, unix.SYS_WRITE, args{4, 0, 3}, eperm},
		{"one of two conditions", both, unix.SYS_WRITE, args{4, 0, 7}, allow},
		{"same argument twice", either, unix.SYS_WRITE, args{5}, eperm},
		{"needs a capability", file("ALLOW", entry("ERRNO", `, "includes": {"caps": ["CAP_BPF"]}`)), unix.SYS_WRITE, args{}, allow},
		{"lacks a capability", file("ALLOW", entry("ERRNO", `, "excludes": {"caps": ["CAP_BPF"]}`)), unix.SYS_WRITE, args{}, eperm},
		{"older than the rules", file("ERRNO", entry("ALLOW", "")), unix.SYS_READ, args{}, eperm},
		{"newer than the rules", file("ERRNO", entry("ALLOW", "")), unix.SYS_WRITE + 1, args{}, enosys},
		{"repeats the default", file("ERRNO", entry("ERRNO", "")), unix.SYS_WRITE, args{}, eperm},
		{"unknown call allowed", file("ERRNO", `{"names": ["from_the_future", "write"], "action": "SCMP_ACT_ALLOW"}`), unix.SYS_WRITE, args{}, allow},
		{"Docker mount", dockerDefault(t), unix.SYS_MOUNT, args{}, eperm},
		{"Docker clone", dockerDefault(t), unix.SYS_CLONE, args{unix.CLONE_VM}, allow},
		{"Docker user namespace", dockerDefault(t), unix.SYS_CLONE, args{unix.CLONE_NEWUSER}, eperm},
		{"Docker vsock", dockerDefault(t), unix.SYS_SOCKET, args{unix.AF_VSOCK}, eperm},
		{"Docker clone3", dockerDefault(t), unix.SYS_CLONE3, args{}, enosys},
	} {
		vm := seccomptest.New(t, mustCompile(t, tc.input))
		if got := vm.Run(policy.ABIs[runtime.GOARCH][0].Audit, tc.nr, tc.args); got != tc.want {
			t.Errorf("%s: verdict %#x, want %#x", tc.name, got, tc.want)
		}
	}
}

func TestOtherABIs(t *testing.T) {
	const entries = `"syscalls": [{"names": ["ioctl", "openat"], "action": "SCMP_ACT_ALLOW"}]`
	listed := seccomptest.New(t, mustCompile(t, `{"defaultAction": "SCMP_ACT_ERRNO", `+entries+`,
		"architectures": ["SCMP_ARCH_X86", "SCMP_ARCH_X32", "SCMP_ARCH_ARM", "SCMP_ARCH_S390X"]}`))
	unlisted := seccomptest.New(t, mustCompile(t, `{"defaultAction": "SCMP_ACT_ERRNO", `+entries+`}`))
	mapped := seccomptest.New(t, mustCompile(t, dockerDefault(t)))
	for _, abi := range policy.ABIs[runtime.GOARCH][1:] {
		found, err := numbers(abi, []rule{{call: "ioctl"}, {call: "mount"}})
		if err != nil {
			t.Fatal(err)
		}
		for nr, want := range map[uint32]seccomptest.Verdict{
			found["ioctl"]:          seccomptest.Allow,
			found["mount"]:          seccomptest.Errno(unix.EPERM),
			abi.Numbers.First + 500: seccomptest.Errno(unix.ENOSYS),
		} {
			for form, vm := range map[string]seccomptest.VM{"architectures": listed, "archMap": mapped} {
				if got := vm.Run(abi.Audit, nr, seccomptest.Args{}); got != want {
					t.Errorf("%s in %s, call %#x: verdict %#x, want %#x", abi.Name, form, nr, got, want)
				}
			}
			if got := unlisted.Run(abi.Audit, nr, seccomptest.Args{}); got != seccomptest.Kill {
				t.Errorf("%s unlisted, call %#x: verdict %#x, want a kill", abi.Name, nr, got)
			}
		}
	}
}

func TestProgramsRunUnderCompiledFilters(t *testing.T) {
	const script = "mkdir made && touch made/b made/a && ls made | sort -r"
	if stdout, stderr, status := reexec(t, "shell", script, dockerDefault(t)); status != 0 || stdout != "b\na\n" {
		t.Errorf("under Docker's default: exit %d, stdout %q, stderr %q", status, stdout, stderr)
	}
	noMkdir := file("ALLOW", `{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28}`)
	if _, stderr, status := reexec(t, "shell", script, noMkdir); status == 0 || !strings.Contains(stderr, "No space left") {
		t.Errorf("with mkdir refused: exit %d, stderr %q", status, stderr)
	}
}
