package main

import (
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// allowance is one use of cordon allow.
type allowance struct {
	*invocation
	nsjail.Saved
	flags               []profiles.Flag
	list, remove, clear bool
}

func (inv *invocation) allowCommand() *urfave.Command {
	a := &allowance{invocation: inv}
	return &urfave.Command{
		Name:  "allow",
		Usage: "save a fix for every later run in this project",
		Description: `cordon allow --read ../lib --allow-host @npm
cordon allow --list
cordon allow --remove --read ../lib`,
		Flags: slices.Concat(
			cli.Flags(inv.sandbox.WorkspaceFlag(),
				cli.Switch("list", "list what is saved; the default with no flag to save", &a.list), cli.JSON(&inv.json),
				cli.Switch("remove", "take the flags out instead", &a.remove),
				cli.Switch("clear", "take out all that is saved", &a.clear)),
			cli.Group("to save", cli.ProfileFlags(&a.flags, profiles.SavableFlags...)...)),
		Action: cli.Args(0, 0, a.run),
		OnUsageError: func(ctx *urfave.Context, err error, isSubcommand bool) error {
			if name := cli.UnknownFlag(err); name != "" {
				return fault.New(name+" cannot be saved", "use one of --"+strings.Join(profiles.SavableFlags, ", --"))
			}
			return cli.UsageError(ctx, err, isSubcommand)
		},
	}
}

func (a *allowance) run([]string) error {
	if err := a.readOptions(); err != nil {
		return err
	}
	a.Workspace, a.Warn = a.options.Workspace, cli.Report
	hasFlags := len(a.flags) > 0
	switch changes := hasFlags || a.remove || a.clear; {
	case !changes:
		return a.printSaved()
	case a.list || a.json || a.clear && (hasFlags || a.remove):
		return fault.New("cordon allow does one thing at a time: save, --remove, --clear or --list", "run it once for each")
	case a.clear:
		return a.report("cleared", nil, a.Clear())
	case !hasFlags:
		return fault.New("--remove needs the flags to take out", "give them as cordon allow --list shows them; or cordon allow --clear")
	case a.remove:
		removed, err := a.Remove(a.flags...)
		return a.report("removed", removed, err)
	}
	added, err := a.Add(a.flags...)
	if len(added) == 0 {
		return a.report("already saved", nil, err)
	}
	return a.report("saved", added, err)
}

// report tells what was done, unless it failed.
func (a *allowance) report(done string, flags []profiles.Flag, err error) error {
	if err != nil {
		return err
	}
	request, err := a.options.Request()
	if err != nil {
		return err
	}
	line := done + " for " + request.Project
	if len(flags) > 0 {
		line += ": " + profiles.Fix(flags).String()
	}
	return cli.PrintLines(line)
}

func (a *allowance) printSaved() error {
	project, flags, err := a.List()
	if err != nil {
		return err
	}
	type entry struct {
		Project string `json:"project"`
		Flag    string `json:"flag"`
		Value   string `json:"value"`
	}
	var entries []entry
	var lines []string
	for _, flag := range flags {
		entries = append(entries, entry{project, "--" + flag.Name, flag.Value})
		lines = append(lines, profiles.Fix{flag}.String())
	}
	if a.json {
		return cli.PrintList("allowed", entries)
	}
	return cli.PrintLines(lines...)
}
