package profiles

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// AgentPrefix starts the name of an agent's profile.
const AgentPrefix = "agent-"

// AgentFlag puts the profile of the agent that it names beneath the requested one. No command line spells it.
const AgentFlag = "agent"

// Agent is the agent section of a profile: what cordon agent runs, and what that needs besides the usual rules.
type Agent struct {
	// Name is the profile's, less AgentPrefix.
	Name string
	// Program is looked up in PATH. Args come before the user's.
	Program string
	Args    []string
	// SandboxArgs are options, as FLAG or FLAG VALUE, with which it would make a sandbox of its own.
	SandboxArgs []string
	// Install is the command that installs it, and Version the one that the profile was tested with.
	Install, Version string
	State            []AgentFolder
	Settings         []AgentSetting
	// Local are paths in the project's protected folders that the agent writes, and the host never gets.
	Local []string
	Keys  []AgentKey
	// AllKeys binds each that there is, and not only the first. KeyOptional starts the agent with no key and no login.
	AllKeys, KeyOptional bool
	// Lent names those of the Logins that the sandbox may use.
	Logins []AgentLogin
	Lent   []string
	// Telemetry are hosts that the agent works without, so that their refusal is not given as the cause of a failure.
	Telemetry []string

	// written is for Show.
	written []setting
}

// AgentFolder is a folder of the user's in whose place the agent gets its own, one for each project.
type AgentFolder struct {
	// Path starts with ~/ or with an XDG variable.
	Path string
	// Variable, if set, moves the folder on the host. Inside it is set to Path.
	Variable string
}

// AgentSetting is a file or a folder of the user's that is copied into an AgentFolder, less its secrets.
type AgentSetting struct {
	Path string
	// From, if set, is where the host has it while the folder's Variable is unset.
	From string
	// Only and Omit choose from a JSON or TOML file, by keys with dots between their parts.
	Only, Omit []string
	// Set is a JSON object whose members the copy has, whatever the user or the agent has saved.
	Set string
}

// AgentKey is an API key that the agent can use.
type AgentKey struct {
	// Name is that of the secret, and of its variable.
	Name  string
	Hosts []string
	// BaseURL is a variable that names another server, which then gets the key in place of Hosts.
	BaseURL string
	// Also are more variables that get the stand-in, and Args more arguments, when this key is the one in use.
	Also, Args []string
	// Env are then set, as NAME=VALUE, and Requests are all that Hosts get.
	Env, Requests []string
	// File, if set, is a JSON file in an AgentFolder whose member FileKey gets the stand-in.
	File, FileKey string
	// Fallback lets a login come first, unless the key is stored.
	Fallback bool
}

// Folder returns the state folder that holds a path of the agent section, and the rest of that path.
func (a *Agent) Folder(text string) (folder AgentFolder, rest string, ok bool) {
	for _, folder := range a.State {
		if rest, ok := strings.CutPrefix(text, folder.Path+"/"); ok {
			return folder, rest, true
		}
	}
	return AgentFolder{}, "", false
}

// agentRoots are how a path of the agent section may start.
var agentRoots = []string{"~", "$XDG_CONFIG_HOME", "$XDG_DATA_HOME", "$XDG_STATE_HOME", "$XDG_CACHE_HOME"}

func isPlainRelative(text string) bool {
	return text != "." && path.Clean(text) == text && !path.IsAbs(text) && !hasDotDot(text) && len(text) <= maxPathBytes
}

func checkAgentPath(text string) error {
	if root, rest, _ := strings.Cut(text, "/"); !slices.Contains(agentRoots, root) || !isPlainRelative(rest) {
		return fault.New(quote(text)+" is not a plain path in the home",
			"start it with ~/ or $XDG_CONFIG_HOME/ or another XDG folder, and leave out . and .. and a last /")
	}
	return nil
}

func checkLocalPath(text string) error {
	if !isPlainRelative(text) || strings.Count(text, "/") != 1 {
		return fault.New(quote(text)+" is not an entry of a folder at the project's top", "write FOLDER/NAME, as in .tool/local.json")
	}
	return nil
}

func checkAssignment(text string) error {
	name, _, found := strings.Cut(text, "=")
	if !found {
		return fault.New(quote(text)+" has no value", "write NAME=VALUE")
	}
	return checkVariableName(name)
}

func checkTelemetry(text string) error {
	if strings.Contains(text, " ") {
		return checkRequest(text)
	}
	return checkHost(text)
}

