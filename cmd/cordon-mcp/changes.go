package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

var errNotRecorded = advise(errors.New("changes go straight to the files, and are not recorded"),
	"Call run with git status or git diff. The person can start cordon mcp with --undoable or --stage.")

func (c *connection) review() nsjail.Review {
	return nsjail.Review{Workspace: c.workspace, Warn: c.notes.add}
}

// madeTurn reports whether this session made a turn. The history also holds the person's own, and other agents'.
func (c *connection) madeTurn(turn nsjail.Turn) bool {
	return strings.HasPrefix(turn.Label, c.session.Name()+".")
}

type changesInput struct {
	Path string `json:"path,omitempty" jsonschema:"only the changes at or below this path"`
}

func (k *call) showChanges(in changesInput) (*mcp.CallToolResult, error) {
	if k.staging == nsjail.Direct {
		return nil, errNotRecorded
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	unwanted := func(change nsjail.Change) bool {
		return in.Path != "" && !within(k.absolute(scrub(change.Path)), k.absolute(in.Path))
	}
	out := excerpt.Writer{Each: keptEach}
	err = k.review().Diff(true, func(d nsjail.Difference) error {
		if !unwanted(d.Change) {
			_, _ = io.WriteString(&out, "staged: "+describe(d.Change, scrub)+scrub(d.Patch)) // an excerpt takes everything
		}
		return k.ctx.Err()
	})
	if err == nil && k.staging == nsjail.Undoable {
		var history []nsjail.Turn
		history, err = k.review().History()
		for i, turn := range history {
			if changes := slices.DeleteFunc(turn.Changes, unwanted); k.madeTurn(turn) && len(changes) > 0 {
				list(&out, fmt.Sprintf("turn %d, counting back from the latest:", i+1), changes, scrub)
			}
		}
	}
	text := out.String()
	switch {
	case err != nil:
		return nil, err
	case text == "":
		return textResult("There are no changes.")
	case out.Cut():
		return textResult(text + "[cordon: for the part left out, call show_changes with a path]")
	}
	return textResult(text)
}

func within(path, root string) bool {
	rest, err := filepath.Rel(root, path)
	return err == nil && filepath.IsLocal(rest)
}

func describe(change nsjail.Change, scrub func(string) string) string {
	line := change.Kind + " " + fault.Printable(scrub(change.Path))
	if change.Conflict {
		line += " (the person's copy has changed too)"
	}
	return line + "\n"
}

func list(out *excerpt.Writer, title string, changes []nsjail.Change, scrub func(string) string) {
	_, _ = io.WriteString(out, title+"\n") // an excerpt takes everything
	for _, change := range changes {
		_, _ = io.WriteString(out, "  "+describe(change, scrub))
	}
}

// undoTurn does not end the turn: commands.perTurn goes on counting.
func (k *call) undoTurn(struct{}) (*mcp.CallToolResult, error) {
	switch k.staging {
	case nsjail.Direct:
		return nil, errNotRecorded
	case nsjail.Stage:
		return nil, advise(errors.New(
			"there is no turn to undo: your changes are staged, and have not reached the person's files"),
			"Edit the files back, or tell the person, who can drop all that is staged with: cordon discard")
	}
	// Even in a sealed home: the turn may have had a grant that is gone.
	if k.profile.Approval == profiles.ApprovalUntrusted {
		if err := k.approveChange(question{
			action: "undo its latest turn", why: "approval is untrusted, and this changes files",
		}); err != nil {
			return nil, err
		}
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	// Two at once must not both take the one turn for theirs.
	k.writing.Lock()
	defer k.writing.Unlock()
	switch history, err := k.review().History(); {
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(history, k.madeTurn):
		return nil, advise(errors.New("this connection has no turn to undo"),
			"A job's changes count once it or the turn has ended: see list_jobs.")
	case !k.madeTurn(history[0]):
		return nil, advise(errors.New("the latest turn in this workspace is not this connection's"),
			"Tell the person, who can use cordon history and cordon undo.")
	}
	changes, err := k.review().Undo(1)
	if err != nil {
		return nil, err
	}
	out := excerpt.Writer{Each: keptEach}
	list(&out, "The turn is undone:", changes, scrub)
	return textResult(out.String())
}
