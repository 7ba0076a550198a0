package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) homeCommand() cli.Command {
	var shared bool
	return cli.Command{Name: "home", Summary: "list, find, reset and remove sealed homes", Arguments: "SUBCOMMAND", Subcommands: []cli.Command{
		{Name: "list", Summary: "list the homes", Action: inv.listHomes, Flags: inv.jsonFlag},
		{
			Name: "path", FlagsAnywhere: true, Summary: "print the folder that holds a home's files", Arguments: "[NAME]", Most: 1,
			Flags: func(flags *flag.FlagSet) {
				flags.BoolVar(&shared, "shared", false, "print the folder that all homes share")
			},
			Action: func(args []string) error { return printHomePath(strings.Join(args, ""), shared) },
		},
		{
			Name: "reset", Summary: "drop a home's system packages, and keep its files",
			Arguments: "NAME…", Least: 1, Most: math.MaxInt, Action: eachHome(nsjail.ResetHome),
		},
		{
			Name: "remove", Summary: "remove a home with all that it holds",
			Arguments: "NAME…", Least: 1, Most: math.MaxInt, Action: eachHome(nsjail.RemoveHome),
		},
	}}
}

func eachHome(act func(name string) error) func([]string) error {
	return func(names []string) error {
		var problems []error
		for _, name := range names {
			// It would otherwise be refused only after the homes before it are gone.
			if strings.HasPrefix(name, "-") {
				return fault.New(name+" is not a home's name", "put flags before the names")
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
		return errors.Join(fault.New("the shared folder comes with the first home, and there is none", "make one: cordon --home NAME -- true"), err)
	} else if i < 0 {
		name = cmp.Or(name, "default")
		return errors.Join(fault.New("there is no home named "+name, "see cordon home list; the first run makes it: cordon --home "+fault.ShellWord(name)+" -- true"), err)
	}
	path := list[i].Path
	if shared {
		path = list[i].SharedPath
	}
	_, err = os.Stdout.WriteString(path + "\n") // as it is, for a script to use
	return err
}
