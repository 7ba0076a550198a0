package git

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// formatKeys say how git reads the repository and the working tree. They are harmless in a new one only.
const formatKeys = `core.repositoryformatversion core.bare core.sharedrepository core.ignorecase core.symlinks
	core.precomposeunicode`

// vetConfig returns the config to install in place of old, if only harmless settings have changed.
// It is the command's own text, so the user's comments and layout stay. isNew is for a repository that the command made.
func vetConfig(old, written []byte, isNew bool) ([]byte, error) {
	oldLines := map[string]bool{}
	for line := range bytes.Lines(old) {
		oldLines[strings.TrimRight(string(line), "\r\n")] = true
	}
	var kept []byte
	for line := range bytes.Lines(written) {
		text := strings.TrimRight(string(line), "\r\n")
		switch {
		case oldLines[text]:
		case strings.HasPrefix(text, "\tworktree = "):
			// Git sets this for each submodule, and does without it. A link could later bend it out of the workspace.
			continue
		case !isPlainLine(text):
			return nil, errors.New("it has a new line that git would not have written")
		}
		kept = append(kept, line...)
	}
	before, _ := parseConfig(old) // git refuses to change one that it cannot read
	after, err := parseConfig(kept)
	if err != nil {
		return nil, err
	}
	isFree := func(s setting) bool {
		isFormat := s.section == "extensions" || oneOf(formatKeys, s.section+"."+s.key)
		// Without core.worktree, the working tree is where the .git is.
		return s.inert() && (isNew || !isFormat) || s.section == "core" && s.key == "worktree" && !slices.Contains(after, s)
	}
	before = slices.DeleteFunc(before, isFree)
	after = slices.DeleteFunc(slices.Clone(after), isFree)
	if slices.Equal(before, after) {
		return kept, nil
	}
	// The subsection and the value may hold a secret.
	s := firstDifference(before, after)
	return nil, fmt.Errorf("the change to %s.%s is not known to be harmless", s.section, s.key)
}

// isPlainLine rules out the forms that cordon and git could read differently.
func isPlainLine(line string) bool {
	isEscaped := (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
	return !isEscaped && !strings.Contains(line, `""]`) && !strings.Contains(line, ".]") &&
		!strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}

// firstDifference is for two lists that are not equal.
func firstDifference(before, after []setting) setting {
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	if len(after) < len(before) {
		return before[0]
	}
	return after[0]
}
