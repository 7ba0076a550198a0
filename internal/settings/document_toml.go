package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

var errKeyTwice = errors.New("it gives a key twice")

func parseTOMLDocument(data []byte) (*value, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	root := &value{}
	table, depth := root, 0
	var parser unstable.Parser
	parser.Reset([]byte(text))
	for err == nil && parser.NextExpression() {
		n := parser.Expression()
		if n.Kind == unstable.KeyValue {
			err = table.addTOMLPair(n, depth)
			continue
		}
		key := tomlKey(n)
		depth = len(key)
		if depth > maxDepth {
			return nil, errTooDeep
		}
		table, err = root.tomlTable(key, n.Kind == unstable.ArrayTable)
	}
	if err == nil {
		err = tomlError(&parser)
	}
	return root, err
}

// tomlError quotes nothing of the file.
func tomlError(parser *unstable.Parser) error {
	if failure, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok && len(failure.Highlight) > 0 {
		return fmt.Errorf("line %d is not TOML", parser.Shape(parser.Range(failure.Highlight)).Start.Line)
	} else if parser.Error() != nil {
		return errors.New("it is not TOML")
	}
	return nil
}

// tomlTable returns the table at a key, and makes what is missing. isNew adds one to the array there.
func (v *value) tomlTable(key []string, isNew bool) (*value, error) {
	for i, name := range key {
		child := v.member(name)
		adds := isNew && i == len(key)-1
		if child == nil {
			child = &value{name: name}
			v.children = append(v.children, child)
			if adds {
				child.kind = arrayValue
			}
		}
		if adds && child.kind == arrayValue {
			child.children = append(child.children, &value{})
		}
		v = child
		if v.kind == arrayValue && len(v.children) > 0 {
			v = v.children[len(v.children)-1]
		}
		if v.kind != objectValue {
			return nil, errKeyTwice
		}
	}
	return v, nil
}

func (v *value) addTOMLPair(pair *unstable.Node, depth int) error {
	key := tomlKey(pair)
	last := len(key) - 1
	child, err := fromTOML(key[last], pair.Value(), depth+len(key))
	if err != nil {
		return err
	}
	table, err := v.tomlTable(key[:last], false)
	if err != nil || table.member(child.name) != nil {
		return errKeyTwice
	}
	table.children = append(table.children, child)
	return nil
}

func fromTOML(name string, n *unstable.Node, depth int) (*value, error) {
	v := &value{name: name}
	switch {
	case depth > maxDepth:
		return nil, errTooDeep
	case n.Kind == unstable.String:
		v.kind, v.text = stringValue, string(n.Data)
	case n.Kind == unstable.InlineTable:
		for pair := n.Child(); pair != nil; pair = pair.Next() {
			if err := v.addTOMLPair(pair, depth); err != nil {
				return nil, err
			}
		}
	case n.Kind == unstable.Array:
		v.kind = arrayValue
		for element := n.Child(); element != nil; element = element.Next() {
			child, err := fromTOML("", element, depth+1)
			if err != nil {
				return nil, err
			}
			v.children = append(v.children, child)
		}
	default:
		v.kind, v.text = literalValue, string(n.Data)
	}
	return v, nil
}

func (v *value) isTableArray() bool {
	return v.kind == arrayValue && len(v.children) > 0 &&
		!slices.ContainsFunc(v.children, func(child *value) bool { return child.kind != objectValue })
}

// appendTOMLTable writes a table's pairs, and then its tables under their headers.
func (v *value) appendTOMLTable(out []byte, key []string) []byte {
	for _, child := range v.children {
		if child.kind != objectValue && !child.isTableArray() {
			out = append(out, child.inlineTOML(true)+"\n"...)
		}
	}
	for _, child := range v.children {
		key := append(slices.Clip(key), child.name)
		if child.kind == objectValue {
			out = child.appendTOMLTable(append(out, "\n["+formatTOMLKey(key)+"]\n"...), key)
		} else if child.isTableArray() {
			for _, table := range child.children {
				out = table.appendTOMLTable(append(out, "\n[["+formatTOMLKey(key)+"]]\n"...), key)
			}
		}
	}
	return out
}

func (v *value) inlineTOML(withKey bool) string {
	if withKey {
		return formatTOMLKey([]string{v.name}) + " = " + v.inlineTOML(false)
	}
	var items []string
	for _, child := range v.children {
		items = append(items, child.inlineTOML(v.kind == objectValue))
	}
	switch v.kind {
	case objectValue:
		return "{ " + strings.Join(items, ", ") + " }"
	case arrayValue:
		return "[" + strings.Join(items, ", ") + "]"
	case stringValue:
		return quoteTOML(v.text)
	}
	return v.text
}
