package plan

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/seccomp"
)

func TestFilterWithoutNamespaces(t *testing.T) {
	standard, err := seccomp.Builtin("default")
	if err != nil {
		t.Fatal(err)
	}
	abis := policy.ABIs[runtime.GOARCH]
	own, foreign := abis[0].Audit, abis[len(abis)-1].Audit
	for _, c := range []struct {
		name            string
		arch, call      uint32
		args            [6]uint64
		offline, online unix.Errno
	}{
		{"unix socket", own, unix.SYS_SOCKET, [6]uint64{unix.AF_UNIX}, 0, 0},
		{"UDP", own, unix.SYS_SOCKET, [6]uint64{unix.AF_INET, unix.SOCK_DGRAM}, unix.EACCES, 0},
		{"IPv6", own, unix.SYS_SOCKET, [6]uint64{unix.AF_INET6, unix.SOCK_STREAM}, unix.EACCES, 0},
		{"netlink pair", own, unix.SYS_SOCKETPAIR, [6]uint64{unix.AF_NETLINK}, unix.EACCES, 0},
		{"ring", own, unix.SYS_IO_URING_SETUP, [6]uint64{}, unix.ENOSYS, unix.ENOSYS},
		{"shared memory", own, unix.SYS_SHMAT, [6]uint64{}, unix.ENOSYS, unix.ENOSYS},
		{"own limit", own, unix.SYS_PRLIMIT64, [6]uint64{0, 0, 8}, 0, 0},
		{"reading another's limit", own, unix.SYS_PRLIMIT64, [6]uint64{unix.SYS_SOCKET, 0, 0, 8}, 0, 0},
		{"setting it", own, unix.SYS_PRLIMIT64, [6]uint64{7, 0, 8}, unix.EPERM, unix.EPERM},
		{"setting it from a high address", own, unix.SYS_PRLIMIT64, [6]uint64{7, 0, 1 << 32}, unix.EPERM, unix.EPERM},
		{"x32", own, 1<<30 | unix.SYS_SOCKET, [6]uint64{unix.AF_INET}, unix.ENOSYS, unix.ENOSYS},
		{"32 bits", foreign, 359, [6]uint64{unix.AF_INET}, unix.EPERM, unix.EPERM},
	} {
		for _, builtIn := range []seccomp.Program{nil, standard} {
			for rules, want := range map[socketRules]unix.Errno{onlyUnixSockets: c.offline, anySockets: c.online, onlyByBroker: c.online} {
				if got := simulateFilter(t, builtIn, rules).Refusal(c.arch, c.call, c.args); got != want {
					t.Errorf("%s, rules %d, %d bytes built in: got errno %d, want %d", c.name, rules, len(builtIn),
						got, want)
				}
			}
		}
	}
	if simulateFilter(t, standard, onlyByBroker).Refusal(own, unix.SYS_BPF, [6]uint64{}) != unix.EPERM {
		t.Error("the built-in filter does not follow")
	}
}

func TestFilterLeavesNoWayAroundTheBrokersConnect(t *testing.T) {
	own := policy.ABIs[runtime.GOARCH][0].Audit
	brokered, shared := simulateFilter(t, nil, onlyByBroker), simulateFilter(t, nil, anySockets)
	check := func(want unix.Errno, call uint32, args ...uint64) {
		t.Helper()
		all := [6]uint64(append(args, 0, 0, 0))
		if got, control := brokered.Refusal(own, call, all), shared.Refusal(own, call, all); got != want || control != 0 {
			t.Errorf("call %d %v: got errno %d, and %d on the host's network; want %d and 0", call, args, got, control, want)
		}
	}
	const fast = unix.MSG_FASTOPEN | unix.MSG_NOSIGNAL
	check(unix.EOPNOTSUPP, unix.SYS_SENDTO, 3, 0, 0, fast)
	check(unix.EOPNOTSUPP, unix.SYS_SENDMSG, 3, 0, fast)
	check(unix.EOPNOTSUPP, unix.SYS_SENDMMSG, 3, 0, 0, fast)
	check(0, unix.SYS_SENDTO, 3, fast, fast, unix.MSG_NOSIGNAL)
	for _, option := range absentOptions {
		check(unix.ENOPROTOOPT, unix.SYS_SETSOCKOPT, 3, 1<<32|uint64(option.level), 1<<32|uint64(option.name))
		check(0, unix.SYS_SETSOCKOPT, 3, unix.SOL_SOCKET, uint64(option.name))
		check(0, unix.SYS_GETSOCKOPT, 3, uint64(option.level), uint64(option.name))
	}
}

func simulateFilter(t *testing.T, builtIn seccomp.Program, rules socketRules) seccomp.Simulator {
	t.Helper()
	program, err := withoutNamespaces(builtIn, rules)
	if err != nil {
		t.Fatal(err)
	}
	simulator, err := program.Simulator()
	if err != nil {
		t.Fatal(err)
	}
	return simulator
}
