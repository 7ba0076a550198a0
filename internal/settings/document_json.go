package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// MaxDocumentSize bounds plain JSON, in which an agent may keep its history beside its settings.
const MaxDocumentSize = 64 << 20

func parseJSONDocument(data []byte) (*value, error) {
	// hujson recurses without a bound. Valid has one, and for the rest so has the size.
	if len(data) > MaxDocumentSize || !json.Valid(data) {
		text, err := decode(data)
		if err != nil || strings.TrimSpace(text) == "" {
			return &value{}, err
		}
		data = []byte(text + "\n") // which ends a last comment
	}
	tree, err := hujson.Parse(data)
	if err != nil {
		line, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ",")
		return nil, fmt.Errorf("%s is not JSON", line)
	}
	if tree.Value.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	return fromJSON("", tree, 0)
}

func fromJSON(name string, tree hujson.Value, depth int) (v *value, err error) {
	v = &value{name: name}
	add := func(name string, tree hujson.Value) {
		child, childErr := fromJSON(name, tree, depth+1)
		v.children = append(v.children, child)
		if err == nil {
			err = childErr
		}
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch node := tree.Value.(type) {
	case *hujson.Object:
		for _, m := range node.Members {
			add(jsonText(m.Name.Value.(hujson.Literal)), m.Value)
		}
	case *hujson.Array:
		v.kind = arrayValue
		for _, element := range node.Elements {
			add("", element)
		}
	case hujson.Literal:
		v.kind, v.text = literalValue, string(node)
		if node.Kind() == '"' {
			v.kind, v.text = stringValue, jsonText(node)
		}
	}
	return v, err
}

func jsonText(quoted hujson.Literal) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	return quoted.String()
}

// appendJSON writes v. indent starts each of its further lines.
func (v *value) appendJSON(out []byte, indent string) []byte {
	ends := "{}"
	switch v.kind {
	case stringValue:
		return append(out, quoteTOML(v.text)...) // those escapes are JSON's too
	case literalValue:
		return append(out, v.text...)
	case arrayValue:
		ends = "[]"
	}
	out = append(out, ends[0])
	for i, child := range v.children {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, indent+"  "...)
		if v.kind == objectValue {
			out = append(out, quoteTOML(child.name)+": "...)
		}
		out = child.appendJSON(out, indent+"  ")
	}
	if len(v.children) > 0 {
		out = append(out, indent...)
	}
	return append(out, ends[1])
}
