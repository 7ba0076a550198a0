package main

import (
	"fmt"
	"os"
	"syscall"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/companion"
)

// companionCommand is a subcommand that the program cordon-NAME serves, flags and all.
func companionCommand(name, summary string) cli.Command {
	return cli.Command{Name: name, Summary: summary, Verbatim: true, Action: func(args []string) error {
		path, err := companion.Find("cordon-"+name, "cordon "+name)
		if err != nil {
			return err
		}
		return fmt.Errorf("run %s: %w", path, syscall.Exec(path, append([]string{path}, args...), os.Environ()))
	}}
}
