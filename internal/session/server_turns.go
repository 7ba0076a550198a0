package session

import (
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
}

// label groups applied changes. As outside a session, a command that names no
// turn is one of its own; but a program that owns the session ends its turns itself.
func (s *server) label() string {
	if s.named == "" && s.private {
		return s.name + "." + strconv.Itoa(s.ended+1)
	}
	return s.named
}

func (s *server) endTurn(result *supervisor.Result) error {
	if s.stage != supervisor.Direct {
		if err := s.teardownWhenEmpty(result, "the end of a turn"); err != nil {
			return err
		}
	}
	s.named, s.ended, s.inTurn = "", s.ended+1, 0
	return nil
}

// joinTurn ends the turn if a command names another.
func (s *server) joinTurn(named string, result *supervisor.Result) error {
	if named == s.named || named == "" && s.stage != supervisor.Undoable {
		return nil
	}
	err := s.endTurn(result)
	if err == nil {
		s.named = named
	}
	return err
}

func (s *server) addTitle(title string) {
	if s.stage == supervisor.Undoable && len(s.titles) < maxPending {
		s.titles = append(s.titles, supervisor.ShortCommand(s.secrets.Set().String(title)))
	}
}
