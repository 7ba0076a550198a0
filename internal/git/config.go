package git

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

const maxConfig = 8 << 20

// setting is one line of a config file. section and key are in lower case.
type setting struct{ section, subsection, key, value string }

var errConfigSyntax = errors.New("git would not accept this config file")

// parseConfig reads git's config syntax. The Go libraries for it reject or
// misread forms that git takes, and a setting that only git sees is a hole.
// On an error it also returns what came before.
func parseConfig(data []byte) ([]setting, error) {
	text := string(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")))
	text = strings.ReplaceAll(text, "\r\n", "\n") + "\n"
	settings := make([]setting, 0, 16)
	var current setting
	for ok := true; ; {
		text = strings.TrimLeft(text, " \t\r\n")
		if text == "" {
			return settings, nil
		}
		switch text[0] {
		case '#', ';':
			_, text, _ = strings.Cut(text, "\n")
		case '[':
			current, text, ok = parseHeader(text[1:])
		default:
			current.key, text = cutName(text, "-")
			if current.value, text, ok = parseValue(text); ok && current.key != "" {
				settings = append(settings, current)
			} else {
				ok = false
			}
		}
		if !ok {
			return settings, errConfigSyntax
		}
	}
}

// cutName splits off letters, digits and the characters in extra. The text ends in a newline.
func cutName(text, extra string) (name, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(extra, r)
	})
	return strings.ToLower(text[:end]), text[end:]
}

func parseHeader(text string) (s setting, rest string, ok bool) {
	name, text := cutName(text, "-.")
	s.section, s.subsection, _ = strings.Cut(name, ".")
	if text[0] == ']' {
		return s, text[1:], name != ""
	}
	text, ok = strings.CutPrefix(strings.TrimLeft(text, " \t\r"), `"`)
	var sub []byte
	if s.subsection != "" {
		sub = []byte(s.subsection + ".")
	}
	for i := 0; ok && text[i] != '\n'; i++ {
		if text[i] == '"' {
			s.subsection = string(sub)
			rest, ok = strings.CutPrefix(text[i+1:], "]")
			return s, rest, ok
		}
		if text[i] == '\\' && text[i+1] != '\n' {
			i++
		}
		sub = append(sub, text[i])
	}
	return s, "", false
}

func parseValue(text string) (value, rest string, ok bool) {
	text = strings.TrimLeft(text, " \t")
	if text[0] != '=' {
		return "true", text, text[0] == '\n'
	}
	var out []byte
	quoted, kept := false, 0 // out[:kept] does not end in unquoted space
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' || !quoted && (c == '#' || c == ';'):
			return string(out[:kept]), text[i:], !quoted
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			out = append(out, c)
		default:
			i++
			if escape := strings.IndexByte(`tbn"\`, text[i]); escape >= 0 {
				out = append(out, "\t\b\n\"\\"[escape])
			} else if text[i] != '\n' {
				return "", "", false
			}
		}
		kept = len(out)
	}
	return string(out[:kept]), "", !quoted
}

func formatConfig(settings []setting) []byte {
	header := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	value := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var out []byte
	for i, s := range settings {
		if i == 0 || s.section != settings[i-1].section || s.subsection != settings[i-1].subsection {
			out = append(out, "["+s.section...)
			if s.subsection != "" {
				out = append(out, ` "`+header.Replace(s.subsection)+`"`...)
			}
			out = append(out, "]\n"...)
		}
		text := value.Replace(s.value)
		if strings.ContainsAny(text, " \t\r#;") {
			text = `"` + text + `"`
		}
		out = append(out, "\t"+s.key+" = "+text+"\n"...)
	}
	return out
}

// readConfig returns what git would make of a file; nothing, if git could not use it either.
func readConfig(dir fsat.Dir, path string) []setting {
	data, err := dir.ReadFile(path, maxConfig)
	if dir == fsat.Host && errors.Is(err, unix.ELOOP) {
		data, _ = dir.ReadFile(canonical(path), maxConfig)
	}
	if len(data) == 0 {
		return nil
	}
	settings, _ := parseConfig(data)
	return settings
}

// lookup returns the value that counts of a key that has no subsection.
func lookup(settings []setting, section, key string) string {
	for _, s := range slices.Backward(settings) {
		if s.section == section && s.subsection == "" && s.key == key {
			return s.value
		}
	}
	return ""
}
