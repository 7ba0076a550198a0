package main

import "github.com/cordon/cordon/internal/cli"

func (inv *invocation) secretCommand() cli.Command {
	return cli.Command{Name: "secret", Summary: "store, list and remove secrets", Arguments: "SUBCOMMAND", Subcommands: []cli.Command{}}
}
