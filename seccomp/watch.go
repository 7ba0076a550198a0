package seccomp

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. Both machines are little-endian, so an
// argument's offset is that of its low half.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

// Trap selects a call. One of amd64's is selected in the x32 ABI too.
type Trap struct {
	Number uint32
	// Compat says that Number is of the machine's 32-bit ABI.
	Compat bool
	// If Bits is not zero, the low half of argument Arg must have one of them. With High, either half may.
	Arg, Bits uint32
	High      bool
	// If Is is not zero, the low half of argument Arg must be that, or between that and UpTo.
	Is, UpTo uint32
	// If Lacks is not zero, the low half of argument Arg must have none of those bits.
	Lacks uint32
}

// X32Bit marks the numbers of the x32 ABI.
const X32Bit = 1 << 30

type callNumber struct{ arch, number uint32 }

// seccompCalls returns the number of seccomp(2) in each ABI of a machine, its own first.
func seccompCalls(goarch string) []callNumber {
	if goarch == "arm64" {
		return []callNumber{{unix.AUDIT_ARCH_AARCH64, 277}, {unix.AUDIT_ARCH_ARM, 383}}
	}
	return []callNumber{{unix.AUDIT_ARCH_X86_64, 317}, {unix.AUDIT_ARCH_X86_64, X32Bit | 317}, {unix.AUDIT_ARCH_I386, 354}}
}

// Watching returns a program that notifies a listener of the trapped calls, and
// otherwise does as p, which may be empty. With refusals set it also notifies
// of what p refuses, except by ENOSYS, which callers take as a cue to fall back.
//
// It is as strict as p provided that the listener fails each call for which p's
// Simulator has an errno. With no listener the kernel fails them all. The one verdict
// that could replace a notification is that of a later filter with a listener
// of its own, so the program refuses to load such a filter, in every ABI.
func (p Program) Watching(traps []Trap, refusals bool) (Program, error) {
	return p.watching(traps, refusals, runtime.GOARCH)
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func unless(test bpf.JumpTest, value uint32, skip uint8) bpf.Instruction {
	return bpf.JumpIf{Cond: test, Val: value, SkipFalse: skip}
}

// span is a trap that selects the numbers up to last too. The kernel takes most of a microsecond to compile
// each instruction, and most trapped calls are neighbours.
type span struct {
	Trap
	last uint32
}

func (t Trap) testsArgument() bool { return t.Bits|t.Is|t.UpTo|t.Lacks != 0 }

// spans returns the traps of one ABI, sorted by number.
func spans(traps []Trap, compat bool) []span {
	list := make([]span, 0, len(traps))
	for _, t := range traps {
		if t.Compat == compat {
			list = append(list, span{t, t.Number})
		}
	}
	slices.SortFunc(list, func(a, b span) int { return int(a.Number) - int(b.Number) })
	joined := list[:0]
	for _, s := range list {
		if n := len(joined) - 1; n >= 0 && !s.testsArgument() && !joined[n].testsArgument() && s.Number <= joined[n].last+1 {
			joined[n].last = s.last
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// maxChain is how many spans are tried one after another. When the kernel loads a filter it runs it for every
// call's number, so a launch pays for a long chain.
const maxChain = 6

// search returns the code that finds the loaded number among spans.
// Where none applies, it skips its own rest and the next after instructions.
func search(list []span, after int) (code []bpf.Instruction) {
	// Those of one number stay together.
	half := len(list) / 2
	for half > 0 && list[half-1].last >= list[half].Number {
		half--
	}
	if len(list) > maxChain && half > 0 {
		high := search(list[half:], after)
		low := search(list[:half], len(high)+after)
		if len(low) <= math.MaxUint8 {
			split := bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: list[half].Number, SkipTrue: uint8(len(low))}
			return slices.Concat([]bpf.Instruction{split}, low, high)
		}
		split := []bpf.Instruction{unless(bpf.JumpGreaterOrEqual, list[half].Number, 1), bpf.Jump{Skip: uint32(len(low))}}
		return slices.Concat(split, low, high)
	}
	// A test can skip only 255 instructions, and one number may have any count of traps.
	for len(list) > maxChain {
		code, list = append(code, chain(list[:maxChain], 0)...), list[maxChain:]
	}
	return append(code, chain(list, after)...)
}

// chain is search for a few spans, which share one verdict. It is written from that backwards.
func chain(list []span, after int) []bpf.Instruction {
	code := []bpf.Instruction{bpf.Jump{Skip: uint32(after + 1)}, bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}}
	for _, s := range slices.Backward(list) {
		code = append(s.test(uint8(len(code)-1)), code...)
	}
	return code
}

// test returns the code that, for a call of the span's, skips the toVerdict instructions after it.
// Otherwise it leaves the call's number loaded.
func (s span) test(toVerdict uint8) []bpf.Instruction {
	notifyIf := func(test bpf.JumpTest, value uint32, between uint8) bpf.Instruction {
		return bpf.JumpIf{Cond: test, Val: value, SkipTrue: between + toVerdict}
	}
	switch {
	case s.last > s.Number:
		return []bpf.Instruction{unless(bpf.JumpGreaterOrEqual, s.Number, 1), notifyIf(bpf.JumpLessOrEqual, s.last, 0)}
	case !s.testsArgument():
		return []bpf.Instruction{notifyIf(bpf.JumpEqual, s.Number, 0)}
	}
	arg, rest := offsetArgs+8*s.Arg, []bpf.Instruction{load(offsetNumber)}
	if s.High {
		rest = append([]bpf.Instruction{load(arg + 4), notifyIf(bpf.JumpBitsSet, s.Bits, 1)}, rest...)
	}
	low, between := []bpf.Instruction{load(arg)}, uint8(len(rest))
	switch {
	case s.UpTo != 0:
		low = append(low, unless(bpf.JumpGreaterOrEqual, s.Is, 1), notifyIf(bpf.JumpLessOrEqual, s.UpTo, between))
	case s.Is != 0:
		low = append(low, notifyIf(bpf.JumpEqual, s.Is, between))
	case s.Bits != 0:
		low = append(low, notifyIf(bpf.JumpBitsSet, s.Bits, between))
	default:
		low = append(low, notifyIf(bpf.JumpBitsNotSet, s.Lacks, between))
	}
	return slices.Concat([]bpf.Instruction{unless(bpf.JumpEqual, s.Number, uint8(len(low))+between)}, low, rest)
}

func (p Program) watching(traps []Trap, refusals bool, goarch string) (Program, error) {
	var code []bpf.Instruction
	calls := seccompCalls(goarch)
	for _, call := range calls {
		code = append(code,
			load(offsetArch), unless(bpf.JumpEqual, call.arch, 5),
			load(offsetNumber), unless(bpf.JumpEqual, call.number, 3),
			load(offsetArgs+8), unless(bpf.JumpBitsSet, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 1),
			// The kernel's own answer for as long as our listener is open.
			bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.EBUSY)})
	}
	for compat, arch := range []uint32{calls[0].arch, calls[len(calls)-1].arch} {
		found := search(spans(traps, compat == 1), 0)
		code = append(code, load(offsetArch), bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1},
			bpf.Jump{Skip: uint32(2 + len(found))}, load(offsetNumber), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^uint32(X32Bit)})
		code = append(code, found...)
	}
	prelude, err := bpf.Assemble(code)
	if err != nil {
		return nil, err
	}
	rest := p.instructions()
	for i, in := range rest {
		errno := unix.Errno(in.K & unix.SECCOMP_RET_DATA) // with 0, the call succeeds and does nothing
		if refusals && returns(in, unix.SECCOMP_RET_ERRNO) && errno != unix.ENOSYS && errno != 0 {
			rest[i].K = unix.SECCOMP_RET_USER_NOTIF
		}
	}
	return encode(append(prelude, rest...)), nil
}

