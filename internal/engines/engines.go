// Package engines holds the ways to make a sandbox from a Plan. Each has init
// do the work, so that sessions, terminals and limits need not know which it is.
// It runs on the host and trusts the Plan. What each keeps is in package promise.
package engines

import (
	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/profiles"
)

// Engine is one way to make a sandbox.
type Engine interface {
	// First returns the argv[0] of the sandbox's first process, and whether
	// that needs fresh namespaces. It is asked before there is a plan.
	First() (name string, isolated bool)
	// Fit adapts a Spec that has been filled in from the plan, with its mounts and its filter.
	Fit(spec *protocol.Spec, site Site) error
}

// Site is what a sandbox is made from.
type Site struct {
	Profile *profiles.Profile
	Host    plan.Host
	Plan    *plan.Plan
}

var registry = [...]Engine{
	promise.Namespaces: plain{isolated: true},
	promise.Container:  runtime{},
	promise.Kernel:     runtime{ownKernel: true},
	promise.Landlock:   inPlace{},
	promise.Host:       plain{},
}

// For returns a profile's engine.
func For(profile *profiles.Profile) Engine { return registry[promise.For(profile)] }

// plain is the namespaces engine and the host engine, whose plans say it all.
type plain struct{ isolated bool }

func (e plain) First() (string, bool)        { return protocol.InitName, e.isolated }
func (plain) Fit(*protocol.Spec, Site) error { return nil }
