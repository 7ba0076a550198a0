package profiles

import (
	"embed"
	"slices"
)

// The profile names that the code itself refers to.
const (
	defaultName    = "default"
	workspaceWrite = "workspace-write"
	fullAccess     = "danger-full-access"
)

// Container is the built-in profile that also runs where user namespaces are forbidden.
const Container = "container"

// ContainerWaives reports whether that profile waives a promise.
func ContainerWaives(promise Promise) bool {
	b, _ := findBuiltin(Container)
	settings, _ := parse(b.name, b.text) // a test loads each built-in
	return slices.ContainsFunc(settings, func(s setting) bool { return s.key.name == "waive" && s.text == string(promise) })
}

// IsDefault reports whether no other profile than "default" was asked for.
func (p *Profile) IsDefault() bool { return p.Name == defaultName }

// builtinPrefix starts the Origin.Source of a built-in's rules.
const builtinPrefix = "built-in "

//go:embed builtin/*.json
var builtinFiles embed.FS

// builtin is a profile that ships with cordon.
type builtin struct {
	name string
	text []byte
}

// builtins returns them in the order of the manual.
func builtins() (all []builtin) {
	for _, name := range []string{"read-only", workspaceWrite, "contained", "ci", Container, "sealed", fullAccess} {
		if b, ok := findBuiltin(name); ok {
			all = append(all, b)
		}
	}
	return all
}

func findBuiltin(name string) (builtin, bool) {
	text, err := builtinFiles.ReadFile("builtin/" + name + ".json")
	return builtin{name, text}, err == nil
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
