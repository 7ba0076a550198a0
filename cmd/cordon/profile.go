package main

import (
	"errors"
	"fmt"
	"os"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/importer"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func (inv *invocation) profileCommand() *urfave.Command {
	sandboxFlags, workspaceFlag := inv.sandbox.Flags(), cli.Flags(inv.sandbox.WorkspaceFlag())
	return &urfave.Command{
		Name:  "profile",
		Usage: "list, show, validate, trust and import profiles",
		Description: `cordon profile show read-only --allow-host @npm
cordon profile import ~/.codex/config.toml >codex.json`,
		Subcommands: []*urfave.Command{{
			Name:        "list",
			Usage:       "list the built-in profiles and your own",
			Description: "cordon profile list",
			Flags:       workspaceFlag,
			Action:      cli.Args(0, 0, inv.withRequest(listProfiles)),
		}, {
			Name:        "show",
			Usage:       "print a profile with all its layers merged",
			Description: "cordon profile show\ncordon profile show read-only --write build",
			ArgsUsage:   "[NAME|FILE]",
			Flags:       sandboxFlags,
			Action:      cli.Args(0, 1, inv.withRequest(showProfile)),
		}, {
			Name:        "validate",
			Usage:       "check a profile and all that it extends",
			Description: "cordon profile validate ./ci.json",
			ArgsUsage:   "[NAME|FILE]",
			Flags:       sandboxFlags,
			Action:      cli.Args(0, 1, inv.withRequest(validateProfile)),
		}, {
			Name:        "schema",
			Usage:       "print the JSON Schema of profiles",
			Description: "cordon profile schema >profile.schema.json",
			Action:      cli.Args(0, 0, printSchema),
		}, {
			Name:        "trust",
			Usage:       "let the project's .cordon.json, as it is now, widen access",
			Description: "cordon profile trust -w ~/app",
			Flags:       workspaceFlag,
			Action:      cli.Args(0, 0, inv.withRequest(trustProject)),
		}, inv.importCommand()},
	}
}

// withRequest returns an action whose argument, if there is one, names the profile.
func (inv *invocation) withRequest(act func(profiles.Request) error) func([]string) error {
	return func(args []string) error {
		if len(args) == 1 {
			inv.sandbox.SetProfile(args[0])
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
	profile, err := nsjail.LoadProfile(request)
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
	lines := []string{"trusted " + request.Project + "/.cordon.json until it, or a file that it names, changes"}
	for _, widening := range widenings {
		lines = append(lines, "  grants "+widening)
	}
	return cli.PrintLines(lines...)
}

func (inv *invocation) importCommand() *urfave.Command {
	var format string
	const usage = "the `FORMAT`: claude, codex, srt or fence; by default, as the file's name and keys suggest"
	return &urfave.Command{
		Name:        "import",
		Usage:       "print a profile made from the settings of Claude Code, Codex, sandbox-runtime or fence",
		Description: "cordon profile import settings.json --from claude >profile.json",
		ArgsUsage:   "FILE",
		Flags:       cli.Flags(cli.Value("from", usage, cli.Store(&format)).Choices("claude", "codex", "srt", "fence")),
		Action:      cli.Args(1, 1, func(args []string) error { return inv.importProfile(args[0], format) }),
	}
}

func (inv *invocation) importProfile(path, format string) error {
	request, err := inv.options.Request()
	if err != nil {
		return err
	}
	profile, notes, err := importer.Import(path, format, request.Home, request.Workspace)
	if err != nil {
		return err
	}
	for _, note := range notes {
		cli.Report(errors.New("not carried over: " + note))
	}
	_, err = os.Stdout.Write(profile)
	return err
}
