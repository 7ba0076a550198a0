//go:build e2e

package seccomp

import (
	"errors"
	"log"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// act is something that a victim tries, and the errno that each filter gives it.
// Zero means that the filter lets it through.
type act struct {
	name            string
	do              func() unix.Errno
	strict, nesting unix.Errno
}

// The victim has every capability in user and mount namespaces of its own.
// Where an act could change anything, its arguments are invalid in a way that the
// kernel reports with another errno than the filter's.
func acts(goarch string) []act {
	const (
		eperm, enosys, noFamily = unix.EPERM, unix.ENOSYS, unix.EAFNOSUPPORT
		bad                     = ^uintptr(0)
		high                    = bad &^ 0xffffffff // zero on a 32-bit ABI
		userModeOnly            = 1
	)
	var viaSocketcall unix.Errno
	if goarch == "386" {
		viaSocketcall = noFamily
	}
	return []act{
		{"TIOCSTI", ioctlOnOwnTerminal(unix.TIOCSTI), eperm, eperm},
		{"TIOCSTI with high bits", ioctlOnOwnTerminal(high | unix.TIOCSTI), eperm, eperm},
		{"TIOCLINUX", ioctlOnOwnTerminal(unix.TIOCLINUX), eperm, eperm},
		{"TIOCLINUX with high bits", ioctlOnOwnTerminal(high | unix.TIOCLINUX), eperm, eperm},
		{"TIOCGWINSZ", ioctlOnOwnTerminal(unix.TIOCGWINSZ), 0, 0},

		{"clone a user namespace", spawn(syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}), eperm, 0},
		{"clone a pid namespace", spawn(syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}), eperm, 0},
		{"unshare uts", call(unix.SYS_UNSHARE, unix.CLONE_NEWUTS), eperm, 0},
		{"unshare time", call(unix.SYS_UNSHARE, unix.CLONE_NEWTIME), eperm, 0},
		{"unshare files", call(unix.SYS_UNSHARE, unix.CLONE_FILES), 0, 0},
		{"clone3", call(unix.SYS_CLONE3), enosys, 0},
		{"setns", call(unix.SYS_SETNS, bad), eperm, 0},
		{"mount", call(unix.SYS_MOUNT), eperm, 0},
		{"fsopen", call(unix.SYS_FSOPEN), eperm, 0},
		{"pivot_root", call(unix.SYS_PIVOT_ROOT), eperm, 0},
		{"chroot", call(unix.SYS_CHROOT), eperm, 0},

		{"vsock", call(unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM), noFamily, noFamily},
		{"vsock with high bits", call(unix.SYS_SOCKET, high|unix.AF_VSOCK, unix.SOCK_STREAM), noFamily, noFamily},
		// An invalid type is reported before the family, so these two controls hold
		// on a kernel without the family, and load no module.
		{"AF_ALG", call(unix.SYS_SOCKET, unix.AF_ALG, bad), noFamily, noFamily},
		{"AF_TIPC pair", call(unix.SYS_SOCKETPAIR, unix.AF_TIPC, bad), noFamily, noFamily},
		{"unix socket", call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM), 0, 0},
		{"inet socket", call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM), 0, 0},
		{"Go's socket", goSocket, viaSocketcall, viaSocketcall},

		{"io_uring", call(unix.SYS_IO_URING_SETUP), enosys, enosys},
		{"keyctl", call(unix.SYS_KEYCTL, bad), enosys, enosys},
		{"bpf", call(unix.SYS_BPF, bad, 0, bad), eperm, eperm},
		{"perf_event_open", call(unix.SYS_PERF_EVENT_OPEN, 0, 0, 0, 0, bad), eperm, eperm},
		{"userfaultfd", call(unix.SYS_USERFAULTFD, userModeOnly), eperm, eperm},
		{"clock_settime", call(unix.SYS_CLOCK_SETTIME, unix.CLOCK_MONOTONIC), eperm, eperm},
		{"quotactl_fd", call(unix.SYS_QUOTACTL_FD, bad), eperm, eperm},

		{"trace a child", spawn(syscall.SysProcAttr{Ptrace: true}), 0, 0},
		{"personality", call(unix.SYS_PERSONALITY, 0x0040000 /* ADDR_NO_RANDOMIZE */), 0, 0},
		{"process_vm_readv", call(unix.SYS_PROCESS_VM_READV), 0, 0},
		{"add a filter", addFilter, 0, 0},
		{"landlock", call(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION), 0, 0},
		{"fchmodat2", call(unix.SYS_FCHMODAT2, bad), 0, 0},
		{"mseal", call(unix.SYS_MSEAL), 0, 0},
		{"removexattrat", call(unix.SYS_REMOVEXATTRAT, bad), 0, 0},
		{"open_tree_attr", call(unix.SYS_OPEN_TREE_ATTR, bad), enosys, enosys},
	}
}

func call(nr uintptr, args ...uintptr) func() unix.Errno {
	return func() unix.Errno {
		var a [6]uintptr
		copy(a[:], args)
		_, _, errno := unix.Syscall6(nr, a[0], a[1], a[2], a[3], a[4], a[5])
		return errno
	}
}

func errnoOf(err error) unix.Errno {
	errno, ok := errors.AsType[unix.Errno](err)
	if err != nil && !ok {
		log.Fatal(err)
	}
	return errno
}

// ioctlOnOwnTerminal makes a new pty the victim's controlling terminal, as TIOCSTI
// requires, and sends the request there.
func ioctlOnOwnTerminal(request uintptr) func() unix.Errno {
	return func() unix.Errno {
		master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0)
		if err == nil {
			err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
		}
		if err != nil {
			log.Fatal(err)
		}
		tty, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)
		if errno != 0 {
			log.Fatal(errno)
		}
		if err := unix.IoctlSetInt(int(tty), unix.TIOCSCTTY, 0); err != nil {
			log.Fatal(err)
		}
		buffer := [8]byte{'x'}
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, tty, request, uintptr(unsafe.Pointer(&buffer)))
		return errno
	}
}

func spawn(attr syscall.SysProcAttr) func() unix.Errno {
	return func() unix.Errno {
		child := exec.Command("true")
		child.SysProcAttr = &attr
		if err := child.Start(); err != nil {
			return errnoOf(err)
		}
		if attr.Ptrace {
			// The child stops at its exec, and must be seen there before it is let go.
			if _, err := unix.Wait4(child.Process.Pid, nil, 0, nil); err != nil {
				return errnoOf(err)
			}
			if err := unix.PtraceDetach(child.Process.Pid); err != nil {
				return errnoOf(err)
			}
		}
		return errnoOf(child.Wait())
	}
}

// goSocket uses socketcall on i386.
func goSocket() unix.Errno {
	_, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	return errnoOf(err)
}

func addFilter() unix.Errno {
	allowAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	return errnoOf(loadOnThisThread(unsafe.Slice((*byte)(unsafe.Pointer(&allowAll)), unix.SizeofSockFilter)))
}

func loadOnThisThread(p Program) error {
	prog := unix.SockFprog{Len: uint16(len(p) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&prog))); errno != 0 {
		return errno
	}
	return nil
}

// loadOnAllThreads is for the 32-bit victim, whose machine package spawn does not support.
func loadOnAllThreads(p Program) error {
	prog := unix.SockFprog{Len: uint16(len(p) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&p[0]))}
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog))); errno != 0 {
		return errno
	}
	return nil
}
