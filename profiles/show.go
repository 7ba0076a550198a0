package profiles

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Show returns the merged profile as indented plain JSON in the profile format.
func (p *Profile) Show() []byte {
	flat := *p
	flat.Paths, flat.Env = p.livePaths(), p.liveVariables()
	members := flat.showMembers("")
	// The usual base would add a rule for the workspace, which this one lacks.
	if len(p.Paths) > 0 && p.Paths[0].Origin.Source == builtinPrefix+fullAccess {
		members = slices.Insert(members, 1, `"extends":`+jsonString(fullAccess))
	}
	if len(p.Saved) > 0 {
		members = slices.Insert(members, 1, `"description":`+jsonString("With these, "+savedSource+": "+Fix(p.Saved).String()))
	}
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(enclose("{", members, "}\n")), "", "  "); err != nil {
		panic("profiles: Show wrote bad JSON: " + err.Error())
	}
	return out.Bytes()
}

func (p *Profile) showMembers(section string) []string {
	var members []string
	for _, k := range keysOf(section) {
		if value := p.showValue(k); value != "" {
			members = append(members, jsonString(k.name)+":"+value)
		}
	}
	return members
}

// showValue returns "" for a key that has nothing to say.
func (p *Profile) showValue(k *key) string {
	switch {
	case k.shape == shapeVersion:
		return "1"
	case k.shape == shapeSection:
		return enclose("{", p.showMembers(k.name), "}")
	case k.name == "approval" && p.ApprovalOrigin == Origin{}:
		return "" // saying on-request does more than leaving it out: the command line then offers grants
	case k.get != nil && (k.shape == shapeBool || k.shape == shapeInteger || k.shape == shapeNumber):
		return k.get(p)
	case k.get != nil && k.get(p) != "":
		return jsonString(k.get(p))
	case k.entries == nil:
		return ""
	}
	var items []string
	for _, s := range k.entries(p, k) {
		items = append(items, showEntry(s))
	}
	return showItems(k, items)
}

func showItems(k *key, items []string) string {
	switch k.shape {
	case shapeVariables:
		slices.Sort(items)
		return enclose("{", items, "}")
	case shapeString, shapeObject, shapeBool, shapeInteger:
		return strings.Join(items, "")
	}
	return enclose("[", items, "]")
}

func showEntry(s setting) string {
	switch s.key.shape {
	case shapeRecords:
		return showRecord(s)
	case shapePorts, shapeObject, shapeBool, shapeInteger:
		return s.text
	case shapePublished:
		if port(s.text) != 0 {
			return s.text
		}
	case shapeSecrets:
		return s.value
	case shapeMounts:
		return fmt.Sprintf(`{"source":%s,"target":%s,"write":%t}`, jsonString(s.text), jsonString(s.value), s.writable)
	case shapeVariables:
		return jsonString(s.text) + ":" + jsonString(s.value)
	}
	return jsonString(s.text)
}

func enclose(open string, items []string, end string) string {
	if len(items) == 0 {
		return ""
	}
	return open + strings.Join(items, ",") + end
}

// jsonString escapes all that a terminal would act on or not show, which
// encoding/json does not. A byte that is not UTF-8 becomes a lone surrogate:
// that shows its value, and loading it fails rather than name another file.
func jsonString(text string) string {
	out := []byte{'"'}
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\udc%02x`, text[0])
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case strconv.IsPrint(r):
			out = append(out, text[:size]...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
		text = text[size:]
	}
	return string(append(out, '"'))
}

func pathEntries(p *Profile, k *key) []setting {
	var entries []setting
	for _, r := range p.Paths {
		if string(r.Kind) == k.name {
			entries = append(entries, setting{key: k, text: r.Path, value: r.Target, writable: r.Writable})
		}
	}
	return entries
}

func variableEntries(p *Profile, k *key) []setting {
	var entries []setting
	for _, r := range p.Env {
		if string(r.Kind) == k.name {
			entries = append(entries, setting{key: k, text: r.Name, value: r.Value})
		}
	}
	return entries
}

func waiverEntries(p *Profile, k *key) []setting {
	var entries []setting
	for _, promise := range p.Waive {
		entries = append(entries, setting{key: k, text: string(promise)})
	}
	return entries
}
