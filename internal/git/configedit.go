package git

import (
	"iter"
	"strings"
)

// MaxConfig bounds a repository's config.
const MaxConfig = maxConfig

// Setting is a setting of a config file. Section and Key are in lower case.
type Setting struct{ Section, Subsection, Key, Value string }

// ParseConfig returns the settings of a config file. On an error it also returns what came before.
func ParseConfig(text string) ([]Setting, error) {
	parsed, err := parseConfig([]byte(text))
	settings := make([]Setting, len(parsed))
	for i, s := range parsed {
		settings[i] = Setting{s.section, s.subsection, s.key, s.value}
	}
	return settings, err
}

// FormatConfig returns a config file with these settings.
func FormatConfig(settings []Setting) string {
	own := make([]setting, len(settings))
	for i, s := range settings {
		own[i] = setting{s.Section, s.Subsection, s.Key, s.Value}
	}
	return string(formatConfig(own))
}

// ConfigLine is a line of a config file, with those that continue it.
type ConfigLine struct {
	// Text ends as it does in the file.
	Text     string
	Settings []Setting
	// Before and After are the section in which the line starts and ends. They have no Key.
	Before, After Setting
	// Broken says that git would not accept it.
	Broken bool
}

// ConfigLines splits a config file so that a line can be replaced and the others left as they are.
func ConfigLines(text string) iter.Seq[ConfigLine] {
	return func(yield func(ConfigLine) bool) {
		var section Setting
		start, end := 0, 0
		for part := range strings.Lines(text) {
			end += len(part)
			// A comment that ends so is not continued. To take two lines as one does no harm.
			if strings.HasSuffix(strings.TrimRight(part, "\r\n"), `\`) && end < len(text) {
				continue
			}
			line := parseLine(section, text[start:end])
			if !yield(line) {
				return
			}
			section, start = line.After, end
		}
	}
}

// parseLine puts a setting before and after the text, which gives the section at both ends.
func parseLine(section Setting, text string) ConfigLine {
	line := ConfigLine{Text: text, Before: section, After: section}
	first := FormatConfig([]Setting{{Section: section.Section, Subsection: section.Subsection, Key: "first"}})
	if section.Section == "" {
		first = "first\n"
	}
	settings, err := ParseConfig(first + strings.TrimPrefix(text, "\ufeff") + "\n\nlast")
	if err != nil {
		line.Broken = true
		return line
	}
	last := settings[len(settings)-1]
	line.Settings, line.After = settings[1:len(settings)-1], Setting{Section: last.Section, Subsection: last.Subsection}
	return line
}

// Path returns the file that a setting's value names. A relative one starts at base.
func (u User) Path(value, base string) string {
	paths := u.expand(value, base)
	if len(paths) == 0 {
		return ""
	}
	return paths[len(paths)-1]
}
