package plan

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// EngineFor returns the engine that a plan for this profile and host has.
func EngineFor(profile *profiles.Profile, host Host) engine.Engine {
	return engine.Resolve(profile, host.NoNamespaces)
}

// Probe returns host with the NoNamespaces that a launch would find, for a caller that launches nothing.
func Probe(profile *profiles.Profile, host Host) Host {
	// Without that waiver no other engine could run, and the first one's plan is the one to explain.
	if !engine.HasFallback(profile) || !profile.Waives(profiles.PromisePrivateProc) {
		return host
	}
	// No program has an empty name, so the child gets as far as it can and no further.
	_, err := syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS,
	}})
	host.NoNamespaces = !errors.Is(err, unix.ENOENT)
	return host
}

// adaptToEngine is the first step. It refuses what the engine cannot do, and
// leaves the planner with the profile and the host as they are under it.
func (p *planner) adaptToEngine() error {
	switch {
	case p.Engine.InPlace():
		// Its promises depend on the rules, so finishForEngine checks them.
		return p.adaptToLandlock()
	case p.Engine.OwnKernel:
		// The command's kernel has no Landlock, so the mounts must be enough.
		p.LandlockABI = 0
		if i := slices.IndexFunc(p.profile.Paths, func(r profiles.PathRule) bool { return r.Kind == profiles.Device }); i >= 0 {
			return fault.New(fmt.Sprintf("the %s engine has a kernel of its own, without the host's device %s",
				p.Engine.Name, p.profile.Paths[i].Path),
				"use --engine namespaces")
		}
	}
	return p.facts().Check()
}

func (p *planner) adaptToLandlock() error {
	switch {
	case p.LandlockABI < landlock.FilesABI:
		return fault.New(fmt.Sprintf("the landlock engine needs Landlock ABI %d, and this kernel offers %d",
			landlock.FilesABI, p.LandlockABI),
			"use Linux 5.19 or later with landlock in its lsm= list")
	case p.StageName != "":
		return p.Engine.CheckStaging()
	}
	// Until finishForEngine has seen the waivers, nothing comes of what is left out here.
	bare := *p.profile
	p.profile = &bare
	if engine.NeedsProxy(&bare) && !hasProxy(p.givenProfile, p.givenHost) {
		bare.Network, bare.Allow, bare.Deny, bare.HostPorts, bare.Publish = profiles.NetworkHost, nil, nil, nil, nil
		bare.Requests, bare.Ceilings = nil, nil
	}
	bare.Paths = slices.DeleteFunc(slices.Clone(bare.Paths), func(r profiles.PathRule) bool { return r.Kind == profiles.Mount })
	// No filter makes it give up its file rules.
	bare.Seccomp = profiles.SeccompDefault
	return nil
}

// finishForEngine adapts a plan for the namespaces engine to the chosen one.
func (p *planner) finishForEngine() error {
	p.exposed = p.exposedFolders()
	if !p.Engine.InPlace() {
		return nil
	}
	if err := p.confineInPlace(); err != nil {
		return err
	}
	return p.facts().Check()
}

// exposedFolders returns the host folders that a sandbox may have written.
func (p *planner) exposedFolders() []string {
	exposed := append(slices.Clip(p.roots), p.StatePath)
	if fsat.Within(p.home, p.workspace) {
		return exposed
	}
	// Another profile may write a workspace that this one only reads.
	return slices.Concat(exposed, []string{p.project}, p.Enclosing)
}

func (p *Plan) facts() engine.Facts {
	return engine.Facts{
		Engine: p.Engine, Profile: p.givenProfile, ABI: p.givenHost.LandlockABI, InWritableRoot: p.inWritableRoot,
		Brokered: p.Writes.Brokered(), LostFlags: p.lostFlags,
	}
}

// Unkept returns the promises that the plan does not keep. One that was waived
// and can be kept is not among them.
func (p *Plan) Unkept() []profiles.Promise { return p.facts().Unkept() }
