package main

import "github.com/cordon/cordon/internal/cli"

func (inv *invocation) hookCommand() cli.Command {
	return cli.Command{Name: "hook", Summary: "put an agent's commands in a sandbox", Arguments: "SUBCOMMAND", Subcommands: []cli.Command{}}
}
