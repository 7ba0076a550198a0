package cli

import (
	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// Staging collects --stage and --undoable.
type Staging struct{ stage, undoable bool }

// Flags returns both.
func (s *Staging) Flags() []urfave.Flag {
	return Group("changes",
		Switch("stage", "hold the changes back, for cordon diff and cordon apply", &s.stage),
		Switch("undoable", "make the changes so that cordon undo can take them back", &s.undoable))
}

// Mode returns what the parsed flags ask for.
func (s *Staging) Mode() (nsjail.Staging, error) {
	switch {
	case s.stage && s.undoable:
		return nsjail.Direct, fault.New("--stage holds changes back, and --undoable makes them", "leave one out")
	case s.stage:
		return nsjail.Stage, nil
	case s.undoable:
		return nsjail.Undoable, nil
	}
	return nsjail.Direct, nil
}
