package settings

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// This file has the formats that go line by line. Each is read as its tool's own parser does it, for which Go has no library.

// numberedLines yields each line that is not blank, whichever way it ends.
func numberedLines(text string) iter.Seq2[int, string] {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.SplitSeq(text, "\n") {
			number++
			if strings.TrimSpace(line) != "" && !yield(number, line) {
				return
			}
		}
	}
}

func lineError(number int) error { return fmt.Errorf("line %d is not a setting", number) }

// isComment reports whether a line is a comment, which starts with one of some characters.
func (f *filter) isComment(line, starts string) bool {
	line = strings.TrimSpace(line)
	if !strings.ContainsAny(line[:1], starts) {
		return false
	}
	f.comment(line)
	return true
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

// npmSwitches are the keys that people write with no value.
const npmSwitches = "ignore-* save* engine-strict legacy-* strict-* *offline prefer-* audit fund package-lock* *-hoist *-peers"

func rewriteNpmrc(text string, f *filter) (string, error) {
	var out strings.Builder
	inSection := false
	for _, line := range numberedLines(text) {
		if f.isComment(line, "#;") {
			continue
		}
		// npm has no setting that a section could hold.
		inSection = inSection || line[0] == '[' && strings.HasSuffix(strings.TrimSpace(line), "]")
		if inSection {
			f.comment(line)
			continue
		}
		before, after, hasValue := strings.Cut(line, "=")
		writtenKey, key := f.npmText(before)
		written, value := f.npmText(after)
		if !hasValue || strings.Contains(before, writtenKey+"#") || strings.Contains(before, writtenKey+";") {
			written, value = "true", "true"
		}
		// npm passes over what it does not know, such as a token on a line of its own.
		if key == "" || strings.ContainsAny(key, " \t") || !hasValue && !matches(npmSwitches, key) {
			f.HadSecret = true
			continue
		}
		if _, ok := f.expand(key); !ok {
			f.comment(line)
			continue
		}
		kept, ok := f.setting([]string{strings.TrimSuffix(key, "[]")}, value)
		if kept != value {
			written = kept
			if strings.ContainsAny(kept, "#;\\\"'\n") {
				written = quoteJSON(kept)
			}
		}
		if ok {
			out.WriteString(writtenKey + "=" + written + "\n")
		}
	}
	return out.String(), nil
}

// npmText returns a key or a value as it is written, less any comment, and what it means.
func (f *filter) npmText(text string) (written, meant string) {
	text = strings.TrimSpace(text)
	if len(text) > 1 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0] {
		if json.Unmarshal([]byte(text), &meant) != nil {
			meant = text[1 : len(text)-1]
		}
		return text, meant
	}
	var plain []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '#' || text[i] == ';' {
			f.comment(text[i:])
			text = text[:i]
			break
		}
		if text[i] == '\\' && i+1 < len(text) && strings.ContainsAny(text[i+1:i+2], `\#;`) {
			i++
		}
		plain = append(plain, text[i])
	}
	return strings.TrimSpace(text), strings.TrimSpace(string(plain))
}

// rewriteYarnrc reads Yarn 1's lines of a key and a value, either of which may be in quotes.
func rewriteYarnrc(text string, f *filter) (string, error) {
	var out strings.Builder
	for number, line := range numberedLines(text) {
		if f.isComment(line, "#") {
			continue
		}
		indent := line[:len(line)-len(strings.TrimLeft(line, " "))]
		writtenKey, key, rest := cutYarnWord(line, " \t:")
		written, value, rest := cutYarnWord(strings.TrimPrefix(strings.TrimSpace(rest), ":"), " \t")
		if strings.HasPrefix(written, "#") {
			written, value, rest = "", "", written+rest
		}
		if key == "" || strings.TrimSpace(rest) != "" && !f.isComment(rest, "#") {
			return "", lineError(number)
		}
		if written == "" && !strings.Contains(line, writtenKey+":") {
			return "", lineError(number)
		}
		kept, ok := f.setting([]string{key}, value)
		if kept != value {
			written = quoteJSON(kept)
		}
		switch {
		case !ok:
		case written == "":
			out.WriteString(indent + writtenKey + ":\n")
		default:
			out.WriteString(indent + writtenKey + " " + written + "\n")
		}
	}
	return out.String(), nil
}

func cutYarnWord(text, ends string) (written, meant, rest string) {
	text = strings.TrimLeft(text, " \t")
	if !strings.HasPrefix(text, `"`) {
		written, rest = cutAny(text, ends)
		return written, written, rest
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&meant) != nil {
		return "", "", text
	}
	return text[:decoder.InputOffset()], meant, text[decoder.InputOffset():]
}

// pipSetting is one of pip's. A line that is indented further than its key adds to its value.
type pipSetting struct {
	section, key string
	lines        []string
}

