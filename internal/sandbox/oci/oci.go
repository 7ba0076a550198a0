// Package oci runs each command of a sandbox in an OCI runtime.
//
//	init ──▶ shim ──▶ runtime ──▶ guest ──▶ command
//
// Init has made the namespaces, the view and the network as for any sandbox. The
// shim stands in for the command: it makes a bundle whose root is that view,
// passes signals in, and ends as the command did. The guest is the container's
// pid 1. Both are the cordon binary, and trust the supervisor and the runtime.
//
// The runtime works in a room of its own: the host's system, read-only, beside
// the view. So no file of the command's is ever loaded into it, and the bundle
// and its state are in memory that only its mount namespace holds.
//
// Room runs on the host, and the rest in the sandbox.
package oci

import (
	"os"
	"path"
	"runtime"
	"syscall"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/profiles"
)

// The argv[0] of the other stages. The guest's has a folder before it.
const (
	guestName = "cordon-guest"
	execName  = "cordon-exec"
	copyName  = "cordon-copy"
)

// As init does, each stage takes over before main, and stays on the main thread.
func init() {
	if len(os.Args) != 1 {
		return
	}
	var stage func() error
	switch path.Base(os.Args[0]) {
	case pid1.ShimName:
		stage = shim
	case guestName:
		stage = guest
	case execName:
		stage = execute
	case copyName:
		stage = copyStream
	default:
		return
	}
	runtime.LockOSThread()
	if err := stage(); err != nil {
		_, _ = os.Stderr.WriteString("cordon: " + err.Error() + "\n")
		syscall.Exit(125)
	}
	syscall.Exit(0)
}

// Settings are what a sandbox's bundles are made from.
type Settings struct {
	// Engine is a built-in one's name, or any other for a runtime of which nothing is known.
	Engine profiles.Engine
	// OwnKernel says that the runtime brings one, with its own /proc and /dev.
	OwnKernel bool
	// HostSockets says that the profile names some.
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
	rulesetFields(c, &s.Landlock)
	wire.List(c, &s.ReadOnly, wire.String)
	wire.List(c, &s.Masked, wire.String)
	wire.List(c, &s.Shared, wire.String)
}

func rulesetFields(c *wire.Codec, r *landlock.Ruleset) {
	wire.Number(c, &r.ABI)
	wire.List(c, &r.Rules, func(c *wire.Codec, r *landlock.Rule) {
		wire.String(c, &r.Path)
		wire.Number(c, &r.Rights)
	})
}

// flags are the runtime's global ones. None may touch a cgroup: the limits are set outside it.
func (s *Settings) flags() []string {
	flags := []string{"--root", stateDir + "/runtime", "--log", stateDir + "/log"}
	switch s.Engine {
	case profiles.EngineRunc:
		return append(flags, "--rootless", "true")
	case profiles.EngineCrun, profiles.EngineKrun:
		return append(flags, "--cgroup-manager", "disabled")
	case profiles.EngineRunsc:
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
