package plan

import (
	"encoding/binary"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// This file has the instructions from which the landlock engine's own seccomp rules are made.

// These load fields of struct seccomp_data. An argument's low half comes first.
var loadNumber, loadArch = bpf.LoadAbsolute{Off: 0, Size: 4}, bpf.LoadAbsolute{Off: 4, Size: 4}

func loadArg(n uint32) bpf.Instruction      { return bpf.LoadAbsolute{Off: 16 + 8*n, Size: 4} }
func loadHighHalf(n uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: 20 + 8*n, Size: 4} }

// jumpIfEqual takes how many instructions to skip in either case.
func jumpIfEqual(value uint32, then, otherwise uint8) bpf.Instruction {
	return bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: then, SkipFalse: otherwise}
}

func returnErrno(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// putBefore returns a program that runs code, and then rest unless code has returned.
func putBefore(rest seccomp.Program, code []bpf.Instruction) (seccomp.Program, error) {
	raw, err := bpf.Assemble(code)
	if err != nil {
		return nil, err
	}
	program, err := binary.Append(nil, binary.NativeEndian, raw)
	return append(program, rest...), err
}
