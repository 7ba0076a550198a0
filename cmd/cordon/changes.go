package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/nsjail"
)

// review is one use of the commands that work on a project's changes.
type review struct {
	*invocation
	nsjail.Review
	stat bool
}

func (inv *invocation) changeCommands() []*urfave.Command {
	r := &review{invocation: inv}
	workspace, json := inv.sandbox.WorkspaceFlag(), cli.JSON(&inv.json)
	force := cli.Switch("force", "overwrite what the host has changed since, or has open; that can be taken back", &r.Force)
	return []*urfave.Command{{
		Name:        "diff",
		Usage:       "show the staged changes",
		Description: "cordon diff --stat\ncordon diff src >changes.patch",
		ArgsUsage:   "[PATH…]",
		Flags: cli.Flags(workspace, json,
			cli.Switch("stat", "list the paths, and count their lines", &r.stat),
			cli.Switch("unscrubbed", "leave in the values of stored secrets", &r.Unscrubbed)),
		Action: cli.Args(0, cli.Many, r.open(r.diff)),
	}, {
		Name:        "apply",
		Usage:       "make the staged changes on the host",
		Description: "cordon apply\ncordon apply src/main.c --force",
		ArgsUsage:   "[PATH…]",
		Flags:       cli.Flags(workspace, force, inv.turnFlag()),
		Action:      cli.Args(0, cli.Many, r.open(r.apply)),
	}, {
		Name:        "discard",
		Usage:       "drop the staged changes",
		Description: "cordon discard\ncordon discard build",
		ArgsUsage:   "[PATH…]",
		Flags:       cli.Flags(workspace),
		Action:      cli.Args(0, cli.Many, r.open(r.discard)),
	}, {
		Name:        "history",
		Usage:       "list the turns that can be undone, newest first",
		Description: "cordon history -w ~/app",
		Flags:       cli.Flags(workspace, json),
		Action:      cli.Args(0, 0, r.open(r.history)),
	}, {
		Name:        "undo",
		Usage:       "take back the last turn, or the last N",
		Description: "cordon undo\ncordon undo 2 src",
		ArgsUsage:   "[N] [PATH…]",
		Flags:       cli.Flags(workspace, force),
		Action:      cli.Args(0, cli.Many, r.open(r.undo)),
	}, {
		Name:        "redo",
		Usage:       "take back the last undo",
		Description: "cordon redo",
		Flags:       cli.Flags(workspace, force),
		Action:      cli.Args(0, 0, r.open(r.redo)),
	}}
}

func (inv *invocation) turnFlag() *cli.Flag {
	return cli.Value("turn", "make one turn, for undo, of consecutive changes with this `ID`", cli.Store(&inv.turn))
}

// open returns an action on the workspace that the flags name.
func (r *review) open(act func([]string) error) func([]string) error {
	return func(args []string) error {
		if err := r.readOptions(); err != nil {
			return err
		}
		r.Workspace, r.Warn = r.options.Workspace, cli.Report
		return act(args)
	}
}

func (r *review) apply(paths []string) error {
	applied, err := r.Apply(r.turn, paths...)
	if err != nil {
		return err
	}
	return cli.PrintLines("applied " + count(len(applied), "change"))
}

func (r *review) discard(paths []string) error { return r.Discard(paths...) }

// undo takes a first argument that is a number for N. A file with such a name is ./NAME.
func (r *review) undo(paths []string) error {
	turns := 1
	if len(paths) > 0 {
		if n, err := strconv.Atoi(paths[0]); err == nil {
			turns, paths = n, paths[1:]
		}
	}
	undone, err := r.Undo(turns, paths...)
	if err != nil {
		return err
	}
	if len(paths) > 0 {
		return cli.PrintLines("undid " + count(len(undone), "change"))
	}
	return cli.PrintLines("undid " + count(turns, "turn") + ", " + count(len(undone), "change"))
}

func (r *review) redo([]string) error {
	redone, err := r.Redo()
	if err != nil {
		return err
	}
	return cli.PrintLines("redid " + count(len(redone), "change"))
}

func (r *review) history([]string) error {
	turns, err := r.History()
	if err != nil {
		return err
	}
	type entry struct {
		Number   int             `json:"number"`
		Turn     string          `json:"turn"`
		Time     time.Time       `json:"time"`
		Commands []string        `json:"commands"`
		Changes  []nsjail.Change `json:"changes"`
	}
	var entries []entry
	var lines []string
	for i, turn := range turns {
		entries = append(entries, entry{i + 1, turn.Label, turn.Time, turn.Commands, printable(turn.Changes)})
		title := strings.Join(turn.Commands, "; ")
		if turn.Label != "" {
			title = "[" + turn.Label + "] " + title
		}
		lines = append(lines, fmt.Sprintf("%3d  %s  %-12s %s", i+1, turn.Time.Format(time.DateTime),
			count(len(turn.Changes), "change"), title))
	}
	if !r.json {
		return cli.PrintLines(lines...)
	}
	return cli.PrintList("turns", entries)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
