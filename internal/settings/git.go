package settings

import (
	"strings"

	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/sensitive"
)

func rewriteGit(text string, f *filter) (string, error) {
	settings, err := git.ParseConfig(text)
	if err != nil {
		return "", firstBrokenLine(text, err)
	}
	f.gitComments(text)
	kept := settings[:0]
	for _, s := range settings {
		s, ok := f.gitSetting(s)
		s = f.withGitFolders(s)
		if ok && s.Section != "" {
			kept = append(kept, s)
		}
	}
	return git.FormatConfig(kept), nil
}

// withGitFolders spells out the folders with which git compares a repository's path.
func (f *filter) withGitFolders(s git.Setting) git.Setting {
	inHome := func(text string) string {
		if rest, ok := strings.CutPrefix(text, "~/"); ok && f.sandbox.Home != "" {
			f.Adapted = true
			return f.sandbox.Home + "/" + rest
		}
		return text
	}
	condition, pattern, _ := strings.Cut(s.Subsection, ":")
	switch {
	case s.Section == "includeif" && (condition == "gitdir" || condition == "gitdir/i"):
		// Git takes this for the folder that really holds the file, which the copy may not be in.
		if below, isRelative := strings.CutPrefix(pattern, "./"); isRelative {
			pattern = f.sandbox.Dir + "/" + below
		}
		s.Subsection = condition + ":" + inHome(pattern)
	case s.Section == "safe" && s.Key == "directory":
		s.Value = inHome(s.Value)
	}
	return s
}

func firstBrokenLine(text string, otherwise error) error {
	number := 1
	for line := range git.ConfigLines(text) {
		if line.Broken {
			return lineError(number)
		}
		number += strings.Count(line.Text, "\n")
	}
	return otherwise
}

// gitComments is for a text that git accepts.
func (f *filter) gitComments(text string) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '#' || c == ';'):
			comment, _, _ := strings.Cut(text[i:], "\n")
			f.comment(comment)
			i += len(comment)
		}
	}
}

// gitSetting also cleans the subsection, which is a URL in url.BASE.insteadOf. Any other is a name of the user's choice.
func (f *filter) gitSetting(s git.Setting) (kept git.Setting, ok bool) {
	if holdsOnlyNames(s) {
		return s, true
	}
	key := []string{s.Section, s.Key}
	if strings.Contains(s.Subsection, "://") {
		stripped := sensitive.StripURLs(s.Subsection)
		f.HadSecret = f.HadSecret || stripped != s.Subsection
		s.Subsection, key = stripped, []string{s.Section, stripped, s.Key}
	} else if s.Subsection != "" {
		key = []string{s.Section, "NAME", s.Key}
	}
	s.Value, ok = f.setting(key, s.Value)
	return s, ok
}

// holdsOnlyNames passes most of a large repository's settings at once. A branch may be named like a token.
func holdsOnlyNames(s git.Setting) bool {
	switch s.Section + "." + s.Key {
	case "branch.merge", "branch.vscode-merge-base", "branch.gh-merge-base", "branch.remote", "remote.fetch":
		return !strings.Contains(s.Value, "@") && !strings.Contains(s.Value, "://") && !strings.Contains(s.Subsection, "://")
	}
	return false
}
