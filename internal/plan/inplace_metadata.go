package plan

import (
	"encoding/binary"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

// attributeRequests are the ioctls by which a file's owner changes it through a descriptor that is open for reading.
// Landlock does not see them, and only a read-only mount would refuse them.
var attributeRequests = []uint32{
	unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY, unix.FIDEDUPERANGE,
	0x401c5820, // FS_IOC_FSSETXATTR
	0x40087602, // FS_IOC_SETVERSION
	0x40086604, // EXT4_IOC_SETVERSION
	0x00006609, // EXT4_IOC_MIGRATE
	0x4008941a, // BTRFS_IOC_SUBVOL_SETFLAGS
	0xc0c89425, // BTRFS_IOC_SET_RECEIVED_SUBVOL
	0xc0c09425, // the same, with the struct of 32-bit programs
	0x40047211, // FAT_IOCTL_SET_ATTRIBUTES
	0x4004f50d, // F2FS_IOC_SET_PIN_FILE
	0x8008f512, // F2FS_IOC_RELEASE_COMPRESS_BLOCKS
	0x8008f513, // F2FS_IOC_RESERVE_COMPRESS_BLOCKS
}

// forBrokerInPlace puts what the broker needs under the landlock engine before the default filter.
func forBrokerInPlace(builtIn seccomp.Program) (seccomp.Program, error) {
	// Offsets in struct seccomp_data. The kernel takes a request and an option for 32 bits, which come first.
	const number, args, sysFileSetattr = 0, 16, 469
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	unless := func(value uint32, skip int) bpf.Instruction {
		return bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(skip)}
	}
	answer := func(errno unix.Errno) bpf.Instruction {
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	code := []bpf.Instruction{
		load(number), unless(sysFileSetattr, 1), answer(unix.ENOSYS),
		// The broker has no capability over the command, and could not read the calls of one that is not dumpable.
		unless(unix.SYS_PRCTL, 5), load(args), unless(unix.PR_SET_DUMPABLE, 3), load(args + 8), unless(0, 1), answer(0),
		load(number), unless(unix.SYS_IOCTL, 1+2*len(attributeRequests)), load(args + 8),
	}
	for _, request := range attributeRequests {
		code = append(code, unless(request, 1), answer(unix.EOPNOTSUPP))
	}
	raw, err := bpf.Assemble(code)
	if err != nil {
		return nil, err
	}
	program, err := binary.Append(nil, binary.NativeEndian, raw)
	return append(program, builtIn...), err
}
