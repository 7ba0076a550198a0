package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) runCommand() cli.Command {
	var agentLine *string
	var approved bool
	return cli.Command{
		Name: "run", Summary: "run a command in a sandbox", Most: math.MaxInt,
		Action: func(args []string) error {
			if agentLine != nil && (len(args) > 0 || inv.line != nil) {
				return fault.New("--shell takes the whole command as one word", "quote it: cordon --shell 'make && make test'")
			} else if agentLine != nil {
				args = shellCommand(*agentLine)
			}
			cmd, err := inv.command(args)
			switch {
			case err != nil:
				return err
			case approved:
				cmd.Approve = func(context.Context, nsjail.Question) nsjail.Answer { return nsjail.AnswerOnce }
			case agentLine != nil:
				cmd.Approve = nil // the terminal is the agent's
			default:
				cmd.Offer = !inv.telling.json
			}
			return inv.run(cmd)
		},
		Arguments: "[--] COMMAND [ARG…]\n       cordon run [flags] -c 'SHELL LINE'",
		Flags: func(flags *flag.FlagSet) {
			inv.sandbox.Flags(flags)
			inv.telling.flags(flags)
			inv.staging.Flags(flags)
			inv.turnFlag(flags)
			inv.descriptors.flag(flags)
			flags.Func("session", "run in the lasting sandbox `NAME`, which the first command starts", cli.Keep(&inv.session))
			flags.BoolVar(&inv.detach, "detach", false, "run in the background, and print the job's ID")
			flags.Func("c", "run `LINE` with /bin/sh", cli.Keep(&inv.line))
			flags.Func("shell", "run `LINE` with bash or zsh and never ask at the terminal, as an agent's shell prefix", cli.Keep(&agentLine))
			flags.BoolVar(&approved, "approved", false, "the person has approved this command already")
		},
	}
}

// command returns what the flags and arguments ask to run.
func (inv *invocation) command(args []string) (*nsjail.Cmd, error) {
	stage, err := inv.staging.Mode()
	if err = cmp.Or(inv.readOptions(), err); err != nil {
		return nil, err
	}
	cmd := &nsjail.Cmd{Options: inv.options, Args: args, Stage: stage, Warn: cli.Report, Turn: inv.turn, Detach: inv.detach}
	if cmd.ExtraFiles, err = inv.descriptors.files(args); err != nil {
		return nil, err
	}
	cmd.Approve = terminalApprover(inv.session != nil)
	if inv.session != nil {
		cmd.Session = nsjail.NamedSession(*inv.session)
	}
	if inv.line != nil {
		if len(args) > 0 {
			return nil, fault.New("-c takes the whole command as one word", "quote it: cordon run -c 'make && make test'")
		}
		cmd.Args = []string{"/bin/sh", "-c", "--", *inv.line}
		if _, err := os.Stat(cmd.Args[0]); err != nil {
			cmd.Args[0] = "sh"
		}
	}
	return cmd, nil
}

func (inv *invocation) run(cmd *nsjail.Cmd) error {
	result, err := inv.telling.run(cmd)
	inv.exitCode = result.ExitCode
	if inv.detach && !inv.telling.json && result.Job != "" {
		return errors.Join(err, cli.PrintLines(result.Job))
	}
	// A session's leader has no shell above it to tell.
	if session, _ := unix.Getsid(0); err == nil && result.Interrupted && session != os.Getpid() {
		signals.Raise(unix.SIGINT)
	}
	return err
}
