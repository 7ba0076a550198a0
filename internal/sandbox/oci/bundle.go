package oci

import (
	"github.com/opencontainers/runtime-spec/specs-go"
)

// specVersion is what Debian 12's runtimes know. Nothing newer is used.
const specVersion = "1.0.2"

// Config returns a bundle's config.json. It holds nothing of the command:
// runtimes copy the file, log it and, in krun's case, put it in the root.
// terminal says that the three streams are one.
//
// There is no network, ipc, uts or cgroup namespace, as the sandbox's own serve
// all of its commands, and no user namespace, as the runtime is started in one.
func (s *Settings) Config(terminal bool) *specs.Spec {
	bind := func(source, target string) specs.Mount {
		return specs.Mount{Destination: target, Type: "bind", Source: source, Options: []string{"rbind"}}
	}
	// The guest needs this one to give the command its uid back. The command has none.
	setfcap := []string{"CAP_SETFCAP"}
	spec := &specs.Spec{
		Version: specVersion,
		// Each mount of the view is already as writable as it may be, and locked so.
		Root: &specs.Root{Path: viewDir},
		Process: &specs.Process{
			Args: []string{s.exchangeInside() + "/" + GuestName}, Env: []string{"HOME=/"}, Cwd: "/",
			Terminal: terminal && s.OwnKernel, NoNewPrivileges: true,
			Capabilities: &specs.LinuxCapabilities{Bounding: setfcap, Effective: setfcap, Permitted: setfcap},
		},
		Mounts: []specs.Mount{{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}}},
		Linux: &specs.Linux{
			Namespaces:    []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}},
			ReadonlyPaths: s.ReadOnly, MaskedPaths: s.Masked,
		},
	}
	if s.Engine != runsc {
		// A runtime makes no devices in a /dev that is bound, and could not in this one.
		spec.Mounts = append(spec.Mounts, bind(viewDir+"/dev", "/dev"))
	}
	for _, dir := range s.Shared {
		spec.Mounts = append(spec.Mounts, bind(viewDir+dir, dir))
	}
	spec.Mounts = append(spec.Mounts, bind(exchangeDir, s.exchangeInside()))
	if s.Engine == krun {
		// Listed, so that crun does not try to make it.
		spec.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/kvm", Type: "c", Major: 10, Minor: 232}}
	}
	return spec
}
