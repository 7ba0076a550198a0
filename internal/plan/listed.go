package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/internal/tilde"
)

// Group is some paths of one kind. docs/files.md is checked against the lists.
// In a path, ~ is the home and $NAME is a variable; an XDG one has its default too.
type Group struct {
	Name  string
	Paths []string
}

// xdgDefaults are the base directories' places in the home.
var xdgDefaults = [][2]string{
	{"XDG_CONFIG_HOME", "/.config"}, {"XDG_DATA_HOME", "/.local/share"}, {"XDG_STATE_HOME", "/.local/state"}, {"XDG_CACHE_HOME", "/.cache"},
}

// expand returns the paths that an entry of a list stands for in home.
// For credentials the homes are both $HOME and the account's; see homes.
func (p *planner) expand(entry, home string) (paths []string) {
	if entry[0] != '$' {
		return []string{tilde.Expand(entry, home)}
	}
	variable, _, _ := strings.Cut(entry[1:], "/")
	rest := entry[1+len(variable):]
	for _, xdg := range xdgDefaults {
		if xdg[0] == variable {
			paths = append(paths, home+xdg[1]+rest)
		}
	}
	values := getenv(p.Host.Env, variable)
	for _, locator := range p.Locators {
		if value, ok := strings.CutPrefix(locator, variable+"="); ok {
			values += ":" + value
		}
	}
	for value := range strings.SplitSeq(values, ":") {
		// A tool's variable may name the home itself, or a file in the project.
		if path.IsAbs(value) && home == p.Home && !fsat.Within(p.home, path.Clean(value+rest)) &&
			!slices.Contains(paths, value+rest) {
			paths = append(paths, value+rest)
		}
	}
	return paths
}

// Locators returns those of a caller's variables that say where credentials, settings, protected files or toolchains are.
func Locators(env []string) (locators []string) {
	add := func(entries []string) {
		for _, entry := range entries {
			if name, _, _ := strings.Cut(entry, "/"); strings.HasPrefix(name, "$") {
				if value := getenv(env, name[1:]); value != "" && !slices.Contains(locators, name[1:]+"="+value) {
					locators = append(locators, name[1:]+"="+value)
				}
			}
		}
	}
	for _, group := range Credentials {
		add(group.Paths)
	}
	for _, tool := range settings.Tools {
		for _, place := range tool.Places {
			add(strings.Fields(place))
		}
	}
	add(ProtectedInHome)
	add([]string{"$PATH"})
	return locators
}
