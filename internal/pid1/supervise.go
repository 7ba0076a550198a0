package pid1

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/netns"
)

// supervise runs the command, and returns when it and all else have ended.
func supervise(spec *Spec) error {
	everyone := signalDescendants
	if spec.Isolated {
		// Anywhere else, kill(-1) would reach all of the user's processes.
		if unix.Getpid() != 1 {
			return errors.New("init is not pid 1")
		}
		everyone = func(s syscall.Signal) { _ = unix.Kill(-1, s) }
		// The kernel drops a signal to pid 1 that has no handler.
		signals.DropHandlers()
	} else {
		outliveSignals()
	}
	pid, err := start(spec)
	if err != nil {
		return err
	}
	// A reader must see the end of a pipe as soon as the command closes it.
	for fd := range 3 {
		if spec.Terminals&(1<<fd) == 0 {
			_ = unix.Close(fd)
		}
	}
	go obey(pid, spec.Terminals, everyone)
	status, err := waitFor(pid)
	if err != nil {
		return fmt.Errorf("wait for the command: %w", err)
	}
	// The supervisor cleans up next, which is sound only with nothing running.
	for options := unix.WNOHANG; ; options = 0 {
		if options == 0 {
			everyone(unix.SIGKILL)
		}
		if _, err := unix.Wait4(-1, nil, options|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			copying.Lock() // for good
			offline := status != 0 && spec.OwnNetwork && spec.Network.Route == netns.RouteNone && netns.TriedToLeave()
			return control.Send(&Event{Kind: Exited, Status: status, Offline: offline})
		}
	}
}

// outliveSignals keeps an init that is not pid 1 alive to end the others. As
// the session's leader, it gets SIGHUP when the terminal's master closes.
func outliveSignals() {
	unread := make(chan os.Signal, 1)
	for _, s := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM} {
		// Caught, since the command would inherit an ignored one.
		if !signal.Ignored(s) {
			signal.Notify(unread, s)
		}
	}
}

// waitFor reaps until the command ends, and reports when it stops.
func waitFor(command int) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case pid == command && status.Stopped():
			_ = control.Send(&Event{Kind: Stopped}) // obey deals with a lost supervisor
		case pid == command:
			return status, nil
		}
	}
}

func obey(command int, terminals uint8, everyone func(syscall.Signal)) {
	for {
		var request Request
		fds, err := control.Receive(&request)
		if err != nil {
			everyone(unix.SIGKILL)
			return
		}
		// Signalling fails only if the command has just ended.
		switch request.Verb {
		case SignalCommand:
			_ = unix.Kill(command, request.Signal)
		case SignalGroup:
			if unix.Kill(-foregroundGroup(terminals, command), request.Signal) != nil {
				_ = unix.Kill(command, request.Signal)
			}
		case SignalAll:
			everyone(request.Signal)
		case CopyUp:
			go copyUp(request.Name, fds)
		}
	}
}

// signalDescendants stands in for a pid namespace under the host engine.
func signalDescendants(s syscall.Signal) {
	entries, _ := os.ReadDir("/proc") // with no /proc there is nobody to find
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent …", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	for queue := children[unix.Getpid()]; len(queue) > 0; queue = queue[1:] {
		_ = unix.Kill(queue[0], s)
		queue = append(queue, children[queue[0]]...)
	}
}
