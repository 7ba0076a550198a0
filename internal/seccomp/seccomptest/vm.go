// Package seccomptest runs seccomp programs in user space, so that tests can ask
// about ABIs that their kernel lacks. It runs only in tests and trusts its input.
package seccomptest

import (
	"encoding/binary"
	"iter"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
)

// Verdict is what a filter returns.
type Verdict uint32

// The verdicts that carry no data.
const (
	Allow Verdict = unix.SECCOMP_RET_ALLOW
	Kill  Verdict = unix.SECCOMP_RET_KILL_PROCESS
)

// Errno is the verdict that fails a call with errno.
func Errno(errno unix.Errno) Verdict { return unix.SECCOMP_RET_ERRNO | Verdict(errno) }

// Args are a call's arguments.
type Args [6]uint64

// VM runs one program.
type VM struct {
	tb testing.TB
	vm *bpf.VM
}

// New fails the test if program is malformed, or has an instruction that the
// kernel's verdict cache cannot follow.
func New(tb testing.TB, program []byte) VM {
	tb.Helper()
	raw := make([]bpf.RawInstruction, len(program)/unix.SizeofSockFilter)
	if _, err := binary.Decode(program, binary.NativeEndian, raw); err != nil {
		tb.Fatal(err)
	}
	code, _ := bpf.Disassemble(raw)
	for i, instruction := range code {
		switch instruction.(type) {
		case bpf.LoadAbsolute, bpf.Jump, bpf.JumpIf, bpf.RetConstant:
		default:
			if raw[i].Op != unix.BPF_ALU|unix.BPF_AND|unix.BPF_K {
				tb.Fatalf("instruction %d, %v, defeats the verdict cache", i, instruction)
			}
		}
	}
	vm, err := bpf.NewVM(code)
	if err != nil {
		tb.Fatal(err)
	}
	return VM{tb, vm}
}

// Run returns the verdict on a call from a little-endian arch.
func (v VM) Run(arch, nr uint32, args Args) Verdict {
	words := []uint32{nr, arch, 0, 0}
	for _, arg := range args {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	return v.run(words)
}

// ReadsArgs reports whether the verdict on a call needs more than its number, so
// that the kernel cannot cache it. The program must not use SCMP_ACT_KILL_THREAD.
func (v VM) ReadsArgs(arch, nr uint32) bool {
	// The VM returns zero on a load past the end of its input.
	return v.run([]uint32{nr, arch}) == 0
}

func (v VM) run(words []uint32) Verdict {
	// The VM is made for packets, and loads in network byte order.
	data := make([]byte, 0, 4*len(words))
	for _, word := range words {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	verdict, err := v.vm.Run(data)
	if err != nil {
		v.tb.Fatal(err)
	}
	return Verdict(verdict)
}

// Numbers yields every number of abi that is in use, and those around its edges.
func Numbers(abi policy.ABI) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		const reach = 600
		for _, start := range []uint32{abi.Numbers.First, abi.Private.First - reach/2, abi.Numbers.Last - reach} {
			for i := range uint32(reach + 1) {
				if nr := start + i; nr >= abi.Numbers.First && nr <= abi.Numbers.Last && !yield(nr) {
					return
				}
			}
		}
	}
}

// Arguments returns, in each of the first two places: small numbers, single bits,
// and the policy's constants and their neighbours, with and without other bits.
func Arguments() []Args {
	var values []uint64
	for i := range uint64(64) {
		values = append(values, i, 1<<i)
	}
	for _, rule := range policy.Filters()[0].Rules {
		for _, constant := range rule.When.Values {
			v := uint64(constant.Value)
			values = append(values, v-1, v, v+1, v|unix.CLONE_VM|uint64(unix.SIGCHLD), v<<32)
		}
	}
	var all []Args
	for _, v := range values {
		for _, high := range []uint64{0, 1 << 32, 0xffffffff << 32} {
			all = append(all, Args{v | high}, Args{1, v | high})
		}
	}
	return all
}
