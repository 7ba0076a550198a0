package broker

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

var (
	goarchs = [...]string{amd64: "amd64", i386: "386", arm64: "arm64", arm: "arm"}
	audits  = [...]uint32{
		amd64: unix.AUDIT_ARCH_X86_64, i386: unix.AUDIT_ARCH_I386, arm64: unix.AUDIT_ARCH_AARCH64, arm: unix.AUDIT_ARCH_ARM,
	}
)

// kernelNumbers returns each ABI's calls by name, from the tables that x/sys generates from the kernel's headers.
func kernelNumbers(t *testing.T) (numbers [len(goarchs)]map[string]uint32) {
	t.Helper()
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		t.Fatal(err)
	}
	constant := regexp.MustCompile(`SYS_(\w+) += (\d+)`)
	for abi, goarch := range goarchs {
		source, err := os.ReadFile(strings.TrimSpace(string(dir)) + "/zsysnum_linux_" + goarch + ".go")
		numbers[abi] = map[string]uint32{}
		for _, match := range constant.FindAllStringSubmatch(string(source), -1) {
			number, _ := strconv.Atoi(match[2])
			numbers[abi][strings.ToLower(match[1])] = uint32(number)
		}
		if len(numbers[abi]) < 300 {
			t.Fatalf("%s has %d calls: %v", goarch, len(numbers[abi]), err)
		}
	}
	return numbers
}

func TestEachFormHasTheKernelsNumbers(t *testing.T) {
	for abi, numbers := range kernelNumbers(t) {
		if abiOf(audits[abi]) != abi {
			t.Errorf("%s is taken for %s", goarchs[abi], goarchs[abiOf(audits[abi])])
		}
		for i := range forms {
			f := &forms[i]
			number, exists := numbers[f.name]
			switch found := findForm(abi, number); {
			case f.numbers[abi] != none && (!exists || found != f):
				t.Errorf("%s on %s is %d, and the kernel's is %d", f.name, goarchs[abi], f.numbers[abi], number)
			case exists && (found == nil || found.name != f.name):
				t.Errorf("%s on %s has no form", f.name, goarchs[abi])
			}
		}
	}
}

// soundsLikeAChange matches the name of each call that changes a file, and of some others.
var soundsLikeAChange = regexp.MustCompile(
	`open|creat|mk|link|rename|rm|remove|trunc|alloc|chmod|chown|utime|setx?attr|bind|socketcall|mount|acct|swapo|quota|uring|ioctl`)

// needNoForm are the others.
var needNoForm = strings.Fields(`
	ftruncate ftruncate64 fallocate
	readlink readlinkat mq_open mq_unlink mq_getsetattr inotify_rm_watch pidfd_open memfd_create epoll_create epoll_create1
	timer_create timerfd_create create_module alarm arm_fadvise64_64 arm_sync_file_range pkey_alloc
	sched_setattr mbind listmount statmount
	ioctl`) // the first line's need a descriptor that is open for writing; the filter refuses the ioctls that make names

func TestNoCallThatChangesAFileIsMissing(t *testing.T) {
	isRefused := func(name string) bool {
		return slices.ContainsFunc(policy.Filters()[0].Rules, func(rule policy.Rule) bool {
			return rule.When.Match == policy.Always && slices.Contains(rule.Calls, name)
		})
	}
	for abi, numbers := range kernelNumbers(t) {
		for name, number := range numbers {
			hasForm := findForm(abi, number) != nil
			needsForm := soundsLikeAChange.MatchString(name) && !slices.Contains(needNoForm, name)
			if hasForm != (needsForm && number <= policy.LastKnown && !isRefused(name)) {
				t.Errorf("%s on %s has a form: %t", name, goarchs[abi], hasForm)
			}
		}
	}
}

func TestTheRandomSequencesHaveEachForm(t *testing.T) {
	files, _ := filepath.Glob("../../../e2e/filecalls/*.go") // the pattern is well formed
	var source []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, text...)
	}
	for _, f := range forms {
		if !regexp.MustCompile(`unix\.SYS_` + strings.ToUpper(f.name) + `\b`).Match(source) {
			t.Errorf("e2e/filecalls does not call %s", f.name)
		}
	}
}

// isTrapped says by a call's name whether the broker must see it.
func isTrapped(name string, args seccomptest.Args) bool {
	const changes = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC
	switch name {
	case "open":
		return args[1]&changes != 0
	case "openat":
		return args[2]&changes != 0
	case "utimensat", "utimensat_time64", "futimesat":
		return args[1] != 0
	case "socketcall":
		return uint32(args[0]) == 2
	}
	return slices.ContainsFunc(forms, func(f form) bool { return f.name == name })
}

func TestTheFilterTrapsExactlyTheForms(t *testing.T) {
	const notified = seccomptest.Verdict(unix.SECCOMP_RET_USER_NOTIF)
	base, err := seccomp.Builtin("default")
	if err != nil {
		t.Fatal(err)
	}
	p := new(plan.Plan)
	p.Writes.Mode = profiles.WritesBroker
	program, err := New(p, 0).NewServer(Command{}).Filter(base)
	if err != nil {
		t.Fatal(err)
	}
	arguments := []seccomptest.Args{{}, {2 | 1<<32}}
	for bit := range 64 {
		arguments = append(arguments, seccomptest.Args{1 << bit}, seccomptest.Args{0, 1 << bit}, seccomptest.Args{0, 0, 1 << bit})
	}
	plain, brokered, numbers := seccomptest.New(t, base), seccomptest.New(t, program), kernelNumbers(t)
	for _, abi := range policy.ABIs[goarchs[ownABI()]] {
		names := map[uint32]string{}
		for name, number := range numbers[abiOf(abi.Audit)] {
			names[abi.Numbers.First+number] = name
		}
		for number := range seccomptest.Numbers(abi) {
			name, tried := names[number], arguments[:1]
			if name != "seccomp" && brokered.ReadsArgs(abi.Audit, number) { // package seccomp tests that one
				tried = arguments
			}
			for _, args := range tried {
				want := plain.Run(abi.Audit, number, args)
				if isTrapped(name, args) {
					want = notified
				}
				if got := brokered.Run(abi.Audit, number, args); got != want {
					t.Fatalf("%s: call %d %s%#x gets %#x, want %#x", abi.Name, number, name, args, got, want)
				}
			}
		}
	}
}
