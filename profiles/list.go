package profiles

import (
	"os"
	"path/filepath"
	"strings"
)

// Summary describes a profile that can be asked for by name.
type Summary struct {
	Name string
	// Source is "built-in" or a file's path.
	Source string
	// Description gives the reason instead where the file cannot be used.
	Description string
}

// List returns "default", the built-ins and the user's named profiles.
func List(request Request) ([]Summary, error) {
	const builtinSource = "built-in"
	ld := newLoader(request)
	list := []Summary{{
		defaultName, builtinSource,
		workspaceWrite + ", then your " + settingsFile + ", then the project's " + ProjectFile,
	}}
	for _, b := range builtins() {
		list = append(list, Summary{b.name, builtinSource, ld.describe(b.name)})
	}
	names, err := ld.userNames()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		summary := Summary{name, ld.userPath(name), "unusable: the name belongs to a built-in"}
		if _, taken := findBuiltin(name); taken && strings.HasPrefix(name, AgentPrefix) {
			summary.Description = "adds to the built-in agent"
		} else if !taken && name != defaultName {
			summary.Description = ld.describe(name)
		}
		list = append(list, summary)
	}
	return list, nil
}

func (ld *loader) describe(name string) string {
	l, err := ld.open(name, "", false)
	if err != nil {
		return "unusable: " + err.Error()
	}
	description, _ := l.find("", "description")
	return description.text
}

func (ld *loader) userPath(name string) string {
	return filepath.Join(ld.ConfigDir, profilesFolder, name+".json")
}

func (ld *loader) userNames() ([]string, error) {
	dir := filepath.Join(ld.ConfigDir, profilesFolder)
	if ld.ConfigDir == "" || absent(dir) {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, cannotRead(dir, err)
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok && name != "" && !namesFile(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// names returns what a misspelt name may have meant.
func (ld *loader) names() []string {
	names, _ := ld.userNames()
	for _, b := range builtins() {
		names = append(names, b.name)
	}
	return append(names, defaultName)
}
