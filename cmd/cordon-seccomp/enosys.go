//go:build cgo

package main

import (
	"encoding/binary"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/seccomp"
)

// Offsets in struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
)

// enosysPrelude returns code that answers ENOSYS to calls newer than lastKnown,
// and otherwise falls through to what follows it. libseccomp cannot compare call
// numbers. Each arch gets:
//
//	load arch; if it is another, skip this block
//	load number
//	for each range of new numbers: if inside, return ENOSYS
//
// The kernel's verdict cache can follow all these instructions.
func enosysPrelude(abis []policy.ABI, lastKnown map[string]uint32) (seccomp.Program, error) {
	var arches []uint32
	tests := map[uint32][]bpf.Instruction{}
	for _, abi := range abis {
		last, ok := lastKnown[abi.Name]
		if !ok {
			continue
		}
		if !slices.Contains(arches, abi.Audit) {
			arches = append(arches, abi.Audit)
		}
		for _, r := range above(abi, last) {
			tests[abi.Audit] = append(tests[abi.Audit],
				bpf.JumpIf{Cond: bpf.JumpLessThan, Val: r.First, SkipTrue: 2},
				bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: r.Last, SkipTrue: 1},
				bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
			)
		}
	}
	var code []bpf.Instruction
	for _, arch := range arches {
		code = append(code,
			bpf.LoadAbsolute{Off: offsetArch, Size: 4},
			bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: arch, SkipTrue: uint8(1 + len(tests[arch]))},
			bpf.LoadAbsolute{Off: offsetNumber, Size: 4},
		)
		code = append(code, tests[arch]...)
	}
	raw, err := bpf.Assemble(code)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

// above returns abi's numbers after last, less its private block.
func above(abi policy.ABI, last uint32) []policy.Range {
	if abi.Private == (policy.Range{}) {
		return []policy.Range{{First: last + 1, Last: abi.Numbers.Last}}
	}
	return []policy.Range{
		{First: last + 1, Last: abi.Private.First - 1},
		{First: abi.Private.Last + 1, Last: abi.Numbers.Last},
	}
}
