package supervisor

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/report"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/internal/workspace/changes"
)

// Staging says what becomes of the command's changes to the writable roots.
type Staging int

// The ways to stage.
const (
	// Direct lets the command change the host's files.
	Direct Staging = iota
	// Stage holds the changes for review.
	Stage
	// Undoable makes them, and keeps what they replace.
	Undoable
	// StageAndDiscard throws them away.
	StageAndDiscard
)

func (s Staging) Name() string {
	return map[Staging]string{Direct: "direct", Stage: "stage", Undoable: "undoable"}[s]
}

// LockedStage is the locked store of a staged sandbox.
type LockedStage struct {
	*changes.Store
	mode      Staging
	workspace string
	// refused says that the run was not begun, because of what the store holds.
	refused bool
}

// openStage locks the store if the run's writes go to an overlay, and tells the planner of it.
// An undoable run has one only where there is no broker to keep a journal.
func (s *Sandbox) openStage() error {
	if s.Staging == Direct || s.Staging == Undoable && plan.WhyWatched(s.Profile, s.Host) == "" {
		return nil
	}
	if err := plan.EngineFor(s.Profile, s.Host).CheckStaging(); err != nil {
		return err
	}
	s.Host.StageName = changes.Place{State: *s.Host.State, Workspace: s.Workspace, Project: s.Host.Project}.Stage()
	if s.Staging == StageAndDiscard {
		s.Host.StageName = plan.DiscardedStage(s.Workspace)
	}
	store, err := s.OpenChanges(*s.Host.State, s.Host.StageName)
	if err != nil {
		return err
	}
	s.Stage = &LockedStage{Store: store, mode: s.Staging, workspace: s.Workspace}
	var staged []changes.Change
	switch s.Staging {
	case StageAndDiscard:
		err = store.Discard()
	case Undoable:
		staged, err = store.Staged()
		if len(staged) > 0 {
			err = fault.New("changes are staged, which --undoable would apply unreviewed",
				"see cordon diff; then cordon apply, or cordon discard")
		}
	}
	s.Stage.refused = err != nil
	return err
}

// checkUndoable refuses a run that would have nothing to undo.
func (s *Sandbox) checkUndoable() error {
	if s.Staging != Undoable || !s.Plan.Sealed.Detached {
		return nil
	}
	return fault.New("only changes to a workspace can be undone, and the home "+s.Profile.Home+" has none attached",
		"attach one with --workspace DIR, or run without --undoable")
}

// Close deals with what was staged, and adds that to result. If Undoable
// changes are to be applied, title is what the history says of them.
func (s *LockedStage) Close(result *Result, turn, title string) {
	if s == nil {
		return
	}
	defer s.Store.Close()
	var found []changes.Change
	var err error
	switch {
	case s.refused:
	case s.mode == StageAndDiscard:
		err = s.Discard()
	case s.mode == Undoable && title != "":
		if found, err = s.Apply(changes.ApplyOptions{Label: turn, Title: ShortCommand(title)}); err != nil {
			err = fmt.Errorf("the command's changes stay staged: %w", err)
		}
	default:
		found, err = s.Staged()
	}
	result.Changes = RelativeChanges(found, s.workspace)
	result.AddNotes(s.Notes...)
	result.Fail(err)
}

func RelativeChanges(found []changes.Change, workspace string) (list []report.Change) {
	for _, change := range found {
		list = append(list, report.Change{Path: change.Relative(workspace), Kind: change.Kind, Conflict: change.Conflict})
	}
	return list
}

// ShortCommand returns as much of a command line as a list keeps.
func ShortCommand(line string) string { return excerpt.Start(line, 200) }

// prepareRename has init make a folder of the host's renamable, before the command renames it.
func (t *Task) prepareRename(dir int, name, path string) {
	var fs unix.Statfs_t
	hostPath := t.Plan.HostPath(path)
	host, _ := fsat.Host.Stat(hostPath)
	if !host.IsDir() || unix.Fstatfs(dir, &fs) != nil || fs.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return
	}
	ours, theirs, err := wire.Pair()
	if err != nil {
		return // the rename then fails, as it would have
	}
	defer ours.Close()
	t.Stage.KeepAttributes(t.Plan.Staging.Roots, fsat.Dir(dir), hostPath, func() {
		err := t.sendRequest(&protocol.Request{Verb: protocol.CopyUp, Name: name}, dir, int(theirs))
		theirs.Close()
		if err == nil {
			_, _ = ours.Receive(&protocol.Event{}) // init closes its end when it has done
		}
	})
}
