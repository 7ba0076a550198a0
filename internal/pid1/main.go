// Package pid1 is the sandbox's init. It starts with every capability in a
// fresh set of namespaces, applies a Spec, gives the capabilities up, and then
// runs the command and reaps. It decides nothing. It trusts the supervisor,
// and no process that it starts.
package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
)

const control = wire.Conn(ControlFD)

// Taking over during package initialisation spares init the start-up of the
// packages that come later, and keeps it on the main thread, whose
// credentials, Landlock domain and keyring the command inherits.
func init() {
	if len(os.Args) != 1 {
		return
	}
	switch os.Args[0] {
	case Name:
		runtime.LockOSThread()
		finish(run())
	case execName:
		runtime.LockOSThread()
		finish(execUnderFilter())
	}
}

func finish(err error) {
	if err == nil {
		syscall.Exit(0)
	}
	event := Event{Kind: Failed, Text: err.Error()}
	if failure, ok := errors.AsType[*stepError](err); ok {
		event.Step = failure.step
	}
	event.Errno, _ = errors.AsType[syscall.Errno](err)
	_ = control.Send(&event) // if the supervisor is gone there is nobody to tell
	syscall.Exit(125)
}

func run() error {
	unix.CloseOnExec(ControlFD)
	var spec Spec
	trees, err := control.Receive(&spec)
	if err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	ready := Event{Kind: Ready}
	network := new(netns.Namespace)
	if spec.Isolated {
		if ready.Text, network, err = enter(&spec, trees); err != nil {
			return err
		}
	} else if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	if err := changeDir(spec.Dir); err != nil {
		return err
	}
	masters, err := openTerminal(spec.Terminals)
	if err != nil {
		return fmt.Errorf("open a private terminal: %w", err)
	}
	var listeners []int
	if spec.Isolated {
		if err := confine(&spec); err != nil {
			return err
		}
		// Seccomp forbids some of the steps so far, so it comes last.
		if listeners, err = loadFilter(&spec); err != nil {
			return err
		}
	}
	ready.Sockets, ready.Listening = network.Sockets, len(listeners) > 0
	if err := control.Send(&ready, slices.Concat(masters, network.Sockets.FDs, listeners)...); err != nil {
		return err
	}
	for _, fd := range slices.Concat(masters, listeners) {
		_ = unix.Close(fd) // the supervisor has its own copy
	}
	network.Sockets.Close()
	defer runtime.KeepAlive(network)
	if len(spec.Network.Publish) > 0 {
		go network.ServePublished()
	}
	if ready.Sockets.Route == netns.RouteLoopback {
		spec.Command.Env = append(slices.DeleteFunc(spec.Command.Env, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return netns.IsProxyVariable(name)
		}), spec.Network.ProxyEnv()...)
	}
	// Hearing from the supervisor now also proves that it outlived the arming
	// of the parent-death signal.
	if _, err := control.Receive(&Request{}); err != nil {
		return err
	}
	return supervise(&spec)
}

// enter turns a fresh set of namespaces into the sandbox's world. It is all
// the code that uses capabilities. It returns the mounts that fell back.
func enter(spec *Spec, trees []int) (fallbacks string, network *netns.Namespace, err error) {
	if err := mapIDs(spec.UID, spec.GID); err != nil {
		return "", nil, &stepError{StepNamespace, err}
	}
	// The maps had to be written while /proc/self was still ours. From here
	// on no process may trace init or open what it has open.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return "", nil, fmt.Errorf("become non-dumpable: %w", err)
	}
	// The network and the mounts do not touch, so they are made side by side.
	networkErr := make(chan error, 1)
	network = new(netns.Namespace)
	go func() {
		var err error
		if spec.OwnNetwork {
			network, err = netns.Setup(spec.Network)
		}
		networkErr <- err
	}()
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	replaced, err := mounts.Apply(spec.Mounts, trees)
	if setupErr := <-networkErr; err != nil {
		return "", nil, &stepError{mountStep(err), err}
	} else if setupErr != nil {
		return "", nil, &stepError{StepNetwork, setupErr}
	}
	if len(replaced) > 0 {
		fallbacks = errors.Join(replaced...).Error()
	}
	return fallbacks, network, nil
}

// confine gives up everything. The order is the security argument.
func confine(spec *Spec) error {
	if err := leaveKeyring(len(spec.Filter) > 0); err != nil {
		return fmt.Errorf("leave the session keyring: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// A change of credentials can clear the parent-death signal.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("arm the parent-death signal: %w", err)
	}
	// Landlock and seccomp both need this of a process with no capability.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	// Landlock forbids further mounts, so it comes after them.
	if err := spec.Landlock.Restrict(len(spec.Command.Filter) > 0); err != nil {
		return fmt.Errorf("load Landlock: %w", err)
	}
	return nil
}

// changeDir takes no link, so the directory is inside the root (runc's
// CVE-2024-21626 went through /proc/self/fd).
func changeDir(dir string) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err == nil {
		err = errors.Join(unix.Fchdir(fd), unix.Close(fd))
	}
	if err != nil {
		return fmt.Errorf("enter %s: %w", dir, err)
	}
	return nil
}

type stepError struct {
	step Step
	error
}

func (e *stepError) Unwrap() error { return e.error }

func mountStep(err error) Step {
	failure, ok := errors.AsType[*mounts.Error](err)
	switch {
	case !ok && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)):
		return StepNamespace
	case !ok:
		return StepOther
	case failure.Op.Kind == mounts.Proc:
		return StepProc
	case errors.Is(err, mounts.ErrChanged), errors.Is(err, unix.ENOENT):
		return StepChanged
	}
	return StepOther
}
