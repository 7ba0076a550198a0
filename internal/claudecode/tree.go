package claudecode

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// The functions that read take nil, or a value of another kind, as one that holds nothing.

// find follows keys down from v. Of two equal keys the last counts, as in JavaScript.
func find(v *hujson.Value, path ...string) *hujson.Value {
	for _, key := range path {
		members := membersOf(v)
		v = nil
		for i := range members {
			if text(&members[i].Name) == key {
				v = &members[i].Value
			}
		}
	}
	return v
}

func membersOf(v *hujson.Value) []hujson.ObjectMember {
	if v == nil || v.Value.Kind() != '{' {
		return nil
	}
	return v.Value.(*hujson.Object).Members
}

func keys(v *hujson.Value) (names []string) {
	for _, member := range membersOf(v) {
		names = append(names, text(&member.Name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func elements(v *hujson.Value) (list []*hujson.Value) {
	if v == nil || v.Value.Kind() != '[' {
		return nil
	}
	array := v.Value.(*hujson.Array)
	for i := range array.Elements {
		list = append(list, &array.Elements[i])
	}
	return list
}

func text(v *hujson.Value) string {
	if v == nil || v.Value.Kind() != '"' {
		return ""
	}
	return v.Value.(hujson.Literal).String()
}

func isTrue(v *hujson.Value) bool { return v != nil && v.Value.Kind() == 't' }

func texts(v *hujson.Value) (list []string) {
	for _, element := range elements(v) {
		list = append(list, text(element))
	}
	return list
}

// spacing is how a file lays itself out. For one that is all on a line, both fields are empty.
type spacing struct{ newline, indent string }

func spacingOf(root *hujson.Value) spacing {
	members := membersOf(root)
	if len(members) == 0 {
		return spacing{"\n", "  "}
	}
	before := string(members[0].Name.BeforeExtra)
	indent := before[strings.LastIndex(before, "\n")+1:]
	switch {
	case strings.Contains(before, "\r\n"):
		return spacing{"\r\n", indent}
	case strings.Contains(before, "\n"):
		return spacing{"\n", indent}
	}
	return spacing{}
}

func (s spacing) line(depth int) hujson.Extra {
	return hujson.Extra(s.newline + strings.Repeat(s.indent, depth))
}

// value lays valid JSON out for a place at some depth.
func (s spacing) value(data []byte, depth int) hujson.Value {
	var out bytes.Buffer
	if s.newline != "" && json.Indent(&out, data, strings.Repeat(s.indent, depth), s.indent) == nil {
		data = bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte(s.newline))
	}
	v, _ := hujson.Parse(data) // it is valid
	return v
}

// prepend puts JSON first in an object, under a key, or in an array; the container is at some depth.
// At the end, the entry before it would gain a comma, and so show in the diff with any secret that it holds.
func (s spacing) prepend(container *hujson.Value, depth int, key string, data []byte) {
	v := s.value(data, depth+1)
	switch c := container.Value.(type) {
	case *hujson.Object:
		if len(c.Members) == 0 {
			c.AfterExtra = s.line(depth)
		}
		v.BeforeExtra = hujson.Extra(" ")
		name := hujson.Value{BeforeExtra: s.line(depth + 1), Value: hujson.String(key)}
		c.Members = slices.Insert(c.Members, 0, hujson.ObjectMember{Name: name, Value: v})
	case *hujson.Array:
		if len(c.Elements) == 0 {
			c.AfterExtra = s.line(depth)
		}
		v.BeforeExtra = s.line(depth + 1)
		c.Elements = slices.Insert(c.Elements, 0, v)
	}
}

// remove takes an entry out of an object or an array, and reports whether that is empty now.
// It moves the later entries, so pointers to those are void.
func remove(container, entry *hujson.Value) (empty bool) {
	// hujson writes a comma after a last entry that has AfterExtra, so that moves to the container.
	closeUp := func(last *hujson.Value, after *hujson.Extra) {
		*after, last.AfterExtra = slices.Concat(last.AfterExtra, *after), nil
	}
	switch c := container.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			if &c.Members[i].Value == entry {
				c.Members = slices.Delete(c.Members, i, i+1)
				break
			}
		}
		if len(c.Members) == 0 {
			c.AfterExtra = nil
			return true
		}
		closeUp(&c.Members[len(c.Members)-1].Value, &c.AfterExtra)
	case *hujson.Array:
		if i := slices.Index(elements(container), entry); i >= 0 {
			c.Elements = slices.Delete(c.Elements, i, i+1)
		}
		if len(c.Elements) == 0 {
			c.AfterExtra = nil
			return true
		}
		closeUp(&c.Elements[len(c.Elements)-1], &c.AfterExtra)
	}
	return false
}

// removeUp removes the last of a chain of values, each of which holds the next, and then what that leaves empty.
// The first stays.
func removeUp(chain ...*hujson.Value) {
	for i := len(chain) - 1; i > 0; i-- {
		if !remove(chain[i-1], chain[i]) {
			return
		}
	}
}
