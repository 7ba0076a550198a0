package plan

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDocsHoldTheToolchainLists(t *testing.T) {
	holdsLists(t, "toolchains.md", []Group{
		{"Folders whose parent is a prefix", programFolders},
		{"An installation's marks", installationMarks},
		{"The usual parts", prefixParts},
		{"Shown with them if the prefix holds nothing else", prefixExtras},
		{"Broad folders", broadFolders},
		{"Prefixes that need not be on `PATH`", prefixes},
		{"Programs that a variable names", programVariables},
		{"Files in the home", homeDotfiles},
		{"Files in the home, and in each folder between it and the workspace", inheritedDotfiles},
		{"Certificate variables", certificateVariables},
	})
	rows := slices.Clone(installationSecrets)
	for _, group := range installationSecrets[1:] {
		if !slices.ContainsFunc(managers, func(m manager) bool { return m.name == group.Name }) {
			t.Errorf("no manager is called %s", group.Name)
		}
	}
	for _, m := range managers {
		row := Group{m.name, m.roots}
		if m.parts != nil {
			row = Group{m.name + " | `" + strings.Join(m.roots, "`, `") + "`", m.parts}
		}
		rows = append(rows, row)
	}
	holdsLists(t, "toolchains.md", rows)
}

func TestTheCIProfileKeepsTheToolchainsVariables(t *testing.T) {
	profile, err := os.ReadFile("../../profiles/builtin/ci.json")
	if err != nil {
		t.Fatal(err)
	}
	names, entries := slices.Clone(certificateVariables), slices.Concat(prefixes, programVariables)
	for _, m := range managers {
		entries = append(entries, m.roots...)
	}
	for _, entry := range entries {
		if first, _, _ := strings.Cut(entry, "/"); first[0] == '$' {
			names = append(names, first[1:])
		}
	}
	for _, name := range names {
		if !strings.Contains(string(profile), `"`+name+`"`) {
			t.Errorf("the profile drops %s", name)
		}
	}
}
