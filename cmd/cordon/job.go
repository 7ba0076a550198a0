package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) jobCommand() *urfave.Command {
	var follow bool
	return &urfave.Command{
		Name:        "job",
		Usage:       "list, read, wait for and stop background jobs",
		Description: "id=$(cordon --session dev --detach -- npm start)\ncordon job logs \"$id\" --follow",
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list the jobs",
			Description: "cordon job list --session dev",
			Flags: cli.Flags(cli.JSON(&inv.json),
				cli.Value("session", "only those of the session `NAME`",
					cli.StoreOptional(&inv.session)).Suggest(cli.SessionNames)),
			Action: cli.Args(0, 0, inv.listJobs),
		}, {
			Name:        "logs",
			Usage:       "print a job's output",
			Description: "cordon job logs \"$id\" -f",
			ArgsUsage:   "ID",
			Flags:       cli.Flags(cli.Switch("follow", "go on until the job ends", &follow).Alias("f")),
			Action: cli.Args(1, 1, func(args []string) error {
				_, err := nsjail.Job{ID: args[0]}.Logs(context.Background(), os.Stdout, 0, follow)
				return err
			}),
		}, {
			Name:        "wait",
			Usage:       "wait for a job, and exit as it did",
			Description: "cordon job wait \"$id\" --json",
			ArgsUsage:   "ID",
			Flags:       cli.Flags(cli.JSON(&inv.json)),
			Action:      cli.Args(1, 1, inv.waitForJob),
		}, {
			Name:        "stop",
			Usage:       "end jobs, with all that they have started",
			Description: "cordon job stop \"$id\"",
			ArgsUsage:   "ID…",
			Action:      cli.Args(1, cli.Many, stopJobs),
		}},
	}
}

func (inv *invocation) listJobs([]string) (err error) {
	sessions := make([]nsjail.SessionInfo, 1)
	if inv.session != nil {
		sessions[0], err = namedSession(*inv.session).Info()
	} else {
		sessions, err = nsjail.Sessions()
	}
	var jobs []nsjail.Job
	var lines []string
	for _, s := range sessions {
		for _, j := range s.Jobs {
			state := "running"
			if !j.Running {
				state = fmt.Sprint("exited ", j.ExitCode)
			}
			jobs = append(jobs, j)
			lines = append(lines, fmt.Sprintf("%-24s %-10s %s  %s", j.ID, state, j.Started.Format(time.DateTime), j.Command))
		}
	}
	if inv.json {
		return errors.Join(err, cli.PrintList("jobs", jobs))
	}
	return errors.Join(err, cli.PrintLines(lines...))
}

func (inv *invocation) waitForJob(args []string) error {
	output := resultOutput{json: inv.json}
	result, err := output.print(nsjail.Job{ID: args[0]}.Wait(context.Background(), cli.Report))
	inv.exitCode = result.ExitCode
	return err
}

func stopJobs(ids []string) (err error) {
	for _, id := range ids {
		err = errors.Join(err, nsjail.Job{ID: id}.Stop())
	}
	return err
}
