package supervisor

import (
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/tmpfiles"
)

// sessionTemp keeps a session's temporary files from one sandbox to the next, under the landlock engine.
// They belong to a run of their own, so the next launch removes them if the session is killed.
type sessionTemp struct {
	id  string
	run *guard.Guard
	// made is nil until a sandbox has a shared temporary folder.
	made *tmpfiles.Set
}

// openSessionTemp comes before the plan.
func (s *Sandbox) openSessionTemp() error {
	if s.Session == nil || !plan.EngineFor(s.Profile, s.Host).InPlace() {
		return nil
	}
	temp := &s.Session.inPlace
	if temp.run == nil {
		id := newRunID() + "-tmp"
		run, err := guard.Begin(*s.Host.State, id, guard.WatchList{}, plan.TempScratch)
		if err != nil {
			return fmt.Errorf("make the session's temporary folder: %w", err)
		}
		temp.id, temp.run = id, run
	}
	s.Host.TempID = temp.id
	return nil
}

// inheritSharedTemp gives the sandbox the files that the session has made in the host's temporary folders.
func (s *Sandbox) inheritSharedTemp() {
	if s.Session == nil || s.Plan.Reads.Made == nil {
		return
	}
	if s.Session.inPlace.made == nil {
		s.Session.inPlace.made = s.Plan.Reads.Made
	}
	s.Plan.Reads.Made = s.Session.inPlace.made
	for _, root := range s.Plan.Writes.Roots {
		s.Plan.Reads.Made.Disown(root)
	}
}

// removeSharedTemp leaves a session's files to Persistent.Close.
func (s *Sandbox) removeSharedTemp(result *Result) {
	if s.Session == nil && s.Plan != nil && s.Plan.Reads.Made != nil {
		result.AddNotes(s.Plan.Reads.Made.End())
	}
}

// Close removes what the session has kept on the host. Its last sandbox must be closed.
func (p *Persistent) Close() (err error) {
	if p.inPlace.made != nil {
		err = p.inPlace.made.End()
	}
	if p.inPlace.run != nil {
		_, endErr := p.inPlace.run.End() // it has watched nothing, and so has no notes
		err = errors.Join(err, endErr)
	}
	p.inPlace = sessionTemp{}
	return err
}
