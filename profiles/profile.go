// Package profiles reads JSON profiles and layers them into one Profile: what
// the user wants. It runs on the host. It trusts the user's own files and
// flags; a project's .cordon.json may only restrict until the user trusts it.
package profiles

import (
	"strconv"
	"time"
)

// Profile is every layer of one run, merged.
type Profile struct {
	// Name is the profile that was asked for.
	Name string
	// Paths holds the file rules of all layers, earliest layer first.
	Paths []PathRule
	// Unlisted is what the command gets of a path that no rule names.
	Unlisted Unlisted
	// Caches gives the command private, warm copies of the build caches.
	Caches  bool
	Git     GitMode
	Writes  Writes
	Network NetworkMode
	// GitSign has commits and tags signed outside the sandbox.
	GitSign bool
	// CacheLimit bounds the caches of all projects together, in bytes. Zero is the default bound.
	CacheLimit int64
	// Allow and Deny hold the host rules of all layers. Deny always wins.
	Allow, Deny []HostRule
	// Requests holds the request rules of all layers, and Ceilings those of the layers that may only restrict.
	Requests []HostRule
	Ceilings []Ceiling
	// SSH holds the hosts for which the user's SSH agent is lent, as login.ParseTarget spells them.
	SSH []HostRule
	// HostPorts of the host's loopback appear inside; Publish is the reverse.
	HostPorts []uint16
	Publish   []Port
	Route     Route
	// Env holds the variable rules of all layers, earliest layer first.
	Env []EnvRule
	// Seccomp is SeccompDefault, SeccompNested, SeccompNone or the absolute
	// path of a Docker/OCI file, whose contents are then in SeccompJSON.
	Seccomp     string
	SeccompJSON []byte
	// Timeout is zero for no limit.
	Timeout time.Duration
	Limits  Limits
	// Secrets are in the order in which they were first named.
	Secrets  []Secret
	Commands Commands
	Approval Approval
	// ApprovalOrigin says where Approval was set. It is zero where no layer did.
	ApprovalOrigin Origin
	FileTools      FileTools
	// Home and Image are empty for the user's own home and the host's system.
	Home, Image string
	Engine      Engine
	// NoShared keeps the Home from the folder that homes share.
	NoShared bool
	// Runtimes are the OCI runtimes that the user's settings add to the engines: each name's program.
	Runtimes map[string]string
	Waive    []Promise
	// Agent is nil unless an agent's profile was asked for.
	Agent *Agent
	// Saved are the flags that cordon allow saved and this profile takes. SavedPorts are those of Publish
	// that only they ask for.
	Saved      []Flag
	SavedPorts []Port
	// Log is the absolute path of the file that gets each decision, or empty.
	Log string
	// Files lists the files that were read, and the Log. A run protects them, so that the
	// command can neither widen the next run nor change the record.
	Files []string

	// workspace and home let two spellings of a path compare equal.
	workspace, home string
	// modeOrigin is the last place that named the network mode.
	modeOrigin Origin
	// flags are the last layer, as they were given.
	flags []Flag
}

// Limits bound what a sandbox uses. Zero is no limit.
type Limits struct {
	// Memory and TmpSize are in bytes.
	Memory, TmpSize int64
	CPUs            float64
	Processes       int
	// Idle is how long a session lasts with no command.
	Idle time.Duration
}

// Commands is the command policy.
type Commands struct {
	Allow, Ask, Deny []CommandRule
	// PerTurn caps an agent's commands in one turn. Zero is no cap.
	PerTurn int
	// Background lets a command go on after its caller has returned.
	Background bool
}

// CommandRule is one entry of commands.allow, ask or deny: the first words of a command.
type CommandRule struct {
	Prefix string
	Origin Origin
}

// Approval is the value of approval.
type Approval string

// When the person is asked.
const (
	ApprovalUntrusted Approval = "untrusted"
	ApprovalOnRequest Approval = "on-request"
	ApprovalNever     Approval = "never"
)

// FileTools is the value of filesystem.fileTools.
type FileTools string

// What an agent's file tools reach.
const (
	FileToolsWorkspace FileTools = "workspace"
	FileToolsSandbox   FileTools = "sandbox"
)

// Origin says where a rule was written.
type Origin struct {
	// Layer ranks the rule, from 1; a later layer wins at the same path.
	Layer int
	// Source is a file's path, "built-in NAME", "saved by cordon allow" or "flags".
	Source string
	// Line is zero where Source is not a file.
	Line int
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.Source
	}
	return o.Source + ":" + strconv.Itoa(o.Line)
}

