package settings

import (
	"path"
	"slices"
)

// Document is an agent's settings in JSON, JSON with comments, or TOML. It keeps the order of keys, which some
// agents' rules go by, and no comment.
type Document struct {
	isTOML bool
	root   *value
}

type valueKind uint8

const (
	objectValue valueKind = iota
	arrayValue
	stringValue
	// literalValue is a number, a boolean, a date or null, as it was written.
	literalValue
)

// value is one node of a Document. name is its key in the object that holds it.
type value struct {
	kind       valueKind
	name, text string
	children   []*value
}

// IsDocument reports whether a file's name is that of a Document.
func IsDocument(name string) bool {
	return slices.Contains([]string{".json", ".jsonc", ".toml"}, path.Ext(name))
}

// ParseDocument reads a file in the format that its name gives. No data is a document with no settings.
// An error quotes nothing of the file.
func ParseDocument(name string, data []byte) (d Document, err error) {
	d = Document{isTOML: path.Ext(name) == ".toml"}
	if d.isTOML {
		d.root, err = parseTOMLDocument(data)
	} else {
		d.root, err = parseJSONDocument(data)
	}
	if err != nil {
		d.root = &value{}
	}
	return d, err
}

// Text returns the document in its format.
func (d Document) Text() []byte {
	if d.isTOML {
		return d.root.appendTOMLTable(nil, nil)
	}
	return append(d.root.appendJSON(nil, "\n"), '\n')
}

// StringAt returns the string at a key, or "".
func (d Document) StringAt(key ...string) string {
	v := d.root
	for _, name := range key {
		v = v.member(name)
	}
	if !v.is(stringValue) {
		return ""
	}
	return v.text
}

// Equal reports whether two documents have the same settings in the same order.
func (d Document) Equal(other Document) bool { return d.root.equal(other.root) }

func (v *value) equal(other *value) bool {
	if v == nil || other == nil {
		return v == other
	}
	return v.kind == other.kind && v.name == other.name && v.text == other.text &&
		slices.EqualFunc(v.children, other.children, (*value).equal)
}

// member returns the last of that name, which is the one that a reader of JSON takes. v may be nil.
func (v *value) member(name string) *value {
	if v.is(objectValue) {
		for _, child := range slices.Backward(v.children) {
			if child.name == name {
				return child
			}
		}
	}
	return nil
}

func (v *value) is(kind valueKind) bool { return v != nil && v.kind == kind }

// with returns a value like v that has these children.
func (v *value) with(children []*value) *value {
	return &value{kind: v.kind, name: v.name, children: children}
}

// put returns an object like v in which the member of that name is child, or is missing if child is nil.
func (v *value) put(name string, child *value) *value {
	isOld := func(old *value) bool { return old.name == name }
	at := slices.IndexFunc(v.children, isOld)
	if at < 0 {
		at = len(v.children)
	}
	children := slices.DeleteFunc(slices.Clone(v.children), isOld)
	if child != nil {
		children = slices.Insert(children, at, child)
	}
	return v.with(children)
}
