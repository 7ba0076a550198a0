package engine

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// A waiver lets one profile serve hosts of several kinds. A flag is about this run, so no waiver sets it aside.

// checkFlags refuses a flag that asks for a restriction which the run would not have.
func (f Facts) checkFlags() error {
	for _, promise := range f.pick(func(_ profiles.Promise, c Cell) bool { return f.meet(c.lost) }) {
		flag, found := f.flagThatNeeds(promise)
		if !found {
			continue
		}
		_, remedy := f.explain()
		return fault.WithKind(fault.New(
			fmt.Sprintf("%s would have no effect: the %s engine cannot keep the promise %s here", profiles.Fix{flag}, f.Engine.Name, promise),
			remedy+", or leave that flag out"), fault.Unavailable)
	}
	return nil
}

func (f Facts) flagThatNeeds(promise profiles.Promise) (profiles.Flag, bool) {
	p, inPlace := f.Profile, f.Engine.InPlace()
	switch {
	case promise == profiles.PromiseNetwork:
		return NetworkFlag(p)
	case promise == profiles.PromiseSeccomp:
		return p.FindFlag("seccomp")
	case promise == profiles.PromiseFileRules && len(f.LostFlags) > 0:
		return f.LostFlags[0], true
	case promise == profiles.PromiseFileRules && inPlace:
		return p.FindFlag("mount")
	case promise == profiles.PromiseFileRules:
		return p.FindFlag(withGit(p, "hide", "protect", "read", "mount")...)
	case promise == profiles.PromiseProtect && inPlace:
		return p.FindFlag(withGit(p)...)
	}
	return profiles.Flag{}, false
}

// withGit adds --git to the names of flags, if its mode restricts anything.
func withGit(p *profiles.Profile, names ...string) []string {
	if p.Git == profiles.GitWrite {
		return names
	}
	return append(slices.Clip(names), "git")
}

// NetworkFlag returns a flag of the run's that the host's own network would ignore.
func NetworkFlag(p *profiles.Profile) (profiles.Flag, bool) {
	names := []string{"allow-host", "deny-host", "allow-request", "host-port", "publish"}
	if p.Network != profiles.NetworkHost {
		names = append(names, "net")
	}
	return p.FindFlag(names...)
}
