package observe

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/hint"
	"github.com/cordon/cordon/internal/notify"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// Programs look for many files that they can do without, and nothing in a call says which those are. So a refused read
// is reported at once only if an argument names the file. The others, and all probes, wait to see whether the run fails.

// rank is how likely a refusal is to be why a run failed, the likeliest first.
type rank uint8

const (
	// byName is a path among the arguments of the command, or of the process that asked.
	byName rank = iota
	opened
	probed
	// routine is where programs look unasked: for settings in the home and in the folders above, and along PATH.
	routine
)

const (
	// maxPending bounds each rank. The oldest go first, since a program usually stops at what it cannot do without.
	maxPending = 100
	// maxRoutine is how many routine refusals are reported.
	maxRoutine = 5
)

type pendingRead struct {
	*plan.Refusal
	count int
}

// reads holds the refusals that wait.
type reads struct {
	pending [routine + 1][]pendingRead
	// arguments are the paths that the command's arguments may mean, once they have been needed.
	arguments []string
}

// addRead records a refused read or probe. spelled is the path as the caller gave it.
func (o *Observer) addRead(call *notify.Call, attempt plan.Attempt, spelled string, refusal *plan.Refusal) {
	if harmless(attempt.Act, refusal.Path, call.Command) {
		return
	}
	r := opened
	switch {
	case o.isNamed(call, spelled, attempt.UnsafePath):
		r = byName
	case o.isRoutine(refusal.Path):
		r = routine
	case attempt.Probe != plan.NoProbe:
		r = probed
	}
	if r == byName && attempt.Probe == plan.NoProbe {
		o.add(call, attempt.Act, refusal.Path, refusal.Rule, refusal.Remedy)
		return
	}
	list, entry := o.reads.pending[r], pendingRead{refusal, 1}
	if i := slices.IndexFunc(list, func(p pendingRead) bool { return p.Path == refusal.Path && p.Act() == refusal.Act() }); i >= 0 {
		entry.count += list[i].count
		list = slices.Delete(list, i, i+1)
	} else if len(list) == maxPending {
		list = slices.Delete(list, 0, 1)
	}
	o.reads.pending[r] = append(list, entry)
}

func (o *Observer) isNamed(call *notify.Call, spelled, absolute string) bool {
	if o.reads.arguments == nil {
		o.reads.arguments = []string{}
		for p := range hint.Parse(o.command, o.live).Paths {
			o.reads.arguments = append(o.reads.arguments, path.Clean(p))
		}
	}
	return slices.Contains(o.reads.arguments, path.Clean(absolute)) ||
		slices.ContainsFunc(call.Command()[1:], func(arg string) bool { return slices.Contains(hint.PathsIn(arg), spelled) })
}

func (o *Observer) isRoutine(file string) bool {
	if slices.Contains(protocol.Candidates(path.Base(file), o.command.Env), file) {
		return true
	}
	if rest, inHome := strings.CutPrefix(file, o.live.HomeFolder()+"/"); inHome && rest[0] == '.' {
		return true
	}
	above := o.command.Dir
	for !fsat.Within(file, above) {
		above = path.Dir(above)
	}
	first, _, isDeeper := strings.Cut(strings.TrimPrefix(file[len(above):], "/"), "/")
	return above != o.command.Dir && (!isDeeper || first[0] == '.' || first == "node_modules")
}

// ReportPending adds the refusals that have waited to the journal of a run that failed. It follows StopRecording.
// inArguments is what the arguments name and was out of sight, which comes after the refusals that were seen of those.
func (o *Observer) ReportPending(inArguments []hint.Hint) {
	o.reportRank(byName, maxPending)
	hint.Record(o.Journal, inArguments...)
	o.reportRank(opened, maxPending)
	o.reportRank(probed, maxPending)
	if !o.Journal.HasFix() {
		o.reportRank(routine, maxRoutine)
	}
}

// reportRank adds up to most refusals, the latest first.
func (o *Observer) reportRank(r rank, most int) {
	for _, p := range slices.Backward(o.reads.pending[r]) {
		kind := hint.KindOf(p.Act())
		// A program walks a path one folder at a time, and looks before it opens.
		if most == 0 || r != opened && o.Journal.HasPathWithin(p.Path) || !o.Journal.WouldList(kind, p.Path) {
			continue
		}
		if remedy := p.Remedy(); r <= opened || len(remedy.Fix) > 0 || p.IsCredential() {
			o.Journal.Add(kind, p.Path, p.count, p.Rule, remedy.Fix...)
			most--
		}
	}
}
