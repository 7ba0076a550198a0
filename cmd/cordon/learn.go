package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"

	"github.com/cordon/cordon/internal/cli"
)

func (inv *invocation) learnCommand() cli.Command {
	return cli.Command{
		Name: "learn", Summary: "run a command, keep none of its changes, and print what the profile lacks", Most: math.MaxInt, Action: inv.learn,
		Arguments: "[--] COMMAND [ARG…]\n       cordon learn [flags] -c 'SHELL LINE'",
		Flags: func(flags *flag.FlagSet) {
			inv.sandbox.Flags(flags)
			inv.descriptors.flag(flags)
			flags.Func("c", "run `LINE` with /bin/sh", cli.Keep(&inv.line))
		},
	}
}

func (inv *invocation) learn(args []string) error {
	cmd, err := inv.command(args)
	if err != nil {
		return err
	}
	// Standard output is for the profile alone.
	cmd.Stdout = os.Stderr
	lesson, result, err := cmd.Learn()
	if lesson == nil {
		inv.exitCode = result.ExitCode
		return err
	}
	notes := append([]error{err}, lesson.Withheld...)
	if flags := lesson.Flags(); flags != "" {
		notes = append(notes, errors.New("as flags: "+flags), fmt.Errorf(
			"the command chose these, so review them. It exited with %d; a command usually stops at its first refusal, so add them and learn again", result.ExitCode))
	} else {
		notes = append(notes, fmt.Errorf("nothing to add; the command exited with %d", result.ExitCode))
	}
	cli.Report(errors.Join(notes...))
	_, err = os.Stdout.Write(lesson.JSON())
	return err
}
