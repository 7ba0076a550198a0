package bwrap

import (
	"path"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/goruntime"
)

// ownCapabilities refuses privileges that the caller does not have, and returns root's.
func ownCapabilities() (uint64, error) {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return 0, because("capget failed", err)
	}
	switch uid := unix.Getuid(); {
	case uid != unix.Geteuid():
		return 0, message("setuid use of bubblewrap is not supported")
	case uid != 0 && sets[0].Permitted|sets[1].Permitted != 0:
		return 0, message("Unexpected capabilities but not setuid, old file caps config?")
	}
	return uint64(sets[0].Effective) | uint64(sets[1].Effective)<<32, nil
}

// stopCollector keeps the runtime from opening descriptors later, among the caller's. A collection
// wakes the scavenger, whose first timer opens the poller's, and the runtime dies if those are closed.
func stopCollector() {
	tuned := goruntime.ResetCollector()
	debug.SetGCPercent(-1)
	if tuned {
		// A collection may have run before main. This timer opens the poller now, for runtimeFiles to find.
		time.Sleep(time.Nanosecond)
	}
}

// runtimeFiles are the descriptors of the runtime's poller, which it has after a timer or if a standard
// stream is non-blocking. They took the lowest free numbers, and no inherited descriptor is close-on-exec.
func runtimeFiles() (fds []int) {
	for fd := 3; ; fd++ {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err != nil {
			return fds
		}
		if flags&unix.FD_CLOEXEC != 0 {
			fds = append(fds, fd)
		}
	}
}

func hostHasUserNamespaces() bool {
	fd, err := unix.Open("/proc/sys/user/max_user_namespaces", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		if limit, _ := readAndClose(fd); string(limit) == "0\n" {
			return false
		}
	}
	return unix.Access("/proc/self/ns/user", unix.F_OK) == nil
}

// checkLabel asks SELinux whether it knows a context.
func checkLabel(label string) error {
	fd, err := unix.Open("/sys/fs/selinux/context", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT || unix.Access("/etc/selinux/config", unix.F_OK) != nil {
		return message("labeling not supported on this system")
	}
	if err == nil {
		_, err = unix.Write(fd, []byte(label+"\x00"))
		_ = unix.Close(fd) // selinuxfs reports its errors from write
	}
	return because("invalid label "+label, err)
}

// realPath returns the absolute name, free of links, that mounts asks for.
func realPath(name string) (string, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if path.IsAbs(name) && path.Clean(name) == name {
		if fd, err := unix.Openat2(unix.AT_FDCWD, name, &how); err == nil {
			return name, unix.Close(fd)
		}
	}
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	if name, err = pathOf(fd); err != nil {
		return "", err
	}
	// A pipe, or a file that has been removed, has a name that leads nowhere.
	if !path.IsAbs(name) || strings.HasSuffix(name, " (deleted)") && unix.Access(name, unix.F_OK) != nil {
		return "", unix.ENOENT
	}
	return name, nil
}

func pathOf(fd int) (string, error) {
	var text [unix.PathMax]byte
	n, err := unix.Readlink("/proc/self/fd/"+strconv.Itoa(fd), text[:])
	return string(text[:max(n, 0)]), err
}

// console returns the terminal that standard output is, if it has a name here.
func console() string {
	if _, err := unix.IoctlGetTermios(1, unix.TCGETS); err != nil {
		return ""
	}
	var open, named unix.Stat_t
	name, err := pathOf(1)
	if err != nil || unix.Fstat(1, &open) != nil {
		return ""
	}
	// In a sandbox, the name that it was opened by is another devpts's, or nobody's.
	for _, name := range []string{name, "/dev/console"} {
		if unix.Stat(name, &named) == nil && open.Dev == named.Dev && open.Ino == named.Ino {
			return name
		}
	}
	return ""
}

// raiseLoopback also gives it its addresses.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// blockedSignals returns those that the calling thread blocks. Bit N-1 is signal N.
func blockedSignals() uint64 {
	var set unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &set) // it cannot fail
	return set.Val[0]
}
