package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// table is an object of the file. Reading a member takes it out, so that what is left can be named.
type table struct {
	*document
	// path is empty, or ends in a dot.
	path    string
	members map[string]json.RawMessage
	// strict is set where any key may be a restriction. Only those in ignorable may then be left over.
	strict    bool
	ignorable []string
}

// document is what the tables of one file share.
type document struct {
	tables []*table
	// failure is the first mistake found.
	failure error
}

func decodeJSON(text []byte) (*table, error) {
	// hujson wants even the last comment to end in a newline.
	tree, err := hujson.Parse(append(text, '\n'))
	if err != nil {
		// The rest of its message may quote a secret.
		where, _, _ := bytes.Cut(bytes.TrimPrefix([]byte(err.Error()), []byte("hujson: ")), []byte(": "))
		return nil, fmt.Errorf("bad JSON at %s", where)
	}
	if err := refuseDuplicates(&tree); err != nil {
		return nil, err
	}
	tree.Standardize()
	root := &table{document: &document{}}
	if json.Unmarshal(tree.Pack(), &root.members) != nil {
		return nil, errors.New("the settings are not a JSON object of ordinary depth")
	}
	root.tables = []*table{root}
	return root, nil
}

// refuseDuplicates finds a key that would silently replace an earlier one.
func refuseDuplicates(tree *hujson.Value) error {
	for value := range tree.All() {
		object, ok := value.Value.(*hujson.Object)
		if !ok {
			continue
		}
		seen := map[string]bool{}
		for _, member := range object.Members {
			name, _ := member.Name.Value.(hujson.Literal) // the parser takes no other name
			if seen[name.String()] {
				return fmt.Errorf("the key %.100q is there twice in one object", name.String())
			}
			seen[name.String()] = true
		}
	}
	return nil
}

func decodeTOML(text []byte) (*table, error) {
	var tree map[string]any
	err := toml.Unmarshal(text, &tree)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := bad.Position()
		return nil, fmt.Errorf("bad TOML at line %d, column %d: %w", line, column, err)
	}
	if err == nil {
		text, err = json.Marshal(tree)
	}
	if err != nil {
		return nil, err
	}
	return decodeJSON(text)
}

func (t *table) fail(key, why string) {
	if t.failure == nil {
		t.failure = errors.New(t.path + key + why)
	}
}

func (t *table) has(key string) bool { return t.members[key] != nil }

func (t *table) holdsTable(key string) bool { return bytes.HasPrefix(t.members[key], []byte("{")) }

func (t *table) keys() []string { return slices.Sorted(maps.Keys(t.members)) }

func take[T any](t *table, key, want string) (value T) {
	if t.has(key) && json.Unmarshal(t.members[key], &value) != nil {
		t.fail(key, " is not "+want)
	}
	delete(t.members, key)
	return value
}

func (t *table) string(key string) string    { return take[string](t, key, "a string") }
func (t *table) bool(key string) bool        { return take[bool](t, key, "true or false") }
func (t *table) strings(key string) []string { return take[[]string](t, key, "a list of strings") }

// choice returns "" for a member that is not there.
func (t *table) choice(key string, values ...string) string {
	value := t.string(key)
	if value != "" && !slices.Contains(values, value) {
		t.fail(key, fmt.Sprintf(" is %.100q, not one of %q", value, values))
	}
	return value
}

// table returns an empty one for a member that is not there.
func (t *table) table(key string) *table {
	return t.child(key, take[map[string]json.RawMessage](t, key, "a table"))
}

// strictExcept marks a table about the sandbox, in which a key that nothing takes fails the import.
// ignorable are the exceptions: each grants something, or tunes the other program.
func (t *table) strictExcept(ignorable ...string) *table {
	t.strict, t.ignorable = true, append(t.ignorable, ignorable...)
	return t
}

// boolOr returns otherwise for a member that is not there, or null.
func (t *table) boolOr(key string, otherwise bool) bool {
	if value := take[*bool](t, key, "true or false"); value != nil {
		return *value
	}
	return otherwise
}

func (t *table) list(key string) (tables []*table) {
	for i, members := range take[[]map[string]json.RawMessage](t, key, "a list of tables") {
		tables = append(tables, t.child(key+"["+strconv.Itoa(i)+"]", members))
	}
	return tables
}

func (t *table) child(name string, members map[string]json.RawMessage) *table {
	child := &table{document: t.document, path: t.path + name + ".", members: members}
	t.tables = append(t.tables, child)
	return child
}

// overlay moves the members of later into t. Tables are merged, and other values replaced.
func (t *table) overlay(later *table) {
	t.members = merge(t.members, later.members, maxMergeDepth)
	later.members = nil
}

// maxMergeDepth is deeper than any setting that is read.
const maxMergeDepth = 6

func merge(earlier, later map[string]json.RawMessage, depth int) map[string]json.RawMessage {
	if earlier == nil {
		return later
	}
	for key, value := range later {
		var a, b map[string]json.RawMessage
		if depth > 0 && json.Unmarshal(earlier[key], &a) == nil && json.Unmarshal(value, &b) == nil {
			value, _ = json.Marshal(merge(a, b, depth-1)) // all of it was JSON a moment ago
		}
		earlier[key] = value
	}
	return earlier
}

// unreadKeys names the members that nothing took. It gives no value, as one may be a secret.
func (d *document) unreadKeys() (ignorable, unknown []string) {
	for _, t := range d.tables {
		for _, key := range t.keys() {
			if t.strict && !slices.Contains(t.ignorable, key) {
				unknown = append(unknown, t.path+key)
			} else {
				ignorable = append(ignorable, t.path+key)
			}
		}
	}
	return ignorable, unknown
}

// overlaidBy returns the overlay of later on t, by the name of later if that has any member.
func (t *table) overlaidBy(later *table) *table {
	if len(later.members) > 0 {
		t.path = later.path
	}
	t.overlay(later)
	return t
}
