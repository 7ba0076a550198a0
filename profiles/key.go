package profiles

import "slices"

// shape is the JSON form of a key's value.
type shape int

const (
	shapeSection shape = iota
	shapeVersion
	shapeString
	shapeBool
	shapeInteger
	shapeNumber
	// shapeSize is a string with a unit, or a number of bytes.
	shapeSize
	shapeStrings
	shapePorts
	// shapePublished is a list of ports, and of strings that map one port to another.
	shapePublished
	shapeMounts
	shapeSecrets
	// shapeSource is one of the key's values, or an object of sourceSection.
	shapeSource
	// shapeVariables is an object of names and strings.
	shapeVariables
	// shapeRecords is a list of objects whose keys are rows too, and shapeObject any object.
	shapeRecords
	shapeObject
)

// key is one row of the profile format. Parsing, flags, layering, Show and
// Schema all work from it.
type key struct {
	section, name string
	shape         shape
	about         string
	// flag, if set, is the flag that sets the key. alias and usage are as in FlagSpec.
	flag, alias, usage string

	// values lists what the key accepts, for a scalar from strictest to loosest.
	values []string
	// orFile accepts a file's path besides values.
	orFile bool
	check  func(text string) error
	// checkValue checks the string beside a name, in shapeVariables.
	checkValue func(text string) error
	// least and most bound a number.
	least, most float64
	// pattern tells the schema as much of check as a regular expression can.
	pattern string

	// apply is nil for a key that describes its file and not the sandbox.
	apply func(*Profile, setting)
	// classify says whether a setting would widen the profile beneath it.
	classify func(*baseline, setting) effect
	// get reads a scalar back from a profile, and entries a list.
	get     func(*Profile) string
	entries func(*Profile, *key) []setting
}

// setting is a scalar, or one entry of a list, that has passed its key's checks.
type setting struct {
	key  *key
	text string
	// value is a mount's target or a variable's value.
	value    string
	writable bool
	origin   Origin
	// from and command are a secret's source.
	from    SecretSource
	command []string
	// fields are those of a record.
	fields []setting
	// start is nil where a relative path starts at the workspace.
	start *pathStart
}

// The sections that are the entries of a list.
const (
	mountSection  = "filesystem.mounts"
	secretSection = "secrets"
	sourceSection = "secrets.from"
)

func findKey(section, name string) *key {
	for i := range keys {
		if k := &keys[i]; k.name == name && k.section == section {
			return k
		}
	}
	return nil
}

// keysOf returns the keys of a section.
func keysOf(section string) []*key {
	var found []*key
	for i := range keys {
		if k := &keys[i]; k.section == section {
			found = append(found, k)
		}
	}
	return found
}

func dotted(section, name string) string {
	if section == "" {
		return name
	}
	return section + "." + name
}

func (k *key) String() string { return dotted(k.section, k.name) }

func (s setting) pathRule() PathRule {
	return s.start.move(PathRule{
		Kind: PathKind(s.key.name), Path: s.text, Target: s.value, Writable: s.writable, Origin: s.origin,
	})
}

func (s setting) envRule() EnvRule {
	return EnvRule{Kind: EnvKind(s.key.name), Name: s.text, Value: s.value, Origin: s.origin}
}

func addPath(p *Profile, s setting) { p.Paths = append(p.Paths, s.pathRule()) }

func addVariable(p *Profile, s setting) { p.Env = append(p.Env, s.envRule()) }

func addWaiver(p *Profile, s setting) {
	if !p.Waives(Promise(s.text)) {
		p.Waive = append(p.Waive, Promise(s.text))
	}
}

// Waives reports whether the user has agreed to run without the promise.
func (p *Profile) Waives(promise Promise) bool { return slices.Contains(p.Waive, promise) }
