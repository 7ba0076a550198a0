// Package engine says what each engine is, and which promises it keeps. Other packages ask for a trait,
// and never for an engine's name. It is data, trusts the profile, and runs on the host.
package engine

import (
	"path"
	"slices"

	"github.com/cordon/cordon/profiles"
)

// BuiltIn are the engines that need no entry in the user's settings.
var BuiltIn = []profiles.Engine{
	profiles.EngineNamespaces, profiles.EngineRunc, profiles.EngineCrun, profiles.EngineRunsc, profiles.EngineKrun,
	profiles.EngineLandlock, profiles.EngineHost,
}

// Engine is the way in which one sandbox is made.
type Engine struct {
	// Name is the profile's engine, or what auto came to.
	Name profiles.Engine
	// BehavesAs is Name, except that a runtime from the user's settings is known by its program's name.
	BehavesAs profiles.Engine
	Traits
	family family
}

// Traits are what the rest of cordon needs to know of an engine.
type Traits struct {
	// Confined is false where there is no sandbox at all.
	Confined bool
	// Namespaces says that init starts in new namespaces, and builds a root from mounts.
	Namespaces bool
	// Runtime says that an OCI runtime starts each command.
	Runtime bool
	// OwnKernel says that commands run on a kernel other than the host's, which has no Landlock.
	OwnKernel bool
}

// InPlace reports whether commands are confined in the host's own namespaces, by Landlock and seccomp alone.
func (t Traits) InPlace() bool { return t.Confined && !t.Namespaces }

// For returns a profile's engine on a host that allows user namespaces. Whether it is Confined holds on any host.
func For(p *profiles.Profile) Engine { return Resolve(p, false) }

// Resolve returns a profile's engine. Every OCI runtime needs a user namespace too, and host is no sandbox,
// so without one auto has only landlock left.
func Resolve(p *profiles.Profile, noNamespaces bool) Engine {
	name := p.Engine
	if HasFallback(p) {
		name = profiles.EngineNamespaces
		if noNamespaces {
			name = profiles.EngineLandlock
		}
	}
	behavesAs := name
	program := profiles.Engine(path.Base(p.Runtimes[string(name)]))
	if !slices.Contains(BuiltIn, name) && slices.Contains(BuiltIn, program) && traits[familyOf(program)].Runtime {
		behavesAs = program
	}
	family := familyOf(behavesAs)
	return Engine{Name: name, BehavesAs: behavesAs, Traits: traits[family], family: family}
}

// HasFallback reports whether a profile's engine depends on whether the host allows user namespaces.
func HasFallback(p *profiles.Profile) bool { return p.Engine == profiles.EngineAuto }

// family is the engines that have the same traits and keep the same promises.
type family int

const (
	namespaces family = iota
	// container is an OCI runtime that shares the host's kernel.
	container
	// kernel is an OCI runtime that gives the command a kernel of its own, in Landlock's place.
	kernel
	inPlace
	host
	families
)

// familyOf gives a user's runtime, of which nothing is known, no credit for a kernel.
func familyOf(name profiles.Engine) family {
	switch name {
	case profiles.EngineNamespaces:
		return namespaces
	case profiles.EngineRunsc, profiles.EngineKrun:
		return kernel
	case profiles.EngineLandlock:
		return inPlace
	case profiles.EngineHost:
		return host
	}
	return container
}