// rewritePip writes each section and each key once, since pip refuses a file that repeats one.
func rewritePip(text string, f *filter) (string, error) {
	settings, err := f.parsePip(text)
	var sections []string
	bodies := map[string][]string{}
	seen := map[[2]string]bool{}
	for _, s := range slices.Backward(settings) {
		var lines []string
		for _, line := range s.lines {
			if kept, ok := f.setting([]string{s.section, s.key}, line); ok {
				lines = append(lines, kept)
			}
		}
		id := [2]string{s.section, strings.ReplaceAll(strings.ToLower(s.key), "_", "-")}
		if len(lines) == 0 || len(s.lines) > 1 && slices.Equal(lines, []string{""}) || seen[id] {
			continue
		}
		if bodies[s.section] == nil {
			sections = append(sections, s.section)
		}
		seen[id], bodies[s.section] = true, append(bodies[s.section], s.key+" = "+strings.Join(lines, "\n\t")+"\n")
	}
	var out strings.Builder
	for _, section := range slices.Backward(sections) {
		slices.Reverse(bodies[section])
		out.WriteString("[" + section + "]\n" + strings.Join(bodies[section], ""))
	}
	return out.String(), err
}

func (f *filter) parsePip(text string) (settings []pipSetting, err error) {
	section, keyIndent := "", -1
	for number, line := range numberedLines(text) {
		if f.isComment(line, "#;") {
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		// pip knows no comment at the end of a line, but people write them.
		for _, start := range []string{" #", "\t#", " ;"} {
			if before, comment, found := strings.Cut(line, start); found {
				f.comment(comment)
				line = before
			}
		}
		line = strings.TrimSpace(line)
		key, value := cutAny(line, "=:")
		switch end := strings.LastIndexByte(line, ']'); {
		case keyIndent >= 0 && indent > keyIndent:
			last := &settings[len(settings)-1]
			last.lines = append(last.lines, line)
		case strings.HasPrefix(line, "[") && end > 1:
			f.comment(line[end:])
			section, keyIndent = line[1:end], -1
		case section == "" || key == "" || value == "" || strings.HasPrefix(value, "://"):
			return nil, lineError(number)
		default:
			settings = append(settings, pipSetting{section, strings.TrimSpace(key), []string{strings.TrimSpace(value[1:])}})
			keyIndent = indent
		}
	}
	return settings, nil
}

// rewriteGoEnv reads what go env -w writes. Go passes over any other line.
func rewriteGoEnv(text string, f *filter) (string, error) {
	var out strings.Builder
	for _, line := range numberedLines(text) {
		name, value, found := strings.Cut(line, "=")
		if !found || line[0] < 'A' || line[0] > 'Z' {
			f.comment(line)
		} else if kept, ok := f.setting([]string{name}, value); ok {
			out.WriteString(name + "=" + kept + "\n")
		}
	}
	return out.String(), nil
}

// rewriteProperties reads Java's format, in which a backslash at the end continues a line.
func rewriteProperties(text string, f *filter) (string, error) {
	var out strings.Builder
	var joined string
	flush := func() {
		end := 0
		for end < len(joined) && !strings.ContainsAny(joined[end:end+1], "=: \t") {
			if joined[end] == '\\' {
				end++
			}
			end++
		}
		key, written := joined[:min(end, len(joined))], strings.TrimLeft(joined[min(end, len(joined)):], " \t")
		if strings.IndexAny(written, "=:") == 0 {
			written = strings.TrimLeft(written[1:], " \t")
		}
		value := unescapeProperty(written)
		kept, ok := f.setting([]string{unescapeProperty(key)}, value)
		if kept != value {
			written = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(kept)
		}
		// A key with no value means nothing to a build, and may be a piece of a secret that was pasted.
		if ok && value != "" {
			out.WriteString(key + "=" + written + "\n")
		}
		f.HadSecret = f.HadSecret || value == ""
		joined = ""
	}
	previous := 0
	for number, line := range numberedLines(text) {
		if joined != "" && number > previous+1 { // a blank line has ended it
			flush()
		}
		previous = number
		if joined == "" && f.isComment(line, "#!") {
			continue
		}
		joined += strings.TrimLeft(line, " \t")
		if (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 {
			joined = joined[:len(joined)-1]
		} else {
			flush()
		}
	}
	if joined != "" {
		flush()
	}
	return out.String(), nil
}

func unescapeProperty(text string) string {
	var plain strings.Builder
	for {
		before, rest, _ := strings.Cut(text, `\`)
		plain.WriteString(before)
		if rest == "" {
			return plain.String()
		}
		r, _, tail, err := strconv.UnquoteChar(text[len(before):], 0)
		if err == nil && strings.ContainsAny(rest[:1], "tnrfu") {
			plain.WriteRune(r)
			text = tail
		} else {
			plain.WriteByte(rest[0])
			text = rest[1:]
		}
	}
}