// PathRule is one entry of a profile's filesystem section.
type PathRule struct {
	Kind PathKind
	// Path is as written: absolute, starting with ~, or relative to the workspace.
	Path string
	// Target and Writable belong to a Mount, whose source is Path.
	Target   string
	Writable bool
	Origin   Origin
	// Folder is set for the rule of a .cordon.json above the workspace, to the folder of that file.
	// A relative path as it was written there has been made to start at it.
	Folder string
}

// PathKind is the profile key that a PathRule came from.
type PathKind string

// The kinds of file rule.
const (
	Read          PathKind = "read"
	Write         PathKind = "write"
	Hide          PathKind = "hide"
	HideUntracked PathKind = "hideUntracked"
	Protect       PathKind = "protect"
	Expose        PathKind = "expose"
	Socket        PathKind = "sockets"
	Device        PathKind = "devices"
	Mount         PathKind = "mounts"
	// Toolchain gives back the contents of a path that Unlisted took
	// away. It may be missing, and it never overrides another rule.
	Toolchain PathKind = "toolchains"
	// CachePath adds a folder to the caches. It may be missing, and it never overrides another rule.
	CachePath PathKind = "cachePaths"
)

// EnvRule is one entry of a profile's env section.
type EnvRule struct {
	Kind EnvKind
	// Name may hold * in an EnvKeep or EnvDrop rule.
	Name   string
	Value  string
	Origin Origin
}

// EnvKind is the profile key that an EnvRule came from.
type EnvKind string

// The kinds of variable rule.
const (
	EnvKeep EnvKind = "keep"
	EnvDrop EnvKind = "drop"
	EnvSet  EnvKind = "set"
)

// Unlisted is the value of filesystem.unlisted.
type Unlisted string

// What a command gets of paths that no rule names.
const (
	// UnlistedNone shows the system, the project, toolchains and tools' settings, and the home is private.
	UnlistedNone  Unlisted = "none"
	UnlistedNames Unlisted = "names"
	UnlistedRead  Unlisted = "read"
)

// GitMode is the value of filesystem.git.
type GitMode string

// How much of a repository a command may change.
const (
	GitReadOnly GitMode = "read-only"
	GitCommit   GitMode = "commit"
	GitWrite    GitMode = "write"
)

// Writes is the value of filesystem.writes.
type Writes string

// How the writable roots are guarded.
const (
	// WritesBroker has cordon make each change for the command. Where there can be no broker, it means WritesWatched.
	WritesBroker Writes = "broker"
	// WritesWatched lets the command make its own changes, and has cordon watch the protected names.
	WritesWatched Writes = "watched"
)

// NetworkMode is the value of network.mode.
type NetworkMode string

// The network modes.
const (
	NetworkNone  NetworkMode = "none"
	NetworkAllow NetworkMode = "allow"
	NetworkOpen  NetworkMode = "open"
	NetworkHost  NetworkMode = "host"
)

// HostRule is one entry of network.allow or network.deny, as written, or of network.requests.
type HostRule struct {
	Text   string
	Origin Origin
}

// Route is the value of network.route.
type Route string

// How connections reach the proxy.
const (
	RouteAuto     Route = "auto"
	RouteVeth     Route = "veth"
	RouteLoopback Route = "loopback"
)

// The built-in values of seccomp.
const (
	SeccompDefault = "default"
	SeccompNested  = "nested"
	SeccompNone    = "none"
)

// Engine is the value of engine.
type Engine string

// The engines.
const (
	EngineAuto       Engine = "auto"
	EngineNamespaces Engine = "namespaces"
	EngineHost       Engine = "host"
	EngineLandlock   Engine = "landlock"
	EngineRunsc      Engine = "runsc"
	EngineRunc       Engine = "runc"
	EngineCrun       Engine = "crun"
	EngineKrun       Engine = "krun"
)

// Promise names a restriction that a user may waive where it cannot be kept.
type Promise string

// The promises.
const (
	PromiseFiles       Promise = "files"
	PromiseCredentials Promise = "credentials"
	PromiseFileRules   Promise = "file-rules"
	PromiseProtect     Promise = "protect"
	PromiseMetadata    Promise = "metadata"
	PromisePrivateTmp  Promise = "private-tmp"
	PromisePrivateProc Promise = "private-proc"
	PromiseHostSockets Promise = "host-sockets"
	PromiseNetwork     Promise = "network"
	PromiseLandlock    Promise = "landlock"
	PromiseSeccomp     Promise = "seccomp"
	PromiseKillTree    Promise = "kill-tree"
	PromiseLimits      Promise = "limits"
)
