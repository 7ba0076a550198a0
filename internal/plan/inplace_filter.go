package plan

import (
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

// absentOptions are the socket options by which a connection could go elsewhere than where the broker has sent it.
var absentOptions = []struct{ level, name uint32 }{
	// Source routes.
	{unix.IPPROTO_IP, unix.IP_OPTIONS},
	{unix.IPPROTO_IPV6, unix.IPV6_RTHDR},
	{unix.IPPROTO_IPV6, unix.IPV6_2292PKTOPTIONS},
	// It would let a server choose its real port.
	{unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE},
	// It puts the handshake off until the port may be another program's.
	{unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT},
	// It can turn the socket into one of another protocol, such as SMC.
	{unix.IPPROTO_TCP, unix.TCP_ULP},
}

// socketRules says what the filter does to keep the command off the host's network.
type socketRules uint8

const (
	anySockets socketRules = iota
	onlyUnixSockets
	// onlyByBroker leaves families and protocols to the broker, which makes every socket.
	onlyByBroker
)

func (p *Plan) socketRules() socketRules {
	switch {
	case p.Network.Shared:
		return anySockets
	case p.BrokersSockets():
		return onlyByBroker
	}
	return onlyUnixSockets
}

// withoutNamespaces puts the landlock engine's rules before a built-in filter, which may be empty.
// They do what a filter can of the work of the missing namespaces.
func withoutNamespaces(builtIn seccomp.Program, sockets socketRules) (seccomp.Program, error) {
	own := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		own = unix.AUDIT_ARCH_AARCH64
	}
	// The 32-bit ABIs have other numbers, and one keeps a socket's family in memory.
	code := []bpf.Instruction{
		loadArch, jumpIfEqual(own, 1, 0),
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		loadNumber,
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: seccomp.X32Bit, SkipFalse: 1},
		returnErrno(unix.ENOSYS),
	}
	for _, call := range absentCalls {
		code = append(code, jumpIfEqual(call, 0, 1), returnErrno(unix.ENOSYS))
	}
	// Landlock lets a process set another's limits, and one on CPU time kills.
	code = append(code, jumpIfEqual(unix.SYS_PRLIMIT64, 0, 8),
		loadArg(0), jumpIfEqual(0, 5, 0),
		loadArg(2), jumpIfEqual(0, 0, 2), loadHighHalf(2), jumpIfEqual(0, 1, 0),
		returnErrno(unix.EPERM), loadNumber)
	switch sockets {
	case onlyUnixSockets:
		// Landlock knows TCP ports only. With no socket there is no UDP either, and no loopback, which is the host's.
		code = append(code, jumpIfEqual(unix.SYS_SOCKET, 1, 0), jumpIfEqual(unix.SYS_SOCKETPAIR, 0, 3), loadArg(0),
			jumpIfEqual(unix.AF_UNIX, 1, 0), returnErrno(unix.EACCES))
	case onlyByBroker:
		// With this flag a send connects, to an address that the broker has not seen.
		for _, send := range []struct{ call, flags uint32 }{{unix.SYS_SENDTO, 3}, {unix.SYS_SENDMSG, 2}, {unix.SYS_SENDMMSG, 3}} {
			code = append(code, jumpIfEqual(send.call, 0, 4), loadArg(send.flags),
				bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.MSG_FASTOPEN, SkipFalse: 1}, returnErrno(unix.EOPNOTSUPP), loadNumber)
		}
		code = append(code, jumpIfEqual(unix.SYS_SETSOCKOPT, 0, uint8(5*len(absentOptions))))
		for _, option := range absentOptions {
			code = append(code, loadArg(1), jumpIfEqual(option.level, 0, 3),
				loadArg(2), jumpIfEqual(option.name, 0, 1), returnErrno(unix.ENOPROTOOPT))
		}
	}
	if len(builtIn) == 0 {
		code = append(code, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
	}
	return putBefore(builtIn, code)
}
