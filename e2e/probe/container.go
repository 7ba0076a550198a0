//go:build e2e

package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func init() {
	acts["copy-descriptor"] = func([]string) error {
		self, err := unix.PidfdOpen(os.Getpid(), 0)
		if err == nil {
			_, err = unix.PidfdGetfd(self, 0, 0)
		}
		return err
	}
	acts["open-unnamed"] = func(args []string) error {
		_, err := unix.Open(args[0], unix.O_TMPFILE|unix.O_RDWR, 0o600)
		return err
	}
	acts["use-terminals"] = useTerminals
}

// newTerminal returns an unlocked master, and the name of its slave.
func newTerminal() (master int, name string, err error) {
	if master, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return -1, "", err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	return master, fmt.Sprint("/dev/pts/", number), errors.Join(err, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
}

// useTerminals makes more terminals than a sandbox may hold at once. It opens each slave by its name, as musl does,
// and by its master, as glibc does.
func useTerminals([]string) error {
	for range 300 {
		master, name, err := newTerminal()
		if err != nil {
			return err
		}
		named, err := unix.Open(name, unix.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			return fmt.Errorf("open %s: %w", name, err)
		}
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)
		if errno != 0 {
			return fmt.Errorf("TIOCGPTPEER: %w", errno)
		}
		if _, err := unix.Write(int(peer), []byte("x")); err != nil {
			return err
		}
		if err := errors.Join(unix.Chmod(name, 0o600), unix.Close(named), unix.Close(int(peer))); err != nil {
			return err
		}
		// The second read would wait for ever if the broker held a slave open.
		text := make([]byte, 2)
		n, _ := unix.Read(master, text)
		if _, err := unix.Read(master, text[1:]); n != 1 || text[0] != 'x' || err != unix.EIO {
			return fmt.Errorf("the master read %q, and then %w", text, err)
		}
		if err := unix.Close(master); err != nil {
			return err
		}
	}
	return nil
}
