package session

import (
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/supervisor"
)

// These are what a supervisor does besides running commands. They need its lock.

// turns is a session's count of turns, and of what the current one has done.
type turns struct {
	// named is the caller's name for it, or empty.
	named  string
	ended  int
	inTurn int
	// titles are the commands whose changes have not been applied.
	titles []string
	// recorders are those of the commands and jobs that run.
	recorders []*supervisor.Recorder
}

// label groups applied changes. As outside a session, a command that names no
// turn is one of its own; but a program that owns the session ends its turns itself.
func (s *server) label() string {
	if s.named == "" && s.private {
		return s.name + "." + strconv.Itoa(s.ended+1)
	}
	return s.named
}

// endTurn begins the turn that the caller has named so, or none. A job's changes so far belong to the one that ends.
func (s *server) endTurn(named string, result *supervisor.Result) error {
	if s.hasOverlay() {
		if err := s.teardownWhenEmpty(result, "the end of a turn"); err != nil {
			return err
		}
	}
	s.named, s.ended, s.inTurn = named, s.ended+1, 0
	for _, recorder := range s.recorders {
		recorder.EndTurn(s.label())
	}
	return nil
}

// joinTurn ends the turn if a command names another.
func (s *server) joinTurn(named string, result *supervisor.Result) error {
	if named == s.named || named == "" && s.stage != supervisor.Undoable {
		return nil
	}
	return s.endTurn(named, result)
}

// newRecorder is for a command or a write that is about to begin. removeRecordedUser must follow.
func (s *server) newRecorder(listChanges bool, title string) *supervisor.Recorder {
	recorder := s.sandbox.NewRecorder(listChanges, s.label(), func() string { return s.secrets.Set().String(title) })
	s.recorders = append(s.recorders, recorder)
	return recorder
}

func (s *server) forgetRecorder(recorder *supervisor.Recorder) {
	if i := slices.Index(s.recorders, recorder); i >= 0 {
		s.recorders = slices.Delete(s.recorders, i, i+1)
	}
}

// removeRecordedUser is removeUser, after which the user's changes go in result and in the history.
func (s *server) removeRecordedUser(recorder *supervisor.Recorder, result *supervisor.Result) {
	s.forgetRecorder(recorder)
	recorder.NoteOthersChanges()
	s.removeUser(result)
	recorder.Close(result)
}

func (s *server) addTitle(title string) {
	if s.stage == supervisor.Undoable && s.hasOverlay() && len(s.titles) < maxPending {
		s.titles = append(s.titles, supervisor.ShortCommand(s.secrets.Set().String(title)))
	}
}
