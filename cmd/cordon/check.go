package main

import (
	"fmt"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) checkCommand() cli.Command {
	return cli.Command{
		Name: "check", Summary: "say whether a command would be allowed something, and by which rule",
		Arguments: "read|write|connect TARGET", Least: 2, Most: 2, Flags: inv.sandbox.Flags, Action: inv.check,
	}
}

func (inv *invocation) check(args []string) error {
	err := inv.readOptions()
	if err != nil {
		return err
	}
	var verdict nsjail.Verdict
	act, target := args[0], args[1]
	switch {
	case target == "":
		err = fault.New("the target is empty", "name a path, or HOST[:PORT]")
	case act == "read":
		verdict, err = inv.options.CheckRead(target)
	case act == "write":
		verdict, err = inv.options.CheckWrite(target)
	case act == "connect":
		verdict, err = inv.options.CheckConnect(target)
	default:
		err = fault.New(fmt.Sprintf("cannot check %q", act), "use read, write or connect")
	}
	if err != nil {
		return err
	}
	lines := []string{"allowed: " + act + " " + verdict.Target, "rule: " + verdict.Rule}
	if !verdict.Allowed {
		lines[0], inv.exitCode = "denied: "+act+" "+verdict.Target, 1
	}
	if verdict.Fix != "" {
		lines = append(lines, "fix: "+verdict.Fix)
	}
	return cli.PrintLines(lines...)
}
