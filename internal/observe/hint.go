package observe

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
)

// hints are the refused writes that a failed run is told of. The command saw only an errno.
type hints struct {
	// first are the earliest, and paths are all that were counted.
	first []refusedWrite
	paths map[string]bool
	// landlock says that the command asked for Landlock.
	landlock bool
}

type refusedWrite struct {
	path, rule string
	fix        func() plan.Remedy
}

const (
	// maxHints is how many refusals the fix covers. Each takes a millisecond or two to prove.
	maxHints = 4
	// maxCounted bounds the memory.
	maxCounted = 100
)

func (h *hints) add(path, rule string, fix func() plan.Remedy) {
	if h.paths[path] || len(h.paths) == maxCounted {
		return
	}
	if h.paths == nil {
		h.paths = map[string]bool{}
	}
	h.paths[path] = true
	if len(h.first) < maxHints {
		h.first = append(h.first, refusedWrite{path, rule, fix})
	}
}

// Hint returns one message on the writes that were refused, or nil. It is for use after StopRecording.
func (o *Observer) Hint() error {
	h := &o.hints
	if len(h.first) == 0 && h.landlock {
		return fault.New("the command asked for Landlock, to confine itself; the write broker cannot follow its rules",
			"--writes watched; or --seccomp nested, if it makes namespaces too")
	}
	if len(h.first) == 0 {
		return nil
	}
	others := ""
	switch more := len(h.paths) - 1; {
	case len(h.paths) == maxCounted:
		others = fmt.Sprintf(" and %d or more other paths", more)
	case more > 1:
		others = fmt.Sprintf(" and %d other paths", more)
	case more == 1:
		others = " and " + h.first[1].path
	}
	var remedy plan.Remedy
	for _, one := range h.first {
		remedy = remedy.With(one.fix())
	}
	first := h.first[0]
	cause := first.path + others + ": " + first.rule
	if i := slices.IndexFunc(h.first, func(other refusedWrite) bool { return other.rule != first.rule }); i >= 0 {
		cause = first.path + ": " + first.rule + "; and " + h.first[i].path + ": " + h.first[i].rule
		if len(h.paths) > 2 {
			cause += "; and others"
		}
	}
	return fault.New("refused to write "+cause, remedy.Advice())
}

// RefusedWrites returns the paths that Hint counts.
func (o *Observer) RefusedWrites() []string {
	if o == nil {
		return nil
	}
	return slices.Collect(maps.Keys(o.hints.paths))
}
