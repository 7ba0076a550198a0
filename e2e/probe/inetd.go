//go:build e2e

package main

import (
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

func init() {
	// inetd PROGRAM [ARG…] runs a program on each connection to the listener that is descriptor 3.
	acts["inetd"] = func(args []string) error {
		unix.CloseOnExec(3)
		if err := unix.SetNonblock(3, false); err != nil {
			return err
		}
		for {
			fd, _, err := unix.Accept4(3, unix.SOCK_CLOEXEC)
			if err != nil {
				return err
			}
			conn := os.NewFile(uintptr(fd), "connection")
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = conn, conn, os.Stderr
			if err := cmd.Start(); err != nil {
				return err
			}
			_ = conn.Close()
			go func() { _ = cmd.Wait() }()
		}
	}
}
