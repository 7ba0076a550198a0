//go:build e2e

package main

import (
	"encoding/binary"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/seccomptest"
)

func init() {
	// under-listener PROGRAM [ARG…] runs a program under a filter that allows all, and whose listener stays open.
	acts["under-listener"] = func(args []string) error {
		runtime.LockOSThread()
		allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
		program, err := binary.Append(nil, binary.NativeEndian, allow)
		if err == nil {
			err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		}
		if err == nil {
			_, err = seccomptest.Listen(program)
		}
		if err != nil {
			return err
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		return cmd.Run()
	}
}
