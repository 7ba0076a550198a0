//go:build e2e

package main

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/seccomptest"
	"github.com/cordon/cordon/seccomp"
)

func init() {
	// own-listener loads a filter with a listener, as a container runtime may.
	acts["own-listener"] = func([]string) error {
		runtime.LockOSThread()
		program, err := seccomp.Program(nil).Watching(nil, false)
		if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err == nil {
			_, err = seccomptest.Listen(program)
		}
		return err
	}
}
