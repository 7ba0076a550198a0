package main

import "github.com/cordon/cordon/internal/cli"

func (inv *invocation) homeCommand() cli.Command {
	return cli.Command{Name: "home", Summary: "list, find, reset and remove sealed homes", Arguments: "SUBCOMMAND", Subcommands: []cli.Command{}}
}
