package oci

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
)

// These paths are in the runtime's root.
const (
	settingsFile = "/settings"
	cordonFile   = "/cordon"
	programDir   = "/runtime"
	stateDir     = "/run"
	bundleDir    = stateDir + "/bundle"
	viewDir      = protocol.ViewInRuntimeRoot
	exchangeDir  = stateDir + "/exchange"
	// krunConfig is where crun writes a copy of config.json into the root, for the guest's first program.
	krunConfig = "/.krun_config.json"
)

// system is what a runtime gets of the host. runc will not start without the cgroups in /sys.
var system = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt", "/nix", "/gnu", "/sys", "/dev"}

// sharedWithKernel are the folders that a runtime's own kernel would cover with its /tmp and /dev.
var sharedWithKernel = []string{"/tmp", "/dev/shm", protocol.ServiceDir}

// exchangeInside is where the guest finds itself and its configuration.
func (s *Settings) exchangeInside() string {
	if s.Engine == krun {
		return "/.cordon" // its kernel mounts a /dev over the view's
	}
	return protocol.RuntimeRootInView
}

// AddRuntimeRoot adds the runtime's root to the mounts of a view. program is the runtime and cordon the running binary.
func AddRuntimeRoot(view []mounts.Op, s Settings, program, cordon string) ([]mounts.Op, error) {
	s.scanView(view)
	settings, err := wire.Encode(&s)
	if err != nil {
		return nil, err
	}
	var ops []mounts.Op
	add := func(op mounts.Op) {
		op.Target = protocol.RuntimeRootInView + op.Target
		ops = append(ops, op)
	}
	add(mounts.Op{Kind: mounts.Tmpfs, Flags: mounts.Writable | mounts.Create, Mode: 0o755})
	for _, dir := range system {
		if link, err := os.Readlink(dir); err == nil {
			add(mounts.Op{Kind: mounts.Symlink, Target: dir, Data: link})
		} else if dir == "/dev" {
			add(mounts.Op{Kind: mounts.Bind, Flags: mounts.Create | mounts.Devices, Source: dir, Target: dir})
		} else {
			add(mounts.Op{Kind: mounts.Bind, Flags: mounts.Create | mounts.Optional, Source: dir, Target: dir})
		}
	}
	for _, dir := range []string{programDir, stateDir, viewDir, "/tmp"} {
		add(mounts.Op{Kind: mounts.Dir, Target: dir, Mode: 0o755})
	}
	// The kernel gives the container a procfs only where one is in plain sight.
	add(mounts.Op{Kind: mounts.Proc, Flags: mounts.Writable | mounts.Create, Target: "/proc"})
	add(mounts.Op{Kind: mounts.Bind, Flags: mounts.Create, Source: program, Target: s.program()})
	add(mounts.Op{Kind: mounts.Bind, Flags: mounts.Create, Source: cordon, Target: cordonFile})
	add(mounts.Op{Kind: mounts.File, Target: settingsFile, Mode: 0o600, Data: string(settings)})
	add(mounts.Op{Kind: mounts.Seal})
	// The file tools share init's view.
	add(mounts.Op{Kind: mounts.Tmpfs, Mode: 0o755})
	if s.Engine == krun {
		if !slices.ContainsFunc(view, func(op mounts.Op) bool { return op.Target == "/" && op.Kind == mounts.Tmpfs }) {
			return nil, fault.New("krun needs files of its own in /, which here is an image or the host's", "use --engine runsc")
		}
		ops = append(ops,
			mounts.Op{Kind: mounts.Dir, Target: s.exchangeInside(), Mode: 0o755},
			mounts.Op{Kind: mounts.File, Target: krunConfig, Mode: 0o444},
			mounts.Op{Kind: mounts.Bind, Flags: mounts.Create | mounts.Devices, Source: "/dev/kvm", Target: "/dev/kvm"})
	}
	dev := slices.IndexFunc(view, func(op mounts.Op) bool { return op.Target == "/dev" })
	return slices.Concat(view[:dev+1], ops, view[dev+1:]), nil
}

// program keeps the engine's name, by which crun knows that it is to be krun.
func (s *Settings) program() string { return programDir + "/" + s.Engine }

// scanView notes the parts of the view that the container would not get as they are.
func (s *Settings) scanView(view []mounts.Op) {
	for _, op := range view {
		switch inProc := op.Target != "/proc" && fsat.Within(op.Target, "/proc"); {
		case s.OwnKernel && slices.Contains(sharedWithKernel, op.Target) && !slices.Contains(s.Shared, op.Target):
			s.Shared = append(s.Shared, op.Target)
		case s.OwnKernel || !inProc:
		case op.Source == op.Target:
			s.ReadOnly = append(s.ReadOnly, op.Target)
		default:
			s.Masked = append(s.Masked, op.Target)
		}
	}
}

// enterRuntimeRoot gives the calling thread a copy of the root in which the shim has started, with folders for this command alone.
func enterRuntimeRoot(exchangeSize int) (s Settings, err error) {
	if err := readMessage(settingsFile, &s); err != nil {
		return s, err
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return s, fmt.Errorf("make a mount namespace for the runtime: %w", err)
	}
	root, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return s, fmt.Errorf("copy the runtime's root: %w", err)
	}
	const slack = 64 << 10
	guest := filepath.Join(exchangeDir, GuestName)
	ops := []mounts.Op{
		{Kind: mounts.Tree, ID: 0, Target: "/"},
		{Kind: mounts.Tmpfs, Flags: mounts.Writable, Target: "/tmp", Mode: 0o700},
		{Kind: mounts.Tmpfs, Flags: mounts.Writable, Target: stateDir, Mode: 0o700},
		{Kind: mounts.Dir, Target: bundleDir, Mode: 0o700},
		// The container can write here, so it is no larger than it must be.
		{
			Kind: mounts.Tmpfs, Flags: mounts.Writable | mounts.Create, Target: exchangeDir, Mode: 0o700,
			ID: uint64(exchangeSize + slack + len(s.Landlock.Rules)*unix.PathMax), Data: "nr_inodes=16",
		},
		{Kind: mounts.Bind, Flags: mounts.FromInside | mounts.Create, Source: cordonFile, Target: guest},
	}
	if s.Engine == krun {
		ops = append(ops,
			mounts.Op{Kind: mounts.File, Target: exchangeDir + krunConfig, Mode: 0o644},
			mounts.Op{
				Kind: mounts.Bind, Flags: mounts.FromInside | mounts.Writable,
				Source: exchangeDir + krunConfig, Target: viewDir + krunConfig,
			})
	}
	_, err = mounts.Apply(ops, []int{root})
	return s, err
}
