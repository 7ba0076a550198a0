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
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/profiles"
)

// Staging says what becomes of the command's changes to the writable roots.
type Staging int

// The ways to stage.
const (
	// Direct lets the command change the host's files.
	Direct Staging = iota
	// Stage holds the changes for review.
	Stage
	// Undoable applies them when the command ends, and keeps what they replace.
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
}

// OpenStage locks the store of a staged run with open, and tells the planner of it. It returns nil for Direct.
func OpenStage(mode Staging, profile *profiles.Profile, host *plan.Host, workspace string, open func(state.Dir, string) (*changes.Store, error)) (*LockedStage, []error, error) {
	if mode == Direct {
		return nil, nil, nil
	}
	if err := plan.EngineFor(profile, *host).CheckStaging(); err != nil {
		return nil, nil, err
	}
	// What is thrown away has a store of its own, so that it takes nothing else along.
	host.StageName = workspace
	if mode == StageAndDiscard {
		host.StageName += "\x00discarded"
	}
	store, err := open(*host.State, host.StageName)
	if err != nil {
		return nil, nil, err
	}
	var staged []changes.Change
	switch mode {
	case StageAndDiscard:
		err = store.Discard()
	case Undoable:
		staged, err = store.Staged()
		if len(staged) > 0 {
			err = fault.New("changes are staged, which --undoable would apply unreviewed",
				"see cordon diff; then cordon apply, or cordon discard")
		}
	}
	if err != nil {
		store.Close()
		return nil, store.Notes, err
	}
	return &LockedStage{store, mode, workspace}, nil, nil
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
