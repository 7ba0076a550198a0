package main

import (
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/changes"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/state"
)

// review is one use of the commands that work on a workspace's changes.
type review struct {
	*invocation
	force, stat bool
	// dir is the workspace, with no link in it.
	dir   string
	store *changes.Store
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
	asJSON := func(flags *flag.FlagSet) { flags.BoolVar(&inv.json, "json", false, "print JSON") }
	stat := func(flags *flag.FlagSet) {
		flags.BoolVar(&r.stat, "stat", false, "list the paths, and count their lines")
	}
	force := func(flags *flag.FlagSet) {
		flags.BoolVar(&r.force, "force", false, "overwrite what the host has changed since; cordon undo brings that back")
	}
	return []cli.Command{
		{Name: "diff", Summary: "show the staged changes", Flags: with(asJSON, stat), Action: r.open(r.diff)},
		{
			Name: "apply", Summary: "make the staged changes, or those at some paths, on the host", Arguments: "[PATH…]", Most: math.MaxInt,
			Flags: with(force, inv.turnFlag), Action: r.open(r.apply),
		},
		{Name: "discard", Summary: "drop the staged changes", Flags: with(), Action: r.open(r.discard)},
		{Name: "history", Summary: "list the turns that can be undone, newest first", Flags: with(asJSON), Action: r.open(r.history)},
		{Name: "undo", Summary: "take back the last turn, or the last N", Arguments: "[N]", Most: 1, Flags: with(force), Action: r.open(r.undo)},
	}
}

func (inv *invocation) turnFlag(flags *flag.FlagSet) {
	flags.StringVar(&inv.turn, "turn", "", "make one turn, for undo, of consecutive changes with this `ID`")
}

// open returns an action that runs with the workspace's store locked.
func (r *review) open(act func([]string) error) func([]string) error {
	return func(args []string) error {
		if err := r.readOptions(); err != nil {
			return err
		}
		request, err := r.options.Request()
		if err != nil {
			return err
		}
		stateDir, err := state.Open(request.StateDir)
		if err != nil {
			return err
		}
		defer stateDir.Close()
		if r.store, err = changes.Open(stateDir, request.Workspace); err != nil {
			return err
		}
		defer r.store.Close()
		r.dir = request.Workspace
		err = act(args)
		for _, note := range r.store.Notes {
			cli.Report(note)
		}
		return err
	}
}

func (r *review) apply(args []string) error {
	options := changes.ApplyOptions{Force: r.force, Label: r.turn, Title: "cordon apply"}
	for _, path := range args {
		if path == "" { // an unset variable must not mean everything
			return fault.New("an empty path names no change", "give a path from cordon diff --stat, or none to apply all")
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(r.dir, path)
		} else if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(parent, filepath.Base(path))
		}
		options.Paths = append(options.Paths, filepath.Clean(path))
	}
	applied, err := r.store.Apply(options)
	if err != nil {
		return err
	}
	return cli.PrintLines("applied " + count(len(applied), "change"))
}

func (r *review) discard([]string) error { return r.store.Discard() }

func (r *review) undo(args []string) (err error) {
	turns := 1
	if len(args) == 1 {
		if turns, err = strconv.Atoi(args[0]); err != nil || turns < 1 {
			return fault.New(fmt.Sprintf("%q is not a number of turns", args[0]), "give a number from the first column of cordon history")
		}
	}
	undone, err := r.store.Undo(turns, r.force)
	if err != nil {
		return err
	}
	return cli.PrintLines("undid " + count(turns, "turn") + ", " + count(len(undone), "change"))
}

func (r *review) history([]string) error {
	turns, err := r.store.History()
	if err != nil {
		return err
	}
	type entry struct {
		Number   int          `json:"number"`
		Turn     string       `json:"turn"`
		Time     time.Time    `json:"time"`
		Commands []string     `json:"commands"`
		Changes  []changeJSON `json:"changes"`
	}
	entries := []entry{}
	var lines []string
	for i, turn := range turns {
		entries = append(entries, entry{i + 1, turn.Label, turn.Time, turn.Titles, r.changesJSON(turn.Changes)})
		title := strings.Join(turn.Titles, "; ")
		if turn.Label != "" {
			title = "[" + turn.Label + "] " + title
		}
		lines = append(lines, fmt.Sprintf("%3d  %s  %-12s %s", i+1, turn.Time.Format(time.DateTime), count(len(turn.Changes), "change"), title))
	}
	if !r.json {
		return cli.PrintLines(lines...)
	}
	return cli.PrintJSON(struct {
		Version int     `json:"version"`
		Turns   []entry `json:"turns"`
	}{1, entries})
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
