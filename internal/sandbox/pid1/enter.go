package pid1

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
)

// world is what enter has made.
type world struct {
	fallbacks protocol.Fallbacks
	network   *netns.Namespace
	// carried are copies of the mounts in Spec.Persistent.
	carried []int
}

// enter turns a fresh set of namespaces into the sandbox's world. It is all
// the code that uses capabilities.
func enter(spec *protocol.Spec, trees []int) (w world, err error) {
	if err := mapIDs(spec); err != nil {
		return w, &stepError{protocol.StepNamespace, err}
	}
	randomizePids()
	// The network and the mounts do not touch, and each takes milliseconds, so they are made side by side.
	networkErr := make(chan error, 1)
	network, namespace := new(netns.Namespace), -1
	go func() {
		var err error
		if spec.OwnNetwork {
			network, namespace, err = makeNetwork(spec.Network)
		}
		networkErr <- err
	}()
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	replaced, err := mounts.Apply(spec.Mounts, trees)
	setupErr := <-networkErr
	if err != nil {
		return w, &stepError{mountStep(err), err}
	} else if setupErr != nil {
		return w, setupErr
	}
	// No thread may stay behind, or /proc/1/task would show the host's sockets.
	if spec.OwnNetwork {
		if err := errors.Join(onAllThreads(unix.SYS_SETNS, uintptr(namespace), unix.CLONE_NEWNET), unix.Close(namespace)); err != nil {
			return w, fmt.Errorf("enter the sandbox's network: %w", err)
		}
	}
	for _, failure := range replaced {
		w.fallbacks = append(w.fallbacks, protocol.Fallback{Kind: failure.Op.Kind, Reason: failure.Error()})
	}
	for _, path := range spec.Persistent {
		copied, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		if err != nil {
			return w, fmt.Errorf("keep hold of %s: %w", path, err)
		}
		w.carried = append(w.carried, copied)
	}
	w.network = network
	return w, nil
}

// makeNetwork moves a thread into a new network namespace, and returns that furnished and open.
func makeNetwork(config netns.Config) (network *netns.Namespace, namespace int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if namespace, err = netns.Unshare(); err != nil {
		return nil, -1, &stepError{protocol.StepNamespace, err}
	}
	if network, err = netns.Setup(config); err != nil {
		return nil, -1, &stepError{protocol.StepNetwork, err}
	}
	return network, namespace, nil
}

// confine gives up everything. The order is the security argument.
func confine(spec *protocol.Spec, streams []int) error {
	// No command may trace init, or open what it has open.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("become non-dumpable: %w", err)
	}
	if err := leaveKeyring(len(spec.Filter) > 0); err != nil {
		return fmt.Errorf("leave the session keyring: %w", err)
	}
	if err := dropCapabilities(!spec.Isolated); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// A change of credentials can clear the parent-death signal. An init that
	// is not pid 1 must outlive the supervisor, to end the others.
	if spec.Isolated {
		if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
			return fmt.Errorf("arm the parent-death signal: %w", err)
		}
	}
	// Landlock and seccomp both need this of a process with no capability.
	if err := forbidNewPrivileges(len(spec.Filter) > 0 && (spec.FilterFirst || !spec.Session)); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	// Landlock forbids further mounts, so it comes after them.
	if err := spec.Landlock.Restrict(streams); err != nil {
		return fmt.Errorf("load Landlock: %w", err)
	}
	return nil
}

func mountStep(err error) protocol.Step {
	failure, ok := errors.AsType[*mounts.Error](err)
	switch {
	case !ok && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)):
		return protocol.StepNamespace
	case !ok:
		return protocol.StepOther
	case failure.Op.Kind == mounts.Proc && failure.Op.Target == "/proc":
		return protocol.StepProc
	case failure.Op.Kind == mounts.Proc:
		return protocol.StepRuntimeProc
	case errors.Is(err, mounts.ErrChanged), errors.Is(err, unix.ENOENT):
		return protocol.StepChanged
	}
	return protocol.StepOther
}
