//go:build cgo

package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	runc "github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/seccomp"
)

var actions = map[specs.LinuxSeccompAction]libseccomp.ScmpAction{
	specs.ActAllow:       libseccomp.ActAllow,
	specs.ActLog:         libseccomp.ActLog,
	specs.ActTrace:       libseccomp.ActTrace,
	specs.ActErrno:       libseccomp.ActErrno,
	specs.ActTrap:        libseccomp.ActTrap,
	specs.ActKill:        libseccomp.ActKillThread,
	specs.ActKillThread:  libseccomp.ActKillThread,
	specs.ActKillProcess: libseccomp.ActKillProcess,
}

var operators = map[specs.LinuxSeccompOperator]libseccomp.ScmpCompareOp{
	specs.OpNotEqual:     libseccomp.CompareNotEqual,
	specs.OpLessThan:     libseccomp.CompareLess,
	specs.OpLessEqual:    libseccomp.CompareLessOrEqual,
	specs.OpEqualTo:      libseccomp.CompareEqual,
	specs.OpGreaterEqual: libseccomp.CompareGreaterEqual,
	specs.OpGreaterThan:  libseccomp.CompareGreater,
	specs.OpMaskedEqual:  libseccomp.CompareMaskedEqual,
}

// strictness ranks an action as the kernel does, whatever its errno.
func strictness(action libseccomp.ScmpAction) int {
	return slices.Index([]libseccomp.ScmpAction{
		libseccomp.ActAllow, libseccomp.ActLog, libseccomp.ActTrace, libseccomp.ActErrno,
		libseccomp.ActTrap, libseccomp.ActKillThread, libseccomp.ActKillProcess,
	}, action.SetReturnCode(0))
}

func compileJSON(r io.Reader) (seccomp.Program, error) {
	spec, err := decode(r)
	if err != nil {
		return nil, err
	}
	f, err := fromOCI(spec)
	if err != nil {
		return nil, err
	}
	return f.compile()
}

func fromOCI(spec *specs.LinuxSeccomp) (filter, error) {
	fallback, err := toAction(spec.DefaultAction, spec.DefaultErrnoRet)
	if err != nil {
		return filter{}, fmt.Errorf("defaultAction: %w", err)
	}
	f := filter{abis: toABIs(spec.Architectures), fallback: fallback}
	if f.rules, err = toRules(spec.Syscalls, fallback); err != nil {
		return filter{}, err
	}
	if err := checkOverrides(f.rules); err != nil {
		return filter{}, err
	}
	if strictness(fallback) >= strictness(libseccomp.ActErrno) {
		if f.lastKnown, err = lastNamed(f.abis, f.rules); err != nil {
			return filter{}, err
		}
	}
	// libseccomp rejects a rule that repeats the default.
	f.rules = slices.DeleteFunc(f.rules, func(r rule) bool { return r.action == fallback })
	return f, nil
}

// toABIs returns this machine's own ABI, as runc implies it, and those of its
// others that are listed. Its kernel can run no more.
// A call by one that is left out kills the process.
func toABIs(arches []specs.Arch) []policy.ABI {
	var abis []policy.ABI
	for i, abi := range policy.ABIs[runtime.GOARCH] {
		listed := slices.ContainsFunc(arches, func(arch specs.Arch) bool {
			name, err := runc.ConvertStringToArch(string(arch))
			return err == nil && name == abi.Name
		})
		if i == 0 || listed {
			abis = append(abis, abi)
		}
	}
	return abis
}

func toRules(entries []specs.LinuxSyscall, fallback libseccomp.ScmpAction) ([]rule, error) {
	// A call left without a rule gets the default, or ENOSYS if it is new.
	unruled := min(strictness(fallback), strictness(libseccomp.ActErrno))
	var rules []rule
	for _, entry := range entries {
		action, err := toAction(entry.Action, entry.ErrnoRet)
		if err != nil {
			return nil, err
		}
		sets, err := toConditions(entry.Args)
		if err != nil {
			return nil, err
		}
		for _, name := range entry.Names {
			if _, err := libseccomp.GetSyscallFromName(name); err != nil {
				if strictness(action) > unruled {
					return nil, fmt.Errorf("cannot enforce %s on %q: libseccomp knows no such system call",
						entry.Action, name)
				}
				continue
			}
			if len(rules)+len(sets) > maxRules {
				return nil, fmt.Errorf("the file makes more than %d rules", maxRules)
			}
			for _, conditions := range sets {
				rules = append(rules, rule{name, action, conditions})
			}
		}
	}
	return rules, nil
}

// maxRules bounds libseccomp's work. A distinct rule takes an instruction or
// more, so the kernel would accept no more than this.
const maxRules = unix.BPF_MAXINSNS

const maxErrno = 4095

func toAction(name specs.LinuxSeccompAction, errno *uint) (libseccomp.ScmpAction, error) {
	action, known := actions[name]
	takesErrno := action == libseccomp.ActErrno || action == libseccomp.ActTrace
	switch {
	case name == specs.ActNotify:
		return 0, errors.New("SCMP_ACT_NOTIFY is not supported: no agent would answer")
	case !known:
		return 0, fmt.Errorf("unknown action %q", name)
	case !takesErrno:
		return action, nil
	case errno == nil:
		return action.SetReturnCode(int16(unix.EPERM)), nil
	case *errno >= maxErrno:
		return 0, fmt.Errorf("errno %d is out of range", *errno)
	}
	return action.SetReturnCode(int16(*errno)), nil
}

// toConditions returns the sets of conditions under which an entry applies. As
// in runc, all its comparisons must hold, unless two test the same argument:
// then any one suffices.
func toConditions(args []specs.LinuxSeccompArg) ([][]libseccomp.ScmpCondition, error) {
	var all []libseccomp.ScmpCondition
	tested := map[uint]bool{}
	for _, arg := range args {
		op, known := operators[arg.Op]
		if !known {
			return nil, fmt.Errorf("unknown operator %q", arg.Op)
		}
		condition, err := libseccomp.MakeCondition(arg.Index, op, arg.Value, arg.ValueTwo)
		if err != nil {
			return nil, err
		}
		all = append(all, condition)
		tested[arg.Index] = true
	}
	if len(tested) < len(all) {
		return slices.Collect(slices.Chunk(all, 1)), nil
	}
	return [][]libseccomp.ScmpCondition{all}, nil
}

// checkOverrides refuses a restriction that libseccomp would silently drop: a
// rule without conditions can displace every other rule for its call.
func checkOverrides(rules []rule) error {
	strictest := map[string]int{}
	for _, r := range rules {
		strictest[r.call] = max(strictest[r.call], strictness(r.action))
	}
	for _, r := range rules {
		if len(r.conditions) == 0 && strictness(r.action) < strictest[r.call] {
			return fmt.Errorf("a rule without args for %q would override a stricter rule for it", r.call)
		}
	}
	return nil
}

// lastNamed finds each ABI's newest call that has a rule. The file's author
// cannot have meant to refuse later ones, and C libraries fall back to an older
// call only on ENOSYS. runc does the same.
func lastNamed(abis []policy.ABI, rules []rule) (map[string]uint32, error) {
	last := map[string]uint32{}
	for _, abi := range abis {
		found, err := numbers(abi, rules)
		if err != nil {
			return nil, err
		}
		for _, nr := range found {
			if abi.Private == (policy.Range{}) || nr < abi.Private.First {
				last[abi.Name] = max(last[abi.Name], nr)
			}
		}
	}
	return last, nil
}
