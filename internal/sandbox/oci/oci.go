package oci

import (
	"os"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

// The argv[0] of the stages after the shim. The guest's has a folder before it.
const (
	GuestName = "cordon-guest"
	CopyName  = "cordon-copy"
)

// The runtimes that need something of their own.
const (
	runc  = "runc"
	crun  = "crun"
	krun  = "krun"
	runsc = "runsc"
)

// Settings are what a sandbox's bundles are made from.
type Settings struct {
	// Engine is a built-in one's name, or any other for a runtime of which nothing is known.
	Engine string
	// OwnKernel says that the runtime brings one, with its own /proc and /dev.
	OwnKernel bool
	// HostSockets says that the profile names some, or that the host serves some.
	HostSockets bool
	// Landlock is loaded in the container, as it would forbid the runtime its mounts.
	Landlock landlock.Ruleset
	// ReadOnly and Masked are the covers on the container's /proc.
	ReadOnly, Masked []string
	// Shared are the view's folders for which such a kernel would bring its own too.
	Shared []string
}

// Fields implements wire.Message.
func (s *Settings) Fields(c *wire.Codec) {
	wire.Bytes(c, &s.Engine)
	wire.Bool(c, &s.OwnKernel)
	wire.Bool(c, &s.HostSockets)
	protocol.RulesetFields(c, &s.Landlock)
	wire.List(c, &s.ReadOnly, wire.String)
	wire.List(c, &s.Masked, wire.String)
	wire.List(c, &s.Shared, wire.String)
}

// flags are the runtime's global ones. None may touch a cgroup: the limits are set outside it.
func (s *Settings) flags() []string {
	flags := []string{"--root", stateDir + "/runtime", "--log", stateDir + "/log"}
	switch s.Engine {
	case runc:
		return append(flags, "--rootless", "true")
	case crun, krun:
		return append(flags, "--cgroup-manager", "disabled")
	case runsc:
		if s.HostSockets {
			flags = append(flags, "--host-uds=open")
		}
		// The "host's" network is the sandbox's. Writes must reach the view, and the host's changes the command.
		return append(flags, "--rootless", "--ignore-cgroups", "--network=host", "--overlay2=none", "--file-access=shared")
	default:
		return flags
	}
}

func readMessage(file string, m wire.Message) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return wire.Decode(data, m)
}
