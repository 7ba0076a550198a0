package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
)

// resources are what enter has made, and init hands to the supervisor.
type resources struct {
	fallbacks protocol.Fallbacks
	network   *netns.Namespace
	// persistent are copies of the mounts in Spec.Persistent.
	persistent []int
}

// enter turns a fresh set of namespaces into the sandbox. With pids.go, network.go, mounts and netns, and for
// an OCI runtime runtime_root.go, it is all the code of init that uses capabilities.
func enter(spec *protocol.Spec, trees []int) (made resources, err error) {
	// It is opened first, since the mounts take the path away.
	proc, err := spawn.OpenProc()
	if err == nil {
		defer func() { _ = unix.Close(proc) }()
		err = mapIDs(spec, proc)
	}
	if err != nil {
		return made, &stepError{protocol.StepNamespace, err}
	}
	// A route and the mounts do not touch, and each takes milliseconds, so they are made side by side.
	awaitNetwork := setUpNetwork(spec, proc)
	umask := unix.Umask(0)
	defer unix.Umask(umask)
	replaced, err := mounts.Apply(spec.Mounts, trees)
	network, setupErr := awaitNetwork()
	if err != nil {
		return made, &stepError{mountStep(err), err}
	} else if setupErr != nil {
		return made, setupErr
	}
	for _, failure := range replaced {
		made.fallbacks = append(made.fallbacks, protocol.Fallback{Kind: failure.Op.Kind, Reason: failure.Error()})
	}
	for _, path := range spec.Persistent {
		copied, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		if err != nil {
			return made, fmt.Errorf("keep hold of %s: %w", path, err)
		}
		made.persistent = append(made.persistent, copied)
	}
	made.network = network
	return made, nil
}

// mapIDs maps the caller's ids to themselves or to root's, and nothing else.
func mapIDs(spec *protocol.Spec, proc int) error {
	uid, gid := spec.UID, spec.GID
	if spec.AsRoot {
		uid, gid = 0, 0
	}
	return spawn.Run(spawn.MapIDs(proc, uid, spec.UID, gid, spec.GID)...)
}

// confine gives up all that enter needed.
func confine(spec *protocol.Spec, streams []int) error {
	filtered := len(spec.Filter) > 0
	drop := spawn.Drop{
		NewKeyring: true, Filtered: filtered, FilterFollows: filtered && (spec.FilterFirst || !spec.Session),
		// An init that is not pid 1 has no namespace to be privileged in, and must outlive the supervisor to end the others.
		MayLackSetpcap: !spec.Isolated, DieWithParent: spec.Isolated,
	}
	if err := threads.Run(drop.Calls()...); err != nil {
		return err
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
