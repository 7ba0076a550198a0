package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) jobCommand() cli.Command {
	var follow bool
	return cli.Command{
		Name: "job", Summary: "list, read, wait for and stop background jobs", Arguments: "SUBCOMMAND",
		Subcommands: []cli.Command{
			{
				Name: "list", Summary: "list the jobs", Action: inv.listJobs,
				Flags: func(flags *flag.FlagSet) {
					inv.jsonFlag(flags)
					flags.Func("session", "only those of the session `NAME`", cli.Keep(&inv.session))
				},
			},
			{
				Name: "logs", FlagsAnywhere: true, Summary: "print a job's output", Arguments: "ID", Least: 1, Most: 1,
				Flags: func(flags *flag.FlagSet) {
					flags.BoolVar(&follow, "follow", false, "go on until the job ends")
					flags.BoolVar(&follow, "f", false, "the same as --follow")
				},
				Action: func(args []string) error {
					_, err := nsjail.Job{ID: args[0]}.Logs(context.Background(), os.Stdout, 0, follow)
					return err
				},
			},
			{Name: "wait", FlagsAnywhere: true, Summary: "wait for a job, and exit as it did", Arguments: "ID", Least: 1, Most: 1, Flags: inv.jsonFlag, Action: inv.waitForJob},
			{Name: "stop", Summary: "end jobs, with all that they have started", Arguments: "ID…", Least: 1, Most: math.MaxInt, Action: stopJobs},
		},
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
			jobs, lines = append(jobs, j), append(lines, fmt.Sprintf("%-24s %-10s %s  %s", j.ID, state, j.Started.Format(time.DateTime), j.Command))
		}
	}
	if inv.json {
		return errors.Join(err, cli.PrintList("jobs", jobs))
	}
	return errors.Join(err, cli.PrintLines(lines...))
}

func (inv *invocation) waitForJob(args []string) error {
	t := telling{json: inv.json}
	result, err := t.tell(nsjail.Job{ID: args[0]}.Wait(context.Background(), cli.Report))
	inv.exitCode = result.ExitCode
	return err
}

func stopJobs(ids []string) (err error) {
	for _, id := range ids {
		err = errors.Join(err, nsjail.Job{ID: id}.Stop())
	}
	return err
}
