//go:build e2e

package main

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func init() {
	// It gets as far as "not a terminal" only where no filter of cordon's refuses it.
	acts["pass-filter"] = func([]string) error {
		null, err := os.Open(os.DevNull)
		if err != nil {
			return err
		}
		if err := unix.IoctlSetPointerInt(int(null.Fd()), unix.TIOCSTI, 0); !errors.Is(err, unix.ENOTTY) {
			return err
		}
		return nil
	}
	acts["open-ring"] = func([]string) error {
		// With no parameters the call fails in any case, but only a filter makes it unknown.
		if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, 0, 0); errno == unix.ENOSYS {
			return errno
		}
		return nil
	}
	acts["trace-process"] = func(args []string) error {
		pid, _ := strconv.Atoi(args[0])
		return unix.PtraceSeize(pid)
	}
}
