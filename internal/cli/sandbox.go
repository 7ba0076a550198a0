package cli

import (
	"flag"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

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
	for _, layer := range profiles.FlagSpecs() {
		flags.Func(layer.Name, layer.Usage, func(value string) error {
			s.options.Flags = append(s.options.Flags, profiles.Flag{Name: layer.Name, Value: value})
			return nil
		})
		if layer.Alias != "" {
			alias(flags, layer.Name, layer.Alias)
		}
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
