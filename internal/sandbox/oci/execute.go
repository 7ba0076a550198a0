package oci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/seccomp"
)

// Execute is the main function of the process that becomes the command.
func Execute() error {
	ordersFD, err := strconv.Atoi(os.Getenv(ordersVariable))
	if err != nil {
		return err
	}
	outcomeFD := ordersFD + 1
	unix.CloseOnExec(ordersFD)
	unix.CloseOnExec(outcomeFD)
	var o orders
	data, err := io.ReadAll(os.NewFile(uintptr(ordersFD), "orders"))
	if err = errors.Join(err, wire.Decode(data, &o)); err == nil {
		err = o.confine()
	}
	var errno syscall.Errno
	if err == nil {
		errno, _ = errors.AsType[syscall.Errno](syscall.Exec(o.Paths[0], o.Args, o.Env))
		if errno == unix.ENOEXEC && len(o.ShellArgs) > 0 {
			errno, _ = errors.AsType[syscall.Errno](syscall.Exec("/bin/sh", slices.Concat(o.ShellArgs, o.Paths, o.Args[1:]), o.Env))
		}
	} else {
		// Before the outcome, after which the container may end at any time.
		_, _ = os.Stderr.WriteString("cordon: " + err.Error() + "\n")
	}
	_, err = unix.Write(outcomeFD, binary.NativeEndian.AppendUint32(nil, uint32(errno)))
	return err
}

// confine does to the calling thread what init does to itself under the namespaces engine.
func (o *orders) confine() error {
	if err := threads.Run(spawn.Drop{MayLackSetpcap: true}.Calls()...); err != nil {
		return err
	}
	// Init has been there without following a link, and gVisor has no openat2.
	if err := unix.Chdir(o.Dir); err != nil {
		return fmt.Errorf("enter %s: %w", o.Dir, err)
	}
	unix.Umask(o.Umask)
	for s := syscall.Signal(1); s <= 64; s++ {
		if o.Ignored>>(s-1)&1 != 0 {
			signal.Ignore(s)
		}
	}
	if err := o.Landlock.Restrict(append([]int{1, 2}, o.Descriptors...)); err != nil {
		return fmt.Errorf("load Landlock: %w", err)
	}
	for _, filter := range append([]seccomp.Program{o.Filter}, o.Filters...) {
		if err := spawn.FilterProcess(filter); err != nil {
			return err
		}
	}
	return nil
}

// dropPrivileges is for the shim and the guest, once each has started its child.
func (o *orders) dropPrivileges() error {
	if err := threads.Run(spawn.Drop{MayLackSetpcap: true}.Calls()...); err != nil {
		return err
	}
	return spawn.FilterProcess(o.Filter)
}
