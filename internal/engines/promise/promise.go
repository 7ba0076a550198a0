// Package promise says which engine keeps which promise. Refusals, the Result,
// cordon doctor and the manual all read its one table. It is data, trusts the
// profile, and runs on the host.
package promise

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// Family is the engines that keep the same promises.
type Family int

// The families.
const (
	Namespaces Family = iota
	// Container is an OCI runtime that shares the host's kernel.
	Container
	// Kernel is an OCI runtime that gives the command a kernel of its own, in Landlock's place.
	Kernel
	Landlock
	Host
	families
)

// Engines are the built-in ones.
var Engines = []profiles.Engine{
	profiles.EngineNamespaces, profiles.EngineRunc, profiles.EngineCrun, profiles.EngineRunsc, profiles.EngineKrun,
	profiles.EngineLandlock, profiles.EngineHost,
}

// Engine returns the engine that a profile's run behaves as. That is its own,
// except that auto starts as namespaces, and that a runtime from the user's
// settings is known by its program's name.
func Engine(p *profiles.Profile) profiles.Engine {
	if p.Engine == profiles.EngineAuto {
		return profiles.EngineNamespaces
	}
	program := profiles.Engine(path.Base(p.Runtimes[string(p.Engine)]))
	if !slices.Contains(Engines, p.Engine) && slices.Contains(Engines, program) && Of(program).IsRuntime() {
		return program
	}
	return p.Engine
}

// Of returns an engine's family. Nothing is known of a user's runtime, so it gets no credit for a kernel.
func Of(engine profiles.Engine) Family {
	switch engine {
	case profiles.EngineAuto, profiles.EngineNamespaces:
		return Namespaces
	case profiles.EngineRunsc, profiles.EngineKrun:
		return Kernel
	case profiles.EngineLandlock:
		return Landlock
	case profiles.EngineHost:
		return Host
	}
	return Container
}

// For returns the family of a profile's engine.
func For(p *profiles.Profile) Family { return Of(Engine(p)) }

// IsRuntime reports whether the family's engines are OCI runtimes.
func (f Family) IsRuntime() bool { return f == Container || f == Kernel }

// Row is one promise, under each family.
type Row struct {
	Promise profiles.Promise
	Cells   Cells
}

// Cells is indexed by Family.
type Cells [families]Cell

// Cell says when a family keeps a promise. The zero value is "always".
type Cell struct {
	// Text is "no", or the condition in a few words.
	Text string
	// lost needs a waiver. ceded is what a setting gave up by itself.
	lost, ceded func(Facts) bool
}

func (c Cell) String() string { return cmp.Or(c.Text, "yes") }

// Facts are all that a cell's condition depends on.
type Facts struct {
	Profile *profiles.Profile
	// ABI is the kernel's Landlock version.
	ABI int
	// Swallowed are the promises that have a path inside a writable root.
	// Landlock only adds rights, so it cannot take such a path out again.
	Swallowed []profiles.Promise
}

func (f Facts) pick(wanted func(profiles.Promise, Cell) bool) (promises []profiles.Promise) {
	family := For(f.Profile)
	for _, row := range Table {
		if wanted(row.Promise, row.Cells[family]) {
			promises = append(promises, row.Promise)
		}
	}
	return promises
}

func (f Facts) meet(condition func(Facts) bool) bool { return condition != nil && condition(f) }

// Unkept returns the promises that a run does not keep. One that was waived
// and can be kept is not among them.
func (f Facts) Unkept() []profiles.Promise {
	return f.pick(func(_ profiles.Promise, c Cell) bool { return f.meet(c.lost) || f.meet(c.ceded) })
}

// Check refuses a run that could not keep a promise which the user has not
// waived. The error wraps a Broken.
func (f Facts) Check() error {
	broken := Broken(f.pick(func(p profiles.Promise, c Cell) bool { return f.meet(c.lost) && !f.Profile.Waives(p) }))
	if len(broken) == 0 {
		return nil
	}
	cause, remedy := fmt.Sprintf("this kernel offers Landlock ABI %d", f.ABI), "use Linux 6.12 or later with landlock in its lsm= list"
	switch For(f.Profile) {
	case Host:
		cause, remedy = "the host engine has no wall", "use another profile or engine"
	case Landlock:
		cause, remedy = fmt.Sprintf("the landlock engine has no namespace, and Landlock ABI %d", f.ABI), "use --engine namespaces"
	case Namespaces, Container, Kernel:
	}
	return fault.WithFix(fmt.Errorf("%s, so it %w", cause, broken), remedy+", or run without them: "+broken.Flag())
}

// Broken are promises that a run lacks the waiver for.
type Broken []profiles.Promise

func (b Broken) Error() string { return "cannot keep these promises: " + b.join(", ") }

// Flag returns the flag that waives them.
func (b Broken) Flag() string { return "--waive " + b.join(",") }

func (b Broken) join(separator string) string {
	names := make([]string, len(b))
	for i, p := range b {
		names[i] = string(p)
	}
	return strings.Join(names, separator)
}
