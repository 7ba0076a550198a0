package settings

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/sensitive"
)

// redaction is a line of a repository's config that holds a secret, and the one line that stands in for it.
type redaction struct{ original, standIn string }

// Repository is the git.Redactor. Each line that holds a secret gets a stand-in, and the others stay as they are.
type Repository struct{}

// Redact returns config itself if it holds no secret.
func (Repository) Redact(config []byte) []byte {
	text, _ := redact(string(config))
	return []byte(text)
}

// RedactToSize is Redact for a copy whose size stat does not show. libgit2 reads as many bytes as the real file has.
func (r Repository) RedactToSize(config []byte) []byte {
	text := r.Redact(config)
	if len(text) > len(config) {
		text = bytes.ReplaceAll(text, []byte(redactedNote), []byte("\n"))
	}
	return append(text, bytes.Repeat([]byte("\n"), max(0, len(config)-len(text)))...)
}

// redactedNote ends each stand-in.
const redactedNote = "\t# redacted by cordon\n"

func redact(text string) (redacted string, redactions []redaction) {
	whole := unadapted(Git)
	whole.gitComments(text)
	settings, err := git.ParseConfig(text)
	for _, s := range settings {
		whole.gitSetting(s)
	}
	if err == nil && !whole.HadSecret {
		return text, nil
	}
	var out strings.Builder
	for line := range git.ConfigLines(text) {
		standIn, isSecret := standInFor(line)
		if isSecret {
			redactions = append(redactions, redaction{strings.TrimSuffix(line.Text, "\n") + "\n", standIn})
		}
		out.WriteString(standIn)
	}
	return out.String(), redactions
}

func standInFor(line git.ConfigLine) (standIn string, isSecret bool) {
	f := unadapted(Git)
	if line.Broken {
		f.comment(strings.ReplaceAll(line.Text, "\x00", ""))
	} else {
		f.gitComments(line.Text)
	}
	if line.After != line.Before {
		header := line.After
		header.Key = "name"
		header, ok := f.gitSetting(header)
		if !ok {
			header.Subsection = "redacted"
		}
		standIn, _, _ = strings.Cut(git.FormatConfig([]git.Setting{header}), "\n")
	}
	for _, s := range line.Settings {
		// The header has had its say on the subsection.
		s.Subsection = sensitive.StripURLs(s.Subsection)
		if kept, ok := f.gitSetting(s); ok && len(line.Settings) == 1 {
			_, assignment, _ := strings.Cut(git.FormatConfig([]git.Setting{kept}), "\n")
			standIn += strings.TrimSuffix(assignment, "\n")
		}
	}
	if !f.HadSecret {
		return line.Text, false
	}
	return standIn + redactedNote, true
}

var errSecretChanged = errors.New("the change touches a setting whose secret the sandbox is not shown")

// Restore refuses an edit that would lose a secret, or move it to where the next copy would have it.
func (Repository) Restore(config, shown, edited []byte) ([]byte, error) {
	_, redactions := redact(string(config))
	// The command's own are shown as it wrote them.
	visible := originalsIn(string(shown))
	redactions = slices.DeleteFunc(redactions, func(r redaction) bool { return visible[r.original] })
	missing := map[string][]string{}
	for _, r := range redactions {
		missing[r.standIn] = append(missing[r.standIn], r.original)
	}
	var restored strings.Builder
	for line := range strings.Lines(string(edited)) {
		if originals := missing[line]; len(originals) > 0 {
			missing[line], line = originals[1:], originals[0]
		}
		restored.WriteString(line)
	}
	hidden := originalsIn(restored.String())
	if slices.ContainsFunc(redactions, func(r redaction) bool { return len(missing[r.standIn]) > 0 || !hidden[r.original] }) {
		return nil, errSecretChanged
	}
	return []byte(restored.String()), nil
}

// originalsIn returns the lines of a config that hold a secret.
func originalsIn(text string) map[string]bool {
	_, redactions := redact(text)
	lines := map[string]bool{}
	for _, r := range redactions {
		lines[r.original] = true
	}
	return lines
}
