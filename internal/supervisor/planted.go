package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/workspace/broker"
	"github.com/cordon/cordon/internal/workspace/pidfile"
	"github.com/cordon/cordon/internal/workspace/planted"
	"github.com/cordon/cordon/internal/workspace/shadow"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// hostGuards keep a brokered sandbox from planting what the host would run, and from the host's pid files.
type hostGuards struct {
	ledger      *planted.Ledger
	searchPaths *shadow.SearchPaths
	shadows     *shadow.Gate
	pidFiles    pidfile.Keeper
	// taken are the files that were quarantined, for the report of the next command to end.
	taken []writes.Refusal
}

func (s *Sandbox) newHostGuards() *hostGuards {
	scope := sync.OnceValue(func() planted.Scope {
		scope := s.Plan.RecordingScope()
		scope.IsCommitted = s.checkouts.IsCommitted
		return scope
	})
	granted := func() []string { return scope().Granted }
	g := &hostGuards{
		ledger: planted.New(*s.Host.State, s.Host.RunID, scope), searchPaths: new(shadow.SearchPaths),
		pidFiles: pidfile.Keeper{Store: *s.Host.State, InitPID: s.initPID, IsOwn: s.broker.HasProcess, Granted: granted},
	}
	if s.Session != nil {
		g.searchPaths = &s.Session.searchPaths
	}
	g.searchPaths.Add(os.Getenv("PATH"), s.Host.Dir, s.Host.Workspace)
	g.searchPaths.Add(searchPathIn(s.Host.Env), s.Host.Dir, s.Host.Workspace)
	g.shadows = shadow.NewGate(g.searchPaths, s.Plan.Writes.Roots, s.Host.StatePath, granted)
	return g
}

func searchPathIn(env []string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			return value
		}
	}
	return ""
}

// guardHost puts the hostGuards before a command's other hooks. The Recorder's End must follow.
func (s *Sandbox) guardHost(command *broker.Command) *planted.Recorder {
	g := s.hostGuards
	recorder := g.ledger.NewRecorder()
	command.Gates = slices.Insert(command.Gates, 0, writes.Gate(g.shadows), writes.Gate(g.pidFiles))
	command.Recorders = slices.Insert(command.Recorders, 0, writes.Recorder(recorder), writes.Recorder(g.pidFiles))
	return recorder
}

// CleanUpPlanted quarantines what the commands that have ended have planted. It needs no rebuild.
func (s *Sandbox) CleanUpPlanted(result *Result) {
	if g := s.hostGuards; g != nil {
		g.tell(g.ledger.CleanUp(), result)
	}
}

func (g *hostGuards) close(result *Result) {
	if g != nil {
		g.tell(g.ledger.Close(), result)
	}
}

func (g *hostGuards) tell(outcome planted.Outcome, result *Result) {
	g.taken = append(g.taken, outcome.Taken...)
	result.AddNotes(outcome.Notes...)
	if outcome.Err != nil {
		result.Fail(fault.WithFix(fmt.Errorf("cannot clean up the workspace: %w", outcome.Err),
			"look at that path before host tools do; the next run tries again"))
	}
}

// TakeQuarantined reports whether a clean-up has taken the file at a path. No command's report will then list it.
func (s *Sandbox) TakeQuarantined(path string) bool {
	g := s.hostGuards
	if g == nil || len(g.taken) == 0 {
		return false
	}
	host, before := s.Plan.DecideWrite(path).Host, len(g.taken)
	g.taken = slices.DeleteFunc(g.taken, func(taken writes.Refusal) bool { return fsat.Within(host, taken.Path) })
	return len(g.taken) < before
}

// reportTaken counts each quarantined file as a denial.
func (g *hostGuards) reportTaken(journal *report.Journal) {
	if g == nil {
		return
	}
	for _, taken := range g.taken {
		journal.Add(report.Write, taken.Path, 1, "quarantined: "+taken.Rule, taken.Fix...)
	}
	g.taken = nil
}
