package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) cacheCommand() *urfave.Command {
	var all bool
	return &urfave.Command{
		Name:        "cache",
		Usage:       "list and remove projects' private caches and homes",
		Description: "cordon cache list\ncordon cache clean  # this project's",
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list each project's size and last use, newest first",
			Description: "cordon cache list --json",
			Flags:       cli.Flags(cli.JSON(&inv.json)),
			Action:      cli.Args(0, 0, inv.listCaches),
		}, {
			Name:        "clean",
			Usage:       "remove a project's caches and its private home, with tools' state",
			Description: "cordon cache clean\ncordon cache clean ~/src/old\ncordon cache clean --all",
			ArgsUsage:   "[PROJECT]",
			Flags:       cli.Flags(cli.Switch("all", "clean every project that no sandbox is using", &all)),
			Action:      cli.Args(0, 1, func(args []string) error { return cleanCaches(args, all) }),
		}},
	}
}

func projectName(c nsjail.Cache) string { return cmp.Or(c.Project, "(unknown project)") }

func (inv *invocation) listCaches([]string) error {
	list, err := nsjail.Caches()
	if err != nil {
		return err
	}
	if inv.json {
		for i := range list {
			list[i].Project = fault.Printable(list[i].Project)
		}
		return cli.PrintList("caches", list)
	}
	var lines []string
	var total nsjail.DiskSize
	for _, c := range list {
		used := c.LastUsed.Format(time.DateTime)
		if c.InUse {
			used = "in use"
		}
		lines = append(lines, fmt.Sprintf("%10s  %-19s  %s", c.Bytes, used, projectName(c)))
		total += c.Bytes
	}
	if len(list) > 1 {
		lines = append(lines, fmt.Sprintf("%10s  in all", total))
	}
	return cli.PrintLines(lines...)
}

func cleanCaches(args []string, all bool) error {
	switch {
	case all && len(args) > 0:
		return fault.New("--all takes no project", "give one or the other")
	case len(args) > 0 && args[0] == "":
		return fault.New("the project's name is empty", "name its folder, or leave it out for the current one")
	case !all:
		found, err := nsjail.Options{Workspace: strings.Join(args, "")}.CleanCache()
		if err != nil {
			return err
		}
		return cli.PrintLines(cleanedLine(found))
	}
	found, err := nsjail.CleanAllCaches()
	var lines []string
	for _, c := range found {
		lines = append(lines, cleanedLine(c))
	}
	return errors.Join(cli.PrintLines(lines...), err)
}

func cleanedLine(c nsjail.Cache) string {
	switch {
	case c.LastUsed.IsZero():
		return c.Project + " has no caches and no private home"
	case c.InUse:
		return "skipped " + projectName(c) + ", which a sandbox is using"
	}
	return fmt.Sprintf("removed the caches and the private home of %s (%s)", projectName(c), c.Bytes)
}
