package plan

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// absentCalls are the calls that answer ENOSYS, whatever the profile's filter.
var absentCalls = []uint32{
	// A ring's operations, making sockets among them, pass no filter.
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	// These objects would be the host's: those of the user's other programs, or left behind.
	unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
	unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
}

// withoutNamespaces puts the landlock engine's rules before a built-in filter, which may be empty.
// They do what a filter can of the work of the missing namespaces.
func withoutNamespaces(builtIn seccomp.Program, offline bool) (seccomp.Program, error) {
	// Offsets in struct seccomp_data. An argument's low half comes first.
	const number, arch, args, x32Bit = 0, 4, 16, 1 << 30
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	is := func(value uint32, then, otherwise uint8) bpf.Instruction {
		return bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: then, SkipFalse: otherwise}
	}
	fail := func(errno unix.Errno) bpf.Instruction {
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	own := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		own = unix.AUDIT_ARCH_AARCH64
	}
	// The 32-bit ABIs have other numbers, and one keeps a socket's family in memory.
	code := []bpf.Instruction{
		load(arch), is(own, 1, 0),
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		load(number),
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: x32Bit, SkipFalse: 1},
		fail(unix.ENOSYS),
	}
	for _, call := range absentCalls {
		code = append(code, is(call, 0, 1), fail(unix.ENOSYS))
	}
	// Landlock lets a process set another's limits, and one on CPU time kills.
	code = append(code, is(unix.SYS_PRLIMIT64, 0, 8),
		load(args), is(0, 5, 0), load(args+2*8), is(0, 0, 2), load(args+2*8+4), is(0, 1, 0), fail(unix.EPERM), load(number))
	if offline {
		// Landlock knows TCP ports only. With no socket there is no UDP either, and no loopback, which is the host's.
		code = append(code, is(unix.SYS_SOCKET, 1, 0), is(unix.SYS_SOCKETPAIR, 0, 3), load(args),
			is(unix.AF_UNIX, 1, 0), fail(unix.EACCES))
	}
	if len(builtIn) == 0 {
		code = append(code, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
	}
	raw, err := bpf.Assemble(code)
	if err != nil {
		return nil, err
	}
	program, err := binary.Append(nil, binary.NativeEndian, raw)
	return append(program, builtIn...), err
}
