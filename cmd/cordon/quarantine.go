package main

import (
	"errors"
	"fmt"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) quarantineCommand() *urfave.Command {
	var to *string
	return &urfave.Command{
		Name:        "quarantine",
		Usage:       "list and restore the files that were moved out of workspaces",
		Description: "cordon quarantine list\ncordon quarantine restore .envrc --to envrc.txt",
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list the files in quarantine, newest first",
			Description: "cordon quarantine list --json",
			Flags:       cli.Flags(cli.JSON(&inv.json)),
			Action:      cli.Args(0, 0, inv.listQuarantine),
		}, {
			Name:        "restore",
			Usage:       "put files back, and git settings that were stripped; it replaces no file",
			Description: "cordon quarantine restore .envrc",
			ArgsUsage:   "ID|PATH…",
			Flags: cli.Flags(
				cli.Value("to", "put it at `PATH`, or into that folder, and not where it was", cli.StoreOptional(&to))),
			Action: cli.Args(1, cli.Many, func(names []string) error { return restoreFromQuarantine(names, to) }),
		}},
	}
}

func (inv *invocation) listQuarantine([]string) error {
	items, err := nsjail.Quarantine{Warn: cli.Report}.List()
	if inv.json {
		for i := range items {
			item := &items[i]
			item.Path = fault.Printable(item.Path)
			item.Reason = fault.Printable(item.Reason)
			item.Stored = fault.Printable(item.Stored)
		}
		return errors.Join(cli.PrintList("quarantine", items), err)
	}
	var lines []string
	for _, item := range items {
		origin := item.Path + ": " + item.Reason
		if item.Path == "" {
			origin = "no record of where it was; restore it with --to"
		}
		lines = append(lines,
			fmt.Sprintf("%s  %s  %-7s %s", item.ID, item.Time.Format(time.DateTime), item.Type, origin),
			fmt.Sprintf("%*s  now at %s", len(item.ID), "", item.Stored))
	}
	return errors.Join(cli.PrintLines(lines...), err)
}

func restoreFromQuarantine(names []string, to *string) (err error) {
	target := ""
	if to != nil {
		target = *to
		if target == "" {
			return fault.New("--to is empty", "give it a path, or leave it out")
		}
	}
	for _, name := range names {
		restored, restoreErr := nsjail.Quarantine{Warn: cli.Report}.Restore(name, target)
		switch {
		case restoreErr != nil:
			err = errors.Join(err, restoreErr)
		case restored.Merged:
			err = errors.Join(err, cli.PrintLines("restored the stripped settings of "+restored.Path+
				"; that has been edited since, so the old file stays in quarantine"))
		default:
			err = errors.Join(err, cli.PrintLines("restored "+restored.Path))
		}
	}
	return err
}
