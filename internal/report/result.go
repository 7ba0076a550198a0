// Package report is what cordon tells of a run: the Result object, the ways in
// which it leaves the program, and what cordon learn makes of its denials. It
// runs on the host. Names and output come from the command, and are only ever text.
package report

import (
	"bytes"
	"encoding/json"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

// Result is the object that --report and --json give. docs/reports.md describes each field.
// DurationMs covers the whole run, its set-up included.
type Result struct {
	Version    int      `json:"version"`
	ExitCode   int      `json:"exitCode"`
	Signal     string   `json:"signal"`
	TimedOut   bool     `json:"timedOut"`
	DurationMs int64    `json:"durationMs"`
	Stdout     string   `json:"stdout"`
	Stderr     string   `json:"stderr"`
	Truncated  bool     `json:"truncated"`
	Enforced   Enforced `json:"enforced"`
	KilledBy   string   `json:"killedBy"`
	Usage      Usage    `json:"usage"`
	Denials    []Denial `json:"denials"`
	Changes    []Change `json:"changes"`
	// Connections are those that were allowed.
	Connections []Connection `json:"connections"`
	// Ports are there if the sandbox publishes any.
	Ports []profiles.Port `json:"ports,omitempty"`
	// ChangesTruncated is there if Changes leaves some out.
	ChangesTruncated bool `json:"changesTruncated,omitempty"`
	// Job is there if processes of the command still run.
	Job string `json:"job,omitempty"`
	// Error and Fix are there only if cordon could not do what was asked.
	Error string `json:"error,omitempty"`
	Fix   string `json:"fix,omitempty"`
}

// Enforced is what held during a run. It is zero if the command never started.
type Enforced struct {
	Engine string `json:"engine"`
	// Landlock is the ABI version in use, or zero.
	Landlock int      `json:"landlock"`
	Seccomp  bool     `json:"seccomp"`
	Network  string   `json:"network"`
	Limits   []string `json:"limits"`
	// Waived are the promises that were not kept.
	// Under --seccomp nested that includes landlock, whose file rules would forbid mounts.
	Waived []string `json:"waived"`
	// Writes is "broker" or "watched". It is empty if there is no sandbox.
	Writes string `json:"writes"`
	// Observed says that the command's calls were watched.
	// They cannot be under another seccomp listener (WSL2, an outer cordon), with SCMP_ACT_TRACE in a seccomp file, or
	// on the host engine. The run is as safe, and the proxy's denials are still reported.
	Observed bool `json:"observed"`
}

// Usage is what the sandbox's processes used.
type Usage struct {
	CPUMs int64 `json:"cpuMs"`
	// PeakMemoryBytes is that of the largest single process, unless a cgroup counts them all.
	PeakMemoryBytes int64 `json:"peakMemoryBytes"`
}

// Change is one path that a run changed.
type Change struct {
	Path string `json:"path"`
	// Kind is "added", "modified" or "deleted".
	Kind string `json:"kind"`
	// Conflict says that the host has changed the path too.
	Conflict bool `json:"conflict,omitempty"`
}

// Connection sums up the connections to one host and port.
type Connection struct {
	Host  string `json:"host"`
	Port  uint16 `json:"port"`
	Count int    `json:"count"`
	// Sent and Received are in bytes, as the command sees them.
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	// Secrets names those that the proxy added.
	Secrets []string `json:"secrets"`
}

// JSON returns r as one line, with every list present and every name as text.
func (r Result) JSON() []byte {
	r.Version = 1
	r.Enforced.Limits, r.Enforced.Waived = present(r.Enforced.Limits), present(r.Enforced.Waived)
	r.Denials, r.Changes = present(r.Denials), present(r.Changes)
	r.Connections = present(r.Connections)
	for i := range r.Connections {
		r.Connections[i].Secrets = present(r.Connections[i].Secrets)
	}
	for i := range r.Changes {
		r.Changes[i].Path = fault.Printable(r.Changes[i].Path)
	}
	return encode(r, "")
}

// present returns a copy that is not nil.
func present[T any](list []T) []T { return append([]T{}, list...) }

func encode[T Result | fragment](value T, indent string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // both types are plain data
	return out.Bytes()
}
