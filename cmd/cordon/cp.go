package main

import (
	"context"
	"os"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

func copyCommand() *urfave.Command {
	var isHome bool
	return &urfave.Command{
		Name:  "cp",
		Usage: "copy a file or folder into or out of a session or a home",
		Description: `cordon cp data.csv dev:/tmp       # into the session dev
cordon cp dev:dist ./out          # and out of it
cordon cp --home ada:result.csv -  # from the home ada, to standard output`,
		ArgsUsage: "PATH|- NAME:PATH\nNAME:PATH PATH|-",
		Flags:     cli.Flags(cli.Switch("home", "NAME is a sealed home, and not a session", &isHome)),
		Action:    cli.Args(2, 2, func(args []string) error { return copyFiles(args[0], args[1], isHome) }),
	}
}

// splitRemote reads NAME:PATH. As for scp, a slash before the colon makes it a path of the host's.
func splitRemote(word string) (name, path string, isRemote bool) {
	name, path, isRemote = strings.Cut(word, ":")
	return name, path, isRemote && name != "" && !strings.Contains(name, "/")
}

func copyFiles(from, to string, isHome bool) error {
	name, inside, inwards := splitRemote(to)
	if source, path, outwards := splitRemote(from); inwards == outwards {
		return fault.New("exactly one of the two paths must be NAME:PATH",
			"write dev:PATH for a file of the session dev, and ./ before a name of the host's that has a colon")
	} else if outwards {
		name, inside = source, path
	}
	files := namedSession(name).Files()
	if isHome {
		files = nsjail.HomeFiles(name)
	}
	files.Warn = cli.Report
	ctx := context.Background()
	switch {
	case inwards && from == "-":
		return files.Write(ctx, inside, os.Stdin)
	case inwards:
		return files.CopyIn(ctx, from, inside)
	case to == "-":
		return files.Read(ctx, inside, os.Stdout)
	default:
		return files.CopyOut(ctx, inside, to)
	}
}
