package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"time"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) quarantineCommand() cli.Command {
	var to *string
	return cli.Command{
		Name: "quarantine", Summary: "list and restore the files that were moved out of workspaces", Arguments: "SUBCOMMAND",
		Subcommands: []cli.Command{
			{Name: "list", Summary: "list the files in quarantine, newest first", Flags: inv.jsonFlag, Action: inv.listQuarantine},
			{
				Name: "restore", Summary: "put files back, and git settings that were stripped; it replaces no file",
				FlagsAnywhere: true, Arguments: "ID|PATH…", Least: 1, Most: math.MaxInt,
				Flags: func(flags *flag.FlagSet) {
					flags.Func("to", "put it at `PATH`, or into that folder, and not where it was", cli.Keep(&to))
				},
				Action: func(names []string) error { return restoreFromQuarantine(names, to) },
			},
		},
	}
}

func (inv *invocation) listQuarantine([]string) error {
	items, err := nsjail.Quarantine{Warn: cli.Report}.List()
	if inv.json {
		for i := range items {
			item := &items[i]
			item.Path, item.Reason, item.Stored = fault.Printable(item.Path), fault.Printable(item.Reason), fault.Printable(item.Stored)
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
