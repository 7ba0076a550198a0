package pid1

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
	"github.com/cordon/cordon/netns"
)

// unshareNetwork moves init into a new network namespace. CLONE_NEWNET would be simpler, but init is forked before
// the profile is read, and could never return to the host's.
func unshareNetwork() error {
	namespace, err := netns.Unshare()
	if err != nil {
		return &stepError{protocol.StepNamespace, err}
	}
	// No thread may stay behind, or /proc/1/task would show the host's sockets.
	join := spawn.Must("enter the sandbox's network", unix.SYS_SETNS, spawn.Int(namespace), spawn.Int(unix.CLONE_NEWNET))
	if err := threads.Run(join.OnAllThreads(), spawn.Close(namespace)); err != nil {
		return err
	}
	if err := netns.RaiseLoopback(); err != nil {
		return &stepError{protocol.StepNetwork, err}
	}
	return nil
}

// setUpNetwork begins to add the spec's route and ports, in the background. proc must stay open until await returns.
func setUpNetwork(spec *protocol.Spec, proc int) (await func() (*netns.Namespace, error)) {
	network := new(netns.Namespace)
	// Waking another thread for nothing would hold the mounts up.
	if !spec.OwnNetwork || spec.Network.IsLoopbackAlone() {
		return func() (*netns.Namespace, error) { return network, nil }
	}
	done := make(chan error, 1)
	go func() {
		var err error
		network, err = netns.Setup(spec.Network, func(name, text string) error {
			return spawn.Run(spawn.WriteProc("set up the network", proc, name, text)...)
		})
		done <- err
	}()
	return func() (*netns.Namespace, error) {
		if err := <-done; err != nil {
			return nil, &stepError{protocol.StepNetwork, err}
		}
		return network, nil
	}
}
