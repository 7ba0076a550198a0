package settings

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/sensitive"
)

// WithoutSecrets leaves out each setting that is a secret. Where a secret is a part of something else, such as a
// command line, a marker takes its place, since an agent may refuse a whole file for a hook with no command.
func (d Document) WithoutSecrets() Document {
	d.root = d.root.withoutSecrets(nil)
	return d
}

func (v *value) withoutSecrets(key []string) *value {
	var kept []*value
	for i, child := range v.children {
		key := slices.Clip(key)
		if v.kind == objectValue {
			key = append(key, child.name)
		} else if i > 0 && mayTakeValue(v.children[i-1].text) && !strings.HasPrefix(child.text, "-") {
			key = append(key, v.children[i-1].text)
		}
		switch {
		case sensitive.Redact(child.name) != child.name:
			continue
		case child.kind == objectValue, child.kind == arrayValue:
			child = child.withoutSecrets(key)
		case child.kind == stringValue:
			text, isSecret := textWithoutSecrets(key, child.text)
			if isSecret && v.kind == objectValue {
				continue
			}
			child = &value{kind: stringValue, name: child.name, text: text}
		}
		kept = append(kept, child)
	}
	return v.with(kept)
}

func mayTakeValue(argument string) bool {
	return matches("--*", argument) && !matches("--no-* --disable-* --skip-*", argument)
}

// Marked returns the keys of the strings in which a marker stands for a secret.
func (d Document) Marked() []string { return slices.Compact(d.root.marked(nil)) }

func (v *value) marked(key []string) (keys []string) {
	if strings.Contains(v.text, sensitive.Removed) {
		return []string{strings.Join(key, ".")}
	}
	for _, child := range v.children {
		key := slices.Clip(key)
		if v.kind == objectValue {
			key = append(key, child.name)
		}
		keys = append(keys, child.marked(key)...)
	}
	return keys
}

// textWithoutSecrets returns what the copy has for a string. isSecret says that all of it is one.
func textWithoutSecrets(key []string, text string) (kept string, isSecret bool) {
	name := key[len(key)-1]
	if name == "value" && len(key) > 1 {
		name = key[len(key)-2]
	}
	kept = text
	if !strings.Contains(text, "{env:") { // which StripURLs does not know for a reference
		kept = sensitive.StripURLs(text)
	}
	kept = sensitive.Redact(kept)
	if isServerURL(key, kept) {
		kept = sensitive.RedactPath(kept)
	}
	switch {
	case kept == text && tellsOfSecret(key, text):
		return text, false
	case kept == sensitive.Removed, !sensitive.Value(text) && sensitive.Pair(name, text), sensitive.Name(name) && sensitive.Value(kept):
		return sensitive.Removed, true
	case sensitive.InScript(kept):
		return sensitive.Removed, false
	}
	return kept, false
}

// isServerURL reports whether a text is the URL of an MCP server. Many of those take their token in the path.
func isServerURL(key []string, text string) bool {
	full := strings.ToLower(strings.Join(key, "."))
	return matches("https://* http://*", text) && matches("*mcp*", full) && (matches("*url", full) || strings.Contains(text, "mcp"))
}

// tellsOfSecret reports whether a text only says where a secret is, or is a rule about one.
func tellsOfSecret(key []string, text string) bool {
	text = strings.TrimPrefix(text, "Bearer ")
	_, isReference := wholeReference(text)
	namesVariable := isIdentifier(text) && text == strings.ToUpper(text) && strings.Contains(text, "_") &&
		slices.ContainsFunc(key, func(name string) bool { return matches("env_* *_env *_env_* envvar* *envvar*", strings.ToLower(name)) })
	return isReference || namesVariable || matches("allow ask deny {env:*} {file:*}", text) ||
		key[len(key)-1] == "key" && matches("ctrl+* alt+* shift+* cmd+* ?", text)
}

// CleanFile returns any other file of an agent's without its secrets. One that is not text is left as it is.
func CleanFile(name string, data []byte) []byte {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		if text, err := decode(data); err == nil {
			data = []byte(text)
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return data
	}
	text := sensitive.Redact(string(data))
	if !matches(".env .env.* *.env", path.Base(name)) {
		return []byte(text)
	}
	var kept []byte
	for line := range strings.Lines(text) {
		if !commentHoldsSecret(line) && !strings.Contains(line, sensitive.Removed) {
			kept = append(kept, line...)
		}
	}
	return kept
}
