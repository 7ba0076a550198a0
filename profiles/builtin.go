package profiles

import _ "embed"

// The profile names that the code itself refers to.
const (
	defaultName    = "default"
	workspaceWrite = "workspace-write"
	fullAccess     = "danger-full-access"
)

// builtinPrefix starts the Origin.Source of a built-in's rules.
const builtinPrefix = "built-in "

var (
	//go:embed builtin/read-only.json
	readOnlyJSON []byte
	//go:embed builtin/workspace-write.json
	workspaceWriteJSON []byte
	//go:embed builtin/contained.json
	containedJSON []byte
	//go:embed builtin/ci.json
	ciJSON []byte
	//go:embed builtin/danger-full-access.json
	fullAccessJSON []byte
)

// builtin is a profile that ships with cordon. One without text is a name
// reserved for a later version.
type builtin struct {
	name string
	text []byte
}

func builtins() []builtin {
	return []builtin{
		{"read-only", readOnlyJSON},
		{workspaceWrite, workspaceWriteJSON},
		{"contained", containedJSON},
		{"ci", ciJSON},
		{"sealed", nil},
		{fullAccess, fullAccessJSON},
	}
}

func findBuiltin(name string) (builtin, bool) {
	for _, b := range builtins() {
		if b.name == name {
			return b, true
		}
	}
	return builtin{}, false
}

// baseLayer is workspace-write, parsed ahead: a process's first parse costs
// three times the rest of a default Load. A test holds it to the JSON file.
func baseLayer() *layer {
	origin := Origin{Source: builtinPrefix + workspaceWrite}
	return &layer{file: file{id: workspaceWrite}, source: origin.Source, settings: []setting{
		{key: findKey("filesystem", "write"), text: ".", origin: origin},
		{key: findKey("filesystem", "caches"), text: "true", origin: origin},
	}}
}
