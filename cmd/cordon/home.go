package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) homeCommand() *urfave.Command {
	var shared bool
	return &urfave.Command{
		Name:        "home",
		Usage:       "list, find, reset and remove sealed homes",
		Description: "cordon --home work -- bash  # the first run makes the home\ncordon cp --home work:result.csv .",
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list the homes",
			Description: "cordon home list --json",
			Flags:       cli.Flags(cli.JSON(&inv.json)),
			Action:      cli.Args(0, 0, inv.listHomes),
		}, {
			Name:        "path",
			Usage:       "print the folder that holds a home's files",
			Description: "cordon home path work\ncordon home path --shared",
			ArgsUsage:   "[NAME]",
			Flags:       cli.Flags(cli.Switch("shared", "print the folder that all homes share", &shared)),
			Action:      cli.Args(0, 1, func(args []string) error { return printHomePath(strings.Join(args, ""), shared) }),
		}, {
			Name:        "reset",
			Usage:       "drop a home's system packages, and keep its files",
			Description: "cordon home reset work",
			ArgsUsage:   "NAME…",
			Action:      cli.Args(1, cli.Many, eachHome(nsjail.ResetHome)),
		}, {
			Name:        "remove",
			Usage:       "remove a home with all that it holds",
			Description: "cordon home remove work scratch",
			ArgsUsage:   "NAME…",
			Action:      cli.Args(1, cli.Many, eachHome(nsjail.RemoveHome)),
		}},
	}
}

func eachHome(act func(name string) error) func([]string) error {
	return func(names []string) error {
		var problems []error
		for _, name := range names {
			// It would otherwise be refused only after the homes before it are gone.
			if strings.HasPrefix(name, "-") {
				return fault.New(name+" is not a home's name", "see cordon home list")
			}
		}
		for _, name := range names {
			problems = append(problems, act(name))
		}
		return errors.Join(problems...)
	}
}

func (inv *invocation) listHomes([]string) error {
	list, err := nsjail.Homes()
	if inv.json {
		return errors.Join(cli.PrintList("homes", list), err)
	}
	var lines []string
	for _, h := range list {
		var notes []string
		if h.InUse {
			notes = append(notes, "in use")
		}
		if len(h.Images) > 0 {
			notes = append(notes, "packages in "+strings.Join(h.Images, ", "))
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%-20s %s", h.Name, strings.Join(notes, "; "))))
	}
	return errors.Join(cli.PrintLines(lines...), err)
}

func printHomePath(name string, shared bool) error {
	list, err := nsjail.Homes()
	i := slices.IndexFunc(list, func(h nsjail.Home) bool { return h.Name == cmp.Or(name, "default") || shared && name == "" })
	if i < 0 && shared && name == "" {
		return errors.Join(fault.New("the shared folder comes with the first home, and there is none",
			"make one: cordon --home NAME -- true"), err)
	} else if i < 0 {
		name = cmp.Or(name, "default")
		return errors.Join(fault.New("there is no home named "+name,
			"see cordon home list; the first run makes it: cordon --home "+fault.ShellWord(name)+" -- true"), err)
	}
	path := list[i].Path
	if shared {
		path = list[i].SharedPath
	}
	_, err = os.Stdout.WriteString(path + "\n") // as it is, for a script to use
	return err
}
