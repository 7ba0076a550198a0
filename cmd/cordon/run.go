package main

import (
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/signals"
	"github.com/cordon/cordon/nsjail"
)

func (inv *invocation) runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run a command in a sandbox", HideHelpCommand: true, OnUsageError: usageError,
		UsageText: "cordon run [flags] [--] COMMAND [ARG…]\ncordon run [flags] -c 'SHELL LINE'",
		Flags:     append(inv.sandboxFlags(), &cli.StringFlag{Name: "c", Usage: "run `LINE` with /bin/sh"}),
		Action:    inv.run,
	}
}

func (inv *invocation) run(c *cli.Context) error {
	if err := inv.readOptions(c); err != nil {
		return err
	}
	cmd := nsjail.Cmd{Options: inv.options, Args: inv.rest, Warn: report}
	if c.IsSet("c") {
		if len(inv.rest) > 0 {
			return fault.New("-c takes the whole command as one word", "quote it: cordon run -c 'make && make test'")
		}
		cmd.Args = []string{"/bin/sh", "-c", "--", c.String("c")}
		if _, err := os.Stat(cmd.Args[0]); err != nil {
			cmd.Args[0] = "sh"
		}
	}
	result, err := cmd.Run()
	inv.exitCode = result.ExitCode
	// A session's leader has no shell above it to tell.
	if session, _ := unix.Getsid(0); err == nil && result.Interrupted && session != os.Getpid() {
		signals.Suffer(unix.SIGINT)
	}
	return err
}
