package main

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/nsjail"
)

// review is one use of the commands that work on a workspace's changes.
type review struct {
	*invocation
	nsjail.Review
	stat bool
}

func (inv *invocation) changeCommands() []cli.Command {
	r := &review{invocation: inv}
	with := func(more ...func(*flag.FlagSet)) func(*flag.FlagSet) {
		return func(flags *flag.FlagSet) {
			inv.sandbox.WorkspaceFlag(flags)
			for _, define := range more {
				define(flags)
			}
		}
	}
	diffFlags := func(flags *flag.FlagSet) {
		flags.BoolVar(&r.stat, "stat", false, "list the paths, and count their lines")
		flags.BoolVar(&r.Unscrubbed, "unscrubbed", false, "leave in the values of stored secrets")
	}
	force := func(flags *flag.FlagSet) {
		flags.BoolVar(&r.Force, "force", false, "overwrite what the host has changed since, or has open; that can be taken back")
	}
	withPaths := func(c cli.Command) cli.Command {
		c.Arguments, c.Most, c.FlagsAnywhere = c.Arguments+"[PATH…]", math.MaxInt, true
		return c
	}
	return []cli.Command{
		withPaths(cli.Command{Name: "diff", Summary: "show the staged changes", Flags: with(inv.jsonFlag, diffFlags), Action: r.open(r.diff)}),
		withPaths(cli.Command{
			Name: "apply", Summary: "make the staged changes on the host", Flags: with(force, inv.turnFlag), Action: r.open(r.apply),
		}),
		withPaths(cli.Command{Name: "discard", Summary: "drop the staged changes", Flags: with(), Action: r.open(r.discard)}),
		{Name: "history", Summary: "list the turns that can be undone, newest first", Flags: with(inv.jsonFlag), Action: r.open(r.history)},
		withPaths(cli.Command{
			Name: "undo", Summary: "take back the last turn, or the last N", Arguments: "[N] ", Flags: with(force), Action: r.open(r.undo),
		}),
		{Name: "redo", Summary: "take back the last undo", Flags: with(force), Action: r.open(r.redo)},
	}
}

func (inv *invocation) turnFlag(flags *flag.FlagSet) {
	flags.StringVar(&inv.turn, "turn", "", "make one turn, for undo, of consecutive changes with this `ID`")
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
		lines = append(lines, fmt.Sprintf("%3d  %s  %-12s %s", i+1, turn.Time.Format(time.DateTime), count(len(turn.Changes), "change"), title))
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
