package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/internal/wire"
)

// allStreams is Terminals for a command that has the terminal as all three.
const allStreams = 7

// forwardedSignals are the signals that the shim hands to the guest, and the guest to the command.
var forwardedSignals = []os.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT,
	unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH, protocol.TerminateAll,
}

// container is the shim's state.
type container struct {
	Settings
	// id is unique on the host too: runsc names an abstract socket after it.
	id      string
	status  *os.File
	changed chan struct{}
	pipes   pipes
}

// Shim is the main function of the process that init takes for the command.
func Shim() error {
	caught := make(chan os.Signal, 32)
	signal.Notify(caught, forwardedSignals...)
	unix.CloseOnExec(protocol.NotesFD)
	var c container
	err := c.start()
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for err := error(nil); !errors.Is(err, unix.ECHILD); {
			_, err = unix.Wait4(-1, nil, unix.WALL, nil)
		}
	}()
	// Without the guest there is nobody to take a signal, so they wait until it runs.
	var now status
	for ended := false; err == nil && now.phase == starting; now = readStatus(c.status) {
		if ended {
			err = errors.New("the container ended before the command started")
		}
		ended = c.awaitChange(gone, nil)
	}
	if err != nil || now.phase == notExecuted {
		c.pipes.finish(false)
		noteFailure(syscall.Errno(now.value))
		return err
	}
	// A reader must see the end of a pipe as soon as the command closes it.
	detachStreams(0)
	c.mirrorCommand(gone, caught)
	return nil
}

// start returns when the runtime has started the guest.
func (c *container) start() error {
	var g guestConfig
	handover := os.NewFile(protocol.HandoverFD, "the command")
	data, err := io.ReadAll(handover)
	if err := errors.Join(err, handover.Close(), wire.Decode(data, &g.Handover)); err != nil {
		return err
	}
	if c.Settings, err = enterRuntimeRoot(len(data)); err != nil {
		return err
	}
	c.id = "cordon-" + strconv.FormatInt(time.Now().UnixNano(), 36) + "-" + strconv.Itoa(os.Getpid())
	streams := []uintptr{0, 1, 2}
	if c.OwnKernel && g.Terminals != allStreams {
		// Such a kernel takes a terminal only as all three streams.
		g.Terminals = 0
		if streams, err = c.pipes.open(); err != nil {
			return err
		}
		defer c.pipes.closeRuntimeEnds()
	}
	g.OwnKernel, g.Landlock = c.OwnKernel, c.Landlock
	if err := c.writeBundle(&g); err != nil {
		return fmt.Errorf("write the bundle: %w", err)
	}
	// The container's processes are to come here when the runtime has left them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	// Attached, runc would put pipes of its own in place of the streams.
	args := []string{"run", "--detach", "--bundle", bundleDir}
	extra := inheritedFDs(protocol.FirstExtraFD, len(g.Descriptors))
	if len(extra) > 0 {
		args = append(args, "--preserve-fds", strconv.Itoa(len(extra)))
	}
	pid, err := c.startRuntime(append(streams, extra...), asRootInNewNamespaces(), append(args, c.id)...)
	closeAll(extra)
	if err == nil {
		if err = g.confineSelf(); err != nil {
			_ = unix.Kill(-pid, unix.SIGKILL) // it leads its group, and has yet to start the command
		}
	}
	var ended unix.WaitStatus
	if err == nil {
		_, err = unix.Wait4(pid, &ended, 0, nil)
	}
	if err == nil && ended.Signaled() {
		err = fmt.Errorf("signal: %s", ended.Signal())
	} else if err == nil && ended != 0 {
		err = fmt.Errorf("exit status %d", ended.ExitStatus())
	}
	if err != nil {
		return fmt.Errorf("run %s: %w", c.Engine, err)
	}
	return nil
}

