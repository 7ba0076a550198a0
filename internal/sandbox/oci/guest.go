package oci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"os/signal"
	"path"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

// ordersVariable tells the process that becomes the command which descriptor has its orders: the first above the
// command's own. The next one is for the outcome. It closes at the exec, or carries the errno: zero if it never came to one.
const ordersVariable = "ORDERS_FD"

// Guest is the main function of the container's first process.
func Guest() error {
	caught := make(chan os.Signal, 32)
	signal.Notify(caught, passedOn...)
	exchange := path.Dir(os.Args[0])
	encoded, err := os.ReadFile(exchange + ordersName)
	board, boardErr := os.OpenFile(exchange+statusName, os.O_WRONLY, 0)
	var o orders
	if err := errors.Join(err, boardErr, wire.Decode(encoded, &o), os.Remove(exchange+ordersName), os.Remove(exchange+statusName)); err != nil {
		return err
	}
	command, outcome, err := o.start(encoded)
	if err != nil {
		return fmt.Errorf("start the command in the container: %w", err)
	}
	if len(outcome) == 4 {
		return status{notExecuted, binary.NativeEndian.Uint32(outcome)}.write(board)
	}
	release(o.Terminals)
	go func() {
		for s := range caught {
			o.deliver(command, s.(syscall.Signal))
		}
	}()
	return reap(command, board)
}

// start runs the command in a user namespace of its own, where it has its own
// uid again and no hold on the guest. It returns the outcome.
func (o *orders) start(encoded []byte) (pid int, outcome []byte, err error) {
	ordersOut, ordersIn, err := os.Pipe()
	outcomeOut, outcomeIn, pipeErr := os.Pipe()
	if err := errors.Join(err, pipeErr); err != nil {
		return 0, nil, err
	}
	attr := &syscall.SysProcAttr{
		Setpgid: true, Cloneflags: unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: o.UID, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: o.GID, Size: 1}},
	}
	if !o.OwnKernel {
		// To empty the bounding set. gVisor has no ambient one, and no_new_privs does as much.
		attr.AmbientCaps = []uintptr{unix.CAP_SETPCAP}
	}
	if o.Terminals != 0 {
		attr.Foreground, attr.Ctty = true, bits.TrailingZeros8(o.Terminals)
		// The runtime has made the guest a session's leader. One with its own kernel has given it the terminal too.
		if err := unix.IoctlSetInt(attr.Ctty, unix.TIOCSCTTY, 0); err != nil && !o.OwnKernel {
			return 0, nil, fmt.Errorf("take the terminal: %w", err)
		}
	}
	files := []uintptr{0, 1, 2}
	extra := adopt(len(files), len(o.Descriptors))
	for i, number := range o.Descriptors {
		const closed = ^uintptr(0)
		files = append(files, slices.Repeat([]uintptr{closed}, number-len(files))...)
		files = append(files, extra[i])
	}
	pid, err = syscall.ForkExec(os.Args[0], []string{ExecName}, &syscall.ProcAttr{
		Env: []string{ordersVariable + "=" + strconv.Itoa(len(files))}, Files: append(files, ordersOut.Fd(), outcomeIn.Fd()), Sys: attr,
	})
	closeAll(extra)
	if err != nil {
		return 0, nil, err
	}
	if err := errors.Join(ordersOut.Close(), outcomeIn.Close()); err != nil {
		return 0, nil, err
	}
	// The child waits for its orders, so the command never runs beside a privileged guest.
	if err := o.dropPrivileges(); err != nil {
		return 0, nil, err
	}
	if _, err = ordersIn.Write(encoded); errors.Join(err, ordersIn.Close()) != nil {
		return 0, nil, errors.New("it took no orders")
	}
	outcome, err = io.ReadAll(outcomeOut)
	return pid, outcome, errors.Join(err, outcomeOut.Close())
}

// deliver sends a signal where init would have. It fails only if the command has just ended.
func (o *orders) deliver(command int, s syscall.Signal) {
	switch s {
	case protocol.TerminateAll:
		// Anywhere but as the first process of a container, -1 would be more than the command's.
		if unix.Getpid() == 1 {
			_ = unix.Kill(-1, unix.SIGTERM)
		}
	case unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH:
		group := command
		if o.Terminals != 0 { // the command may be a shell that is running a job
			if front, err := unix.IoctlGetUint32(bits.TrailingZeros8(o.Terminals), unix.TIOCGPGRP); err == nil && front > 1 {
				group = int(front)
			}
		}
		if unix.Kill(-group, s) != nil {
			_ = unix.Kill(command, s)
		}
	default:
		_ = unix.Kill(command, s)
	}
}

// reap reports on the command, and returns when no process is left.
func reap(command int, board *os.File) error {
	now := status{phase: running}
	if err := now.write(board); err != nil {
		return err
	}
	for options := unix.WUNTRACED; ; {
		var result syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &result, options|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD) && now.phase == outlived:
			return nil
		case errors.Is(err, unix.ECHILD):
			return now.write(board)
		case pid == command && result.Stopped():
			now.value++
		case pid == command:
			now, options, command = status{exited, uint32(result)}, unix.WNOHANG, -2
			continue
		case pid == 0:
			now.phase, options = outlived, 0
		default:
			continue
		}
		if err := now.write(board); err != nil {
			return err
		}
	}
}
