package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) runCommand() *urfave.Command {
	var agentLine *string
	var approved bool
	return &urfave.Command{
		Name:  "run",
		Usage: "run a command in a sandbox",
		Description: `cordon run make test
cordon run --allow-host @npm --write ~/.cache/app -- npm ci
cordon run --explain -c 'make && make install'`,
		ArgsUsage: "[--] COMMAND [ARG…]\n-c 'SHELL LINE'",
		Flags: slices.Concat(inv.sandbox.Flags(), inv.output.flags(), inv.staging.Flags(),
			cli.Group("changes", inv.turnFlag()),
			cli.Group("command", inv.lineFlag(), inv.descriptors.flag(), inv.sessionFlag(), inv.detachFlag(),
				cli.Value("shell", "run `LINE` with bash or zsh and never ask at the terminal, as an agent's shell prefix",
					cli.StoreOptional(&agentLine)),
				cli.Switch("approved", "the person has approved this command already", &approved))),
		Action: cli.Args(0, cli.Many, func(args []string) error {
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
				cmd.Offer = !inv.output.json
			}
			if agentLine != nil {
				return inv.runForAgent(cmd)
			}
			err = inv.run(cmd)
			if errors.Is(err, nsjail.ErrNotFound) && len(args) > 0 && new(invocation).program(nil).Root.Command(args[0]) != nil {
				return fault.New(args[0]+": command not found", "for cordon's own, put the flags after it: cordon "+args[0]+" FLAG…")
			}
			return err
		}),
	}
}

func (inv *invocation) sessionFlag() *cli.Flag {
	return cli.Value("session", "run in the persistent sandbox `NAME`, which the first command starts",
		cli.StoreOptional(&inv.session)).Suggest(cli.SessionNames)
}

func (inv *invocation) detachFlag() *cli.Flag {
	return cli.Switch("detach", "run in the background, and print the job's ID", &inv.detach)
}

func (inv *invocation) lineFlag() *cli.Flag {
	return cli.Value("c", "run `LINE` with /bin/sh", cli.StoreOptional(&inv.line))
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

// runForAgent also names what was refused to a line that succeeds. A model's "make | tail" does, whatever make met.
func (inv *invocation) runForAgent(cmd *nsjail.Cmd) error {
	cmd.Observe = nsjail.ObserveWrites
	result, err := inv.output.run(cmd)
	// The other kinds are told at any exit, or are guesses.
	refused := slices.DeleteFunc(slices.Clone(result.Denials), func(d nsjail.Denial) bool {
		return !slices.Contains([]string{"write", "socket", "resolve", "connect", "request"}, d.Kind)
	})
	if result.ExitCode == 0 && !inv.output.explain {
		const most = 3
		for _, denial := range refused[:min(len(refused), most)] {
			cli.Report(denial.Explain())
		}
	}
	if slices.ContainsFunc(refused, func(d nsjail.Denial) bool { return d.Fix != "" }) {
		cli.Report(errors.New("only the user can add a flag, outside this sandbox: cordon allow FLAG saves it for the project"))
	}
	return inv.finish(result, err)
}

func (inv *invocation) run(cmd *nsjail.Cmd) error { return inv.finish(inv.output.run(cmd)) }

func (inv *invocation) finish(result nsjail.Result, err error) error {
	inv.exitCode = result.ExitCode
	if inv.detach && !inv.output.json && result.Job != "" {
		return errors.Join(err, cli.PrintLines(result.Job))
	}
	// A session's leader has no shell above it to tell.
	if session, _ := unix.Getsid(0); err == nil && result.Interrupted && session != os.Getpid() {
		signals.Raise(unix.SIGINT)
	}
	return err
}
