package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/profiles"
)

// manySiblings is how many grants in one folder are replaced by the folder.
const manySiblings = 3

// Lesson is the smallest addition to a profile that lifts a run's denials.
type Lesson struct {
	flags []profiles.Flag
	// Withheld has a message for each denial that the addition leaves in place.
	Withheld []error
}

// Caution says why a host path should not be granted, or returns "".
type Caution func(path string, write bool) string

// Learn works the lesson out. The command chose its denials, so a fix that a
// person might take after some thought is not always one to propose.
func Learn(denials []Denial, caution Caution) Lesson {
	var l Lesson
	for _, d := range denials {
		why := ""
		if len(d.flags) == 0 {
			why = d.Rule
		}
		for _, flag := range d.flags {
			why = cmp.Or(why, objection(d, flag, caution))
		}
		if why == "" && d.First != "" {
			why = "a profile can grant only a path that is there; create it (" + d.First + ") and learn again"
		}
		if why != "" {
			l.Withheld = append(l.Withheld, fmt.Errorf("not proposed: %s %s: %s", d.Kind, d.Target, why))
		} else {
			l.flags = append(l.flags, d.flags...)
		}
	}
	l.prune()
	for l.merge(caution) {
		l.prune()
	}
	return l
}

func objection(d Denial, flag profiles.Flag, caution Caution) string {
	switch flag.Name {
	case "read", "write", "socket", "device":
		why := caution(flag.Value, flag.Name == "write")
		switch {
		case !utf8.ValidString(flag.Value):
			return "a profile cannot hold a name that is not UTF-8"
		case why != "" && fault.Printable(flag.Value) != d.Target:
			return "it needs all of " + flag.Value + ", which " + why + "; create it yourself and learn again"
		case why != "":
			return "it " + why
		}
	case "env":
		return "its value may be a secret; if the command is to have it, add " + profiles.Fix{flag}.String() +
			"; to keep an API key outside, add --secret " + flag.Value + "@HOST"
	case "ssh":
		return "it lends your SSH keys; if the command is to log in with them, add " + profiles.Fix{flag}.String()
	case "session":
		return "no profile keeps a process running; add " + profiles.Fix{flag}.String()
	case "mount":
		return "the profile mounts it read-only"
	case "git":
		if flag.Value == string(profiles.GitWrite) {
			return "git's hooks and settings run programs on the host"
		}
	case "seccomp":
		if flag.Value == profiles.SeccompNone {
			return "it needs the system call filter off"
		}
	case "net":
		if d.Target == Unnamed {
			return "the name could not be seen"
		}
	case "allow-host":
		if host, _, err := policy.ParseTarget(flag.Value); err == nil && host.MayServeCredentials() {
			return "it is a link-local or metadata address"
		}
	case "allow-request":
		rule, _ := policy.ParseRequestRule(flag.Value)
		return objection(d, profiles.Flag{Name: "allow-host", Value: rule.Host().String()}, caution)
	}
	return ""
}

func isFileGrant(f profiles.Flag) bool { return f.Name == "read" || f.Name == "write" }

// prune sorts the flags, and drops those that another covers.
func (l *Lesson) prune() {
	slices.SortFunc(l.flags, func(a, b profiles.Flag) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Value, b.Value))
	})
	all := slices.Compact(l.flags)
	l.flags = slices.DeleteFunc(slices.Clone(all), func(f profiles.Flag) bool {
		return isFileGrant(f) && slices.ContainsFunc(all, func(wider profiles.Flag) bool {
			return wider != f && (wider.Name == f.Name || wider.Name == "write") && fsat.Within(f.Value, wider.Value)
		})
	})
}

// merge adds one folder that holds many grants, and reports whether there was one.
func (l *Lesson) merge(caution Caution) bool {
	siblings := map[profiles.Flag]int{}
	for _, f := range l.flags {
		folder := profiles.Flag{Name: f.Name, Value: path.Dir(f.Value)}
		// A folder such as /etc or /tmp holds too much else.
		if !isFileGrant(f) || strings.Count(folder.Value, "/") < 2 {
			continue
		}
		siblings[folder]++
		if siblings[folder] == manySiblings && caution(folder.Value, f.Name == "write") == "" {
			l.flags = append(l.flags, folder)
			return true
		}
	}
	return false
}

// Flags returns the addition as flags, quoted for a shell. It is empty if there is nothing to add.
func (l Lesson) Flags() string { return profiles.Fix(l.flags).String() }

type fragment struct {
	Version    int `json:"version"`
	Filesystem struct {
		Read    []string `json:"read,omitempty"`
		Write   []string `json:"write,omitempty"`
		Sockets []string `json:"sockets,omitempty"`
		Devices []string `json:"devices,omitempty"`
		Git     string   `json:"git,omitempty"`
	} `json:"filesystem,omitzero"`
	Network struct {
		Mode      string            `json:"mode,omitempty"`
		Allow     []string          `json:"allow,omitempty"`
		Requests  []string          `json:"requests,omitempty"`
		HostPorts []int             `json:"hostPorts,omitempty"`
		Publish   []json.RawMessage `json:"publish,omitempty"`
	} `json:"network,omitzero"`
	Seccomp string `json:"seccomp,omitempty"`
	Limits  struct {
		Timeout string `json:"timeout"`
	} `json:"limits,omitzero"`
}

// JSON returns the addition as a profile.
func (l Lesson) JSON() []byte {
	out := fragment{Version: 1}
	files, network := &out.Filesystem, &out.Network
	lists := map[string]*[]string{
		"read": &files.Read, "write": &files.Write, "socket": &files.Sockets, "device": &files.Devices,
		"allow-host": &network.Allow, "allow-request": &network.Requests,
	}
	scalars := map[string]*string{"git": &files.Git, "net": &network.Mode, "seccomp": &out.Seccomp, "timeout": &out.Limits.Timeout}
	for _, f := range l.flags {
		if list := lists[f.Name]; list != nil {
			*list = append(*list, f.Value)
		} else if scalar := scalars[f.Name]; scalar != nil {
			*scalar = f.Value
		} else if port, err := strconv.Atoi(f.Value); f.Name == "host-port" && err == nil {
			network.HostPorts = append(network.HostPorts, port)
		} else if f.Name == "publish" && err == nil {
			network.Publish = append(network.Publish, strconv.AppendInt(nil, int64(port), 10))
		} else if f.Name == "publish" {
			network.Publish = append(network.Publish, strconv.AppendQuote(nil, f.Value))
		}
	}
	if len(network.Allow)+len(network.Requests) > 0 {
		network.Mode = cmp.Or(network.Mode, string(profiles.NetworkAllow))
	}
	// The encoder leaves DEL, C1 controls and direction marks as they are.
	var text []byte
	for _, r := range string(encode(out, "  ")) {
		if r == '\n' || r > 0xffff || strconv.IsPrint(r) {
			text = utf8.AppendRune(text, r)
		} else {
			text = fmt.Appendf(text, `\u%04x`, r)
		}
	}
	return text
}
