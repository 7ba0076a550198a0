package main

import (
	"fmt"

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
cordon check run git push`,
		ArgsUsage: "read|write|connect TARGET\nrun 'SHELL LINE'|COMMAND ARG…",
		Flags:     inv.sandbox.Flags(),
		Action:    cli.Args(2, cli.Many, inv.check),
	}
}

// isCheckTarget reports whether the word after args is part of what is checked, and so no flag.
// Otherwise a path named --help would give status 0, which means allowed.
func isCheckTarget(args []string) bool { return len(args) == 1 || len(args) > 1 && args[0] == "run" }

func (inv *invocation) check(args []string) error {
	err := inv.readOptions()
	if err != nil {
		return err
	}
	var verdict nsjail.Verdict
	act, target, refused := args[0], args[1], "denied"
	switch {
	case act != "run" && len(args) > 2:
		err = fault.New("wrong number of arguments", "usage: cordon check [flags] read|write|connect TARGET")
	case target == "":
		err = fault.New("the target is empty", "name a path, HOST[:PORT] or a command")
	case act == "read":
		verdict, err = inv.options.CheckRead(target)
	case act == "write":
		verdict, err = inv.options.CheckWrite(target)
	case act == "connect":
		verdict, err = inv.options.CheckConnect(target)
	case act == "run":
		var run nsjail.RunVerdict
		run, err = inv.checkRun(args[1:])
		if run.NeedsApproval {
			refused = "needs approval"
		}
		verdict = run.Verdict
	default:
		err = fault.New(fmt.Sprintf("cannot check %q", act), "use read, write, connect or run")
	}
	if err != nil {
		return err
	}
	lines := []string{"allowed: " + act + " " + verdict.Target, "rule: " + verdict.Rule}
	if !verdict.Allowed {
		lines[0], inv.exitCode = refused+": "+act+" "+verdict.Target, 1
	}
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
