package supervisor

import (
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// Recorder follows the changes of one command, or of one write by the file tools: for undo, or else only for its Result.
// The nil Recorder does nothing. When the command ends, NoteOthersChanges comes before the clean-up, and Close after it.
type Recorder struct {
	workspace string
	// One of these is set.
	journal *changes.Journal
	lister  *changes.Lister
}

// NewRecorder returns nil if there is nothing to follow. label names the turn, and title says what the command is.
func (s *Sandbox) NewRecorder(listChanges bool, label string, title func() string) *Recorder {
	switch {
	case !s.Plan.Writes.Brokered():
	case s.Staging == Undoable:
		journal := changes.NewJournal(*s.Host.State, s.Host.Project, label, ShortCommand(title()))
		return &Recorder{workspace: s.Workspace, journal: journal}
	case listChanges:
		return &Recorder{workspace: s.Workspace, lister: &changes.Lister{}}
	}
	return nil
}

// hooks returns what the broker is to tell of each change. They come last, since a journal is locked during the change.
func (r *Recorder) hooks() writes.Recorders {
	switch {
	case r == nil:
		return nil
	case r.journal != nil:
		return writes.Recorders{r.journal}
	}
	return writes.Recorders{r.lister}
}

// NoteOthersChanges is the journal's.
func (r *Recorder) NoteOthersChanges() {
	if r != nil && r.journal != nil {
		r.journal.NoteOthersChanges()
	}
}

// EndTurn puts the changes so far in the history. Those that follow belong to the turn with a label.
func (r *Recorder) EndTurn(label string) {
	if r != nil && r.journal != nil {
		r.journal.EndTurn(label)
	}
}

// Checkpoint is Close for a command that has left processes running.
func (r *Recorder) Checkpoint(result *Result) {
	if r != nil && r.journal != nil {
		r.journal.Checkpoint()
	}
	r.report(result)
}

// Close puts the changes in the history if they are undoable, and in result.
func (r *Recorder) Close(result *Result) {
	if r != nil && r.journal != nil {
		r.journal.Close()
	}
	r.report(result)
}

func (r *Recorder) report(result *Result) {
	var found []changes.Change
	var notes []error
	switch {
	case r == nil:
		return
	case r.journal != nil:
		found, result.ChangesTruncated, notes = r.journal.Take()
	default:
		found, result.ChangesTruncated = r.lister.Take()
	}
	result.Changes = RelativeChanges(found, r.workspace)
	result.AddNotes(notes...)
}
