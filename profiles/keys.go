package profiles

import (
	"slices"
	"strconv"
)

// shape is the JSON form of a key's value.
type shape int

const (
	// shapeLater marks a key that is reserved for a later version.
	shapeLater shape = iota
	shapeSection
	shapeVersion
	shapeString
	shapeBool
	shapeStrings
	shapePorts
	shapeMounts
	shapeVariables
)

// key is one row of the profile format. Parsing, flags, layering, Show and
// Schema all work from it.
type key struct {
	section, name string
	flag          string
	shape         shape
	about         string

	// values lists what the key accepts, for a scalar from strictest to loosest.
	values      []string
	laterValues []string
	// orFile accepts a file's path besides values.
	orFile bool
	check  func(text string) error
	// pattern tells the schema as much of check as a regular expression can.
	pattern string

	// apply is nil for a key that describes its file and not the sandbox.
	apply func(*Profile, setting)
	weigh func(*baseline, setting) effect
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
}

const mountSection = "filesystem.mounts"

// keys holds only constants and plain functions, so that the linker lays it
// out and a launch pays nothing for it.
var keys = []key{
	{name: "$schema", shape: shapeString, about: "Where an editor finds the schema. cordon does not read it."},
	{name: "version", shape: shapeVersion, about: "The version of the profile format."},
	{name: "description", shape: shapeString, about: "One line for cordon profile list."},
	{name: "extends", shape: shapeString, check: checkPath, about: "The profile to build on: a name, or a file relative to this one."},

	{name: "filesystem", shape: shapeSection, about: "File rules. A path is absolute, starts with ~/ or is relative to the workspace."},
	{
		section: "filesystem", name: "read", flag: "read", shape: shapeStrings,
		about: "Paths to read but not write.",
		check: checkPath, apply: addPath, weigh: weighRead, entries: pathEntries,
	},
	{
		section: "filesystem", name: "write", flag: "write", shape: shapeStrings,
		about: "Paths to read and write.",
		check: checkPath, apply: addPath, weigh: weighGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "hide", flag: "hide", shape: shapeStrings,
		about: "Paths or globs that can be neither read nor written.",
		check: checkGlob, apply: addPath, weigh: alwaysRestricts, entries: pathEntries,
	},
	{
		section: "filesystem", name: "hideUntracked", shape: shapeStrings,
		about: "Paths or globs to hide unless git tracks them.",
		check: checkGlob, apply: addPath, weigh: alwaysRestricts, entries: pathEntries,
	},
	{
		section: "filesystem", name: "protect", flag: "protect", shape: shapeStrings,
		about: "Paths or globs that cannot be changed, removed or renamed.",
		check: checkGlob, apply: addPath, weigh: alwaysRestricts, entries: pathEntries,
	},
	{
		section: "filesystem", name: "mounts", flag: "mount", shape: shapeMounts,
		about: "Host paths to show at another place.",
		apply: addPath, weigh: weighGrant, entries: pathEntries,
	},
	{section: mountSection, name: "source", shape: shapeString, check: checkPath, about: "The path on the host."},
	{section: mountSection, name: "target", shape: shapeString, check: checkTarget, pattern: "^/", about: "The absolute path in the sandbox."},
	{section: mountSection, name: "write", shape: shapeBool, about: "Whether the command may write there."},
	{
		section: "filesystem", name: "expose", flag: "expose", shape: shapeStrings,
		about: "Credentials to uncover.",
		check: checkPath, apply: addPath, weigh: weighGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "sockets", flag: "socket", shape: shapeStrings,
		about: "Host sockets that the command may connect to.",
		check: checkPath, apply: addPath, weigh: weighGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "devices", flag: "device", shape: shapeStrings,
		about: "Devices to pass in: a path, or gpu.",
		check: checkPath, apply: addPath, weigh: weighGrant, entries: pathEntries,
	},
	{
		section: "filesystem", name: "toolchains", shape: shapeStrings,
		about: "Paths that stay readable when unlisted is names.",
		check: checkPath, apply: addPath, weigh: weighToolchain, entries: pathEntries,
	},
	{
		section: "filesystem", name: "git", flag: "git", shape: shapeString,
		about:  "How much of a repository the command may change.",
		values: []string{string(GitReadOnly), string(GitCommit), string(GitWrite)}, weigh: weighRank,
		apply: func(p *Profile, s setting) { p.Git = GitMode(s.text) },
		get:   func(p *Profile) string { return string(p.Git) },
	},
	{
		section: "filesystem", name: "unlisted", shape: shapeString,
		about:  "What the command gets of a path that no rule names.",
		values: []string{string(UnlistedNames), string(UnlistedRead)}, weigh: weighRank,
		apply: func(p *Profile, s setting) { p.Unlisted = Unlisted(s.text) },
		get:   func(p *Profile) string { return string(p.Unlisted) },
	},
	{
		section: "filesystem", name: "caches", shape: shapeBool,
		about:  "Whether the command gets private, warm build caches.",
		values: []string{"false", "true"}, weigh: weighRank,
		apply: func(p *Profile, s setting) { p.Caches = s.text == "true" },
		get:   func(p *Profile) string { return strconv.FormatBool(p.Caches) },
	},
	{section: "filesystem", name: "fileTools"},

	{name: "network", shape: shapeSection, about: "Network rules."},
	{
		section: "network", name: "mode", flag: "net", shape: shapeString,
		about:  "none is loopback alone; allow and open go through the proxy; host shares the host's network.",
		values: []string{string(NetworkNone), string(NetworkAllow), string(NetworkOpen), string(NetworkHost)}, weigh: weighRank,
		apply: func(p *Profile, s setting) { p.Network = NetworkMode(s.text) },
		get:   func(p *Profile) string { return string(p.Network) },
	},
	{
		section: "network", name: "allow", flag: "allow-host", shape: shapeStrings,
		about: "Hosts to reach: HOST, *.DOMAIN, an address or range, each with an optional :PORT or :*, or an @group.",
		check: checkHost, apply: addHost, weigh: weighAllow, entries: hostEntries,
	},
	{
		section: "network", name: "deny", flag: "deny-host", shape: shapeStrings,
		about: "Hosts to refuse, whatever else allows them.",
		check: checkHost, apply: addHost, weigh: alwaysRestricts, entries: hostEntries,
	},
	{
		section: "network", name: "hostPorts", flag: "host-port", shape: shapePorts,
		about: "Ports of the host's loopback to reach as localhost.",
		check: checkPort, apply: addPort, weigh: weighPort, entries: portEntries,
	},
	{
		section: "network", name: "publish", flag: "publish", shape: shapePorts,
		about: "Ports of servers inside to offer on the host's loopback.",
		check: checkPort, apply: addPort, weigh: weighPort, entries: portEntries,
	},
	{
		section: "network", name: "route", flag: "net-route", shape: shapeString,
		about:  "How connections reach the proxy: by a veth, unaware, or by proxy variables. The policy is the same.",
		values: []string{string(RouteAuto), string(RouteVeth), string(RouteLoopback)}, weigh: alwaysRestricts,
		apply: func(p *Profile, s setting) { p.Route = Route(s.text) },
		get:   func(p *Profile) string { return string(p.Route) },
	},

	{name: "env", shape: shapeSection, about: "Rules for environment variables."},
	{
		section: "env", name: "keep", flag: "env", shape: shapeStrings,
		about: "Variables to pass in; * matches any text.",
		check: checkVariablePattern, pattern: "^[^=]+$",
		apply: addVariable, weigh: weighVariable, entries: variableEntries,
	},
	{
		section: "env", name: "drop", shape: shapeStrings,
		about: "Variables to leave out; * matches any text.",
		check: checkVariablePattern, pattern: "^[^=]+$",
		apply: addVariable, weigh: alwaysRestricts, entries: variableEntries,
	},
	{
		section: "env", name: "set", shape: shapeVariables,
		about: "Variables to set.",
		check: checkVariableName, pattern: "^[^=*]+$",
		apply: addVariable, weigh: weighVariable, entries: variableEntries,
	},

	{name: "secrets", flag: "secret"},
	{
		name: "seccomp", flag: "seccomp", shape: shapeString,
		about:  "The system call filter: a built-in one, or a Docker/OCI file relative to this one.",
		values: []string{SeccompDefault, SeccompNested, SeccompNone}, orFile: true, weigh: weighRank,
		apply: func(p *Profile, s setting) { p.Seccomp, p.SeccompJSON = s.text, nil },
		get:   func(p *Profile) string { return p.Seccomp },
	},

	{name: "limits", shape: shapeSection, about: "Limits on the run."},
	{
		section: "limits", name: "timeout", flag: "timeout", shape: shapeString,
		about: "How long the command may run, such as 90s or 1h30m.",
		check: checkTimeout, pattern: `^([0-9.]+|\+?([0-9.]+(ns|us|µs|μs|ms|s|m|h))+)$`, weigh: weighTimeout,
		apply: func(p *Profile, s setting) { p.Timeout = duration(s.text) },
		get:   timeoutText,
	},
	{section: "limits", name: "memory", flag: "memory"},
	{section: "limits", name: "cpus", flag: "cpus"},
	{section: "limits", name: "processes", flag: "processes"},
	{section: "limits", name: "tmpSize", flag: "tmp-size"},
	{section: "limits", name: "idle"},

	{name: "commands"},
	{name: "approval", flag: "approval"},
	{
		name: "engine", flag: "engine", shape: shapeString,
		about:  "What runs the command; host is no sandbox.",
		values: []string{string(EngineNamespaces), string(EngineAuto), string(EngineHost)}, weigh: weighRank,
		laterValues: []string{"landlock", "runsc", "runc", "crun", "krun"},
		apply:       func(p *Profile, s setting) { p.Engine = Engine(s.text) },
		get:         func(p *Profile) string { return string(p.Engine) },
	},
	{name: "image", flag: "image"},
	{name: "home", flag: "home"},
	{
		name: "waive", flag: "waive", shape: shapeStrings,
		about: "Promises to do without where they cannot be kept.",
		values: []string{
			string(PromiseFiles), string(PromiseCredentials), string(PromiseFileRules), string(PromiseProtect),
			string(PromiseMetadata), string(PromisePrivateTmp), string(PromisePrivateProc),
			string(PromiseHostSockets), string(PromiseNetwork), string(PromiseLandlock),
			string(PromiseSeccomp), string(PromiseKillTree), string(PromiseLimits),
		},
		apply: addWaiver, weigh: weighWaiver, entries: waiverEntries,
	},
}

func findKey(section, name string) *key {
	for i := range keys {
		if k := &keys[i]; k.name == name && k.section == section {
			return k
		}
	}
	return nil
}

// keysOf returns the keys of a section that this version has.
func keysOf(section string) []*key {
	var found []*key
	for i := range keys {
		if k := &keys[i]; k.section == section && k.shape != shapeLater {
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
	return PathRule{Kind: PathKind(s.key.name), Path: s.text, Target: s.value, Writable: s.writable, Origin: s.origin}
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
