package profiles

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

// parser walks one file's syntax tree, guided by keys.
type parser struct {
	source   string
	text     []byte
	settings []setting
	// newlines counts those before offset, so that a walk in order is linear.
	offset, newlines int
	numbered         bool
}

// parse returns the settings of one profile, in the order written.
func parse(source string, text []byte) ([]setting, error) {
	tree, err := syntaxTree(source, text)
	if err != nil {
		return nil, err
	}
	p := parser{source: source, text: text, numbered: !strings.HasPrefix(source, builtinPrefix)}
	root, ok := tree.Value.(*hujson.Object)
	if !ok {
		return nil, p.at(&tree, fault.New("a profile is an object, not "+kindName(&tree),
			"start the file with { and end it with }"))
	}
	// The version goes first: a newer format's keys are not misspellings.
	for i := range root.Members {
		if m := &root.Members[i]; string(m.Name.Value.(hujson.Literal)) == `"version"` {
			if err := p.version(findKey("", "version"), &m.Value); err != nil {
				return nil, err
			}
		}
	}
	if err := p.section("", root); err != nil {
		return nil, err
	}
	return p.settings, nil
}

func (p *parser) origin(v *hujson.Value) Origin {
	if !p.numbered {
		return Origin{Source: p.source}
	}
	if v.StartOffset < p.offset {
		p.offset, p.newlines = 0, 0
	}
	p.newlines += bytes.Count(p.text[p.offset:v.StartOffset], []byte("\n"))
	p.offset = v.StartOffset
	return Origin{Source: p.source, Line: p.newlines + 1}
}

func (p *parser) at(v *hujson.Value, err error) error {
	return fmt.Errorf("%s: %w", p.origin(v), err)
}

func (p *parser) wrongType(k *key, v *hujson.Value, want, example string) error {
	return withOrigin(p.origin(v), k, fault.New("expected "+want+", found "+kindName(v), "write "+example+", or remove it"))
}

func kindName(v *hujson.Value) string {
	switch v.Value.Kind() {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case '0':
		return "a number"
	case 'n':
		return "null"
	}
	return "a boolean"
}

