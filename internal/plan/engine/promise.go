package engine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// Row is one promise, under each family.
type Row struct {
	Promise profiles.Promise
	cells   cells
}

// Under returns the row's cell for an engine.
func (r Row) Under(e Engine) Cell { return r.cells[e.family] }

type cells [families]Cell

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
	Engine  Engine
	Profile *profiles.Profile
	// ABI is the kernel's Landlock version.
	ABI int
	// Brokered says that the broker makes the command's changes.
	Brokered bool
	// InWritableRoot are the promises that have a path inside a writable root.
	// Landlock only adds rights, so it cannot take such a path out again.
	InWritableRoot []profiles.Promise
	// LostFlags are the flags whose paths are among those.
	LostFlags []profiles.Flag
}

func (f Facts) pick(wanted func(profiles.Promise, Cell) bool) (promises []profiles.Promise) {
	for _, row := range Table {
		if wanted(row.Promise, row.Under(f.Engine)) {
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

// Check refuses a run that has a flag which the engine cannot apply, or that could not keep a promise which the
// user has not waived. The latter error wraps a Broken.
func (f Facts) Check() error {
	if err := f.checkFlags(); err != nil {
		return err
	}
	broken := Broken(f.pick(func(p profiles.Promise, c Cell) bool { return f.meet(c.lost) && !f.Profile.Waives(p) }))
	if len(broken) == 0 {
		return nil
	}
	cause, remedy := f.explain()
	return fault.WithFix(fmt.Errorf("%s, so it %w", cause, broken), remedy+", or run without them: "+broken.Fix().String())
}

// explain says why the engine loses promises, and how to keep them.
func (f Facts) explain() (cause, remedy string) {
	switch {
	case !f.Engine.Confined:
		return "the host engine has no wall", "use another profile or engine"
	case f.Engine.InPlace():
		return fmt.Sprintf("the landlock engine has no namespace, and Landlock ABI %d", f.ABI), "use --engine namespaces"
	}
	return fmt.Sprintf("this kernel offers Landlock ABI %d", f.ABI), "use Linux 6.12 or later with landlock in its lsm= list"
}

// Broken are promises that a run lacks the waiver for.
type Broken []profiles.Promise

func (b Broken) Error() string { return "cannot keep these promises: " + b.join(", ") }

// Fix returns the flag that waives them.
func (b Broken) Fix() profiles.Fix { return profiles.Fix{{Name: "waive", Value: b.join(",")}} }

func (b Broken) join(separator string) string {
	names := make([]string, len(b))
	for i, p := range b {
		names[i] = string(p)
	}
	return strings.Join(names, separator)
}
