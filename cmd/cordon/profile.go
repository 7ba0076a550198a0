package main

import (
	"fmt"
	"os"

	"github.com/cordon/cordon/profiles"
)

func (inv *invocation) profileCommand() command {
	const one = "[NAME|FILE]"
	return command{
		name: "profile", summary: "list, show, validate and trust profiles", arguments: "SUBCOMMAND", later: []string{"import"},
		subcommands: []command{
			{name: "list", summary: "list the built-in profiles and your own", flags: inv.workspaceFlag, action: inv.withRequest(listProfiles)},
			{
				name: "show", summary: "print a profile with all its layers merged", arguments: one, most: 1,
				flags: inv.sandboxFlags, action: inv.withRequest(showProfile),
			},
			{
				name: "validate", summary: "check a profile and all that it extends", arguments: one, most: 1,
				flags: inv.sandboxFlags, action: inv.withRequest(validateProfile),
			},
			{name: "schema", summary: "print the JSON Schema of profiles", action: printSchema},
			{
				name: "trust", summary: "let the workspace's .cordon.json, as it is now, widen access",
				flags: inv.workspaceFlag, action: inv.withRequest(trustProject),
			},
		},
	}
}

// withRequest returns an action whose argument, if there is one, names the profile.
func (inv *invocation) withRequest(act func(profiles.Request) error) func([]string) error {
	return func(args []string) error {
		if len(args) == 1 {
			inv.profile = &args[0]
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
