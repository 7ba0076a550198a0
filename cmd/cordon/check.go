package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) checkCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "say whether a command would be allowed something, and by which rule", ArgsUsage: "read|write PATH",
		Flags: inv.sandboxFlags(), HideHelpCommand: true, OnUsageError: usageError, Action: inv.check,
	}
}

func (inv *invocation) check(c *cli.Context) error {
	err := inv.readOptions(c)
	if err == nil {
		err = wantArguments(c, 2, 2)
	}
	if err != nil {
		return err
	}
	var verdict nsjail.Verdict
	act, target := c.Args().Get(0), c.Args().Get(1)
	switch {
	case target == "":
		err = fault.New("the target is empty", "name a path")
	case act == "read":
		verdict, err = inv.options.CheckRead(target)
	case act == "write":
		verdict, err = inv.options.CheckWrite(target)
	case act == "connect" || act == "run":
		err = notYet("check " + act)
	default:
		err = fault.New(fmt.Sprintf("cannot check %q", act), "use read or write")
	}
	if err != nil {
		return err
	}
	lines := []string{"allowed: " + act + " " + verdict.Path, "rule: " + verdict.Rule}
	if !verdict.Allowed {
		lines[0], inv.exitCode = "denied: "+act+" "+verdict.Path, 1
	}
	if verdict.Fix != "" {
		lines = append(lines, "fix: "+verdict.Fix)
	}
	return printLines(lines...)
}
