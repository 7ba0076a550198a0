package logins

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const byteOrderMark = "\ufeff"

// document is a JSON object that keeps its layout, order and numbers as they were written.
type document struct {
	root hujson.Value
	mark string
}

func newDocument() *document { return &document{root: hujson.Value{Value: &hujson.Object{}}} }

// parseDocument returns nil for what is no object. The parser's error could quote a token.
func parseDocument(data []byte) *document {
	text, _ := bytes.CutPrefix(data, []byte(byteOrderMark))
	root, err := hujson.Parse(text)
	if err != nil || root.Value.Kind() != '{' {
		return nil
	}
	return &document{root, string(data[:len(data)-len(text)])}
}

func (d *document) text() []byte { return append([]byte(d.mark), d.root.Pack()...) }

// member returns the last of that name, which is the one that JSON parsers keep.
func member(v *hujson.Value, name string) *hujson.Value {
	object, ok := v.Value.(*hujson.Object)
	if !ok {
		return nil
	}
	for i, m := range slices.Backward(object.Members) {
		if m.Name.Value.(hujson.Literal).String() == name {
			return &object.Members[i].Value
		}
	}
	return nil
}

// find returns nil if the key is empty or missing.
func (d *document) find(key string) hujson.ValueTrimmed {
	v := &d.root
	for name := range strings.SplitSeq(key, ".") {
		v = member(v, name)
		if v == nil || key == "" {
			return nil
		}
	}
	return v.Value
}

func (d *document) string(key string) string { return stringOf(d.find(key)) }

func stringOf(v hujson.ValueTrimmed) string {
	if literal, ok := v.(hujson.Literal); ok && literal.Kind() == '"' {
		return literal.String()
	}
	return ""
}

// set makes the objects on the way. With no key or no value it does nothing.
func (d *document) set(key string, value hujson.ValueTrimmed) {
	if key == "" || value == nil {
		return
	}
	v := &d.root
	for name := range strings.SplitSeq(key, ".") {
		if member(v, name) == nil {
			object, ok := v.Value.(*hujson.Object)
			if !ok {
				object = new(hujson.Object)
			}
			object.Members = append(object.Members, hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(name)}})
			v.Value = object
		}
		v = member(v, name)
	}
	v.Value = value
}

// setString leaves the key as it is for an empty text.
func (d *document) setString(key, text string) {
	if text != "" {
		d.set(key, hujson.String(text))
	}
}
