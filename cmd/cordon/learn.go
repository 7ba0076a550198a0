package main

import (
	"errors"
	"fmt"
	"os"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
)

func (inv *invocation) learnCommand() *urfave.Command {
	return &urfave.Command{
		Name:        "learn",
		Usage:       "run a command, keep none of its changes, and print what the profile lacks",
		Description: "cordon learn -- npm test >profile.json",
		ArgsUsage:   "[--] COMMAND [ARG…]\n-c 'SHELL LINE'",
		Flags:       append(inv.sandbox.Flags(), cli.Group("command", inv.lineFlag(), inv.descriptors.flag())...),
		Action:      cli.Args(0, cli.Many, inv.learn),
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