// encode and instructions go field by field, since every launch would pay for encoding/binary's reflection.
func encode(code []bpf.RawInstruction) Program {
	p := make(Program, 0, len(code)*unix.SizeofSockFilter)
	for _, in := range code {
		p = append(binary.NativeEndian.AppendUint16(p, in.Op), in.Jt, in.Jf)
		p = binary.NativeEndian.AppendUint32(p, in.K)
	}
	return p
}

// Traces reports whether p hands some call to a tracer. A notification outranks
// that verdict, so beside a listener such a filter would let more through.
func (p Program) Traces() bool {
	return slices.ContainsFunc(p.instructions(), func(in bpf.RawInstruction) bool { return returns(in, unix.SECCOMP_RET_TRACE) })
}

func returns(in bpf.RawInstruction, action uint32) bool {
	return in.Op == unix.BPF_RET|unix.BPF_K && in.K&unix.SECCOMP_RET_ACTION_FULL == action
}

// instructions decodes p. An empty program allows everything.
func (p Program) instructions() []bpf.RawInstruction {
	if len(p) == 0 {
		return []bpf.RawInstruction{{Op: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}
	}
	raw := make([]bpf.RawInstruction, len(p)/unix.SizeofSockFilter)
	for i := range raw {
		in := p[i*unix.SizeofSockFilter:]
		raw[i] = bpf.RawInstruction{Op: binary.NativeEndian.Uint16(in), Jt: in[2], Jf: in[3], K: binary.NativeEndian.Uint32(in[4:])}
	}
	return raw
}

// Simulator runs a program in user space. A notification does not say which
// instruction sent it, so a listener asks the original program.
type Simulator struct{ vm *bpf.VM }

// Simulator returns p's Simulator.
func (p Program) Simulator() (Simulator, error) {
	code, _ := bpf.Disassemble(p.instructions()) // NewVM finds what is left undecoded
	vm, err := bpf.NewVM(code)
	if err != nil {
		return Simulator{}, fmt.Errorf("read the seccomp filter: %w", err)
	}
	return Simulator{vm}, nil
}

// Refusal returns the errno with which the program fails a call, or zero if it plainly allows it.
func (s Simulator) Refusal(arch, number uint32, args [6]uint64) unix.Errno {
	// The machine is made for packets, and loads in network byte order.
	var data [offsetArgs + 8*len(args)]byte
	binary.BigEndian.PutUint32(data[offsetNumber:], number)
	binary.BigEndian.PutUint32(data[offsetArch:], arch)
	for i, arg := range args {
		binary.BigEndian.PutUint64(data[offsetArgs+8*i:], arg<<32|arg>>32)
	}
	switch verdict, err := s.vm.Run(data[:]); {
	case err == nil && verdict == unix.SECCOMP_RET_ALLOW:
		return 0
	case err == nil && verdict&^unix.SECCOMP_RET_DATA == unix.SECCOMP_RET_ERRNO && verdict != unix.SECCOMP_RET_ERRNO:
		return unix.Errno(verdict & unix.SECCOMP_RET_DATA)
	}
	return unix.EPERM
}
