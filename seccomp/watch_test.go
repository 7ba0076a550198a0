package seccomp

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
)

const notified = seccomptest.Verdict(unix.SECCOMP_RET_USER_NOTIF)

func TestWatchingWithItsSimulatorIsAsStrict(t *testing.T) {
	const always, sometimes = 34, 56 // the second is clone on amd64, which the filter also tests
	traps := []Trap{{Number: always}, {Number: sometimes, Arg: 1, Bits: 0x42}}
	arguments := seccomptest.Arguments()
	for goarch, abis := range policy.ABIs {
		for _, name := range []string{"default", "nested"} {
			program, _ := builtin(name, goarch)
			watching, err := program.watching(traps, true, goarch)
			if err != nil {
				t.Fatal(err)
			}
			simulator, err := program.Simulator()
			if err != nil {
				t.Fatal(err)
			}
			plain, watched := seccomptest.New(t, program), seccomptest.New(t, watching)
			for i, abi := range abis {
				for nr := range seccomptest.Numbers(abi) {
					tried := arguments[:1]
					if watched.ReadsArgs(abi.Audit, nr) {
						tried = arguments
					}
					for _, args := range tried {
						want, got := plain.Run(abi.Audit, nr, args), watched.Run(abi.Audit, nr, args)
						own := nr &^ X32Bit
						trapped := abi.Audit == abis[0].Audit && (own == always || own == sometimes && args[1]&0x42 != 0)
						refused := want != seccomptest.Allow && want != seccomptest.Errno(unix.ENOSYS) && want != seccomptest.Kill
						if (got == notified) != (trapped || refused) {
							t.Fatalf("%s %s: call %d%#x gets %#x", name, abi.Name, nr, args, got)
						}
						if errno := simulator.Refusal(abi.Audit, nr, args); got == notified && errno == 0 {
							got = seccomptest.Allow
						} else if got == notified {
							got = seccomptest.Errno(errno)
						}
						if (callNumber{abi.Audit, nr}) == seccompCalls(goarch)[i] && args[1]&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
							want = seccomptest.Errno(unix.EBUSY)
						}
						if got != want {
							t.Fatalf("%s %s: call %d%#x ends as %#x, want %#x", name, abi.Name, nr, args, got, want)
						}
					}
				}
			}
		}
	}
}

func TestWatchingOnlyTrapsLeavesRefusalsToTheKernel(t *testing.T) {
	program, _ := builtin("default", "amd64")
	watching, err := program.watching([]Trap{{Number: 82}}, false, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	vm := seccomptest.New(t, watching)
	for nr, want := range map[uint32]seccomptest.Verdict{82: notified, 165: seccomptest.Errno(unix.EPERM), 0: seccomptest.Allow} {
		if got := vm.Run(unix.AUDIT_ARCH_X86_64, nr, seccomptest.Args{}); got != want || vm.ReadsArgs(unix.AUDIT_ARCH_X86_64, nr) {
			t.Errorf("call %d gets %#x, want %#x whatever its arguments", nr, got, want)
		}
	}
}

func TestWatchingSelectsExactlyItsTraps(t *testing.T) {
	const numbers = 60
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		// With few numbers, each has more traps than one jump can pass.
		traps, among := make([]Trap, random.IntN(4*numbers)), []uint32{2, numbers}[random.IntN(2)]
		for i := range traps {
			traps[i] = []Trap{{}, {}, {}, {Is: 3}, {Is: 2, UpTo: 4}, {Bits: 1}, {Bits: 4, High: true}, {Lacks: 5}}[random.IntN(8)]
			if among < numbers && !traps[i].testsArgument() {
				traps[i].Is = 7 + uint32(i)
			}
			traps[i].Number, traps[i].Compat = random.Uint32N(among), random.IntN(4) == 0
		}
		watching, err := Program(nil).watching(traps, false, "amd64")
		if err != nil {
			t.Fatal(err)
		}
		vm := seccomptest.New(t, watching)
		for nr := range uint32(numbers + 1) {
			arg, high := random.Uint32N(9), random.Uint32N(6)
			want := slices.ContainsFunc(traps, func(trap Trap) bool {
				matches := trap.Is != 0 && arg >= trap.Is && arg <= max(trap.Is, trap.UpTo) || arg&trap.Bits != 0 ||
					trap.High && high&trap.Bits != 0 || trap.Lacks != 0 && arg&trap.Lacks == 0
				return !trap.Compat && trap.Number == nr && (matches || trap == Trap{Number: nr})
			})
			if got := vm.Run(unix.AUDIT_ARCH_X86_64, nr, seccomptest.Args{uint64(high)<<32 | uint64(arg)}); (got == notified) != want {
				t.Fatalf("call %d(%d) gets %#x under %v", nr, arg, got, traps)
			}
		}
	}
}

func TestSimulatorAllowsOnlyWhatIsPlainlyAllowed(t *testing.T) {
	for verdict, want := range map[uint32]unix.Errno{
		unix.SECCOMP_RET_ALLOW: 0, unix.SECCOMP_RET_ERRNO | 28: 28, unix.SECCOMP_RET_ERRNO: unix.EPERM,
		unix.SECCOMP_RET_KILL_THREAD: unix.EPERM, unix.SECCOMP_RET_KILL_PROCESS: unix.EPERM, unix.SECCOMP_RET_TRACE | 1: unix.EPERM,
	} {
		program, _ := binary.Append(nil, binary.NativeEndian, bpf.RawInstruction{Op: unix.BPF_RET, K: verdict})
		simulator, err := Program(program).Simulator()
		if got := simulator.Refusal(0, 0, [6]uint64{}); err != nil || got != want {
			t.Errorf("verdict %#x: %v, %v; want %v", verdict, got, err, want)
		}
		if got := Program(program).Traces(); got != (verdict == unix.SECCOMP_RET_TRACE|1) {
			t.Errorf("verdict %#x: Traces is %v", verdict, got)
		}
	}
}
