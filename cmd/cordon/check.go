package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) checkCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "check",
		Usage: "say whether a command would be allowed something, and by which rule",
		Description: `cordon check read ~/.ssh/config
cordon check connect pypi.org --allow-host '*.org'
cordon check request POST api.github.com/gists --allow-host @github:read
cordon check env DATABASE_URL
cordon check --json run git push`,
		ArgsUsage: "env NAME\nread|write|connect TARGET\nrequest [METHOD] URL\nrun 'SHELL LINE'|COMMAND ARG…",
		Flags:     append(inv.sandbox.Flags(), cli.Flags(cli.JSON(&inv.json))...),
		Action:    cli.Args(2, cli.Many, inv.check),
	}
}

// isCheckTarget reports whether the word after args is part of what is checked, and so no flag.
// Otherwise a path named --help would give status 0, which means allowed.
func isCheckTarget(args []string) bool {
	return len(args) == 1 || len(args) > 1 && args[0] == "run" || len(args) == 2 && args[1] == "--"
}

func (inv *invocation) check(args []string) error {
	err := inv.readOptions()
	if err != nil {
		return err
	}
	if len(args) > 2 && args[0] != "run" && args[1] == "--" {
		args = slices.Delete(args, 1, 2)
	}
	var verdict nsjail.Verdict
	act, target, outcome := args[0], args[1], ""
	switch {
	case act == "request":
		verdict, err = inv.options.CheckRequest(strings.Join(args[1:], " "))
	case act != "run" && len(args) > 2:
		err = fault.New("wrong number of arguments", "usage: cordon check [flags] read|write|connect|env TARGET")
	case target == "":
		err = fault.New("the target is empty", "name a path, HOST[:PORT], a variable or a command")
	case act == "read":
		verdict, err = inv.options.CheckRead(target)
	case act == "write":
		verdict, err = inv.options.CheckWrite(target)
	case act == "connect":
		verdict, err = inv.options.CheckConnect(target)
	case act == "env":
		var env nsjail.EnvVerdict
		env, err = inv.options.CheckEnv(target)
		verdict, outcome = env.Verdict, env.State
	case act == "run":
		var run nsjail.RunVerdict
		run, err = inv.checkRun(args[1:])
		if run.NeedsApproval {
			outcome = "needs approval"
		}
		verdict = run.Verdict
	default:
		err = fault.New(fmt.Sprintf("cannot check %q", act), "use read, write, connect, request, env or run")
	}
	if err != nil {
		return err
	}
	if !verdict.Allowed {
		outcome, inv.exitCode = cmp.Or(outcome, "denied"), 1
	}
	return inv.printVerdict(act, cmp.Or(outcome, "allowed"), verdict)
}

func (inv *invocation) printVerdict(act, outcome string, verdict nsjail.Verdict) error {
	if inv.json {
		return cli.PrintJSON(struct {
			Version int    `json:"version"`
			Allowed bool   `json:"allowed"`
			Verdict string `json:"verdict"`
			Act     string `json:"act"`
			Target  string `json:"target"`
			Rule    string `json:"rule"`
			Fix     string `json:"fix"`
		}{1, verdict.Allowed, outcome, act, fault.Printable(verdict.Target), fault.Printable(verdict.Rule), verdict.Fix})
	}
	lines := []string{outcome + ": " + act + " " + verdict.Target, "rule: " + verdict.Rule}
	if verdict.Fix != "" {
		lines = append(lines, "fix: "+verdict.Fix)
	}
	return cli.PrintLines(lines...)
}

// checkRun takes one word for a shell line, as run -c does, and several for a command.
func (inv *invocation) checkRun(words []string) (nsjail.RunVerdict, error) {
	switch {
	case len(words) > 1 && words[0] == "--":
		return inv.options.CheckRun(words[1:]...)
	case len(words) > 1:
		return inv.options.CheckRun(words...)
	}
	verdict, err := inv.options.CheckRun("sh", "-c", "--", words[0])
	verdict.Target = words[0]
	return verdict, err
}
