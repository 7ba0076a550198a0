package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/importer"
	"github.com/cordon/cordon/profiles"
)

func (inv *invocation) profileCommand() cli.Command {
	const one = "[NAME|FILE]"
	return cli.Command{
		Name: "profile", Summary: "list, show, validate, trust and import profiles", Arguments: "SUBCOMMAND",
		Subcommands: []cli.Command{
			{Name: "list", Summary: "list the built-in profiles and your own", Flags: inv.sandbox.WorkspaceFlag, Action: inv.withRequest(listProfiles)},
			{
				Name: "show", Summary: "print a profile with all its layers merged", Arguments: one, Most: 1,
				Flags: inv.sandbox.Flags, Action: inv.withRequest(showProfile),
			},
			{
				Name: "validate", Summary: "check a profile and all that it extends", Arguments: one, Most: 1,
				Flags: inv.sandbox.Flags, Action: inv.withRequest(validateProfile),
			},
			{Name: "schema", Summary: "print the JSON Schema of profiles", Action: printSchema},
			{
				Name: "trust", Summary: "let the workspace's .cordon.json, as it is now, widen access",
				Flags: inv.sandbox.WorkspaceFlag, Action: inv.withRequest(trustProject),
			},
			inv.importCommand(),
		},
	}
}

// withRequest returns an action whose argument, if there is one, names the profile.
func (inv *invocation) withRequest(act func(profiles.Request) error) func([]string) error {
	return func(args []string) error {
		if len(args) == 1 {
			inv.sandbox.Choose(args[0])
		}
		if err := inv.readOptions(); err != nil {
			return err
		}
		request, err := inv.options.Request()
		if err != nil {
			return err
		}
		return act(request)
	}
}

func printSchema([]string) error {
	_, err := os.Stdout.Write(profiles.Schema())
	return err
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
	return cli.PrintLines(lines...)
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
	return cli.PrintLines("valid")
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
	return cli.PrintLines(lines...)
}

func (inv *invocation) importCommand() cli.Command {
	var format string
	return cli.Command{
		Name: "import", FlagsAnywhere: true, Summary: "print a profile made from the settings of Claude Code, Codex, sandbox-runtime or fence",
		Arguments: "FILE", Least: 1, Most: 1,
		Flags: func(flags *flag.FlagSet) {
			flags.StringVar(&format, "from", "", "the `FORMAT`: claude, codex, srt or fence; by default, as the file's name and keys suggest")
		},
		Action: func(args []string) error {
			request, err := inv.options.Request()
			if err != nil {
				return err
			}
			profile, notes, err := importer.Import(args[0], format, request.Home, request.Workspace)
			if err != nil {
				return err
			}
			for _, note := range notes {
				cli.Report(errors.New("not carried over: " + note))
			}
			_, err = os.Stdout.Write(profile)
			return err
		},
	}
}
