package oci

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
)

// krun cannot run without KVM and libkrun. These are the needs that krun(1) and crun's handler state.
func TestBundleForKrun(t *testing.T) {
	s := Settings{Engine: krun, OwnKernel: true}
	view := []mounts.Op{{Kind: mounts.Tmpfs, Target: "/"}, {Kind: mounts.Dir, Target: "/dev"}, {Kind: mounts.Seal, Target: "/"}}
	ops, err := AddRuntimeRoot(view, s, "/usr/bin/crun", "/usr/bin/cordon")
	if err != nil {
		t.Fatal(err)
	}
	find := func(target string) mounts.Op {
		t.Helper()
		i := slices.IndexFunc(ops[:len(ops)-1], func(op mounts.Op) bool { return op.Target == target })
		if i < 0 {
			t.Fatalf("nothing makes %s before the root is sealed", target)
		}
		return ops[i]
	}
	if op := find(protocol.RuntimeRootInView + s.program()); op.Source != "/usr/bin/crun" || path.Base(op.Target) != "krun" {
		t.Errorf("crun acts as krun only under that name: %+v", op)
	}
	config := s.Config(false)
	if find("/dev/kvm").Flags&mounts.Devices == 0 || config.Linux.Devices[0].Path != "/dev/kvm" {
		t.Error("the machine needs /dev/kvm, and crun makes one unless it is listed")
	}
	if find("/.krun_config.json").Kind != mounts.File {
		t.Error("crun copies the configuration into the root, and follows no link")
	}
	if guest := config.Process.Args[0]; fsat.Within(guest, "/dev") || find(path.Dir(guest)).Kind != mounts.Dir {
		t.Errorf("the machine has its own /dev, and must find %s", guest)
	}
	if len(config.Annotations) > 0 {
		t.Errorf("only the default network, which uses the sandbox's sockets, obeys the rules: %v", config.Annotations)
	}
	view[0].Kind = mounts.Bind
	if _, err := AddRuntimeRoot(view, s, "/usr/bin/crun", "/usr/bin/cordon"); err == nil {
		t.Error("files were to be made in a root that lasts")
	}
}

func TestNoRuntimeIsToTouchCgroupsOrLeaveTheNetwork(t *testing.T) {
	for engine, flag := range map[string]string{
		"runc": "--rootless true", "crun": "--cgroup-manager disabled", "krun": "--cgroup-manager disabled", "runsc": "--ignore-cgroups",
	} {
		s := Settings{Engine: engine}
		linux := s.Config(false).Linux
		if !strings.Contains(strings.Join(s.flags(), " "), flag) || linux.Resources != nil || linux.CgroupsPath != "" {
			t.Errorf("%s: %q, %+v", engine, s.flags(), linux)
		}
		if slices.ContainsFunc(linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace }) {
			t.Errorf("%s has a network of its own", engine)
		}
	}
}
