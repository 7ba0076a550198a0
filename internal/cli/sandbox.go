package cli

import (
	"flag"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// layerFlags make up the last layer of the profile. The first name is the one that profiles knows.
var layerFlags = []struct {
	names []string
	usage string
}{
	{[]string{"write", "add-dir"}, "let the command change `PATH`"},
	{[]string{"read"}, "let the command read `PATH`, and not change it"},
	{[]string{"hide"}, "hide `PATH`, which may be a glob"},
	{[]string{"protect"}, "keep `PATH`, which may be a glob, from being changed, removed or renamed"},
	{[]string{"expose"}, "uncover the credential at `PATH`"},
	{[]string{"socket"}, "let the command connect to the host's socket `PATH`"},
	{[]string{"mount"}, "show a host path elsewhere: `SRC:DST[:rw]`"},
	{[]string{"device"}, "let the command use the device `PATH`, or gpu"},
	{[]string{"git"}, "what git may change: `MODE` is read-only, commit or write"},
	{[]string{"net"}, "the network: `MODE` is none, allow, open or host"},
	{[]string{"allow-host"}, "reach `HOST[:PORT]`, a *.domain, a range or an @group; selects --net allow"},
	{[]string{"deny-host"}, "refuse `HOST[:PORT]`, whatever else allows it"},
	{[]string{"host-port"}, "reach port `N` of the host's loopback, as localhost"},
	{[]string{"publish"}, "offer the server on port `N` inside on the host's loopback"},
	{[]string{"net-route"}, "how connections reach the proxy: `ROUTE` is auto, veth or loopback"},
	{[]string{"env"}, "keep the variable `NAME`, or set NAME=VALUE"},
	{[]string{"secret"}, "give the command the stored secret `NAME` as a variable, and scrub it from the output"},
	{[]string{"memory"}, "limit the sandbox's memory to `SIZE`, such as 2GiB"},
	{[]string{"cpus"}, "limit it to the time of `N` CPUs, such as 0.5"},
	{[]string{"processes"}, "limit it to `N` processes and threads"},
	{[]string{"tmp-size"}, "limit its private temporary space to `SIZE`"},
	{[]string{"idle"}, "stop a session after `DURATION` with no command"},
	{[]string{"home"}, "work in the sealed home `NAME`"},
	{[]string{"image"}, "use the image `NAME` as the root, in place of the host's system"},
	{[]string{"approval"}, "when to ask: `POLICY` is untrusted, on-request or never"},
	{[]string{"timeout"}, "end the command after `DURATION`, such as 90s"},
	{[]string{"seccomp"}, "the system call `FILTER`: default, nested, none or a Docker/OCI file"},
	{[]string{"engine"}, "the `ENGINE`: auto, namespaces, landlock, host, or an OCI runtime such as runsc"},
	{[]string{"waive"}, "run although this host cannot keep the promises `NAME,…`"},
}

// Sandbox collects the flags that choose a sandbox.
type Sandbox struct {
	options nsjail.Options
	// profile and workspace are nil unless their flags were given.
	profile, workspace *string
	yolo               bool
}

// Flags defines them all.
func (s *Sandbox) Flags(flags *flag.FlagSet) {
	s.WorkspaceFlag(flags)
	flags.Func("profile", "a profile's `NAME`, or its file", Keep(&s.profile))
	alias(flags, "profile", "p", "sandbox")
	flags.BoolVar(&s.yolo, "yolo", false, "no sandbox at all: the profile danger-full-access")
	alias(flags, "yolo", "dangerously-bypass-approvals-and-sandbox")
	flags.BoolVar(&s.options.NoProject, "no-project", false, "ignore the workspace's .cordon.json")
	for _, layer := range layerFlags {
		flags.Func(layer.names[0], layer.usage, func(value string) error {
			s.options.Flags = append(s.options.Flags, profiles.Flag{Name: layer.names[0], Value: value})
			return nil
		})
		alias(flags, layer.names[0], layer.names[1:]...)
	}
}

// Choose names the profile, as --profile does.
func (s *Sandbox) Choose(profile string) { s.profile = &profile }

// WorkspaceFlag defines --workspace alone.
func (s *Sandbox) WorkspaceFlag(flags *flag.FlagSet) {
	flags.Func("workspace", "the workspace `DIR`; the current folder if left out", Keep(&s.workspace))
	alias(flags, "workspace", "w")
}

func alias(flags *flag.FlagSet, name string, others ...string) {
	for _, other := range others {
		flags.Var(flags.Lookup(name).Value, other, "the same as --"+name+"``")
	}
}

// Keep stores a flag's value so that an empty one can be told from none.
func Keep(into **string) func(string) error {
	return func(value string) error {
		*into = &value
		return nil
	}
}

// Options returns what the parsed flags ask for.
func (s *Sandbox) Options() (nsjail.Options, error) {
	o := s.options
	for _, given := range []struct {
		name        string
		value, into *string
	}{{"profile", s.profile, &o.Profile}, {"workspace", s.workspace, &o.Workspace}} {
		if given.value == nil {
			continue
		}
		// An empty value is usually an unset variable, and must not quietly mean the default.
		*given.into = *given.value
		if *given.value == "" {
			return o, fault.New("--"+given.name+" is empty", "give it a value, or leave it out")
		}
	}
	if s.yolo {
		if o.Profile != "" && o.Profile != "danger-full-access" {
			return o, fault.New("--yolo and --profile both choose the profile", "leave one out")
		}
		// The user's settings may ask for more under that profile, but not under this flag.
		o.Profile, o.Flags = "danger-full-access", append([]profiles.Flag{{Name: "approval", Value: string(profiles.ApprovalNever)}}, o.Flags...)
	}
	return o, nil
}
