package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func (inv *invocation) jsonFlag(flags *flag.FlagSet) {
	flags.BoolVar(&inv.json, "json", false, "print JSON")
}

func (inv *invocation) sessionCommand() cli.Command {
	return cli.Command{
		Name: "session", Summary: "list, stop and widen lasting sandboxes", Arguments: "SUBCOMMAND",
		Subcommands: []cli.Command{
			{Name: "list", Summary: "list the sessions", Flags: inv.jsonFlag, Action: inv.listSessions},
			{Name: "stop", Summary: "stop sessions, and all that runs in them", Arguments: "NAME…", Least: 1, Most: math.MaxInt, Action: eachSession((*nsjail.Session).Stop)},
			{
				Name: "allow", Summary: "let a running session reach hosts, or give it what a denial's fix names", Least: 2, Most: math.MaxInt,
				Arguments: "NAME HOST[:PORT]…\n       cordon session allow NAME --FLAG VALUE…", Action: allowInSession,
			},
			{Name: "end-turn", Summary: "begin a new turn, for undo and commands.perTurn", Arguments: "NAME", Least: 1, Most: 1, Action: eachSession((*nsjail.Session).EndTurn)},
		},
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
var grantFlags = []string{"allow-host", "host-port", "publish", "read", "write", "expose", "socket", "device", "mount", "git", "net"}

func allowInSession(args []string) error {
	var grants []profiles.Flag
	for words := args[1:]; len(words) > 0; words = words[1:] {
		grant := profiles.Flag{Name: "allow-host", Value: words[0]}
		if spelled, isFlag := strings.CutPrefix(words[0], "--"); isFlag {
			var joined bool
			grant.Name, grant.Value, joined = strings.Cut(spelled, "=")
			if !slices.Contains(grantFlags, grant.Name) {
				return fault.New(fmt.Sprintf("a session cannot be given --%s", grant.Name), "use one of --"+strings.Join(grantFlags, ", --"))
			} else if !joined && len(words) < 2 {
				return fault.New("flag needs an argument: --"+grant.Name, "see cordon session allow --help")
			} else if !joined {
				grant.Value, words = words[1], words[1:]
			}
		}
		grants = append(grants, grant)
	}
	return namedSession(args[0]).Allow(grants...)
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
		lines = append(lines, fmt.Sprintf("%-20s %-8s %-13s %-7s idle %-8s %s",
			s.Name, s.Staging, count(s.Commands, "command"), count(running, "job"), time.Since(s.LastUsed).Round(time.Second), s.Workspace))
	}
	return errors.Join(err, cli.PrintLines(lines...))
}
