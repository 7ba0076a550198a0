package supervisor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/profiles"
)

// maxServiceRefusals is how many distinct ones a command's record keeps.
const maxServiceRefusals = 256

// services are the modes of cordon-proxy that serve a socket in the sandbox.
type services struct {
	running []*service.Service
	// mu guards records, which has one for each running command.
	mu      sync.Mutex
	records map[*Task][]serviceRefusal
}

// serviceRefusal is a request that was refused or that failed, however often it recurred.
type serviceRefusal struct {
	kind report.Kind
	service.Decision
	count int
}

// start returns the sockets for init to bind, which stay the services' own.
func (s *services) start(p *plan.Plan) (sockets []int, err error) {
	for link, program := range p.Links {
		if err := os.Symlink(program, link); err != nil {
			return nil, fmt.Errorf("give the command cordon-proxy: %w", err)
		}
	}
	for _, spec := range p.Services {
		started, err := service.Start(spec)
		if err != nil {
			return nil, err
		}
		s.running = append(s.running, started)
		if spec.Path == "" {
			sockets = append(sockets, started.Socket)
		}
	}
	return sockets, nil
}

// attach follows init's Ready.
func (s *services) attach(log *audit.Log) error {
	for _, one := range s.running {
		err := one.Attach(func(d service.Decision) error {
			if d.Outcome != audit.Allowed {
				s.add(report.Kind(one.Kind), d)
			}
			return log.Add(audit.Entry{Kind: one.Kind, Target: d.Target, Outcome: d.Outcome, Rule: d.Rule})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// add counts a refusal for every running command, as the sockets are those of the whole sandbox.
func (s *services) add(kind report.Kind, d service.Decision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for task, record := range s.records {
		if i := slices.IndexFunc(record, func(r serviceRefusal) bool { return r.kind == kind && r.Decision == d }); i >= 0 {
			record[i].count++
		} else if len(record) < maxServiceRefusals {
			s.records[task] = append(record, serviceRefusal{kind, d, 1})
		}
	}
}

func (s *services) beginRecord(t *Task) {
	if len(s.running) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = map[*Task][]serviceRefusal{}
	}
	s.records[t] = nil
}

func (s *services) endRecord(t *Task) []serviceRefusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.records, t)
	return s.records[t]
}

func (s *services) close() {
	for _, one := range s.running {
		one.Close()
	}
}

// reportServices adds the refusals to the command's denials. If the command has failed it explains them too,
// unless the denials will be shown and say it all.
func (t *Task) reportServices(result *Result, showsDenials bool) {
	var notes []error
	for _, r := range t.services.endRecord(t) {
		var fix profiles.Fix
		if r.Flag != "" {
			fix = profiles.Fix{{Name: r.Flag, Value: r.Value}}
		}
		verb := "could not"
		if r.Outcome == audit.Refused {
			verb = "refused to"
			t.journal.Add(r.kind, r.Target, r.count, r.Rule, fix...)
		}
		if !showsDenials || r.Outcome != audit.Refused || r.Advice != "" {
			notes = append(notes, fault.New(fmt.Sprintf("%s %s: %s", verb, r.Target, r.Rule), cmp.Or(fix.String(), r.Advice)))
		}
	}
	if result.ExitCode == 0 {
		return
	}
	result.AddNotes(notes[:min(len(notes), maxRefusalsShown)]...)
	for _, one := range t.services.running {
		if err := one.Lost(); err != nil {
			result.AddNotes(fault.WithFix(fmt.Errorf("%s has stopped working: %w", one.Feature, err),
				"run the command again; in a session, stop that first"))
		}
	}
}