// members visits an object's members in order, and refuses a repeated name.
func (p *parser) members(section string, object *hujson.Object, visit func(name string, m *hujson.ObjectMember) error) error {
	seen := map[string]bool{}
	for i := range object.Members {
		m := &object.Members[i]
		name, err := unquote(m.Name.Value.(hujson.Literal))
		if err != nil {
			return p.at(&m.Name, err)
		}
		if seen[name] {
			return p.at(&m.Name, fault.New("duplicate key "+quote(dotted(section, name)), "merge the two into one"))
		}
		seen[name] = true
		if err := visit(name, m); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) section(section string, object *hujson.Object) error {
	return p.members(section, object, func(name string, m *hujson.ObjectMember) error {
		k := findKey(section, name)
		if k == nil {
			return p.at(&m.Name, unknownKey(section, name))
		}
		return p.value(k, &m.Value)
	})
}

func (p *parser) value(k *key, v *hujson.Value) error {
	switch k.shape {
	case shapeVersion:
		return p.version(k, v)
	case shapeString:
		return p.string(k, v)
	case shapeBool:
		return p.bool(k, v)
	case shapeInteger, shapeNumber:
		return p.number(k, v)
	case shapeSize:
		if v.Value.Kind() == '0' {
			return p.number(k, v)
		}
		return p.string(k, v)
	case shapeSecrets:
		return p.list(k, v, p.secret)
	case shapeRecords:
		return p.list(k, v, p.record)
	case shapeObject:
		return p.object(k, v)
	case shapeSource:
		return p.secretSource(k, v)
	case shapeStrings:
		return p.list(k, v, p.string)
	case shapePorts:
		return p.list(k, v, p.number)
	case shapePublished:
		return p.list(k, v, p.published)
	case shapeMounts:
		return p.list(k, v, p.mount)
	}
	object, ok := v.Value.(*hujson.Object)
	switch {
	case !ok:
		return p.wrongType(k, v, "an object", quote(k.name)+": {...}")
	case k.shape == shapeVariables:
		return p.variables(k, object)
	}
	return p.section(k.String(), object)
}

func (p *parser) version(k *key, v *hujson.Value) error {
	if v.Value.Kind() != '0' {
		return p.wrongType(k, v, "a number", `"version": 1`)
	}
	text := string(v.Value.(hujson.Literal))
	if n, _ := strconv.ParseFloat(text, 64); n != 1 {
		return p.at(v, fault.New("this cordon reads profile version 1, not "+clip(text), "upgrade cordon"))
	}
	return nil
}

func (p *parser) bool(k *key, v *hujson.Value) error {
	if kind := v.Value.Kind(); kind != 't' && kind != 'f' {
		return p.wrongType(k, v, "a boolean", "true or false without quotes")
	}
	p.settings = append(p.settings, setting{key: k, text: string(v.Value.(hujson.Literal)), origin: p.origin(v)})
	return nil
}

func (p *parser) string(k *key, v *hujson.Value) error {
	if v.Value.Kind() != '"' {
		return p.wrongType(k, v, "a string", "one value in double quotes")
	}
	text, err := unquote(v.Value.(hujson.Literal))
	if err == nil {
		err = k.validate(text)
	}
	if err != nil {
		return withOrigin(p.origin(v), k, err)
	}
	p.settings = append(p.settings, setting{key: k, text: text, origin: p.origin(v)})
	return nil
}

func (p *parser) number(k *key, v *hujson.Value) error {
	if v.Value.Kind() != '0' {
		return p.wrongType(k, v, "a number", "the number without quotes")
	}
	text := string(v.Value.(hujson.Literal))
	if err := k.validate(text); err != nil {
		return withOrigin(p.origin(v), k, err)
	}
	p.settings = append(p.settings, setting{key: k, text: text, origin: p.origin(v)})
	return nil
}

func (p *parser) list(k *key, v *hujson.Value, element func(*key, *hujson.Value) error) error {
	array, ok := v.Value.(*hujson.Array)
	if !ok {
		return p.wrongType(k, v, "a list", quote(k.name)+": [...]")
	}
	if k.section == "commands" && len(array.Elements) > maxCommandRules {
		return withOrigin(p.origin(v), k, fault.New("more than "+strconv.Itoa(maxCommandRules)+" rules",
			"use fewer, shorter prefixes"))
	}
	for i := range array.Elements {
		if err := element(k, &array.Elements[i]); err != nil {
			return err
		}
	}
	return nil
}

// mount reads the object as a section, then folds its fields into one setting.
func (p *parser) mount(k *key, v *hujson.Value) error {
	const example = `{"source": "~/data", "target": "/data"}`
	object, ok := v.Value.(*hujson.Object)
	if !ok {
		return p.wrongType(k, v, "an object", example)
	}
	mount, start := setting{key: k, origin: p.origin(v)}, len(p.settings)
	if err := p.section(mountSection, object); err != nil {
		return err
	}
	for _, field := range p.settings[start:] {
		switch field.key.name {
		case "source":
			mount.text = field.text
		case "target":
			mount.value = field.text
		case "write":
			mount.writable = field.text == "true"
		}
	}
	if mount.text == "" || mount.value == "" {
		return withOrigin(mount.origin, k, fault.New("a mount needs a source and a target", "write "+example))
	}
	p.settings = append(p.settings[:start], mount)
	return nil
}

func (p *parser) variables(k *key, object *hujson.Object) error {
	return p.members(k.String(), object, func(name string, m *hujson.ObjectMember) error {
		if err := p.string(k, &m.Name); err != nil {
			return err
		}
		if m.Value.Value.Kind() != '"' {
			return p.wrongType(k, &m.Value, "a string for "+quote(name), "the value in double quotes")
		}
		value, err := unquote(m.Value.Value.(hujson.Literal))
		if err == nil && k.checkValue != nil {
			err = k.checkValue(value)
		}
		if err != nil {
			return withOrigin(p.origin(&m.Value), k, err)
		}
		p.settings[len(p.settings)-1].value = value
		return nil
	})
}

// unquote refuses U+FFFD along with invalid UTF-8. Decoders leave it where
// they lost a character, and a rule for a mangled path would match nothing.
func unquote(literal hujson.Literal) (string, error) {
	text := string(literal[1 : len(literal)-1])
	if strings.Contains(text, `\`) {
		text = literal.String()
	}
	switch {
	case strings.ContainsRune(text, utf8.RuneError):
		return "", fault.New("a string is not valid UTF-8",
			"save the file as UTF-8; a path that is not UTF-8 can be given as a flag")
	case strings.Contains(text, "\x00"):
		return "", fault.New("a string holds a NUL byte", `remove the \u0000`)
	}
	return text, nil
}
