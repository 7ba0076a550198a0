package nsjail

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/changes"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/pid1"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/wire"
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

// openStage locks the store of a staged run, and tells the planner of it.
func (c *Cmd) openStage(profile *profiles.Profile, host *plan.Host, workspace string) (*changes.Store, error) {
	switch {
	case c.Turn != "" && c.Stage != Undoable:
		return nil, fault.New("--turn groups runs that can be undone", "add --undoable; or, for staged changes, give it to cordon apply")
	case c.Stage == Direct:
		return nil, nil
	case profile.Engine == profiles.EngineHost:
		return nil, fault.New("the host engine cannot stage changes", "use another profile or engine")
	}
	// What is thrown away has a store of its own, so that it takes nothing else along.
	if host.StageName = workspace; c.Stage == StageAndDiscard {
		host.StageName += "\x00discarded"
	}
	store, err := changes.Open(*host.State, host.StageName)
	if err != nil {
		return nil, err
	}
	var staged []changes.Change
	switch c.Stage {
	case StageAndDiscard:
		err = store.Discard()
	case Undoable:
		if staged, err = store.Staged(); len(staged) > 0 {
			err = fault.New("changes are staged, which --undoable would apply unreviewed", "see cordon diff; then cordon apply, or cordon discard")
		}
	}
	if err != nil {
		c.warn(store.Notes...)
		store.Close()
		return nil, err
	}
	return store, nil
}

// closeStage deals with what a run staged, and says what that was.
func (c *Cmd) closeStage(store *changes.Store, workspace string, ran bool) (list []Change, err error) {
	defer store.Close()
	var found []changes.Change
	switch {
	case c.Stage == StageAndDiscard:
		err = store.Discard()
	case c.Stage == Undoable && ran:
		words := make([]string, len(c.Args))
		for i, arg := range c.Args {
			words[i] = fault.ShellWord(arg)
		}
		title := strings.Join(words, " ")
		if runes := []rune(title); len(runes) > maxTitle {
			title = string(runes[:maxTitle]) + "…"
		}
		if found, err = store.Apply(changes.ApplyOptions{Label: c.Turn, Title: title}); err != nil {
			err = fmt.Errorf("the command's changes stay staged: %w", err)
		}
	default:
		found, err = store.Staged()
	}
	c.warn(store.Notes...)
	for _, change := range found {
		list = append(list, Change{Path: change.Relative(workspace), Kind: change.Kind})
	}
	return list, err
}

// maxTitle is how much of a command line the history keeps.
const maxTitle = 200

// loosen has init make a folder of the host's renamable, before the command renames it.
func (l *launch) loosen(dir int, name, path string) {
	var fs unix.Statfs_t
	if host, _ := fsat.Host.Stat(l.plan.HostPath(path)); !host.IsDir() || unix.Fstatfs(dir, &fs) != nil || fs.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return
	}
	ours, theirs, err := wire.Pair()
	if err != nil {
		return // the rename then fails, as it would have
	}
	defer ours.Close()
	err = l.control.Send(&pid1.Request{Verb: pid1.CopyUp, Name: name}, dir, int(theirs))
	if theirs.Close(); err == nil {
		_, _ = ours.Receive(&pid1.Event{}) // init closes its end when it has done
	}
}
