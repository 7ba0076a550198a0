package plan

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// meetEngine is the first step. It refuses what the engine cannot do, and
// leaves the planner with the profile and the host as they are under it.
func (p *planner) meetEngine() error {
	p.Confined = p.Isolated
	switch promise.For(p.profile) {
	case promise.Landlock:
		// Its promises depend on the rules, so fitEngine checks them.
		return p.meetLandlock()
	case promise.Kernel:
		// The command's kernel has no Landlock, so the mounts must be enough.
		p.LandlockABI = 0
		if i := slices.IndexFunc(p.profile.Paths, func(r profiles.PathRule) bool { return r.Kind == profiles.Device }); i >= 0 {
			return fault.New(fmt.Sprintf("the %s engine has a kernel of its own, without the host's device %s", p.profile.Engine, p.profile.Paths[i].Path),
				"use --engine namespaces")
		}
	case promise.Namespaces, promise.Container, promise.Host:
	}
	return p.facts().Check()
}

func (p *planner) meetLandlock() error {
	switch {
	case p.LandlockABI < landlock.FilesABI:
		return fault.New(fmt.Sprintf("the landlock engine needs Landlock ABI %d, and this kernel offers %d", landlock.FilesABI, p.LandlockABI),
			"use Linux 5.19 or later with landlock in its lsm= list")
	case p.StageName != "":
		return fault.New("the landlock engine cannot stage changes", "use --engine namespaces, on a host that allows user namespaces")
	}
	// Until fitEngine has seen the waivers, nothing comes of what is left out here.
	bare := *p.profile
	p.profile = &bare
	if promise.NeedsProxy(&bare) {
		bare.Network, bare.Allow, bare.Deny, bare.HostPorts, bare.Publish = profiles.NetworkHost, nil, nil, nil, nil
	}
	bare.Paths = slices.DeleteFunc(slices.Clone(bare.Paths), func(r profiles.PathRule) bool { return r.Kind == profiles.Mount })
	// No filter makes it give up its file rules.
	bare.Seccomp = profiles.SeccompDefault
	return nil
}

// fitEngine is the last step. It has a plan for the namespaces engine.
func (p *planner) fitEngine() error {
	// Another profile may write a workspace that this one only reads.
	p.exposed = append(slices.Clip(p.roots), p.StatePath)
	if !fsat.Within(p.home, p.workspace) {
		p.exposed = append(p.exposed, p.workspace)
	}
	if promise.For(p.profile) != promise.Landlock {
		return nil
	}
	if err := p.confineInPlace(); err != nil {
		return err
	}
	return p.facts().Check()
}

func (p *Plan) facts() promise.Facts {
	return promise.Facts{Profile: p.madeFrom, ABI: p.madeFor.LandlockABI, Swallowed: p.swallowed}
}

// Unkept returns the promises that the plan does not keep. One that was waived
// and can be kept is not among them.
func (p *Plan) Unkept() []profiles.Promise { return p.facts().Unkept() }

// MayHaveWritten reports whether a sandbox of this workspace may have put a
// host file, or a link on the way to it, where it is.
func (p *Plan) MayHaveWritten(spelled string) bool {
	found := resolve(spelled, p.files.at)
	return slices.ContainsFunc(append(found.links, found.path), func(file string) bool {
		return slices.ContainsFunc(p.exposed, func(root string) bool { return fsat.Within(file, root) })
	})
}
