package plan

import (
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
	// The kernel takes a request and an option for 32 bits.
	const sysFileSetattr = 469
	code := []bpf.Instruction{
		loadNumber, jumpIfEqual(sysFileSetattr, 0, 1), returnErrno(unix.ENOSYS),
		// The broker has no capability over the command, and could not read the calls of one that is not dumpable.
		jumpIfEqual(unix.SYS_PRCTL, 0, 5), loadArg(0), jumpIfEqual(unix.PR_SET_DUMPABLE, 0, 3),
		loadArg(1), jumpIfEqual(0, 0, 1), returnErrno(0),
		loadNumber, jumpIfEqual(unix.SYS_IOCTL, 0, uint8(1+2*len(attributeRequests))), loadArg(1),
	}
	for _, request := range attributeRequests {
		code = append(code, jumpIfEqual(request, 0, 1), returnErrno(unix.EOPNOTSUPP))
	}
	return putBefore(builtIn, code)
}
