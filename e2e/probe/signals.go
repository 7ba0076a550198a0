//go:build e2e

package main

import (
	"fmt"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { acts["signal-each-way"] = signalEachWay }

// signalEachWay sends SIGWINCH, which ends nothing, to a process and to its group, and names either as the one
// that gets a socket's signals. It prints the ways that are let through.
func signalEachWay(args []string) error {
	pid, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	group, err := unix.Getpgid(pid)
	if err != nil {
		return err
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	const signal, siQueue, ownerPID, fiosetown = uintptr(unix.SIGWINCH), -1, 1, 0x8901
	target, socket := uintptr(pid), uintptr(sockets[0])
	info, owner := &unix.Siginfo{Code: siQueue}, &[2]int32{ownerPID, int32(pid)}
	report := func(name string) func(_, _ uintptr, errno unix.Errno) {
		return func(_, _ uintptr, errno unix.Errno) {
			if errno == 0 {
				fmt.Println(name)
			}
		}
	}
	report("kill")(unix.Syscall(unix.SYS_KILL, target, signal, 0))
	report("kill-with-high-bits")(unix.Syscall(unix.SYS_KILL, 1<<32|target, 1<<32|signal, 0))
	report("killpg")(unix.Syscall(unix.SYS_KILL, uintptr(-group), signal, 0))
	report("tkill")(unix.Syscall(unix.SYS_TKILL, target, signal, 0))
	report("tgkill")(unix.Syscall(unix.SYS_TGKILL, target, target, signal))
	report("sigqueue")(unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, target, signal, uintptr(unsafe.Pointer(info))))
	report("tgsigqueue")(unix.Syscall6(unix.SYS_RT_TGSIGQUEUEINFO, target, target, signal, uintptr(unsafe.Pointer(info)), 0, 0))
	report("F_SETOWN")(unix.Syscall(unix.SYS_FCNTL, socket, unix.F_SETOWN, target))
	report("F_SETOWN-group")(unix.Syscall(unix.SYS_FCNTL, socket, unix.F_SETOWN, uintptr(-group)))
	report("pidfd")(unix.Syscall6(unix.SYS_PIDFD_SEND_SIGNAL, uintptr(pidfd), signal, 0, 0, 0, 0))
	report("F_SETOWN_EX")(unix.Syscall(unix.SYS_FCNTL, socket, unix.F_SETOWN_EX, uintptr(unsafe.Pointer(owner))))
	report("FIOSETOWN")(unix.Syscall(unix.SYS_IOCTL, socket, fiosetown, uintptr(unsafe.Pointer(&owner[1]))))
	report("SIOCSPGRP")(unix.Syscall(unix.SYS_IOCTL, socket, unix.SIOCSPGRP, uintptr(unsafe.Pointer(&owner[1]))))
	return nil
}
