//go:build e2e

package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
)

func init() {
	acts["print-signals"], acts["under-filter"] = printSignals, underFilter
	acts["with-key"], acts["find-key"] = withKey, findKey
}

// printSignals names each signal that it gets, up to SIGTERM.
func printSignals([]string) error {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGABRT, unix.SIGWINCH, unix.SIGCONT, unix.SIGTERM)
	fmt.Println("ready")
	for s := range caught {
		fmt.Println(s)
		if s == unix.SIGTERM {
			break
		}
	}
	return nil
}

// underFilter runs a program under a compiled filter, as a container runtime would: FILE COMMAND….
func underFilter(args []string) error {
	program, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if err := spawn.FilterProcess(program); err != nil {
		return err
	}
	return unix.Exec("/usr/bin/env", append([]string{"env"}, args[1:]...), os.Environ())
}

const fakeKey = "cordon-test-key"

// withKey runs a program with a new session keyring that holds fakeKey.
func withKey(args []string) error {
	runtime.LockOSThread()
	if _, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0); err != nil {
		return err
	}
	if _, err := unix.AddKey("user", fakeKey, []byte("fake"), unix.KEY_SPEC_SESSION_KEYRING); err != nil {
		return err
	}
	return unix.Exec("/usr/bin/env", append([]string{"env"}, args...), os.Environ())
}

func findKey([]string) error {
	_, err := unix.KeyctlSearch(unix.KEY_SPEC_SESSION_KEYRING, "user", fakeKey, 0)
	return err
}
