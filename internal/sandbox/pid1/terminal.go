package pid1

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
)

// openTerminal returns the master and the peer of a new terminal. The caller's
// own never enters the sandbox, so nothing there can type into it.
func openTerminal() (ends []int, err error) {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = unix.Close(master)
		}
	}()
	var st unix.Stat_t
	if err := unix.Fstat(master, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFCHR || st.Rdev != unix.Mkdev(5, 2) {
		return nil, errors.New("/dev/ptmx is not the real device")
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	// Through the master, with no path involved.
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, errno
	}
	return []int{master, int(peer)}, nil
}

// reserveTerminal opens the first terminal ahead of Landlock, where /dev/pts is
// the host's and closed. A rule then lets the command open it again, as /dev/stderr.
func (s *sandbox) reserveTerminal() {
	if s.Isolated {
		return
	}
	ends, err := openTerminal()
	if err != nil {
		return // nextTerminal meets it again, if one is wanted
	}
	s.reserved = ends
	if number, err := unix.IoctlGetUint32(ends[0], unix.TIOCGPTN); err == nil {
		rule := landlock.Rule{Path: "/dev/pts/" + strconv.Itoa(int(number)), Rights: landlock.Write | landlock.Optional}
		s.Landlock.Rules = append(s.Landlock.Rules, rule)
	}
}

// nextTerminal is openTerminal for the confined thread.
func (s *sandbox) nextTerminal() (ends []int, err error) {
	ends, s.reserved = s.reserved, nil
	if ends != nil {
		return ends, nil
	}
	// Landlock binds one thread, and the runtime makes no other from a locked one.
	done := make(chan struct{})
	go func() {
		defer close(done)
		ends, err = openTerminal()
	}()
	<-done
	return ends, err
}
