package oci

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"os/signal"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
	"github.com/cordon/cordon/internal/wire"
)

// Guest is the main function of the container's first process.
func Guest() error {
	caught := make(chan os.Signal, 32)
	signal.Notify(caught, forwardedSignals...)
	exchange := path.Dir(os.Args[0])
	encoded, err := os.ReadFile(exchange + guestConfigName)
	statusFile, statusErr := os.OpenFile(exchange+statusName, os.O_WRONLY, 0)
	var g guestConfig
	removeErr := errors.Join(os.Remove(exchange+guestConfigName), os.Remove(exchange+statusName))
	if err := errors.Join(err, statusErr, wire.Decode(encoded, &g), removeErr); err != nil {
		return err
	}
	child, err := g.start()
	if err != nil {
		return fmt.Errorf("start the command in the container: %w", err)
	}
	if errno, failed := awaitExec(child); failed {
		return status{notExecuted, uint32(errno)}.write(statusFile)
	}
	command := child.Pid
	detachStreams(g.Terminals)
	go func() {
		for s := range caught {
			g.deliver(command, s.(syscall.Signal))
		}
	}()
	return reap(command, statusFile)
}

// start runs the command in a user namespace of its own, where it has its own uid again and no hold on the guest.
func (g *guestConfig) start() (*spawn.Child, error) {
	command := spawn.Command{
		Program: g.Program, Files: []int{0, 1, 2}, Terminals: g.Terminals, Umask: g.Umask, Ignored: g.Ignored,
		Limits: []spawn.Limit{spawn.FileLimit()}, Unwatched: g.Filter, Filters: g.Filters, NewUserNamespace: true,
	}
	if g.Terminals != 0 {
		// The runtime has made the guest a session's leader. One with its own kernel has given it the terminal too.
		if err := unix.IoctlSetInt(bits.TrailingZeros8(g.Terminals), unix.TIOCSCTTY, 0); err != nil && !g.OwnKernel {
			return nil, fmt.Errorf("take the terminal: %w", err)
		}
	}
	extra := inheritedFDs(len(command.Files), len(g.Descriptors))
	defer closeAll(extra)
	streams := []int{1, 2}
	for i, fd := range extra {
		command.Extra = append(command.Extra, spawn.Descriptor{FD: int(fd), Number: g.Descriptors[i]})
		streams = append(streams, int(fd))
	}
	// Init has been in that folder without following a link, and gVisor has no openat2.
	command.Confine = append(spawn.Drop{}.Calls(), spawn.Must("enter "+g.Dir, unix.SYS_CHDIR, spawn.Text(g.Dir)))
	ruleset, err := g.Landlock.Open(streams)
	if err != nil {
		return nil, fmt.Errorf("load Landlock: %w", err)
	}
	if ruleset >= 0 {
		defer func() { _ = unix.Close(ruleset) }()
		command.Confine = append(command.Confine, spawn.Must("load Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, spawn.Int(ruleset)))
	}
	child, err := command.Start()
	if err != nil {
		return nil, err
	}
	if err := mapIDs(child.Pid, g.UID, g.GID); err != nil {
		return nil, fmt.Errorf("map its ids: %w", err)
	}
	// The child waits, so the command never runs beside a privileged guest.
	if err := g.confineSelf(); err != nil {
		return nil, err
	}
	child.Release()
	return child, nil
}

// mapIDs gives the guest's root these ids in the user namespace of pid. Nothing else runs in the container yet,
// so its /proc is as the runtime mounted it.
func mapIDs(pid, uid, gid int) error {
	write := func(name, text string) error {
		file, err := os.OpenFile(fmt.Sprintf("/proc/%d/%s", pid, name), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteString(text)
		return errors.Join(err, file.Close())
	}
	// gVisor has no such file. Linux refuses the gid map without it.
	if err := write("setgroups", "deny"); err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return errors.Join(write("uid_map", fmt.Sprintf("%d 0 1\n", uid)), write("gid_map", fmt.Sprintf("%d 0 1\n", gid)))
}

// confineSelf is for the shim and the guest, once each has started its child.
func (g *guestConfig) confineSelf() error {
	if err := threads.Run(spawn.Drop{MayLackSetpcap: true}.Calls()...); err != nil {
		return err
	}
	return spawn.FilterProcess(g.Filter)
}

// awaitExec returns the errno of an exec that failed, or zero if the child failed before that.
func awaitExec(child *spawn.Child) (errno syscall.Errno, failed bool) {
	defer child.Close()
	for note, ok := child.Next(); ok; note, ok = child.Next() {
		if note.Kind != spawn.Failed {
			continue
		}
		if failure := child.FailedCall(note); failure != nil {
			// Before the status, after which the container may end at any time.
			_, _ = os.Stderr.WriteString("cordon: " + failure.Error() + "\n")
			return 0, true
		}
		return note.Errno, true
	}
	return 0, false
}

// deliver sends a signal where init would have. It fails only if the command has just ended.
func (g *guestConfig) deliver(command int, s syscall.Signal) {
	switch s {
	case protocol.TerminateAll:
		// Anywhere but as the first process of a container, -1 would be more than the command's.
		if unix.Getpid() == 1 {
			_ = unix.Kill(-1, unix.SIGTERM)
		}
	case unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH:
		group := command
		if g.Terminals != 0 { // the command may be a shell that is running a job
			if front, err := unix.IoctlGetUint32(bits.TrailingZeros8(g.Terminals), unix.TIOCGPGRP); err == nil && front > 1 {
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
func reap(command int, statusFile *os.File) error {
	now := status{phase: running}
	if err := now.write(statusFile); err != nil {
		return err
	}
	for options := unix.WUNTRACED; ; {
		var result syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &result, options|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD) && now.phase == exitedLeavingProcesses:
			return nil
		case errors.Is(err, unix.ECHILD):
			return now.write(statusFile)
		case pid == command && result.Stopped():
			now.value++
		case pid == command:
			now, options, command = status{exited, uint32(result)}, unix.WNOHANG, -2
			continue
		case pid == 0:
			now.phase, options = exitedLeavingProcesses, 0
		default:
			continue
		}
		if err := now.write(statusFile); err != nil {
			return err
		}
	}
}
