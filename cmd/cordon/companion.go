package main

import (
	"fmt"
	"os"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/companion"
)

// companionCommand is a subcommand that the program cordon-NAME serves, flags and all.
func companionCommand(name, usage string) *urfave.Command {
	execute := func(args []string) error {
		path, err := companion.Find("cordon-"+name, "cordon "+name)
		if err != nil {
			return err
		}
		return fmt.Errorf("run %s: %w", path, syscall.Exec(path, append([]string{path}, args...), os.Environ()))
	}
	return &urfave.Command{Name: name, Usage: usage, SkipFlagParsing: true, Action: cli.Args(0, cli.Many, execute)}
}
