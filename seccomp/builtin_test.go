package seccomp

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
)

// callNumbers maps an ABI's name, then a call's name, to its number.
func callNumbers(t *testing.T) map[string]map[string]uint32 {
	t.Helper()
	text, err := os.ReadFile("testdata/numbers.json")
	if err != nil {
		t.Fatal(err)
	}
	var numbers map[string]map[string]uint32
	if err := json.Unmarshal(text, &numbers); err != nil {
		t.Fatal(err)
	}
	return numbers
}

func builtinVM(t *testing.T, name, goarch string) seccomptest.VM {
	t.Helper()
	program, err := builtin(name, goarch)
	if err != nil {
		t.Fatal(err)
	}
	return seccomptest.New(t, program)
}

func holds(c policy.Condition, abi policy.ABI, args seccomptest.Args) bool {
	arg := args[c.Arg]
	if wide := strings.HasSuffix(abi.Name, "64"); !wide || c.Match != policy.NoneOf {
		arg = uint64(uint32(arg))
	}
	equal := func(v policy.Constant) bool { return arg == uint64(v.Value) }
	switch c.Match {
	case policy.OneOf:
		return slices.ContainsFunc(c.Values, equal)
	case policy.NoneOf:
		return !slices.ContainsFunc(c.Values, equal)
	case policy.AnyBit:
		return slices.ContainsFunc(c.Values, func(v policy.Constant) bool { return arg&uint64(v.Value) != 0 })
	}
	return true
}

// verdict reads the policy directly. rules are those that name call nr.
func verdict(rules []policy.Rule, abi policy.ABI, nr uint32, args seccomptest.Args) seccomptest.Verdict {
	for _, rule := range rules {
		if holds(rule.When, abi, args) {
			return seccomptest.Errno(rule.Errno)
		}
	}
	if nr-abi.Numbers.First > policy.LastKnown && (nr < abi.Private.First || nr > abi.Private.Last) {
		return seccomptest.Errno(unix.ENOSYS)
	}
	return seccomptest.Allow
}

func TestProgramsFollowPolicy(t *testing.T) {
	numbers := callNumbers(t)
	for goarch, abis := range policy.ABIs {
		for _, filter := range policy.Filters() {
			for _, abi := range abis {
				t.Run(filter.Name+"/"+abi.Name, func(t *testing.T) {
					checkProgram(t, builtinVM(t, filter.Name, goarch), filter, abi, numbers[abi.Name])
				})
			}
		}
	}
}

func checkProgram(t *testing.T, vm seccomptest.VM, filter policy.Filter, abi policy.ABI, numbers map[string]uint32) {
	rules := map[uint32][]policy.Rule{}
	for _, rule := range filter.Rules {
		for _, call := range rule.Calls {
			if nr, ok := numbers[call]; ok {
				rules[nr] = append(rules[nr], rule)
			}
		}
	}
	for nr := range seccomptest.Numbers(abi) {
		conditional := slices.ContainsFunc(rules[nr], func(r policy.Rule) bool { return r.When.Match != policy.Always })
		if reads := vm.ReadsArgs(abi.Audit, nr); reads != conditional {
			t.Fatalf("call %#x reads its arguments: %t, want %t", nr, reads, conditional)
		}
		arguments := []seccomptest.Args{{}}
		if conditional {
			arguments = seccomptest.Arguments()
		}
		for _, args := range arguments {
			if got, want := vm.Run(abi.Audit, nr, args), verdict(rules[nr], abi, nr, args); got != want {
				t.Fatalf("call %#x%#x: verdict %#x, want %#x", nr, args, got, want)
			}
		}
	}
}

func TestEveryNameInPolicyHasANumber(t *testing.T) {
	numbers := callNumbers(t)
	for _, rule := range policy.Filters()[0].Rules {
		for _, call := range rule.Calls {
			if numbers["amd64"][call] == 0 && numbers["x86"][call] == 0 {
				t.Errorf("%s has no number; run go generate ./seccomp", call)
			}
		}
	}
}

// These numbers are the kernel's, so that a mistake shared by the policy and the
// programs shows.
func TestKnownVerdicts(t *testing.T) {
	const (
		allow = seccomptest.Allow
		x32   = 1 << 30
	)
	eperm, enosys, noFamily := seccomptest.Errno(unix.EPERM), seccomptest.Errno(unix.ENOSYS), seccomptest.Errno(unix.EAFNOSUPPORT)
	type args = seccomptest.Args
	for _, tc := range []struct {
		name, goarch    string
		arch, nr        uint32
		args            args
		strict, nesting seccomptest.Verdict
	}{
		{"x32 TIOCSTI", "amd64", unix.AUDIT_ARCH_X86_64, x32 | 514, args{0, 0x5412}, eperm, eperm},
		{"x32 execve", "amd64", unix.AUDIT_ARCH_X86_64, x32 | 520, args{}, allow, allow},
		{"x32 open_tree_attr", "amd64", unix.AUDIT_ARCH_X86_64, x32 | 467, args{}, enosys, enosys},
		{"x32 after its block", "amd64", unix.AUDIT_ARCH_X86_64, x32 | 548, args{}, enosys, enosys},
		{"x32 ioctl without its bit", "amd64", unix.AUDIT_ARCH_X86_64, 514, args{}, enosys, enosys},
		{"i386 socketcall socket", "amd64", unix.AUDIT_ARCH_I386, 102, args{1}, noFamily, noFamily},
		{"i386 socketcall sendmsg", "amd64", unix.AUDIT_ARCH_I386, 102, args{16}, allow, allow},
		{"arm64 TIOCLINUX", "arm64", unix.AUDIT_ARCH_AARCH64, 29, args{0, 1<<32 | 0x541c}, eperm, eperm},
		{"arm64 mount", "arm64", unix.AUDIT_ARCH_AARCH64, 40, args{}, eperm, allow},
		{"arm64 ptrace", "arm64", unix.AUDIT_ARCH_AARCH64, 117, args{}, allow, allow},
		{"arm64 removexattrat", "arm64", unix.AUDIT_ARCH_AARCH64, 466, args{}, allow, allow},
		{"arm64 open_tree_attr", "arm64", unix.AUDIT_ARCH_AARCH64, 467, args{}, enosys, enosys},
		{"arm vsock", "arm64", unix.AUDIT_ARCH_ARM, 281, args{40}, noFamily, noFamily},
		{"arm set_tls", "arm64", unix.AUDIT_ARCH_ARM, 0xf0005, args{}, allow, allow},
		{"arm call on amd64", "amd64", unix.AUDIT_ARCH_ARM, 3, args{}, seccomptest.Kill, seccomptest.Kill},
		{"riscv call on arm64", "arm64", unix.AUDIT_ARCH_RISCV64, 500, args{}, seccomptest.Kill, seccomptest.Kill},
	} {
		for name, want := range map[string]seccomptest.Verdict{"default": tc.strict, "nested": tc.nesting} {
			if got := builtinVM(t, name, tc.goarch).Run(tc.arch, tc.nr, tc.args); got != want {
				t.Errorf("%s under %s: verdict %#x, want %#x", tc.name, name, got, want)
			}
		}
	}
}

func TestBuiltinNames(t *testing.T) {
	for name, exists := range map[string]bool{"default": true, "nested": true, "none": false, "": false, "../programs/default": false} {
		if _, err := Builtin(name); (err == nil) != exists {
			t.Errorf("Builtin(%q): error %v", name, err)
		}
	}
}
