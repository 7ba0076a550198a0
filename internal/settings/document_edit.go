package settings

import (
	"slices"
	"strings"
)

// projectKey stands for the project's folders in a key.
const projectKey = "$PROJECT"

// Choose returns the settings that only names, or all if it is empty, less those that omit does. Each entry is a key
// with dots between its parts, of which * is any and $PROJECT any of the projects. The longest one that matches decides.
func (d Document) Choose(only, omit, projects []string) Document {
	var patterns []keyPattern
	for i, text := range slices.Concat(only, omit) {
		patterns = append(patterns, keyPattern{strings.Split(text, "."), i < len(only)})
	}
	d.root = d.root.choose(patterns, len(only) == 0, projects)
	return d
}

type keyPattern struct {
	parts []string
	keeps bool
}

func (v *value) choose(patterns []keyPattern, keepsRest bool, projects []string) *value {
	var kept []*value
	for _, child := range v.children {
		keeps := keepsRest
		var below []keyPattern
		for _, p := range patterns {
			switch part := p.parts[0]; {
			case part != child.name && part != "*" && (part != projectKey || !slices.Contains(projects, child.name)):
			case len(p.parts) == 1:
				keeps = p.keeps
			default:
				below = append(below, keyPattern{p.parts[1:], p.keeps})
			}
		}
		if len(below) > 0 && child.kind == objectValue {
			child = child.choose(below, keeps, projects)
			keeps = keeps || len(child.children) > 0
		}
		if keeps {
			kept = append(kept, child)
		}
	}
	return v.with(kept)
}

// Set returns the document with the members of a JSON object, at any depth. A null takes a member out.
func (d Document) Set(object string, projects []string) (Document, error) {
	over, err := parseJSONDocument([]byte(object))
	if err == nil {
		d.root = d.root.set(over, projects)
	}
	return d, err
}

func (v *value) set(over *value, projects []string) *value {
	for _, wanted := range over.children {
		names := []string{wanted.name}
		if wanted.name == projectKey {
			names = projects
		}
		for _, name := range names {
			child := &value{kind: wanted.kind, name: name, text: wanted.text, children: wanted.children}
			switch old := v.member(name); {
			case wanted.kind == literalValue && wanted.text == "null":
				child = nil
			case wanted.kind == objectValue && old.is(objectValue):
				child = old.set(wanted, projects)
			case wanted.kind == objectValue:
				child = child.with(nil).set(wanted, projects)
			}
			v = v.put(name, child)
		}
	}
	return v
}

// Merge returns the document with the changes that lead from base to next. Where both have changed a setting,
// next wins, but entries that the document has only added to a list stay.
func (d Document) Merge(base, next Document) Document {
	d.root = merge(base.root, next.root, d.root)
	return d
}

// merge takes nil for a value that is not there.
func merge(base, next, own *value) *value {
	switch {
	case base.equal(next):
		return own
	case own.is(objectValue) && (next.is(objectValue) || next == nil && base.is(objectValue)):
		return mergeObjects(base, next, own)
	case own.is(arrayValue) && next.is(arrayValue) && (base == nil || own.startsWith(base)):
		merged := slices.Clone(next.children)
		for _, child := range own.children {
			if !slices.ContainsFunc(merged, child.equal) && (base == nil || !slices.ContainsFunc(base.children, child.equal)) {
				merged = append(merged, child)
			}
		}
		return next.with(merged)
	}
	return next
}

// mergeObjects has the members in the order of next, and then those that only own has.
func mergeObjects(base, next, own *value) *value {
	members := own.children
	if next != nil {
		members = slices.Concat(next.children, members)
	}
	merged, seen := own.with(nil), map[string]bool{}
	for _, m := range members {
		if seen[m.name] {
			continue
		}
		seen[m.name] = true
		if child := merge(base.member(m.name), next.member(m.name), own.member(m.name)); child != nil {
			merged.children = append(merged.children, child)
		}
	}
	if next == nil && len(merged.children) == 0 {
		return nil
	}
	return merged
}

func (v *value) startsWith(other *value) bool {
	return len(v.children) >= len(other.children) && slices.EqualFunc(v.children[:len(other.children)], other.children, (*value).equal)
}
