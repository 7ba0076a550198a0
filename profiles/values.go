package profiles

import (
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
)

const (
	maxPathBytes = 4096
	// globCharacters have a meaning in hide, hideUntracked and protect.
	globCharacters = `*?[]{}\`
)

// validate checks one value of k, from a file or a flag.
func (k *key) validate(text string) error {
	switch {
	case k.check != nil:
		return k.check(text)
	case k.least != 0:
		return k.checkAmount(text)
	case k.values == nil || slices.Contains(k.values, text):
		return nil
	case k.orFile && namesFile(text):
		return checkPath(text)
	}
	return k.unknownValue(text)
}

func (k *key) unknownValue(text string) error {
	return fault.New("unknown value "+quote(text), "did you mean "+quote(fault.Nearest(text, k.values))+"? Use "+k.choices())
}

func (k *key) choices() string {
	choices := "one of " + strings.Join(k.values, ", ")
	if k.orFile {
		choices += ", or a file's path with / or .json"
	}
	return choices
}

// namesFile tells a file from the name of a profile or filter.
func namesFile(text string) bool {
	return strings.Contains(text, "/") || strings.HasSuffix(text, ".json")
}

func checkPath(path string) error {
	switch {
	case path == "":
		return fault.New("the path is empty", `name a path; "." is the workspace`)
	case len(path) > maxPathBytes:
		return fault.New("the path is longer than 4096 bytes", "use a shorter path")
	case path[0] == '~' && !tilde.Starts(path):
		return fault.New("~user is not expanded in "+quote(path),
			"write the absolute path, or start with ./ if ~ is part of the name")
	}
	return nil
}

func checkGlob(pattern string) error {
	// These paths need not exist, so nothing later would notice the mistake.
	if strings.HasPrefix(pattern, "$HOME") || strings.HasPrefix(pattern, "${") {
		return fault.New("variables are not expanded in "+quote(pattern),
			"write ~ for the home folder, or start with ./ if $ is part of the name")
	}
	if err := checkPath(pattern); err != nil {
		return err
	}
	if !doublestar.ValidatePattern(pattern) {
		return fault.New("bad glob "+quote(pattern),
			"close each [ and {, or put a backslash before one that is part of the name")
	}
	return nil
}

// escapeGlob returns the glob that matches path alone.
func escapeGlob(path string) string {
	var glob []byte
	for _, c := range []byte(path) {
		if strings.IndexByte(globCharacters, c) >= 0 {
			glob = append(glob, '\\')
		}
		glob = append(glob, c)
	}
	return string(glob)
}

func checkTarget(path string) error {
	if !strings.HasPrefix(path, "/") {
		return fault.New("the target "+quote(path)+" is not absolute", "start it with /, as in /mnt/data")
	}
	return checkPath(path)
}

func checkVariablePattern(name string) error {
	if name == "" || strings.Contains(name, "=") {
		return fault.New(quote(name)+" is not a variable's name", "give a name that is not empty and holds no =")
	}
	return nil
}

func checkVariableName(name string) error {
	if strings.Contains(name, "*") {
		return fault.New("cannot set the pattern "+quote(name), "give the variable's exact name")
	}
	return checkVariablePattern(name)
}

// duration reads a Go duration or bare seconds. It is zero for anything else.
func duration(text string) time.Duration {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, _ := time.ParseDuration(text)
	return d
}

func checkTimeout(text string) error {
	if duration(text) <= 0 {
		return fault.New(quote(text)+" is not a positive duration", "write seconds, or a duration such as 90s, 10m or 1h30m")
	}
	return nil
}
