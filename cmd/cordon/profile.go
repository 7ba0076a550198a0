package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/cordon/cordon/profiles"
)

func (inv *invocation) profileCommand() *cli.Command {
	sub := func(name, usage string, takesProfile bool, flags []cli.Flag, act func(profiles.Request) error) *cli.Command {
		command := &cli.Command{Name: name, Usage: usage, Flags: flags, HideHelpCommand: true, OnUsageError: usageError}
		most := 0
		if takesProfile {
			command.ArgsUsage, most = "[NAME|FILE]", 1
		}
		command.Action = func(c *cli.Context) error {
			if err := wantArguments(c, 0, most); err != nil {
				return err
			}
			if err := inv.readOptions(c); err != nil {
				return err
			}
			if c.NArg() == 1 {
				inv.options.Profile = c.Args().First()
			}
			request, err := inv.options.Request()
			if err != nil {
				return err
			}
			return act(request)
		}
		return command
	}
	// Shared, since every launch builds these and only one is used.
	sandboxFlags, justWorkspace := inv.sandboxFlags(), []cli.Flag{workspaceFlag()}
	return &cli.Command{
		Name: "profile", Usage: "list, show, validate and trust profiles", Action: unknownSubcommand, OnUsageError: usageError,
		Subcommands: []*cli.Command{
			sub("list", "list the built-in profiles and your own", false, justWorkspace, listProfiles),
			sub("show", "print a profile with all its layers merged", true, sandboxFlags, showProfile),
			sub("validate", "check a profile and all that it extends", true, sandboxFlags, validateProfile),
			sub("schema", "print the JSON Schema of profiles", false, nil, func(profiles.Request) error {
				_, err := os.Stdout.Write(profiles.Schema())
				return err
			}),
			sub("trust", "let the workspace's .cordon.json, as it is now, widen access", false, justWorkspace, trustProject),
		},
	}
}

func listProfiles(request profiles.Request) error {
	summaries, err := profiles.List(request)
	if err != nil {
		return err
	}
	var lines []string
	for _, s := range summaries {
		lines = append(lines, fmt.Sprintf("%-20s %s (%s)", s.Name, s.Description, s.Source))
	}
	return printLines(lines...)
}

func showProfile(request profiles.Request) error {
	profile, err := profiles.Load(request)
	if err == nil {
		_, err = os.Stdout.Write(profile.Show())
	}
	return err
}

func validateProfile(request profiles.Request) error {
	if err := profiles.Validate(request); err != nil {
		return err
	}
	return printLines("valid")
}

func trustProject(request profiles.Request) error {
	widenings, err := profiles.Trust(request)
	if err != nil {
		return err
	}
	lines := []string{"trusted " + request.Workspace + "/.cordon.json until it, or a file that it names, changes"}
	for _, widening := range widenings {
		lines = append(lines, "  grants "+widening)
	}
	return printLines(lines...)
}