func checkAgentProgram(text string) error {
	if text == "" || strings.Contains(text, "/") && !path.IsAbs(text) {
		return fault.New(quote(text)+" is neither a program's name nor an absolute path", "write the name that PATH finds")
	}
	return nil
}

// applyAgent takes one setting of the agent section. A later layer's entry replaces one of the same path or name.
func applyAgent(p *Profile, s setting) {
	if p.Agent == nil {
		p.Agent = new(Agent)
	}
	a := p.Agent
	if s.key.shape != shapeStrings && s.key.name != "logins" {
		a.written = slices.DeleteFunc(a.written, func(old setting) bool {
			return old.key == s.key && (s.key.shape != shapeRecords || old.text == s.text)
		})
	}
	a.written = append(a.written, s)
}

// fill sets the exported fields, after the last layer.
func (a *Agent) fill() error {
	for _, s := range a.written {
		switch s.key.name {
		case "program":
			a.Program = s.text
		case "install":
			a.Install = s.text
		case "version":
			a.Version = s.text
		case "args":
			a.Args = append(a.Args, s.text)
		case "sandboxArgs":
			a.SandboxArgs = append(a.SandboxArgs, s.text)
		case "local":
			a.Local = append(a.Local, s.text)
		case "allKeys":
			a.AllKeys = s.text == "true"
		case "keyOptional":
			a.KeyOptional = s.text == "true"
		case "telemetry":
			a.Telemetry = append(a.Telemetry, s.text)
		case "state":
			a.State = append(a.State, AgentFolder{Path: s.text, Variable: s.field("variable")})
		case "settings":
			a.Settings = append(a.Settings, AgentSetting{
				Path: s.text, From: s.field("from"), Only: s.fieldList("only"), Omit: s.fieldList("omit"), Set: s.field("set"),
			})
		case "logins":
			a.addLogin(s)
		case "keys":
			hosts, _ := SecretHosts(s.fieldList("hosts")...) // each has passed its check
			a.Keys = append(a.Keys, AgentKey{
				Name: s.text, Hosts: hosts, BaseURL: s.field("baseUrl"), Also: s.fieldList("also"), Args: s.fieldList("args"),
				Env: s.fieldList("env"), Requests: s.fieldList("requests"), Fallback: s.field("fallback") == "true",
				File: s.field("file"), FileKey: cmp.Or(s.field("fileKey"), s.text),
			})
		}
	}
	for _, s := range a.written {
		if err := a.check(s); err != nil {
			return withOrigin(s.origin, s.key, err)
		}
	}
	return nil
}

// check looks at what one field alone cannot show.
func (a *Agent) check(s setting) error {
	outer, _, inState := a.Folder(s.text)
	_, _, holdsFile := a.Folder(s.field("file"))
	isDocument := slices.Contains([]string{".json", ".jsonc", ".toml"}, path.Ext(s.text))
	switch name := s.key.name; {
	case name == "state" && inState:
		return fault.New(quote(s.text)+" lies in "+quote(outer.Path), "remove it")
	case name == "settings" && !inState:
		return fault.New(quote(s.text)+" lies in none of the agent's state folders", `add its folder to "state"`)
	case name == "settings" && !isDocument && s.field("only")+s.field("omit")+s.field("set") != "":
		return fault.New(quote(s.text)+" has no keys to choose or set", "name a .json, .jsonc or .toml file")
	case name == "logins":
		return a.checkLogin(s.text)
	case name == "keys" && s.field("hosts") == "":
		return fault.New("the key "+s.text+" has no hosts", `write {"name": "`+s.text+`", "hosts": ["api.example.com"]}`)
	case name == "keys" && s.field("file") != "" && !holdsFile:
		return fault.New(quote(s.field("file"))+" lies in none of the agent's state folders", `add its folder to "state"`)
	}
	return nil
}

func agentEntries(p *Profile, k *key) (entries []setting) {
	if p.Agent == nil {
		return nil
	}
	for _, s := range p.Agent.written {
		if s.key == k {
			entries = append(entries, s)
		}
	}
	return entries
}

func neverRestricts(*baseline, setting) effect { return widens }

// TurnsNetworkOff reports whether some layer asks for no network, as opposed to saying nothing of it.
func (p *Profile) TurnsNetworkOff() bool { return p.Network == NetworkNone && p.modeOrigin != Origin{} }
