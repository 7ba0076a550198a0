package spawn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/seccomp"
)

const loadingFilter = "load the seccomp filter"

// Without SPEC_ALLOW, kernels before 5.16 turn on speculation mitigations that slow every filtered process.
const specAllow = unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW

// FilterProcess puts every thread of the process, and all that it starts, under a program, unless that is empty.
// The calling thread must have set no_new_privs; the kernel passes that on to the other threads with the filter.
func FilterProcess(program seccomp.Program) error {
	calls, err := loadFilters(unix.SECCOMP_FILTER_FLAG_TSYNC, program)
	if err != nil {
		return err
	}
	err = Run(calls...)
	if errors.Is(err, unix.ESRCH) {
		return errors.New(loadingFilter + ": a thread has a filter of its own")
	}
	return err
}

// loadFilters returns the calls that load each program that is not empty.
func loadFilters(flags int, programs ...seccomp.Program) (calls []Call, err error) {
	for _, program := range programs {
		if len(program) == 0 {
			continue
		}
		filter, err := FilterArg(program)
		if err != nil {
			return nil, err
		}
		// gVisor knows no SPEC_ALLOW. TSYNC fails by returning the id of a thread.
		calls = append(calls, FirstOf(loadFilter(filter, flags|specAllow).returning(0), loadFilter(filter, flags).returning(0))...)
	}
	return calls, nil
}

// loadWatching loads a program that notifies, and passes its listener before any watched call is made.
// The kernel allows a process one listener, so under another's it runs otherwise, or fails if that is empty.
func loadWatching(program seccomp.Program, otherwise []Call) ([]Call, error) {
	filter, err := FilterArg(program)
	if err != nil {
		return nil, err
	}
	const flags = specAllow | unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	// From Linux 5.19, a call that the listener has taken up is safe from EINTR.
	killable := loadFilter(filter, flags|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	return FirstOf(slices.Concat([]Call{killable.Pass(), loadFilter(filter, flags).Pass()}, otherwise)...), nil
}

// TryListener reports whether a child of this process can load a filter with a listener.
func TryListener() error {
	allowAll, _ := binary.Append(nil, binary.NativeEndian, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	filter, err := FilterArg(allowAll)
	if err != nil {
		return err
	}
	// With no program to execute, the child then fails at the exec. It sends no SIGCHLD, which the caller may not expect.
	script := Script{CloneFlags: unix.CLONE_VM | unix.CLONE_VFORK, Command: []Call{
		Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1), loadFilter(filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER),
	}}
	child, err := script.Start()
	if err != nil {
		return err
	}
	defer child.Close()
	note, told := child.Next()
	_, _ = unix.Wait4(child.Pid, nil, unix.WALL, nil) // it has ended
	if !told {
		return errors.New("the child was killed")
	}
	if failure := child.FailedCall(note); failure != nil {
		return failure
	}
	return nil
}

func loadFilter(filter Arg, flags int) Call {
	return Must(loadingFilter, unix.SYS_SECCOMP, Int(unix.SECCOMP_SET_MODE_FILTER), Int(flags), filter)
}

// FilterArg passes a program as the kernel's struct sock_fprog.
func FilterArg(program seccomp.Program) (Arg, error) {
	// Its length field has 16 bits: unchecked, a long program would load in part.
	if err := program.Validate(); err != nil {
		return Arg{}, fmt.Errorf("%s: %w", loadingFilter, err)
	}
	return Ref(&unix.SockFprog{
		Len:    uint16(len(program) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0])),
	}), nil
}
