package pid1

import (
	"errors"
	"math/bits"

	"golang.org/x/sys/unix"
)

// openTerminal puts a new terminal in place of the standard descriptors that
// are set in fds, and returns its master. The caller's own terminal never
// enters the sandbox, so nothing there can type into it.
func openTerminal(fds uint8) ([]int, error) {
	if fds == 0 {
		return nil, nil
	}
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(master, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFCHR || st.Rdev != unix.Mkdev(5, 2) {
		return nil, errors.New("/dev/ptmx is not the real device")
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	peer, err := peerOf(master)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(peer) }()
	// Init leads the session and the command gets a group of its own in it.
	// A group with no parent in its session would ignore Ctrl-Z.
	if err := unix.IoctlSetInt(peer, unix.TIOCSCTTY, 0); err != nil {
		return nil, err
	}
	for fd := range 3 {
		if fds&(1<<fd) != 0 {
			if err := unix.Dup3(peer, fd, 0); err != nil {
				return nil, err
			}
		}
	}
	return []int{master}, nil
}

// foregroundGroup returns the group that Ctrl-C is meant for. That is the
// command's own, unless the command is a shell that is running a job.
func foregroundGroup(terminals uint8, command int) int {
	if terminals != 0 {
		// Group 1 is init's own, and to kill(2) it means every process.
		if group, err := unix.IoctlGetUint32(bits.TrailingZeros8(terminals), unix.TIOCGPGRP); err == nil && group > 1 {
			return int(group)
		}
	}
	return command
}