func (c *container) writeBundle(g *guestConfig) error {
	config, configErr := json.Marshal(c.Config(g.Terminals != 0))
	encoded, err := wire.Encode(g)
	err = errors.Join(err, configErr,
		os.WriteFile(bundleDir+"/config.json", config, 0o600),
		os.WriteFile(exchangeDir+guestConfigName, encoded, 0o600))
	if err != nil {
		return err
	}
	if c.status, err = os.OpenFile(exchangeDir+statusName, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if err := (status{}).write(c.status); err != nil {
		return err
	}
	watch, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err == nil {
		_, err = unix.InotifyAddWatch(watch, c.status.Name(), unix.IN_MODIFY)
	}
	if err != nil {
		return err
	}
	c.changed = make(chan struct{})
	go func() {
		for events := make([]byte, 1024); ; c.changed <- struct{}{} {
			_, _ = unix.Read(watch, events) // any return is a reason to look
		}
	}()
	return nil
}

// startRuntime starts the runtime. It must be called on the thread that has entered the runtime's root.
func (c *container) startRuntime(streams []uintptr, attr *syscall.SysProcAttr, args ...string) (pid int, err error) {
	return syscall.ForkExec(c.program(), append(append([]string{c.program()}, c.flags()...), args...), &syscall.ProcAttr{
		Env:   []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + stateDir, "XDG_RUNTIME_DIR=" + stateDir},
		Files: streams, Sys: attr,
	})
}

// asRootInNewNamespaces starts a process as root of a user namespace in which every mount is locked as it is.
func asRootInNewNamespaces() *syscall.SysProcAttr {
	root := []syscall.SysProcIDMap{{Size: 1}}
	return &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, UidMappings: root, GidMappings: root}
}

// awaitChange waits for the status to change, and passes signals on meanwhile. It reports whether the container is gone.
func (c *container) awaitChange(gone <-chan struct{}, caught <-chan os.Signal) bool {
	select {
	case <-gone:
		return true
	case <-c.changed:
	case s := <-caught:
		c.signal(s.(syscall.Signal))
	}
	return false
}

// signal returns when the runtime has delivered it, so that signals keep their order.
func (c *container) signal(s syscall.Signal) {
	done, writer, err := os.Pipe()
	if err != nil {
		return
	}
	// This fails only if the container has just ended.
	streams := []uintptr{0, writer.Fd(), writer.Fd()}
	_, _ = c.startRuntime(streams, &syscall.SysProcAttr{Setsid: true}, "kill", c.id, strconv.Itoa(int(s)))
	_ = writer.Close()
	_, _ = io.Copy(io.Discard, done)
	_ = done.Close()
}

// mirrorCommand tells of the command's stops, and ends as it does.
func (c *container) mirrorCommand(gone <-chan struct{}, caught <-chan os.Signal) {
	now, stops := readStatus(c.status), uint32(0)
	for ended := false; now.phase == running && !ended; now = readStatus(c.status) {
		if now.value != stops {
			stops = now.value
			noteStop()
		}
		ended = c.awaitChange(gone, caught)
	}
	result := syscall.WaitStatus(now.value)
	if now.phase == running { // the container was killed
		result = syscall.WaitStatus(unix.SIGKILL)
	}
	if now.phase != exitedLeavingProcesses {
		<-gone
	}
	c.pipes.finish(now.phase == exitedLeavingProcesses)
	if result.Signaled() {
		signals.Raise(result.Signal()) // the shim is not dumpable, so no core holds the command's secrets
	}
	syscall.Exit(result.ExitStatus())
}

// inheritedFDs returns count inherited descriptors from first on, and keeps them from being inherited further.
func inheritedFDs(first, count int) (fds []uintptr) {
	for fd := first; fd < first+count; fd++ {
		unix.CloseOnExec(fd)
		fds = append(fds, uintptr(fd))
	}
	return fds
}

func closeAll(fds []uintptr) {
	for _, fd := range fds {
		_ = unix.Close(int(fd)) // the child has its copy
	}
}

// detachStreams puts /dev/null in place of the standard streams, but for those whose bit is set in keep.
func detachStreams(keep uint8) {
	null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	for fd := range 3 {
		if err == nil && keep&(1<<fd) == 0 {
			_ = unix.Dup3(null, fd, 0) // at worst a reader waits until the container ends
		}
	}
}

// noteFailure is how the shim says that the command could not be executed, or with no errno that it never came to that.
func noteFailure(errno syscall.Errno) {
	note := spawn.Note{Kind: spawn.Failed, Call: spawn.ExecCall, Errno: errno}
	note.Send(protocol.NotesFD)
}

// noteStop is how the shim says that the command has stopped. If it stopped
// itself too, it would never learn that another process has continued the command.
func noteStop() {
	note := spawn.Note{Kind: spawn.Stopped}
	note.Send(protocol.NotesFD)
}
