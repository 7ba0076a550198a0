// Package hint works out why a run may have gone otherwise than it would outside, from what costs a run nothing:
// its arguments, the files that they name, its listening ports, and the processes that it left. It runs on the host
// and enforces nothing. A command chooses most of that evidence, so it can provoke a hint or avoid one.
package hint

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/profiles"
)

// Hint is one likely cause. Its texts are not escaped.
type Hint struct {
	Kind               report.Kind
	UnsafeTarget, Rule string
	plan.Remedy
}

// maxHints is how many of a kind are given. The fix for a path takes a millisecond or two to prove.
const maxHints = 4

// Record adds the hints to a report, unless it has their targets.
func Record(journal *report.Journal, hints ...Hint) {
	for _, h := range hints {
		if !journal.Has(h.Kind, h.UnsafeTarget) {
			journal.Add(h.Kind, h.UnsafeTarget, 1, h.Rule, h.Fix...)
		}
	}
}

// Note returns one message on some hints of one kind, or nil if there are none. It gives the first one's rule, and every fix.
func Note(hints []Hint) error {
	if len(hints) == 0 {
		return nil
	}
	first, others := hints[0], ""
	var remedy plan.Remedy
	for i, h := range hints {
		remedy = remedy.With(h.Remedy)
		switch i {
		case 0:
		case 1:
			others = "; likewise " + h.UnsafeTarget
		default:
			others += ", " + h.UnsafeTarget
		}
	}
	format, advice := "%s is out of sight in the sandbox: %s%s", remedy.Advice()
	switch first.Kind {
	case report.Env:
		format = "the command did not get the variable %s: %s%s"
		if name := first.UnsafeTarget; advice != "" && (strings.HasSuffix(name, "_KEY") || strings.HasSuffix(name, "_TOKEN")) {
			advice += "; or, for an HTTPS API, keep the value outside with --secret " + fault.ShellWord(name+"@HOST")
		}
	case report.Publish:
		format = "the host cannot reach port %s: %s%s"
	case report.Daemon:
		format, advice = "killed the daemon %s: %s%s", keepDaemon(remedy.Fix)
	}
	return fault.New(fmt.Sprintf(format, first.UnsafeTarget, first.Rule, others), advice)
}

func flag(name, value string) plan.Remedy {
	return plan.Remedy{Fix: profiles.Fix{{Name: name, Value: value}}}
}
