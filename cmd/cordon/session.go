package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func (inv *invocation) sessionCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "session",
		Usage: "list, stop and widen persistent sandboxes",
		Description: `cordon --session dev -- make  # the first command starts it
cordon session allow dev pypi.org
cordon session stop dev`,
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list the sessions",
			Description: "cordon session list --json",
			Flags:       cli.Flags(cli.JSON(&inv.json)),
			Action:      cli.Args(0, 0, inv.listSessions),
		}, {
			Name:        "stop",
			Usage:       "stop sessions, and all that runs in them",
			Description: "cordon session stop dev",
			ArgsUsage:   "NAME…",
			Action:      cli.Args(1, cli.Many, eachSession((*nsjail.Session).Stop)),
		}, sessionAllowCommand(), {
			Name:        "end-turn",
			Usage:       "begin a new turn, for undo and commands.perTurn",
			Description: "cordon session end-turn dev",
			ArgsUsage:   "NAME",
			Action:      cli.Args(1, 1, eachSession((*nsjail.Session).EndTurn)),
		}},
	}
}

func namedSession(name string) *nsjail.Session {
	session := nsjail.NamedSession(name)
	session.Warn = cli.Report
	return session
}

func eachSession(act func(*nsjail.Session) error) func([]string) error {
	return func(names []string) (err error) {
		for _, name := range names {
			err = errors.Join(err, act(namedSession(name)))
		}
		return err
	}
}

// grantFlags are those that only widen.
var grantFlags = []string{
	"allow-host", "allow-request", "ssh", "host-port", "publish", "read", "write", "expose", "socket", "device", "mount", "git", "net",
	"secret",
}

func sessionAllowCommand() *urfave.Command {
	var grants []profiles.Flag
	return &urfave.Command{
		Name:        "allow",
		Usage:       "let a running session reach hosts, or give it what a denial's fix names",
		Description: "cordon session allow dev pypi.org\ncordon session allow dev --write ../lib",
		ArgsUsage:   "NAME [HOST[:PORT]…]",
		Flags:       cli.Flags(cli.ProfileFlags(&grants, grantFlags...)...),
		Action: func(ctx *urfave.Context) error {
			for _, host := range ctx.Args().Tail() {
				grants = append(grants, nsjail.AllowHost(host))
			}
			if ctx.NArg() == 0 || len(grants) == 0 {
				return cli.WrongArguments(ctx)
			}
			if slices.ContainsFunc(grants, func(f profiles.Flag) bool { return f.Name == "secret" && !strings.Contains(f.Value, "@") }) {
				return fault.New("a secret with no host is given to one command, and not to a session", "write --secret NAME@HOST")
			}
			return namedSession(ctx.Args().First()).Allow(grants...)
		},
		OnUsageError: func(ctx *urfave.Context, err error, isSubcommand bool) error {
			if name := cli.UnknownFlag(err); name != "" {
				return fault.New("a session cannot be given "+name, "use one of --"+strings.Join(grantFlags, ", --"))
			}
			return cli.UsageError(ctx, err, isSubcommand)
		},
	}
}

func (inv *invocation) listSessions([]string) error {
	sessions, err := nsjail.Sessions()
	if inv.json {
		return errors.Join(err, cli.PrintList("sessions", sessions))
	}
	var lines []string
	for _, s := range sessions {
		if s.Crashed {
			lines = append(lines, fmt.Sprintf("%-20s crashed; its next command starts it again", s.Name))
			continue
		}
		running := len(slices.DeleteFunc(s.Jobs, func(j nsjail.Job) bool { return !j.Running }))
		lines = append(lines, fmt.Sprintf("%-20s %-8s %-13s %-7s idle %-8s %s%s",
			s.Name, s.Staging, count(s.Commands, "command"), count(running, "job"),
			time.Since(s.LastUsed).Round(time.Second), s.Workspace, describePorts(s.Ports)))
	}
	return errors.Join(err, cli.PrintLines(lines...))
}

func describePorts(ports []profiles.Port) (text string) {
	for _, port := range ports {
		text += fmt.Sprintf("  localhost:%d->%d", port.Host, port.Inside)
	}
	return text
}
